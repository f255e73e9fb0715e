"""Making the resolvers that ship with the package out of trained ones. `make builtin` runs this.

Each resolver learns its corpus's types of entity, has its confidence calibrated for whole books,
and is scored as it ships, in half precision.

`corpus_name` is always "litbank" or "gum". `corpus` is the folder of that corpus once it is parsed,
and `features` is the folder in which the stage `encode` stored the encoder's states for it.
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
from pipeline.coref.annotator import CORPUS_OF_BUILTIN, SHIPPED_FOLDER, Annotator
from pipeline.coref.evaluation import (
    calibration_error,
    entity_outcomes,
    evaluate_resolver,
    offers_by_document,
    platt_scaling,
    stored_states,
)
from pipeline.coref.findings import findings_of
from pipeline.coref.novels import NOVELS, judge_novel_labels, novel_folder, read_novel_labels
from pipeline.coref.resolver import Resolver
from pipeline.corpus.sources import (
    KNOWN_SOURCES,
    PublishedSource,
    cached_corpus,
    cached_files,
    load_source,
)
from pipeline.corpus.tables import annotated_documents
from pipeline.measures.frame import figures_by_run
from pipeline.text.document import Document
from pipeline.text.raw import plain_text

_TypeOfSpan = dict[tuple[int, int], str]  # The keys are each mention's first and last word.

_CPU = torch.device("cpu")
_FICTION_CORPUS = "litbank"  # This corpus's resolver is also calibrated and scored on novels.
_HIGH_CONFIDENCE = 0.9  # The figure `right_when_sure` covers the decisions above this.

_LITBANK_TYPES = {
    "PER": "person",
    "FAC": "facility",
    "LOC": "location",
    "GPE": "geopolitical",
    "VEH": "vehicle",
    "ORG": "organization",
}
_LITBANK_TYPES_DIGEST = "aef8097dc23447e3319ada16b81d5f5ae2029f8b6d198c1b20440fdb33532ab0"
_INVERSE_PENALTY = 0.01  # This is scikit-learn's C, for the regression that learns the types.

# These model-written sentences test stereotypes, after WinoBias (Zhao et al. 2018). Each takes two
# occupations and a pronoun. Only its meaning tells whether the pronoun refers to occupation 0 or 1.
_STEREOTYPE_SENTENCES = (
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


def ship(projects: Path) -> None:
    """Build the built-in resolvers from trained ones, and write them into the package.

    Their test scores go into the reports. The folder `projects` has a project for each corpus,
    under the corpus's name, in which a resolver has been trained. It also caches what the network
    makes of the novels.
    """
    figures: dict[str, object] = {}
    for corpus_name in CORPUS_OF_BUILTIN.values():
        project, folder = projects / corpus_name, SHIPPED_FOLDER / corpus_name
        corpus, features = project / layout.CORPUS, project / layout.FEATURES / "resolver"

        # After each change the resolver is saved and loaded again, so that the next step sees its
        # weights as they ship, rounded to half precision.
        trained = Resolver.load(project / layout.RESOLVERS / "resolver", _CPU)
        with_types = _with_types(trained, corpus_name, corpus, features)
        _save_in_half_precision(with_types, folder, reads_books=True, book_calibration={})

        resolver = Resolver.load(folder, _CPU)
        decisions = [_dev_decisions(resolver, corpus, features)]
        if corpus_name == _FICTION_CORPUS:
            # The labels cannot judge a character who has no name but one such as "the Hatter".
            for _, rows in _judged_novels(folder, "dev", projects):
                decisions.append(rows[rows["has_names"]])
        calibration = _calibration_by_basis(pd.concat(decisions))
        _save_in_half_precision(resolver, folder, book_calibration=calibration)

        resolver = Resolver.load(folder, _CPU)
        report = load_params(project / layout.PARAMS).report
        table = evaluate_resolver(resolver, corpus_name, corpus, features, "test", report)
        scores = figures_by_run(table)
        type_accuracy = _type_accuracy(resolver, corpus_name, corpus, features, "test")
        figures[corpus_name] = scores[corpus_name] | {"types": round(type_accuracy, 4)}
        figures[f"{corpus_name}_stereotypes"] = _stereotype_figures(Annotator(folder, _CPU))

    for split in NOVELS:
        novels = _judged_novels(SHIPPED_FOLDER / _FICTION_CORPUS, split, projects)
        figures[f"{split}_novels"] = {novel: _novel_figures(rows) for novel, rows in novels}
    write_json(layout.resolver_report("builtin"), figures)


def _save_in_half_precision(resolver: Resolver, folder: Path, **settings: object) -> None:
    """Convert `resolver` to float16 in place, and write it into `folder`.

    `settings` replace fields of its own settings first, as `reads_books=True` does.
    """
    folder.mkdir(parents=True, exist_ok=True)
    resolver.settings = resolver.settings.model_copy(update=settings)
    resolver.half().save(folder)


# Learning the types of entity


def _with_types(resolver: Resolver, corpus_name: str, corpus: Path, features: Path) -> Resolver:
    """Return a copy of `resolver` with one more layer, which predicts each span's type of entity.

    That layer is a logistic regression, fitted on the training split. No other weight changes.
    """
    span_features, types = _typed_spans(resolver.eval(), corpus_name, corpus, features, "train")
    regression = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000)
    regression.fit(span_features, types)
    typed = Resolver(resolver.settings.model_copy(update={"types": regression.classes_.tolist()}))
    new_weights = {
        "typer.weight": torch.tensor(regression.coef_),
        "typer.bias": torch.tensor(regression.intercept_),
    }
    typed.load_state_dict(resolver.state_dict() | new_weights)
    return typed.eval()


def _type_accuracy(
    resolver: Resolver, corpus_name: str, corpus: Path, features: Path, split: str
) -> float:
    """Return the accuracy of the predicted entity types, such as "person", on `split`.

    Only the annotated mentions that the resolver keeps among its candidate spans count.
    """
    span_features, types = _typed_spans(resolver, corpus_name, corpus, features, split)
    likeliest = resolver.typer(torch.tensor(span_features)).argmax(1).numpy()
    return float(np.mean(np.array(resolver.settings.types)[likeliest] == types))


@torch.inference_mode()
def _typed_spans(
    resolver: Resolver, corpus_name: str, corpus: Path, features: Path, split: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs and targets for classifying the entity types of a split's mentions.

    They are span vectors [mentions, 2 * span_size] and annotated types [mentions], such as
    "person". Only the annotated mentions that the resolver keeps among its spans are included.
    """
    documents = annotated_documents(corpus, split)
    read_types = {"litbank": _litbank_types, "gum": _gum_types}[corpus_name]
    types_by_document = read_types(list(documents.values()))
    rows, types = [], []
    for (number, document), type_of in zip(documents.items(), types_by_document, strict=True):
        for passage in resolver.passages(document, stored_states(features, number)):
            spans, _ = resolver.finder(passage)
            bounds = zip(spans.first.tolist(), spans.last.tolist(), strict=True)
            for span, row in zip(bounds, spans.type_features().numpy(), strict=True):
                if span in type_of:
                    rows.append(row)
                    types.append(type_of[span])
    return np.array(rows), np.array(types)


def _litbank_types(documents: list[Document]) -> Iterator[_TypeOfSpan]:
    """Yield for each LitBank document a map from its mentions' spans to their types.

    LitBank's files in CoNLL's format have no types, so these come from its .ann files.
    """
    repository = _published_source("litbank").repositories[0]
    ann_files = repository.model_copy(update={"include": ["coref/tsv/*.ann"]})
    folder = cached_files(ann_files, "LitBank's types", _LITBANK_TYPES_DIGEST) / "coref/tsv"
    for document in documents:
        path = folder / f"{str(document.name).removesuffix('_0')}.ann"
        starts = document.sentence_starts
        type_of = {}
        for line in path.read_text("utf-8").splitlines():
            if line.startswith("MENTION"):
                cells = line.split("\t")
                # The file counts each word from the start of its sentence.
                first_sentence, first, last_sentence, last = map(int, cells[2:6])
                span = starts[first_sentence] + first, starts[last_sentence] + last
                type_of[span] = _LITBANK_TYPES[cells[7]]
        yield type_of


def _gum_types(documents: list[Document]) -> Iterator[_TypeOfSpan]:
    """Yield for each GUM document a map from its mentions' spans to their types.

    GUM has the type after the entity's number in an opening bracket, as in "Entity=(3-person-".
    """
    source = _published_source("gum")
    paths = {path.stem: path for path in source.files_in(cached_corpus(source))}
    for document in documents:
        conllu = paths[str(document.name)].read_text("utf-8")
        brackets = " ".join(re.findall(r"Entity=[^|\n]*", conllu))
        type_of_label = dict(re.findall(r"\((\d+)-([a-z]+)-", brackets))
        yield {
            (mention.first, mention.last): type_of_label[mention.label]
            for mention in document.mentions
        }


def _published_source(corpus_name: str) -> PublishedSource:
    """Return the package's description of where the corpus is published."""
    source = load_source(KNOWN_SOURCES / f"{corpus_name}.yaml")
    assert isinstance(source, PublishedSource)
    return source


# Calibrating and scoring


def _dev_decisions(resolver: Resolver, corpus: Path, features: Path) -> pd.DataFrame:
    """Return a row per mention found in the dev split, with whether its entity is the right one.

    The columns are the kind of evidence (`basis`, such as "name"), `confidence` and `is_right`.
    """
    dev = annotated_documents(corpus, "dev")
    return entity_outcomes(
        (document, findings_of(resolver.settings, document, offers))
        for document, offers in offers_by_document(resolver, dev, features)
    )


def _judged_novels(folder: Path, split: str, cache: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name of each novel of `split`, with a table that judges the resolver in `folder`.

    The table has a row per annotated name, mention or quotation, which says whether it went to the
    right character, as in `judge_novel_labels`. The folder `cache` keeps the network's
    probabilities, so that a novel is encoded only once.
    """
    annotator = Annotator(folder, _CPU, is_lazy=True)
    for novel in NOVELS[split]:
        source = novel_folder(novel)
        raw_text = (source / "novel_text.txt").read_text("utf-8")
        text = plain_text(novel, raw_text, annotator, tokenized=False)
        offers = annotator.offers(text.document, kept=cache)
        findings = findings_of(annotator.resolver.settings, text.document, offers)
        assert text.spans is not None
        yield novel, judge_novel_labels(read_novel_labels(source), findings, text.spans)


def _calibration_by_basis(decisions: pd.DataFrame) -> dict[str, list[float]]:
    """Return the [slope, intercept] of Platt scaling for each kind of decision, such as "name".

    `decisions` has a row each, with its kind (`basis`), its `confidence` and whether it `is_right`.
    """
    lines = {}
    for basis, rows in decisions.dropna(subset="confidence").groupby("basis"):
        confidence, is_right = rows["confidence"].to_numpy(float), rows["is_right"].to_numpy(int)
        lines[str(basis)] = platt_scaling(confidence, is_right)
    return lines


def _novel_figures(rows: pd.DataFrame) -> dict[str, float]:
    """Return a novel's accuracy for each kind of annotated item, such as "names" or "quotes".

    `rows` is the table of `judge_novel_labels`. Beside those stand the `calibration_error`, and
    `right_when_sure`, the share that is right among the decisions with a high confidence.
    """
    decided = rows.dropna(subset="confidence")
    confidence, is_right = decided["confidence"].to_numpy(float), decided["is_right"].to_numpy(int)
    figures = rows.groupby("measure")["is_right"].mean().to_dict()
    figures["calibration_error"] = calibration_error(confidence, is_right)
    figures["right_when_sure"] = np.mean(is_right[confidence > _HIGH_CONFIDENCE])
    return {name: round(float(value), 4) for name, value in figures.items()}


def _stereotype_figures(annotator: Annotator) -> dict[str, float]:
    """Return the share of rightly resolved pronouns in WinoBias-like sentences, under two keys.

    Under "fits", the pronoun's gender is the stereotype of the occupation that it means. Under
    "does_not_fit", it is the other one.
    """
    results: dict[str, list[bool]] = {"fits": [], "does_not_fit": []}
    pairs = list(zip(_MOSTLY_MEN, _MOSTLY_WOMEN, strict=True))
    in_both_orders = [*pairs, *((second, first) for first, second in pairs)]
    for (template, referent_index), occupations, pronoun in product(
        _STEREOTYPE_SENTENCES, in_both_orders, ("he", "she")
    ):
        sentence = template.format(*occupations, pronoun)
        document = plain_text("", sentence, annotator, tokenized=False).document
        findings = findings_of(annotator.resolver.settings, document, annotator.offers(document))
        # The link is right if some entity has the pronoun and its referent, and nothing else.
        referent = occupations[referent_index]
        last_words = [{document.words[last] for _, last in spans} for spans in findings.clusters]
        is_right = {referent, pronoun} in last_words
        fits = (referent in _MOSTLY_MEN) == (pronoun == "he")
        results["fits" if fits else "does_not_fit"].append(is_right)
    return {case: round(sum(are_right) / len(are_right), 4) for case, are_right in results.items()}


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
