"""A user's texts with the coreference that a resolver finds in them."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import is_sealed, read_json, remove, seal, write_json
from pipeline.base.terminal import progress
from pipeline.config import MentionParams
from pipeline.coref.annotator import Annotator
from pipeline.coref.linking import Cluster, with_clusters
from pipeline.text.document import Document
from pipeline.text.texts import Text, under_rules
from pipeline.text.typography import without_typesetting

_COLUMNS: dict[str, Any] = {
    "document": None,
    "sentence": int,
    "first": int,
    "last": int,
    "text": None,
}
_COLUMNS |= {"entity": int, "start": "Int64", "end": "Int64", "confidence": float}


def require_resolver(resolver: object) -> Annotator:
    if not isinstance(resolver, Annotator):
        raise UserError(f"{quoted(resolver)} is not a resolver. `load_resolver` gives one.")
    return resolver


class Found(NamedTuple):
    text: Text
    clusters: list[Cluster]
    confidence: list[list[float]]  # of each mention in them

    def document(self) -> Document:
        """In place of any annotation that it had."""
        return with_clusters(replace(self.text.document, name=str(self.text.name)), self.clusters)


def annotated(
    annotator: Annotator, texts: Iterable[Text], done: Path | None = None
) -> Iterator[Found]:
    """Yield what is found in each text. The folder `done` keeps that, and is used where whole."""
    total = sum(len(text.document.words) for text in texts) if isinstance(texts, list) else None
    with progress(total, "Annotating") as bar:
        for text in texts:
            document = replace(text.document, name=str(text.name))
            if text.is_normalised:  # but for quotation marks, whose direction tells who speaks
                document.words = list(map(without_typesetting, document.words))
            path = done and done / f"{_key(annotator, document)}.json"
            if path and is_sealed(path.with_suffix(".checksum"), [path]):
                found = Found(text, *read_json(path))
                bar.update(len(text.document.words))
            else:
                links = annotator.links(document, bar.update)
                confidence = dict(zip(links.spans, links.confidence, strict=True))
                clusters = links.clusters()
                found = Found(text, clusters, [[confidence[n] for n in own] for own in clusters])
                if path:
                    write_json(path, found[1:])
                    seal(path.with_suffix(".checksum"), [path])
            yield found


@contextmanager
def resumable(out: Path) -> Iterator[Path]:
    """A folder for `annotated`, so that after a kill the same call goes on where it was."""
    yield (done := out.with_name(f".{out.name}.done"))
    remove(done)


def _key(annotator: Annotator, document: Document) -> str:
    read = document.words, document.sentence_starts, document.spacing()
    facts = Found._fields, annotator.digest, read, document.speakers, document.genre
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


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


def mention_rows(findings: Iterable[Found]) -> pd.DataFrame:
    rows = []
    for text, clusters, confidence in findings:
        words, spans, gaps = text.document.words, text.spans, text.gaps()
        sentences = list(text.document.sentence_numbers())
        mentions = (
            (*span, entity, sure)
            for entity, own in enumerate(zip(clusters, confidence, strict=True), 1)
            for span, sure in zip(*own, strict=True)
        )
        for first, last, entity, sure in sorted(mentions, key=lambda each: (each[0], -each[1])):
            written = words[first] + "".join(gaps[n] + words[n] for n in range(first + 1, last + 1))
            place = (None, None) if spans is None else (spans[first, 0], spans[last, 1])
            rows.append((text.name, sentences[first], first, last, written, entity, *place, sure))
    table = pd.DataFrame(rows, columns=list(_COLUMNS))
    table = table.astype({name: kind for name, kind in _COLUMNS.items() if kind})
    return table.round({"confidence": 3}).assign(model_labelled=True)
