"""Many continuations of the same texts, each of which is read only once."""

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

_WORDS_AT_ONCE = 5000


class PlaceInText(NamedTuple):
    text: int  # its index among the texts
    word: int  # the model has read the words before this one


class Continuation(NamedTuple):
    text: int
    word: int
    words: Sequence[str] = ()  # in place of the text's own; with none, the text's own to its end
    gaps: Sequence[str] = ()  # between `words`; with none, a space each
    entity: int | None = None  # if `words` are a mention of that entity of the text


def continuation_table(
    scorer: Scorer, texts: Sequence[Text], wanted: Sequence[Continuation], options: BranchOptions
) -> pd.DataFrame:
    own: dict[int, list[int]] = {}
    for index, each in enumerate(wanted):
        own.setdefault(each.text, []).append(index)
    # Texts of like length share a batch.
    order = np.array(sorted(own, key=lambda text: len(texts[text].document.words)))
    batches = np.cumsum([len(texts[text].document.words) for text in order]) // _WORDS_AT_ONCE
    tokeniser, rows = scorer.tokeniser, dict[int, tuple[Any, ...]]()
    with progress(len(wanted)) as bar:
        for batch in (order[batches == each] for each in np.unique(batches)):
            documents = [encode_text(texts[text], 0, tokeniser) for text in batch]
            branches = [
                list(_branches(texts[text], document, [wanted[i] for i in own[text]], tokeniser))
                for text, document in zip(batch, documents, strict=True)
            ]
            scores = scorer.continuations(documents, branches, options)
            indices = (index for text in batch for index in own[text])
            tokens = (each.tokens for some in branches for each in some)
            for index, found, read in zip(indices, scores, tokens, strict=True):
                rows[index] = *found, bool((read == tokeniser.roles.unknown).any())
            bar.update(len(scores))
    return pd.DataFrame(map(rows.get, range(len(rows))), columns=[*BranchScores._fields, "unknown"])


def _branches(
    text: Text, document: EncodedDocument, wanted: list[Continuation], tokeniser: Tokeniser
) -> Iterator[Branch]:
    starts, introduced, before = (
        document.tokens_before_words(),
        document.introductions(),
        text.gaps(),
    )
    referents = {entity: FIRST_ENTITY + index for index, entity in enumerate(introduced)}
    stop = None if document.roles.spacing else -1  # without the last sentence's end
    for _, word, words, gaps, entity in wanted:
        place, referent = int(starts[word]), None
        tokens = document.tokens[place:stop]
        if words:
            own = [before[word], *(gaps or " " * (len(words) - 1))]
            tokens = encode_words(words, own, tokeniser, text, not word)
        if entity is not None:
            referent = referents[entity] if introduced.get(entity, place) < place else NEW
        yield Branch(place, tokens, referent)
