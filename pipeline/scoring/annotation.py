"""A user's texts with the coreference that a resolver finds in them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.terminal import progress
from pipeline.config import MentionParams
from pipeline.coref.annotator import Annotator
from pipeline.coref.book.corrections import NameRow
from pipeline.coref.findings import Findings, findings_of
from pipeline.coref.linking import with_clusters
from pipeline.scoring.characters import name_for
from pipeline.text.document import Document
from pipeline.text.spacing import without_typesetting
from pipeline.text.texts import Text, under_rules

_PLACE: dict[str, Any] = {"document": None, "sentence": int, "first": int, "last": int}
_PLACE |= {"text": None, "start": "Int64", "end": "Int64"}
_MENTION = {"entity": int, "name": None, "type": None, "confidence": float}
_QUOTATION: dict[str, Any] = {"entity": "Int64", "name": None, "addressee": "Int64"}
_QUOTATION |= {"addressee_name": None, "confidence": float}
MENTION_COLUMNS = ["document", "sentence", "first", "last", "text", "entity", "start", "end"]
MENTION_COLUMNS += ["confidence", "name", "type"]


def require_resolver(resolver: object) -> Annotator:
    if not isinstance(resolver, Annotator):
        raise UserError(f"{quoted(resolver)} is not a resolver. `load_resolver` gives one.")
    return resolver


class Found(NamedTuple):
    text: Text
    findings: Findings

    def document(self) -> Document:
        """Return the document with what was found, in place of any annotation that it had."""
        named = replace(self.text.document, name=str(self.text.name))
        return with_clusters(named, self.findings.clusters)


def annotated(
    annotator: Annotator,
    texts: Iterable[Text],
    kept: Path | None = None,
    names: Mapping[str | int, Sequence[NameRow]] | None = None,
) -> Iterator[Found]:
    """Yield what is found in each text, with the user's `names` for it.

    The folder `kept` keeps what the resolver has read, so that it reads no text twice.
    """
    total = sum(len(text.document.words) for text in texts) if isinstance(texts, list) else None
    with progress(total, "Annotating") as bar:
        for text in texts:
            document = replace(text.document, name=str(text.name))
            if text.is_normalised:  # but for quotation marks, whose direction tells who speaks
                document.words = list(map(without_typesetting, document.words))
            offers = annotator.offers(document, bar.update, kept)
            rows = names[text.name] if names else ()
            yield Found(text, findings_of(annotator.resolver.settings, document, offers, rows))


def resolved(
    annotator: Annotator, own: list[Text], texts: list[Text], rules: MentionParams
) -> list[Text]:
    """`texts` with the mentions that `rules` keep. `own` are the same, in the resolver's words."""
    pairs = zip(texts, annotated(annotator, own), strict=True)
    return [
        under_rules(replace(text, document=_moved(found.document(), text.document)), rules)
        for text, found in pairs
    ]


def _moved(found: Document, onto: Document) -> Document:
    """The two have the same characters, but only one may split words at hyphens."""
    theirs, ours = (np.cumsum([0, *map(len, each.words)]) for each in (found, onto))
    firsts, lasts = ours.searchsorted(theirs[:-1], "right") - 1, ours.searchsorted(theirs[1:]) - 1
    clusters = [{(int(firsts[a]), int(lasts[b])) for a, b in each} for each in found.clusters()]
    return replace(with_clusters(onto, map(sorted, clusters)), model_labelled=True)


class _Writing:
    """A text as it was written, from which rows take their places and their words."""

    def __init__(self, found: Found) -> None:
        self._text, self._gaps = found.text, found.text.gaps()
        self._sentences = list(found.text.document.sentence_numbers())
        clusters, labels = found.findings.clusters, found.findings.labels
        self.names = [
            label or name_for([self.wording(*span) for span in cluster])
            for cluster, label in zip(clusters, labels or [None] * len(clusters), strict=True)
        ]

    def wording(self, first: int, last: int) -> str:
        words = self._text.document.words
        return words[first] + "".join(self._gaps[n] + words[n] for n in range(first + 1, last + 1))

    def place(self, first: int, last: int) -> tuple[Any, ...]:
        """Return the values of the columns `_PLACE` for the words `first` to `last`."""
        spans = self._text.spans
        offsets = (None, None) if spans is None else (spans[first, 0], spans[last, 1])
        where = self._text.name, self._sentences[first], first, last
        return *where, self.wording(first, last), *offsets

    def entity(self, place: int | None) -> tuple[int | None, str | None]:
        """Return the number and the name of the entity at that `place` among the clusters."""
        return (None, None) if place is None else (place + 1, self.names[place])


def mention_rows(found: Iterable[Found]) -> pd.DataFrame:
    """Return a row per mention, in the order of the text."""
    rows = []
    for each in found:
        writing, findings = _Writing(each), each.findings
        mentions = (
            (*span, place, sure)
            for place, own in enumerate(zip(findings.clusters, findings.confidence, strict=True))
            for span, sure in zip(*own, strict=True)
        )
        for first, last, place, sure in sorted(mentions, key=lambda each: (each[0], -each[1])):
            kind = findings.types[place] if findings.types else None
            rows.append((*writing.place(first, last), *writing.entity(place), kind, sure))
    return _table(rows, _PLACE | _MENTION)[[*MENTION_COLUMNS, "model_labelled"]]


def quotation_rows(found: Iterable[Found]) -> pd.DataFrame:
    """Return a row per quotation. Its `entity` is the speaker, which is empty if unknown."""
    rows = []
    for each in found:
        writing = _Writing(each)
        for first, last, speaker, addressee, sure in each.findings.quotations:
            parties = *writing.entity(speaker), *writing.entity(addressee)
            rows.append((*writing.place(first, last), *parties, None if speaker is None else sure))
    return _table(rows, _PLACE | _QUOTATION)


def _table(rows: list[tuple[Any, ...]], columns: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(columns))
    table = table.astype({name: kind for name, kind in columns.items() if kind})
    return table.round({"confidence": 3}).assign(model_labelled=True)
