"""Teaching a shipped resolver its corpus's types of entity, by one more output on its spans."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from pipeline.coref.evaluation import stored_states
from pipeline.coref.resolver import Resolver
from pipeline.corpus.download import cached_corpus, cached_files
from pipeline.corpus.sources import KNOWN_SOURCES, PublishedSource, load_source
from pipeline.corpus.stored import annotated_documents
from pipeline.text.document import Document

_LITBANK_TYPES = {"PER": "person", "FAC": "facility", "LOC": "location", "GPE": "geopolitical"}
_LITBANK_TYPES |= {"VEH": "vehicle", "ORG": "organization"}
_LITBANK_DIGEST = "aef8097dc23447e3319ada16b81d5f5ae2029f8b6d198c1b20440fdb33532ab0"
_INVERSE_PENALTY = 0.01

Types = dict[tuple[int, int], str]  # by each mention's first and last word


def _source(name: str) -> PublishedSource:
    source = load_source(KNOWN_SOURCES / f"{name}.yaml")
    assert isinstance(source, PublishedSource)
    return source


def _litbank_types(documents: list[Document]) -> Iterator[Types]:
    """Yield each document's types. LitBank has them in files beside those in CoNLL's format."""
    files = _source("litbank").repositories[0].model_copy(update={"include": ["coref/tsv/*.ann"]})
    folder = cached_files(files, "LitBank's types", _LITBANK_DIGEST) / "coref/tsv"
    for document in documents:
        lines = (
            (folder / f"{str(document.name).removesuffix('_0')}.ann")
            .read_text("utf-8")
            .splitlines()
        )
        types, starts = {}, document.sentence_starts
        for cells in (line.split("\t") for line in lines if line.startswith("MENTION")):
            sentence, first, last_sentence, last = map(int, cells[2:6])
            types[starts[sentence] + first, starts[last_sentence] + last] = _LITBANK_TYPES[cells[7]]
        yield types


def _gum_types(documents: list[Document]) -> Iterator[Types]:
    """Yield each document's types. GUM has them after the number in an opening bracket."""
    source = _source("gum")
    files = {path.stem: path for path in source.files_in(cached_corpus(source))}
    for document in documents:
        written = " ".join(
            re.findall(r"Entity=[^|\n]*", files[str(document.name)].read_text("utf-8"))
        )
        type_of = dict(re.findall(r"\((\d+)-([a-z]+)-", written))
        yield {(each.first, each.last): type_of[each.label] for each in document.mentions}


@torch.inference_mode()
def _examples(
    resolver: Resolver, name: str, corpus: Path, features: Path, split: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the annotated type of each true mention that the resolver keeps."""
    documents = annotated_documents(corpus, split)
    annotated = {"litbank": _litbank_types, "gum": _gum_types}[name](list(documents.values()))
    rows, labels = [], []
    for (number, document), types in zip(documents.items(), annotated, strict=True):
        for passage in resolver.passages(document, stored_states(features, number)):
            spans = resolver.finder(passage)[0]
            bounds = zip(spans.first.tolist(), spans.last.tolist(), strict=True)
            for span, row in zip(bounds, spans.type_features().numpy(), strict=True):
                if span in types:
                    rows.append(row)
                    labels.append(types[span])
    return np.array(rows), np.array(labels)


def with_types(resolver: Resolver, name: str, corpus: Path, features: Path) -> Resolver:
    """Return `resolver` with an output for the types of the training split of the corpus `name`."""
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
    regression.fit(*_examples(resolver.eval(), name, corpus, features, "train"))
    typed = Resolver(resolver.settings.model_copy(update={"types": regression.classes_.tolist()}))
    learned = {"typer.weight": regression.coef_, "typer.bias": regression.intercept_}
    typed.load_state_dict(resolver.state_dict() | {k: torch.tensor(v) for k, v in learned.items()})
    return typed.eval()


def type_accuracy(resolver: Resolver, name: str, corpus: Path, features: Path, split: str) -> float:
    """Return the share of the true mentions that it keeps to which it gives the annotated type."""
    rows, labels = _examples(resolver, name, corpus, features, split)
    likeliest = resolver.typer(torch.tensor(rows)).argmax(1).numpy()
    return float(np.mean(np.array(resolver.settings.types)[likeliest] == labels))
