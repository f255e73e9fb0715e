"""From a model's forecasts of tokens back to the words of a text."""

import numpy as np

from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.tokeniser import Spacing

ColumnArrays = dict[str, np.ndarray]


def to_words(
    document: EncodedDocument, rows: ColumnArrays, breaks_off: bool, space_correction: bool
) -> ColumnArrays:
    """A row per word, from the forecast before each token and the one after the last.

    `nll` and `end_nll`, of the word and of a sentence's end after it, are sums over tokens with a
    column for the estimate and one for each run behind it. All else is of the word's first token.
    """
    outline, owner, roles = document.outline, document.word_of_token(), document.roles
    is_end = outline.first_tokens() == outline.roles.end
    words = np.flatnonzero(~is_end)
    ends_sentence = is_end[words + 1]
    ends_sentence[-1] = not breaks_off

    nll = np.column_stack([rows[name] for name in ("nll_marginal", "nll_runs") if name in rows])
    sums = np.zeros((len(is_end), nll.shape[1]))
    np.add.at(sums, owner, nll[:-1])
    has_end_token = ends_sentence & (roles.spacing is None)
    found = {
        "nll": sums[words],
        "end_nll": np.where(has_end_token[:, None], sums[words + 1], np.nan),
    }
    if roles.spacing and space_correction:
        word, blank = words.searchsorted(owner), rows["nll_blank"].astype(float)
        change = _space_correction(document.tokens, word, blank, roles.spacing, len(words))
        found["nll"] += change[:, None]

    first, following = owner.searchsorted(words), owner.searchsorted(words + ends_sentence, "right")
    has_token = np.append(owner, -1)[first] == words  # else it lies inside another word's token
    p_mention = rows.get("p_mention_marginal", np.full(len(nll), np.nan)).astype(float)
    is_unknown = np.append(document.tokens, -1)[first] == roles.unknown
    if "is_unknown" in rows:  # a masked model's tokeniser may lack any piece of a word
        is_unknown = np.bincount(owner, rows["is_unknown"][:-1], len(is_end))[words] > 0
    return found | {
        "unknown": is_unknown,
        "p_mention": np.where(has_token, p_mention[first], np.nan),
        "p_mention_next": p_mention[following],
        "entropy": np.where(has_token, rows["entropy"][first], np.nan),
        "top_tokens": rows["top_tokens"][first],
        "top_probabilities": np.where(has_token[:, None], rows["top_probabilities"][first], np.nan),
    }


def _space_correction(
    tokens: np.ndarray, word: np.ndarray, nll_blank: np.ndarray, spacing: Spacing, words: int
) -> np.ndarray:
    """A leading space says that the word before has ended, so that word pays for it.

    This is the correction of Pimentel and Meister (2024) and of Oh and Schuler (2024).
    """
    opens = np.diff(word, prepend=-1) > 0
    spaced = np.flatnonzero(opens & spacing.starts_blank[tokens])
    change = np.zeros(words)
    change[word[spaced]] -= nll_blank[spaced]
    later = spaced[spaced > 0]
    change[word[later] - 1] += nll_blank[later]
    change[-1] += nll_blank[-1]
    if not len(spaced) or spaced[0]:  # the first word is given that it has no space before it
        change[0] += np.log(max(-np.expm1(-nll_blank[0]), np.finfo(np.float32).eps))
    return change
