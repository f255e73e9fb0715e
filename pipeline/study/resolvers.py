"""A study of resolvers: what each condition measured, and its table."""

import json

from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.config import Params
from pipeline.report.table import PERCENT, Cell, Table, plain
from pipeline.study.experiments import Experiment

Figures = dict[str, dict[str, float]]
_COLUMNS = {
    "CoNLL": "conll",
    "From": "conll_low",
    "To": "conll_high",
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
            *(plain(own[name], PERCENT) if name in own else None for name in _COLUMNS.values()),
        ]
        for condition, runs in figures.items()
        for run, own in runs.items()
    ]
    notes = [
        f"F1 in percent, on the {split} split. From and To bound a bootstrap interval of the CoNLL "
        "mean over documents. Singletons are kept where the training split marks them.",
        "String matching joins the resolver's own mentions where their words are the same.",
    ]
    columns = ["Condition", "Run", "Singletons", *_COLUMNS]
    return Table("results", "Each resolver in each condition", columns, rows, notes)
