"""The stage `plots`: the report's figures as PNG and PDF, and the curves that `dvc plots` draws."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from pipeline.base.files import atomic_folder, write_text
from pipeline.measures.named import BITS, PERPLEXITY
from pipeline.report.figures import fair, paper, training
from pipeline.report.figures.style import RC, save_figure
from pipeline.report.opening import mention_bit_control
from pipeline.report.results import Results

_DECISION_CURVES = [
    "dev_precision",
    "dev_recall",
    "dev_f1",
    "dev_choice_accuracy",
    "dev_choice_first",
]


def write_plots(results: Results, reports: Path) -> None:
    """Write the report's charts into `reports`/figures, and CSV data into `reports`/curves."""
    # The style "default" comes first, so that a user's matplotlibrc does not change the bytes.
    with atomic_folder(reports / "figures") as draft, matplotlib.style.context(["default", RC]):
        for name, figure in _figures(results):
            save_figure(figure, draft, name)
    _write_curves(results, reports / "curves")


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Yield each figure that these runs have the data for, after the name of its file."""
    card = results.card
    yield "mention_lengths", training.mention_lengths(results)
    if PERPLEXITY in card.units:
        yield "table1", paper.table1(card)
    if mention_bit_control(card):
        yield "mention_bit", paper.mention_bit(card)
    if card.entity_runs:
        yield "table3", paper.table3(card)
        yield "table4", paper.table4(card)
        yield "decision_trends", training.decision_trends(results)
        yield "precision_recall", fair.precision_recall(results)
        yield "calibration", fair.calibration(results)
    for unit in card.units:
        yield f"protocols{unit.suffix}", fair.protocols(card, unit)
        yield f"learning_curves{unit.suffix}", training.learning_curves(results, unit)
        if any(run.has_entities for run in card.runs_in(unit)):
            yield f"convergence{unit.suffix}", fair.convergence(results, unit)


def _write_curves(results: Results, folder: Path) -> None:
    """Write CSV files for DVC's plots: each run's loss without gold labels, and training curves.

    The losses go to runs.csv. Each run and seed has a file with a row per epoch in perplexity/ and,
    for an entity model's mention metrics, in decisions/. These are two folders because DVC draws
    all files of a folder with the same columns.
    """
    runs, metrics = results.card.runs.values(), results.card.metrics()
    titles = [f"{run.title} (bits per word)" if run.unit == BITS else run.title for run in runs]
    marginal = [metrics[run.name][run.unit.name()] for run in runs]
    with atomic_folder(folder) as draft:
        losses = pd.DataFrame({"run": titles, "marginal": marginal})
        write_text(draft / "runs.csv", losses.to_csv(index=False, lineterminator="\n"))
        for run in results.runs.values():
            curves = {"perplexity": ["train_ppl", "dev_ppl"]}
            if run.has_entities:
                curves["decisions"] = _DECISION_CURVES
            for seed in run.seeds:
                for kind, columns in curves.items():
                    table = seed.history[["epoch", *columns]].fillna(0).round(4)
                    path = draft / kind / f"{run.name}-{seed.seed}.csv"
                    write_text(path, table.to_csv(index=False, lineterminator="\n"))
