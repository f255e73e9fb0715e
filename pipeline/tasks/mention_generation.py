"""Mention generation (Clark, Ji and Smith 2018): rank the candidates for each mention.

A candidate is an entity with a wording: each earlier mention of the passage, and the true one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.scoring.continuations import Continuation
from pipeline.tasks._passages import OPTIONS as OPTIONS
from pipeline.tasks._passages import documents, passages
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject
from pipeline.text.document import Document
from pipeline.text.texts import Text

_MOST_CANDIDATES = 30  # the latest; each costs a model a reading
_OPENING_QUOTES = ("\u201c", "\u2018", "``", "`")
# What a study's page calls the measures
LABELS = {
    "both_map": "average precision, entity and wording",
    "entity_map": "average precision, entity",
    "wording_map": "average precision, wording",
    "repeated_map": "average precision, repeated mentions",
}


class RankedMention(NamedTuple):
    document: int
    slot: tuple[int, int]
    recency: int  # 0 for the latest mention; the true one comes last if it is not among them
    has_entity: bool
    has_wording: bool
    is_repeated: bool  # whether the true one is among the earlier ones
    continuation: Continuation


def run(model: Subject, options: Options) -> Iterator[Figure]:
    texts: list[Text] = []
    candidates: list[RankedMention] = []
    for number, document in enumerate(documents(model, options)):
        for _, text in passages(model, document):
            candidates += _candidates(number, len(texts), text)
            texts.append(text)
    if not candidates:
        raise CannotDoError("No passage has two mentions.")
    rows = pd.DataFrame(candidates)
    scores = model.log_probabilities(texts, list(rows["continuation"]))
    rows["model"] = scores["log_probability"] + scores["log_referent"].fillna(0)
    rows["baseline"] = -rows["recency"]
    rows["entity"] = [each.entity for each in rows["continuation"]]
    rows["right"] = rows["has_entity"] & rows["has_wording"]

    # A plain model prefers an entity by its likeliest wording.
    rows["of_entity"] = scores["log_referent"] if model.has_entities else rows["model"]
    entities = rows.groupby(["slot", "entity"], as_index=False).agg(
        model=("of_entity", "max"), baseline=("baseline", "max"), right=("has_entity", "any")
    )
    sample = options.resampled_by(rows.groupby("slot")["document"].first())
    settings = {"both": rows, "entity": entities, "wording": _wordings(model, texts, rows)}
    for name, own in settings.items():
        ours, recency = (sample.mean(_precisions(own, by)) for by in ("model", "baseline"))
        yield Figure(f"{name}_map", ours, "recency", recency)

    # A candidate that is not among the earlier ones is listed only when it is the answer.
    is_repeated = rows.groupby("slot")["is_repeated"].first()
    precisions = (
        np.where(is_repeated, _precisions(rows, by), np.nan) for by in ("model", "baseline")
    )
    ours, recency = map(sample.mean, precisions)
    yield Figure("repeated_map", ours, "recency", recency)


def _wordings(model: Subject, texts: list[Text], rows: pd.DataFrame) -> pd.DataFrame:
    """Each distinct wording at each mention, scored without being told any entity."""
    spelled = rows.assign(words=[tuple(each.words) for each in rows["continuation"]])
    own = spelled.drop_duplicates(["slot", "words"])
    own = own.assign(right=own["has_wording"])
    if not model.has_entities:
        return own
    unlabelled = [each._replace(entity=None) for each in own["continuation"]]
    return own.assign(
        model=model.log_probabilities(texts, unlabelled)["log_probability"].to_numpy()
    )


def _precisions(rows: pd.DataFrame, score: str) -> np.ndarray:
    """With one right candidate, average precision is one over its rank. Ties share their ranks."""
    ranks = rows[score].round(4).groupby(rows["slot"]).rank(ascending=False)
    return (1 / ranks[rows["right"]]).groupby(rows["slot"]).first().to_numpy()


def _openings(document: Document) -> set[int]:
    """The words that have a capital whatever they are: the first of a sentence or a quotation."""
    found, gaps = set(document.sentence_starts), [*document.gaps(), " "]
    for index, word in enumerate(document.words):
        opens_quote = word in _OPENING_QUOTES or (word in "\"'" and not gaps[index + 1])
        if opens_quote or (index in found and not any(map(str.isalnum, word))):
            found.add(index + 1)
    return found


def _candidates(document: int, number: int, text: Text) -> Iterator[RankedMention]:
    words, gaps, openings = text.document.words, text.gaps(), _openings(text.document)
    inside = {word for index, word in enumerate(words) if index not in openings}
    earlier: dict[tuple[int, tuple[str, ...]], list[str]] = {}  # the latest last, with its gaps
    for entity, _, first, last, _, _ in text.kept:
        head, *rest = true = tuple(words[first : last + 1])
        needs_capital = first in openings and head[:1].isupper()
        listed: dict[tuple[int, tuple[str, ...]], list[str]] = {}
        for (other, (word, *more)), own in reversed(list(earlier.items())[-_MOST_CANDIDATES:]):
            written = word[:1].upper() + word[1:] if needs_capital else word
            listed.setdefault((other, (written, *more)), own)
        is_repeated = (entity, true) in listed
        listed.setdefault((entity, true), gaps[first + 1 : last + 1])
        for recency, ((other, wording), own) in enumerate(listed.items() if earlier else ()):
            facts = other == entity, wording == true, is_repeated
            continuation = Continuation(number, first, wording, own, other)
            yield RankedMention(document, (number, first), recency, *facts, continuation)
        if needs_capital and head not in inside and head != "I":  # so it is no name
            head = head[:1].lower() + head[1:]
        earlier.pop((entity, (head, *rest)), None)
        earlier[entity, (head, *rest)] = gaps[first + 1 : last + 1]
