"""A study of resolvers: what each condition measured, and its table."""

import json

from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.config import Params
from pipeline.report.table import PERCENT, Cell, Number, Table, plain
from pipeline.study.experiments import Experiment

Figures = dict[str, dict[str, float]]
_COLUMNS = {
    "MUC": "muc",
    "B-cubed": "b3",
    "CEAF-e": "ceafe",
    "LEA": "lea",
}


def load_figures(experiment: Experiment, params: Params) -> Figures:
    """Each resolver has a string-match baseline of its own, since that takes its mentions."""
    files, figures = DVCFileSystem(rev=experiment.revision), {}
    try:
        for name in params.resolvers:
            found = json.loads(files.read_bytes(layout.resolver_report(name).as_posix()))
            for run, own in found.items():
                figures[run if run == name or len(params.resolvers) == 1 else f"{run}_{name}"] = own
    finally:
        files.close()
    return figures


def resolver_table(figures: dict[str, Figures], split: str) -> Table:
    rows: list[list[Cell]] = [
        [
            condition,
            run,
            "kept" if own["singletons"] else "dropped",
            Number(own["conll"], PERCENT, _interval(own)),
            *(plain(own.get(name), PERCENT) for name in _COLUMNS.values()),
        ]
        for condition, runs in figures.items()
        for run, own in runs.items()
    ]
    notes = [
        f"F1 in percent, on the {split} split. Brackets: a bootstrap interval of the CoNLL "
        "mean over documents. Singletons are kept where the training split marks them.",
        "String matching joins the resolver's own mentions where their words are the same.",
    ]
    columns = ["Condition", "Run", "Singletons", "CoNLL", *_COLUMNS]
    scores = ", ".join(f"{conll} for {run} in {condition}" for condition, run, _, conll, *_ in rows)
    title = "Each resolver in each condition"
    return Table("results", title, columns, rows, notes, f"CoNLL F1 is {scores}.")


def _interval(own: dict[str, float]) -> tuple[float, float] | None:
    return (own["conll_low"], own["conll_high"]) if "conll_low" in own else None
