"""The plots stage: figures as PNG and PDF, and the curves that `dvc plots` draws."""

from pathlib import Path

import matplotlib.style
import pandas as pd

from pipeline.base.files import atomic_folder, write_text
from pipeline.measures.units import PERPLEXITY
from pipeline.report.figures import fair, paper, training
from pipeline.report.figures.style import RC, save_figure
from pipeline.report.measures import Measures
from pipeline.report.results import Results

_FOR_ENTITY_RUNS = (
    paper.table3,
    paper.table4,
    training.decision_trends,
    fair.precision_recall,
    fair.calibration,
)
_DECISION_CURVES = [
    "dev_precision",
    "dev_recall",
    "dev_f1",
    "dev_choice_accuracy",
    "dev_choice_first",
]


def write_plots(results: Results, reports: Path) -> None:
    measures = Measures(results)
    # "default" first, so that a user's matplotlibrc does not change the bytes.
    with atomic_folder(reports / "figures") as draft, matplotlib.style.context(["default", RC]):
        for draw in (training.mention_lengths, *(_FOR_ENTITY_RUNS if results.entity_runs else ())):
            save_figure(draw(measures), draft, draw.__name__)
        for scale, part in measures.by_scale().items():
            drawers = [fair.protocols, training.learning_curves]
            drawers += [paper.table1] if scale == PERPLEXITY else []
            drawers += [fair.convergence] if part.results.entity_runs else []
            for draw in drawers:
                save_figure(draw(part), draft, draw.__name__ + scale.suffix)
    _write_curves(measures, reports / "curves")


def _write_curves(measures: Measures, folder: Path) -> None:
    """DVC draws each file of a folder with the same columns, hence two folders."""
    with atomic_folder(folder) as draft:
        runs = measures.results.runs.values()
        names = (run.title + " (bits per word)" * (run.scale != PERPLEXITY) for run in runs)
        marginal = [measures.summary()[run.name][run.scale.name()] for run in runs]
        losses = pd.DataFrame({"run": list(names), "marginal": marginal})
        write_text(draft / "runs.csv", losses.to_csv(index=False, lineterminator="\n"))
        for run in runs:
            curves = {"perplexity": ["train_ppl", "dev_ppl"]}
            if run.has_entities:
                curves["decisions"] = _DECISION_CURVES
            for seed in run.seeds:
                for kind, columns in curves.items():
                    table = seed.history[["epoch", *columns]].fillna(0).round(4)
                    path = draft / kind / f"{run.name}-{seed.seed}.csv"
                    write_text(path, table.to_csv(index=False, lineterminator="\n"))
