"""From a model's forecasts of tokens back to the words of a text.

A *forecast* is what a model expects at one place in a text, such as the loss of the token that
comes there, the entropy and the likeliest tokens. Losses (`nll`) are in nats.

In shapes, T is the number of tokens in a text and W the number of its words.
"""

import numpy as np

from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.tokeniser import Spacing

# A table as a map from each column's name to an array, whose first dimension counts the rows.
ColumnArrays = dict[str, np.ndarray]


def to_words(
    document: EncodedDocument, rows: ColumnArrays, breaks_off: bool, space_correction: bool
) -> ColumnArrays:
    """Return a table with a row per word of the document, from a model's per-token predictions.

    Each array in `rows` has a prediction before each token, and one after the last. `breaks_off`
    says that the text stops in the middle of a sentence. With `space_correction`, the cost of a
    pretrained token's leading space moves to the word before. The table's columns are:

    - `nll` [word, 1 + runs]: the word's loss in nats, summed over its tokens. The first column is
      the estimate, and any others are the runs of the particle filter behind it.
    - `end_nll`, of the same shape: the loss of the sentence's end after the word. It is NaN if no
      sentence ends there, or if the model has no token for that.
    - `unknown`: whether the tokeniser lacks the word.
    - `p_mention`, `entropy`, `top_tokens` and `top_probabilities`: the prediction before the word's
      first token. All but `top_tokens` are NaN if the word has no token of its own.
    - `p_mention_next`: the probability that the following word is in a mention.
    """
    # The word-level document has an entry for each word and each sentence's end. `words` lists
    # the entries that are words, and `entry_of_token` gives each token's entry.
    word_level, roles = document.word_level, document.roles
    entry_of_token = document.word_of_token()
    is_end = word_level.first_tokens() == word_level.roles.end
    words = np.flatnonzero(~is_end)
    ends_sentence = is_end[words + 1]
    ends_sentence[-1] = not breaks_off

    loss_columns = [rows[name] for name in ("nll_marginal", "nll_runs") if name in rows]
    token_nll = np.column_stack(loss_columns)
    entry_nll = np.zeros((len(is_end), token_nll.shape[1]))
    np.add.at(entry_nll, entry_of_token, token_nll[:-1])
    word_nll = entry_nll[words]
    # Only a pretrained model's tokens have `spacing`, and none of them ends a sentence.
    has_end_token = ends_sentence & (roles.spacing is None)
    end_nll = np.where(has_end_token[:, None], entry_nll[words + 1], np.nan)
    if roles.spacing and space_correction:
        word_of_token = words.searchsorted(entry_of_token)
        nll_blank = rows["nll_blank"].astype(float)
        correction = _space_correction(
            document.tokens, word_of_token, nll_blank, roles.spacing, len(words)
        )
        word_nll += correction[:, None]

    # These index the forecasts: the one before the word, and the one after it and any sentence end.
    first = entry_of_token.searchsorted(words)
    following = entry_of_token.searchsorted(words + ends_sentence, "right")
    # A word may lie inside another word's token. If the last word does, its `first` is T, and the
    # appended -1 keeps that index in range.
    has_token = np.append(entry_of_token, -1)[first] == words
    if "is_unknown" in rows:
        # A masked model's tokeniser may lack any piece of a word, and not only the first.
        is_unknown = np.bincount(entry_of_token, rows["is_unknown"][:-1], len(is_end))[words] > 0
    else:
        is_unknown = np.append(document.tokens, -1)[first] == roles.unknown
    p_mention = rows.get("p_mention_marginal", np.full(len(token_nll), np.nan)).astype(float)
    return {
        "nll": word_nll,
        "end_nll": end_nll,
        "unknown": is_unknown,
        "p_mention": np.where(has_token, p_mention[first], np.nan),
        "p_mention_next": p_mention[following],
        "entropy": np.where(has_token, rows["entropy"][first], np.nan),
        "top_tokens": rows["top_tokens"][first],
        "top_probabilities": np.where(has_token[:, None], rows["top_probabilities"][first], np.nan),
    }


def _space_correction(
    tokens: np.ndarray,
    word_of_token: np.ndarray,
    nll_blank: np.ndarray,
    spacing: Spacing,
    word_count: int,
) -> np.ndarray:
    """Return what to add to each word's loss in nats, so that it pays for the space after it.

    A token's leading space says that the word before has ended, so that word should pay for it.
    This is the correction of Pimentel and Meister (2024) and of Oh and Schuler (2024):

        p(word) = p(its tokens) * p(a space after it) / p(a space before it)

    `word_of_token` gives the word of each of `tokens`. `nll_blank` is, before each token and after
    the last, the loss of the event that the next token starts with white space or ends the text.
    """
    starts_word = np.diff(word_of_token, prepend=-1) > 0
    spaced_starts = np.flatnonzero(starts_word & spacing.starts_blank[tokens])
    correction = np.zeros(word_count)
    # Each such word stops paying for its leading space, and the word before pays instead.
    correction[word_of_token[spaced_starts]] -= nll_blank[spaced_starts]
    later_starts = spaced_starts[spaced_starts > 0]
    correction[word_of_token[later_starts] - 1] += nll_blank[later_starts]
    correction[-1] += nll_blank[-1]

    starts_with_space = len(spaced_starts) > 0 and spaced_starts[0] == 0
    if not starts_with_space:
        # The first word is conditioned on having no space before it: p is divided by 1 - p(space).
        p_no_space = -np.expm1(-nll_blank[0])
        correction[0] += np.log(max(p_no_space, np.finfo(np.float32).eps))
    return correction
