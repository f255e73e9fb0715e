"""Annotating a user's texts with a resolver, and the tables of mentions and quotations it finds.

A *resolver* is a model that finds coreference. A *cluster* holds the mentions of one entity, each
as the indices of its first and last word, both included.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.terminal import progress
from pipeline.config import MentionParams
from pipeline.coref.annotator import Annotator, EncoderPrecision
from pipeline.coref.book.corrections import NameRow
from pipeline.coref.findings import Findings, findings_of
from pipeline.coref.linking import with_clusters
from pipeline.scoring.characters import name_for
from pipeline.text.document import Document
from pipeline.text.spacing import without_typesetting
from pipeline.text.texts import Text, under_rules

# These map each column's name to its dtype. None leaves the dtype to pandas.
_SPAN_DTYPES: dict[str, Any] = {
    "document": None,
    "sentence": int,
    "first": int,
    "last": int,
    "text": None,
    "start": "Int64",
    "end": "Int64",
}
_MENTION_DTYPES = {"entity": int, "name": None, "type": None, "confidence": float}
_QUOTATION_DTYPES: dict[str, Any] = {
    "entity": "Int64",
    "name": None,
    "addressee": "Int64",
    "addressee_name": None,
    "confidence": float,
}
# The table of mentions has its columns in this order.
MENTION_COLUMNS = ["document", "sentence", "first", "last", "text", "entity", "start", "end"]
MENTION_COLUMNS += ["confidence", "name", "type"]


def require_resolver(resolver: object) -> Annotator:
    """Return `resolver` if it is a loaded resolver, and raise UserError if it is not."""
    if not isinstance(resolver, Annotator):
        raise UserError(f"{quoted(resolver)} is not a resolver. `load_resolver` gives one.")
    return resolver


class ResolvedText(NamedTuple):
    """A text, with the entities and quotations that a resolver found in it."""

    text: Text
    findings: Findings

    def document(self) -> Document:
        """Return the text's document with the resolver's clusters in place of any annotation."""
        named = replace(self.text.document, name=str(self.text.name))
        return with_clusters(named, self.findings.clusters)


def annotated(
    annotator: Annotator,
    texts: Iterable[Text],
    cache_folder: Path | None = None,
    names: Mapping[str | int, Sequence[NameRow]] | None = None,
    precision: EncoderPrecision = "float32",
) -> Iterator[ResolvedText]:
    """Yield each text together with the entities and quotations that the resolver finds in it.

    `cache_folder` keeps the network's results, so that it reads no text twice. `names` maps each
    text's name to the user's corrections of its characters' names. `precision` is the encoder's.
    """
    total = None
    if isinstance(texts, list):
        # Cached texts take no time, so counting them would spoil the estimate of the time to go.
        total = annotator.words_to_read(map(_document_to_read, texts), cache_folder, precision)
    # The annotator reads a few documents ahead of the one whose entities are being decided.
    pairs, pairs_ahead = tee((text, _document_to_read(text)) for text in texts)
    documents = (document for _, document in pairs_ahead)
    with progress(total, "Annotating") as bar:
        all_offers = annotator.offers_of_each(documents, cache_folder, precision, bar)
        for (text, document), offers in zip(pairs, all_offers, strict=True):
            corrections = names[text.name] if names else ()
            findings = findings_of(annotator.resolver.settings, document, offers, corrections)
            yield ResolvedText(text, findings)


def _document_to_read(text: Text) -> Document:
    """Return the text's document under the text's name, with the words that the resolver reads."""
    document = replace(text.document, name=str(text.name))
    if text.is_normalised:
        # Quotation marks stay as they are, since their direction tells who speaks.
        document.words = list(map(without_typesetting, document.words))
    return document


def with_resolved_mentions(
    annotator: Annotator, resolver_texts: list[Text], texts: list[Text], rules: MentionParams
) -> list[Text]:
    """Return `texts` with the mentions that the resolver finds, each kept or dropped by `rules`.

    `resolver_texts` are the same texts, split into words as the resolver needs them.
    """
    labelled_texts = []
    for text, annotation in zip(texts, annotated(annotator, resolver_texts), strict=True):
        document = _transfer_clusters(annotation.document(), text.document)
        labelled_texts.append(under_rules(replace(text, document=document), rules))
    return labelled_texts


def _transfer_clusters(source: Document, target: Document) -> Document:
    """Return `target` with the clusters of `source`, marked as model-labelled.

    The two have the same characters, but may split them into words differently, as at hyphens.
    """
    source_bounds = np.cumsum([0, *map(len, source.words)])
    target_bounds = np.cumsum([0, *map(len, target.words)])
    # For each source word, these are the target words with its first and its last character.
    firsts = target_bounds.searchsorted(source_bounds[:-1], "right") - 1
    lasts = target_bounds.searchsorted(source_bounds[1:]) - 1
    clusters = [
        {(int(firsts[first]), int(lasts[last])) for first, last in cluster}
        for cluster in source.clusters()
    ]
    return replace(with_clusters(target, map(sorted, clusters)), model_labelled=True)


def mention_rows(annotations: Iterable[ResolvedText]) -> pd.DataFrame:
    """Return a table of the mentions that the resolver found, with a row for each.

    A row has the mention's position and `text`, its entity's number, `name` and `type`, and a
    `confidence`. Rows are in the order of the text, with outer mentions before inner ones.
    """
    rows = []
    for annotation in annotations:
        cells, findings = _RowCells(annotation), annotation.findings
        clusters = zip(findings.clusters, findings.confidence, strict=True)
        mentions = [
            (first, last, index, confidence)
            for index, (cluster, confidences) in enumerate(clusters)
            for (first, last), confidence in zip(cluster, confidences, strict=True)
        ]
        mentions.sort(key=lambda mention: (mention[0], -mention[1]))
        for first, last, index, confidence in mentions:
            entity_type = findings.types[index] if findings.types else None
            rows.append((*cells.span(first, last), *cells.entity(index), entity_type, confidence))
    return _table(rows, _SPAN_DTYPES | _MENTION_DTYPES)[[*MENTION_COLUMNS, "model_labelled"]]


def quotation_rows(annotations: Iterable[ResolvedText]) -> pd.DataFrame:
    """Return a table of the quotations that the resolver found, with a row for each.

    A row has the position and `text`, the speaker's number (`entity`) and `name`, the addressee's,
    and the `confidence` in the speaker. An unknown speaker or addressee is empty.
    """
    rows = []
    for annotation in annotations:
        cells = _RowCells(annotation)
        for first, last, speaker, addressee, confidence in annotation.findings.quotations:
            parties = *cells.entity(speaker), *cells.entity(addressee)
            speaker_confidence = None if speaker is None else confidence
            rows.append((*cells.span(first, last), *parties, speaker_confidence))
    return _table(rows, _SPAN_DTYPES | _QUOTATION_DTYPES)


class _RowCells:
    """The cells that describe the spans and entities of one text, spelled as it was written."""

    def __init__(self, annotation: ResolvedText) -> None:
        self._text, self._gaps = annotation.text, annotation.text.gaps()
        self._sentences = list(annotation.text.document.sentence_numbers())
        clusters = annotation.findings.clusters
        labels = annotation.findings.labels or [None] * len(clusters)
        self._names = [
            label or name_for([self._wording(*span) for span in cluster])
            for cluster, label in zip(clusters, labels, strict=True)
        ]

    def _wording(self, first: int, last: int) -> str:
        """Return the words from `first` to `last`, both included, with the text's own spacing."""
        words = self._text.document.words
        later_words = (self._gaps[index] + words[index] for index in range(first + 1, last + 1))
        return words[first] + "".join(later_words)

    def span(self, first: int, last: int) -> tuple[Any, ...]:
        """Return (document, sentence, first, last, text, start, end) for a span of words.

        `start` and `end` are character offsets, which are None for a text from a corpus.
        """
        spans = self._text.spans
        offsets = (None, None) if spans is None else (spans[first, 0], spans[last, 1])
        position = self._text.name, self._sentences[first], first, last
        return *position, self._wording(first, last), *offsets

    def entity(self, cluster_index: int | None) -> tuple[int | None, str | None]:
        """Return the number, counted from 1, and the name of a cluster's entity, or two Nones."""
        if cluster_index is None:
            return None, None
        return cluster_index + 1, self._names[cluster_index]


def _table(rows: list[tuple[Any, ...]], dtypes: dict[str, Any]) -> pd.DataFrame:
    """Return `rows` as a table with the columns of `dtypes`, and `model_labelled` set to True."""
    table = pd.DataFrame(rows, columns=list(dtypes))
    table = table.astype({name: dtype for name, dtype in dtypes.items() if dtype})
    return table.round({"confidence": 3}).assign(model_labelled=True)
