"""From a pretrained model's tokens to the scores of a user's words, with or without a head."""

import math
from typing import cast

import numpy as np

from pipeline.base.terminal import progress
from pipeline.inference.expectations import Asking, expectations, work
from pipeline.inference.model_folder import TrainedModel
from pipeline.scoring.words import WordScores, encoded, word_scores
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.pretrained import OwnedTokens, PretrainedTokens

Rows = dict[str, np.ndarray]


def score_with_head(
    trained: TrainedModel, texts: list[Text], asking: Asking, corrected: bool
) -> WordScores:
    vocabulary, roles = cast(PretrainedTokens, trained.vocabulary), trained.vocabulary.roles
    # Without their outlines, these get a row per token, and one for what follows the last.
    documents = [
        EncodedDocument(d.number, np.append(d.tokens, roles.end), d.mentions, roles, d.readings)
        for d in encoded(trained, texts)
    ]
    with progress(work(trained.model, documents, asking)) as bar:
        rows = expectations(trained.model, documents, asking, bar.update)
    owned = [vocabulary.split(text.document.words, text.gaps()) for text in texts]
    return on_words(vocabulary, texts, owned, rows | {"nll": rows["nll_marginal"]}, corrected)


def on_words(
    vocabulary: PretrainedTokens,
    texts: list[Text],
    owned: list[OwnedTokens],
    rows: Rows,
    corrected: bool,
) -> WordScores:
    """`rows` has the forecast after each token that was read, any start token included.

    Its `nll` has a column per run of the filter.
    """
    unscored = int(vocabulary.start is None)  # then a text's first token has no forecast
    offsets = np.cumsum([0, *(len(each.ids) + 1 - unscored for each in owned)])
    losses, firsts, nexts = [], [], []
    for text, tokens, start, stop in zip(texts, owned, offsets, offsets[1:], strict=False):
        words = np.arange(len(text.document.words))
        # Entry k is the forecast before token k.
        blank, *runs = (
            np.append([np.nan] * unscored, each[start:stop])
            for each in (rows["nll_blank"], *rows["nll"].T)
        )
        losses.append(np.column_stack([np.bincount(tokens.word, r[:-1], len(words)) for r in runs]))
        if corrected:
            losses[-1] += _space_correction(vocabulary, tokens, blank, len(words))[:, None]
        first, zero = tokens.word.searchsorted(words), start - unscored
        has_own = np.append(tokens.word, -1)[first] == words
        firsts.append(np.where(has_own & (first >= unscored), zero + first, -1))
        nexts.append(zero + tokens.word.searchsorted(words, "right"))
    first, bits = np.concatenate(firsts), np.concatenate(losses) / math.log(2)
    p_mention = rows.get("p_mention_marginal", np.full(offsets[-1], np.nan))
    at_words = {name: rows[name][first] for name in ("entropy", "top_tokens", "top_probabilities")}
    at_words |= {
        "unknown": np.zeros(len(bits), bool),
        "p_mention": p_mention[first],
        "p_mention_next": p_mention[np.concatenate(nexts)],
    }
    for name in ("entropy", "top_probabilities", "p_mention"):
        at_words[name][first < 0] = np.nan
    return word_scores(texts, bits, np.full_like(bits, np.nan), at_words, vocabulary.spellings)


def _space_correction(
    vocabulary: PretrainedTokens, tokens: OwnedTokens, blank: np.ndarray, words: int
) -> np.ndarray:
    """A leading space says that the word before has ended, so that word pays for it.

    This is the correction of Pimentel and Meister (2024) and of Oh and Schuler (2024).
    """
    opens = np.diff(tokens.word, prepend=-1) > 0
    spaced = np.flatnonzero(opens & vocabulary.starts_with_blank[tokens.ids])
    change = np.zeros(words)
    change[tokens.word[spaced]] -= blank[spaced]
    later = spaced[spaced > 0]
    change[tokens.word[later] - 1] += blank[later]
    change[-1] += blank[-1]
    if not len(spaced) or spaced[0]:  # the first word is given that it has no space before it
        change[0] += np.log(max(-np.expm1(-blank[0]), np.finfo(np.float32).eps))
    return change
