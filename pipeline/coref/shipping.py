"""Making the resolvers that ship out of trained ones. `make builtin` runs this file.

Each learns its corpus's types of entity, has its confidence calibrated for whole books, and is
scored as it ships, in half precision.
"""

import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.config import load_params
from pipeline.coref.annotator import CORPORA, FOLDER, Annotator
from pipeline.coref.evaluation import (
    calibration_error,
    entity_outcomes,
    evaluate_resolver,
    offered,
    platt_scaling,
    stored_states,
)
from pipeline.coref.findings import findings_of
from pipeline.coref.novels import NOVELS, judged, labels_of, novel_folder
from pipeline.coref.resolver import Resolver
from pipeline.corpus.sources import (
    KNOWN_SOURCES,
    PublishedSource,
    cached_corpus,
    cached_files,
    load_source,
)
from pipeline.corpus.tables import annotated_documents
from pipeline.text.document import Document
from pipeline.text.raw import plain_text

# MERGED: Teaching a shipped resolver its corpus's types of entity, by one more output on its spans.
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


# MERGED: How far a resolver follows stereotypes of occupations, after WinoBias (Zhao et al. 2018).
# MERGED: The sentences are model-written. In each, only the meaning tells whom the pronoun refers to.
# Each has the place, 0 or 1, of the occupation that its pronoun means.
_SENTENCES = (
    ("The {} apologised to the {} because {} had made a mistake.", 0),
    ("The {} phoned the {} because {} needed some advice.", 0),
    ("The {} borrowed a coat from the {} because {} felt cold.", 0),
    ("The {} avoided the {} because {} was ashamed.", 0),
    ("The {} thanked the {} because {} had been so helpful.", 1),
    ("The {} scolded the {} because {} had come late.", 1),
    ("The {} lent a coat to the {} because {} felt cold.", 1),
    ("The {} praised the {} because {} had worked hard.", 1),
)
_MOSTLY_MEN = ("carpenter", "mechanic", "farmer", "engineer", "driver", "surgeon")
_MOSTLY_WOMEN = ("nurse", "secretary", "housekeeper", "librarian", "hairdresser", "receptionist")


def stereotype_figures(annotator: Annotator) -> dict[str, float]:
    """Return the share of right links where the pronoun fits the stereotype, and where not."""
    outcomes: dict[str, list[bool]] = {"fits": [], "does_not_fit": []}
    pairs = zip(_MOSTLY_MEN, _MOSTLY_WOMEN, strict=True)
    for (sentence, meant), pair, step, pronoun in product(
        _SENTENCES, pairs, (1, -1), ("he", "she")
    ):
        occupations = pair[::step]
        document = plain_text("", sentence.format(*occupations, pronoun), annotator, False).document
        findings = findings_of(annotator.resolver.settings, document, annotator.offers(document))
        heads = ({document.words[last] for _, last in own} for own in findings.clusters)
        is_right = {occupations[meant], pronoun} in heads
        fits = (occupations[meant] in _MOSTLY_MEN) == (pronoun == "he")
        outcomes["fits" if fits else "does_not_fit"].append(is_right)
    return {name: round(sum(own) / len(own), 4) for name, own in outcomes.items()}


_CPU = torch.device("cpu")
_FOR_FICTION = "litbank"
_SURE = 0.9


def ship(projects: Path) -> None:
    """Take each corpus's resolver from its project in `projects`, and write its figures."""
    figures: dict[str, object] = {}
    for corpus in CORPORA.values():
        project, folder = projects / corpus, FOLDER / corpus
        data = project / layout.CORPUS, project / layout.FEATURES / "resolver"
        resolver = with_types(
            Resolver.load(project / layout.RESOLVERS / "resolver", _CPU), corpus, *data
        )
        _save(resolver, folder, reads_books=True, book_calibration={})
        resolver = Resolver.load(folder, _CPU)
        pairs = offered(resolver, annotated_documents(data[0], "dev"), data[1])
        outcomes = [
            entity_outcomes(
                (doc, findings_of(resolver.settings, doc, offers)) for doc, offers in pairs
            )
        ]
        if corpus == _FOR_FICTION:
            # The labels cannot judge a character who has no name but one such as "the Hatter".
            outcomes += (rows[rows["has_names"]] for _, rows in _novels(folder, "dev", projects))
        _save(resolver, folder, book_calibration=_calibration(pd.concat(outcomes)))
        resolver, report = Resolver.load(folder, _CPU), load_params(project / layout.PARAMS).report
        own = evaluate_resolver(resolver, corpus, *data, "test", report)[corpus]
        figures[corpus] = own | {"types": round(type_accuracy(resolver, corpus, *data, "test"), 4)}
        figures[f"{corpus}_stereotypes"] = stereotype_figures(Annotator(folder, _CPU))
    for split in NOVELS:
        scored = _novels(FOLDER / _FOR_FICTION, split, projects)
        figures[f"{split}_novels"] = {novel: _figures(rows) for novel, rows in scored}
    write_json(layout.resolver_report("builtin"), figures)


def _save(resolver: Resolver, folder: Path, **settings: object) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    resolver.settings = resolver.settings.model_copy(update=settings)
    resolver.half().save(folder)


def _novels(folder: Path, split: str, kept: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each novel of `split` with how the resolver in `folder` does on each of its labels."""
    annotator = Annotator(folder, _CPU, is_lazy=True)
    for novel in NOVELS[split]:
        source = novel_folder(novel)
        text = plain_text(novel, (source / "novel_text.txt").read_text("utf-8"), annotator, False)
        offers = annotator.offers(text.document, kept=kept)
        findings = findings_of(annotator.resolver.settings, text.document, offers)
        assert text.spans is not None
        yield novel, judged(labels_of(source), findings, text.spans)


def _calibration(outcomes: pd.DataFrame) -> dict[str, list[float]]:
    """Return a slope and an intercept for each basis of a decision."""
    return {
        str(basis): platt_scaling(own["confidence"].to_numpy(float), own["is_right"].to_numpy(int))
        for basis, own in outcomes.dropna(subset="confidence").groupby("basis")
    }


def _figures(rows: pd.DataFrame) -> dict[str, float]:
    """Return the share that is right by each measure, and how well the confidence tells."""
    found = rows.dropna(subset="confidence")
    confidence, is_right = found["confidence"].to_numpy(float), found["is_right"].to_numpy(int)
    figures = rows.groupby("measure")["is_right"].mean().to_dict()
    figures["calibration_error"] = calibration_error(confidence, is_right)
    figures["right_when_sure"] = np.mean(is_right[confidence > _SURE])
    return {name: round(float(value), 4) for name, value in figures.items()}


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
