"""Mention generation (Clark, Ji and Smith 2018): rank the candidates for each mention.

A *slot* is the place of a mention in a passage. A *candidate* for it is an entity with a *wording*,
the words that mention it. The candidates are the passage's latest mentions, and the true one.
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

_MOST_CANDIDATES = 30  # Only the latest mentions are candidates, since the model must score each.
_OPENING_QUOTES = ("\u201c", "\u2018", "``", "`")
# A study's page calls the measures by these labels.
LABELS = {
    "both_map": "average precision, entity and wording",
    "entity_map": "average precision, entity",
    "wording_map": "average precision, wording",
    "repeated_map": "average precision, repeated mentions",
}


class RankedMention(NamedTuple):
    """One candidate for one slot, with how it compares to the true mention."""

    document: int
    slot: tuple[int, int]  # This is the passage's index, and the true mention's first word in it.
    recency: int  # It is 0 for the latest mention. A true one that is not repeated comes last.
    has_entity: bool  # The candidate has the true mention's entity.
    has_wording: bool  # The candidate has the true mention's words.
    is_repeated: bool  # The slot's true mention is among the earlier ones.
    continuation: Continuation


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield how highly the model ranks each true mention among earlier mentions put in its place.

    Each of the four figures is a mean average precision. A candidate is an entity with the words
    that mention it, and the true one is always among them. The figures rank both together, entities
    alone, words alone, and both for only the mentions that repeat an earlier one. The baseline
    ranks by recency.
    """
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
    # log p(entity, wording) = log p(wording | entity) + log p(entity). A plain model has no entity.
    rows["model"] = scores["log_probability"] + scores["log_referent"].fillna(0)
    rows["baseline"] = -rows["recency"]
    rows["entity"] = [continuation.entity for continuation in rows["continuation"]]
    rows["right"] = rows["has_entity"] & rows["has_wording"]

    # A plain model prefers an entity by its likeliest wording.
    rows["of_entity"] = scores["log_referent"] if model.has_entities else rows["model"]
    entities = rows.groupby(["slot", "entity"], as_index=False).agg(
        model=("of_entity", "max"), baseline=("baseline", "max"), right=("has_entity", "any")
    )
    bootstrap = options.resampled_by(rows.groupby("slot")["document"].first())
    rankings = {"both": rows, "entity": entities, "wording": _wordings(model, texts, rows)}
    for name, ranked_rows in rankings.items():
        of_model, recency = (
            bootstrap.mean(_precisions(ranked_rows, score)) for score in ("model", "baseline")
        )
        yield Figure(f"{name}_map", of_model, "recency", recency)

    # A candidate that is not among the earlier ones is listed only when it is the answer.
    is_repeated = rows.groupby("slot")["is_repeated"].first()
    precisions = (
        np.where(is_repeated, _precisions(rows, score), np.nan) for score in ("model", "baseline")
    )
    of_model, recency = map(bootstrap.mean, precisions)
    yield Figure("repeated_map", of_model, "recency", recency)


def _wordings(model: Subject, texts: list[Text], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows for ranking candidate mentions by their words alone, whatever their entity.

    `rows` has a row per candidate for the place of a true mention in `texts`. One is kept for each
    distinct phrase at each such place. In the result, `right` says whether the phrase is the true
    one, and `model` is its log probability when the model is not told the entity.
    """
    spelled = rows.assign(
        words=[tuple(continuation.words) for continuation in rows["continuation"]]
    )
    wordings = spelled.drop_duplicates(["slot", "words"])
    wordings = wordings.assign(right=wordings["has_wording"])
    if not model.has_entities:
        return wordings
    unlabelled = [continuation._replace(entity=None) for continuation in wordings["continuation"]]
    return wordings.assign(
        model=model.log_probabilities(texts, unlabelled)["log_probability"].to_numpy()
    )


def _precisions(rows: pd.DataFrame, score: str) -> np.ndarray:
    """Return one over the right candidate's rank, for each mention to be predicted (each `slot`).

    That is its average precision. Candidates are ranked by the column `score`, highest first.
    Scores that agree to four decimals are tied, and share the mean of their ranks.
    """
    ranks = rows[score].round(4).groupby(rows["slot"]).rank(ascending=False)
    return (1 / ranks[rows["right"]]).groupby(rows["slot"]).first().to_numpy()


def _openings(document: Document) -> set[int]:
    """Return the indices of the words that open a sentence or quotation, and so take a capital."""
    openings, gaps = set(document.sentence_starts), [*document.gaps(), " "]
    for index, word in enumerate(document.words):
        opens_quote = word in _OPENING_QUOTES or (word in "\"'" and not gaps[index + 1])
        # Punctuation at an opening passes the capital on to the next word.
        if opens_quote or (index in openings and not any(map(str.isalnum, word))):
            openings.add(index + 1)
    return openings


def _candidates(document: int, number: int, text: Text) -> Iterator[RankedMention]:
    """Yield what could stand in the place of each mention of a passage but the first.

    These candidates are the latest earlier mentions, the most recent first, and the true one.
    `document` is the number of the passage's document, and `number` the passage's own index.
    """
    words, gaps, openings = text.document.words, text.gaps(), _openings(text.document)
    mid_sentence_words = {word for index, word in enumerate(words) if index not in openings}
    # This maps each (entity, wording) so far to the gaps between its words. The latest is last.
    earlier: dict[tuple[int, tuple[str, ...]], list[str]] = {}
    for entity, _, first, last, _, _ in text.kept:
        true_wording, true_gaps = tuple(words[first : last + 1]), gaps[first + 1 : last + 1]
        first_word, *rest = true_wording
        # Where the slot takes a capital, every candidate gets one, so case gives nothing away.
        needs_capital = first in openings and first_word[:1].isupper()
        candidates: dict[tuple[int, tuple[str, ...]], list[str]] = {}
        latest = list(earlier.items())[-_MOST_CANDIDATES:]
        for (candidate_entity, (word, *more)), inner_gaps in reversed(latest):
            written = word[:1].upper() + word[1:] if needs_capital else word
            candidates.setdefault((candidate_entity, (written, *more)), inner_gaps)
        is_repeated = (entity, true_wording) in candidates
        candidates.setdefault((entity, true_wording), true_gaps)
        if earlier:
            for recency, ((candidate_entity, wording), inner_gaps) in enumerate(candidates.items()):
                yield RankedMention(
                    document,
                    slot=(number, first),
                    recency=recency,
                    has_entity=candidate_entity == entity,
                    has_wording=wording == true_wording,
                    is_repeated=is_repeated,
                    continuation=Continuation(number, first, wording, inner_gaps, candidate_entity),
                )
        # A word that never has its capital in mid-sentence is no name, so it is kept without one.
        if needs_capital and first_word not in mid_sentence_words and first_word != "I":
            first_word = first_word[:1].lower() + first_word[1:]
        key = (entity, (first_word, *rest))
        earlier.pop(key, None)  # A repeated mention moves to the end.
        earlier[key] = true_gaps
