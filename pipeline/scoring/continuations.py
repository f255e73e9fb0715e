"""A model's log-probability and its next referent, asked at many places of the same texts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from pipeline.base.terminal import progress
from pipeline.inference.branches import Asked, Branch, Scores, score_branches
from pipeline.inference.gold import read_windows
from pipeline.inference.model_folder import TrainedModel
from pipeline.scoring.any_model import AnyModel
from pipeline.scoring.words import encoded
from pipeline.text.document import Document
from pipeline.text.texts import Text
from pipeline.tokens.aligned import AlignedDocument, AlignedTokens
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, EncodedDocument
from pipeline.tokens.texts import encode_text

_WORDS_AT_ONCE = 5000


class Place(NamedTuple):
    text: int  # its index among the texts
    word: int  # the model has read the words before this one


class Continuation(NamedTuple):
    text: int
    word: int
    words: Sequence[str] = ()  # in place of the text's own; with none, the text's own to its end
    gaps: Sequence[str] = ()  # between `words`; with none, a space each
    entity: int | None = None  # if `words` are a mention of that entity of the text


def continuation_table(
    model: AnyModel,
    texts: Sequence[Text],
    continuations: Sequence[Continuation],
    asked: Asked,
    start_token: bool,
) -> pd.DataFrame:
    own: dict[int, list[int]] = {}
    for index, each in enumerate(continuations):
        own.setdefault(each.text, []).append(index)
    # Texts of like length share a batch.
    order = np.array(sorted(own, key=lambda text: len(texts[text].document.words)))
    sizes = [len(texts[text].document.words) for text in order]
    batches = np.cumsum(sizes) // _WORDS_AT_ONCE
    rows: dict[int, tuple[Any, ...]] = {}
    with progress(len(continuations)) as bar:
        for batch in (order[batches == each] for each in np.unique(batches)):
            some = [texts[text] for text in batch]
            wanted = [[continuations[index] for index in own[text]] for text in batch]
            if isinstance(model, TrainedModel):
                found = _trained(model, some, wanted, asked)
            else:
                found = _pretrained(model, some, wanted, start_token)
            rows.update(zip((index for text in batch for index in own[text]), found, strict=True))
            bar.update(len(found))
    columns = [*Scores._fields, "unknown"]
    return pd.DataFrame([rows[index] for index in range(len(rows))], columns=columns)


def _gaps(text_gaps: list[str], continuation: Continuation) -> list[str]:
    return [
        text_gaps[continuation.word],
        *(continuation.gaps or " " * (len(continuation.words) - 1)),
    ]


def _pretrained(
    model: Any, texts: list[Text], wanted: list[list[Continuation]], start_token: bool
) -> list[tuple[Any, ...]]:
    from pipeline.inference.pretrained_branches import score_as_it_is

    vocabulary, read, branches = model.vocabulary, [], []
    start = np.array(
        [vocabulary.start] if start_token and vocabulary.start is not None else [], int
    )
    for text, own in zip(texts, wanted, strict=True):
        ids, word = vocabulary.split(text.document.words, gaps := text.gaps())
        places = word.searchsorted([each.word for each in own]).tolist()
        tokens = (
            vocabulary.split(each.words, _gaps(gaps, each)).ids if each.words else ids[place:]
            for each, place in zip(own, places, strict=True)
        )
        read.append(np.append(start, ids))
        branches.append([Branch(len(start) + p, t) for p, t in zip(places, tokens, strict=True)])
    return [(*each, False) for each in score_as_it_is(model, read, branches)]


def _trained(
    trained: TrainedModel, texts: list[Text], wanted: list[list[Continuation]], asked: Asked
) -> list[tuple[Any, ...]]:
    documents = [encode_text(text, 0, trained.vocabulary, text.spans is not None) for text in texts]
    branches = [_branches(trained, *each) for each in zip(texts, documents, wanted, strict=True)]
    if trained.run.model.source:
        from pipeline.inference.pretrained_branches import with_readings

        documents, branches = with_readings(trained.model, documents, branches)
    scores = score_branches(trained.model, documents, branches, asked)
    return [
        (*each, bool((branch.tokens == trained.vocabulary.roles.unknown).any()))
        for own in zip(scores, branches, strict=True)
        for each, branch in zip(*own, strict=True)
    ]


def _first_tokens(document: EncodedDocument) -> np.ndarray:
    """The place of each word's first token, without the sentence ends."""
    outline = document.outline
    rows = np.flatnonzero(outline.first_tokens() != outline.roles.end)
    if isinstance(document, AlignedDocument):
        return document.row.searchsorted(rows)
    return document.word_starts()[rows]


def _introductions(document: EncodedDocument) -> dict[int, int]:
    """Each entity's first token, in the order of their referents."""
    found: dict[int, int] = {}
    for first, _, entity in document.mentions.tolist():
        found.setdefault(entity, first)
    return found


def _branches(
    trained: TrainedModel, text: Text, document: EncodedDocument, wanted: list[Continuation]
) -> list[Branch]:
    firsts, gaps, introduced = _first_tokens(document), text.gaps(), _introductions(document)
    referents = {entity: FIRST_ENTITY + index for index, entity in enumerate(introduced)}
    # A pretrained model's tokens have no sentence end to leave off.
    stop = None if isinstance(document, AlignedDocument) else -1
    branches = []
    for each in wanted:
        place, referent = int(firsts[each.word]), None
        tokens = document.tokens[place:stop]
        if each.words:
            own = _gaps(gaps, each)
            own[0] = own[0] if each.word or stop is None else " "  # as pieces spell a first word
            tokens = _tokens(trained, list(each.words), own, text.spans is not None)
        if each.entity is not None:
            referent = referents[each.entity] if introduced.get(each.entity, place) < place else NEW
        branches.append(Branch(place, tokens, referent))
    return branches


def _tokens(
    trained: TrainedModel, words: list[str], gaps: list[str], respelled: bool
) -> np.ndarray:
    if isinstance(trained.vocabulary, AlignedTokens):
        return trained.vocabulary.split(words, gaps).ids
    # A word before them decides whether the first has a space.
    spaces = [*map(bool, gaps), True]
    document = Document(None, 1, ["a", *words], sentence_starts=[0], space_after=spaces)
    whole = encode_text(Text("", document, None), 0, trained.vocabulary, respelled)
    return whole.tokens[whole.word_starts()[1] : -1]


@torch.inference_mode()
def referents_at(
    trained: TrainedModel, texts: Sequence[Text], places: Sequence[Place]
) -> pd.DataFrame:
    documents = encoded(trained, list(texts))
    firsts, known = list(map(_first_tokens, documents)), list(map(_introductions, documents))
    asked: list[dict[int, list[int]]] = [{} for _ in texts]
    for index, (text, word) in enumerate(places):
        asked[text].setdefault(int(firsts[text][word]), []).append(index)
    rows = []
    for pieces, _, scores in read_windows(trained.model, documents):
        assert scores.decisions is not None
        for lane, (_, text, start, stop) in enumerate(pieces):
            for token in asked[text].keys() & range(start, stop):
                entities = [None, *(each for each, first in known[text].items() if first < token)]
                probs = scores.decisions.free.referent[lane, token - start, NEW:].exp().tolist()
                own = list(zip(entities, probs, strict=False))
                rows += [(index, *each) for index in asked[text][token] for each in own]
    table = pd.DataFrame(rows, columns=["place", "entity", "probability"])
    return table.astype({"entity": "Int64"}).sort_values("place", kind="stable", ignore_index=True)
