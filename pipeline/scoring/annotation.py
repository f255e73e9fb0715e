"""A user's texts with the coreference that a resolver finds in them."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import read_json, write_json
from pipeline.base.terminal import progress
from pipeline.config import MentionParams
from pipeline.coref.annotator import Annotator
from pipeline.coref.linking import Cluster, with_clusters
from pipeline.text.document import Document
from pipeline.text.texts import Text, under_rules


def require_resolver(resolver: object) -> Annotator:
    if not isinstance(resolver, Annotator):
        raise UserError(f"{quoted(resolver)} is not a resolver. `load_resolver` gives one.")
    return resolver


def annotated(
    annotator: Annotator, texts: Iterable[Text], done: Path | None = None
) -> Iterator[Document]:
    """In place of any annotation that they have. The folder `done` keeps each one's clusters."""
    total = sum(len(text.document.words) for text in texts) if isinstance(texts, list) else None
    with progress(total, "Annotating") as bar:
        for text in texts:
            document = replace(text.document, name=str(text.name))
            path = done and done / f"{_key(annotator, document)}.json"
            if path and path.exists():
                clusters: list[Cluster] = read_json(path)
                bar.update(len(document.words))
            else:
                clusters = annotator.links(document, bar.update).clusters()
                if path:
                    write_json(path, clusters)
            yield with_clusters(document, clusters)


def _key(annotator: Annotator, document: Document) -> str:
    read = document.words, document.sentence_starts, document.spacing()
    facts = annotator.digest, read, document.speakers, document.genre
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def resolved(
    annotator: Annotator, own: list[Text], texts: list[Text], rules: MentionParams
) -> list[Text]:
    """`texts` with the mentions that `rules` keep. `own` are the same, in the resolver's words."""
    pairs = zip(texts, annotated(annotator, own), strict=True)
    return [
        under_rules(replace(text, document=_moved(found, text.document)), rules)
        for text, found in pairs
    ]


def _moved(found: Document, onto: Document) -> Document:
    """The two have the same characters, but only one may split words at hyphens."""
    theirs, ours = (np.cumsum([0, *map(len, each.words)]) for each in (found, onto))
    firsts, lasts = ours.searchsorted(theirs[:-1], "right") - 1, ours.searchsorted(theirs[1:]) - 1
    clusters = [{(int(firsts[a]), int(lasts[b])) for a, b in each} for each in found.clusters()]
    return replace(with_clusters(onto, map(sorted, clusters)), model_labelled=True)


def mention_rows(annotator: Annotator, texts: list[Text]) -> pd.DataFrame:
    rows = []
    for text, document in zip(texts, annotated(annotator, texts), strict=True):
        sentences, spans, gaps = list(document.sentence_numbers()), text.spans, text.gaps()
        for first, last, label, *_ in sorted(document.mentions, key=lambda m: (m.first, -m.last)):
            later = (gaps[word] + document.words[word] for word in range(first + 1, last + 1))
            place = (None, None) if spans is None else (spans[first, 0], spans[last, 1])
            written = document.words[first] + "".join(later)
            rows.append((text.name, sentences[first], first, last, written, int(label), *place))
    columns = ["document", "sentence", "first", "last", "text", "entity", "start", "end"]
    table = pd.DataFrame(rows, columns=columns).astype({"start": "Int64", "end": "Int64"})
    return table.assign(model_labelled=True)
