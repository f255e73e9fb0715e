"""Scoring many continuations of the same texts, each of which is read only once.

A *continuation* is some words that follow the start of a text. In tokens, it is a `Branch`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.terminal import progress
from pipeline.inference.branches import Branch, BranchOptions, BranchScores
from pipeline.inference.scorer import Scorer
from pipeline.text.texts import Text
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, EncodedDocument
from pipeline.tokens.texts import encode_text, encode_words
from pipeline.tokens.tokeniser import Tokeniser

_WORDS_AT_ONCE = 5000  # A batch of texts has about this many words.


class PlaceInText(NamedTuple):
    """The position just before a word, in one of several texts."""

    text: int  # The text's index among the texts.
    word: int  # The model has read the words before this one.


class Continuation(NamedTuple):
    """Words to be scored after the start of one of several texts."""

    text: int  # The text's index among the texts.
    word: int  # The model has read the words before this one.
    words: Sequence[str] = ()  # If this is empty, the rest of the text itself is scored.
    gaps: Sequence[str] = ()  # What stands between `words`. If empty, single spaces do.
    entity: int | None = None  # If set, `words` are scored as a mention of this entity.


def continuation_table(
    scorer: Scorer, texts: Sequence[Text], wanted: Sequence[Continuation], options: BranchOptions
) -> pd.DataFrame:
    """Return a row per `wanted` continuation, in order, with its log probability after its text.

    Beside `log_probability`, the columns are `log_referent` (that of the entity which it names, or
    NaN), `is_likeliest` (whether each token was the best guess, if `options` ask) and `unknown`
    (whether any word was read as <unk>).
    """
    # Below, `text` is always an index into `texts`, and `index` one into `wanted`.
    indices_by_text: dict[int, list[int]] = {}
    for index, continuation in enumerate(wanted):
        indices_by_text.setdefault(continuation.text, []).append(index)
    # Texts of like length share a batch.
    order = np.array(sorted(indices_by_text, key=lambda text: len(texts[text].document.words)))
    batch_numbers = np.cumsum([len(texts[text].document.words) for text in order]) // _WORDS_AT_ONCE

    tokeniser, rows = scorer.tokeniser, dict[int, tuple[Any, ...]]()
    with progress(len(wanted)) as bar:
        for batch_number in np.unique(batch_numbers):
            batch = order[batch_numbers == batch_number]
            documents = [encode_text(texts[text], 0, tokeniser) for text in batch]
            branches = []
            for text, document in zip(batch, documents, strict=True):
                continuations = [wanted[index] for index in indices_by_text[text]]
                branches.append(list(_branches(texts[text], document, continuations, tokeniser)))
            scores = scorer.continuations(documents, branches, options)
            indices = (index for text in batch for index in indices_by_text[text])
            all_branches = (branch for text_branches in branches for branch in text_branches)
            for index, score, branch in zip(indices, scores, all_branches, strict=True):
                has_unknown = bool((branch.tokens == tokeniser.roles.unknown).any())
                rows[index] = *score, has_unknown
            bar.update(len(scores))
    return pd.DataFrame(map(rows.get, range(len(rows))), columns=[*BranchScores._fields, "unknown"])


def _branches(
    text: Text, document: EncodedDocument, wanted: list[Continuation], tokeniser: Tokeniser
) -> Iterator[Branch]:
    """Yield each continuation of `text` as a `Branch`: its start, its tokens and any referent.

    `document` is the encoding of `text`, and the start is an index into its tokens.
    """
    word_starts = document.tokens_before_words()
    first_tokens = document.introductions()
    text_gaps = text.gaps()
    referents = {entity: FIRST_ENTITY + index for index, entity in enumerate(first_tokens)}
    # Where a token closes each sentence, the last of them is no part of the continuation.
    stop = None if document.roles.spacing else -1
    for _, word, words, gaps, entity in wanted:
        place, referent = int(word_starts[word]), None
        if words:
            inner_gaps = gaps if gaps else [" "] * (len(words) - 1)
            tokens = encode_words(words, [text_gaps[word], *inner_gaps], tokeniser, text, word == 0)
        else:
            tokens = document.tokens[place:stop]
        if entity is not None:
            is_known = first_tokens.get(entity, place) < place
            referent = referents[entity] if is_known else NEW
        yield Branch(place, tokens, referent)
