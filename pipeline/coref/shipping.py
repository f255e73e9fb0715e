"""Making the resolvers that ship out of trained ones. `make builtin` runs this file.

Each learns its corpus's types of entity, has its confidence calibrated for whole books, and is
scored as it ships, in half precision.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.config import load_params
from pipeline.coref.annotator import Annotator
from pipeline.coref.builtin import CORPORA, FOLDER
from pipeline.coref.confidence import calibration_error, entity_outcomes, platt_scaling
from pipeline.coref.entity_types import type_accuracy, with_types
from pipeline.coref.evaluation import evaluate_resolver, offered
from pipeline.coref.findings import findings_of
from pipeline.coref.novels import NOVELS, judged, labels_of, novel_folder
from pipeline.coref.resolver import Resolver
from pipeline.coref.stereotypes import stereotype_figures
from pipeline.corpus.stored import annotated_documents
from pipeline.text.raw import plain_text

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
