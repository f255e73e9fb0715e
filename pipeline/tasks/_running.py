"""Finding a task by its name, running it, and laying out its figures as a table."""

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.plugins import names_in
from pipeline.measures.frame import Measured, measure_table
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject

COLUMNS = ["measure", "value", "low", "high", "baseline", "baseline_value"]


def task_names() -> list[str]:
    """Return the name of every task, spelled with hyphens, such as "reading-times"."""
    return [name.replace("_", "-") for name in names_in("tasks")]


def find_task(name: str, options: Options) -> ModuleType:
    """Return the module of the task `name`.

    Raise UserError if there is no such task, or if `options` sets one that it does not take.
    """
    if name.replace("_", "-") not in task_names():
        raise UserError(
            f"{quoted(name)} is not a task. Valid: {', '.join(task_names())}. For one of your "
            "project's own, run `python -m pipeline` there in place of `entitylm`."
        )
    task = importlib.import_module(f"pipeline.tasks.{name.replace('-', '_')}")
    accepted = ("params", "limit", *getattr(task, "OPTIONS", ()))
    refused = [key for key, value in vars(options).items() if value and key not in accepted]
    if refused:
        raise UserError(f"The task {name} does not take the option `{refused[0]}`.")
    return task


def figures_of(name: str, model: Subject, options: Options) -> list[Figure]:
    """Run the task `name` on a model, and return its results, each beside a trivial baseline's.

    Raise CannotDoError if the model cannot do the task.
    """
    try:
        return list(find_task(name, options).run(model, options))
    except CannotDoError as error:
        raise CannotDoError(f"{model.name} cannot do the task {name}. {error}") from None


def figure_table(
    runs: Mapping[str, Sequence[Figure]], counterparts: Mapping[str, str | None]
) -> pd.DataFrame:
    """Return the runs' results on a task, with a row per run and measure.

    A row has the `value` with its interval (`low`, `high`), the name of a trivial `baseline` with
    its `baseline_value`, and a `difference` with its interval. That is to the run that
    `counterparts` names for this one, and is NaN unless that has done the task too.
    """
    frame = {
        run: Measured(run, {figure.name: figure.estimate for figure in figures})
        for run, figures in runs.items()
    }

    def counterpart(measured: Measured, _: str) -> Measured | None:
        """Return the run to subtract from `measured`, if there is one."""
        return frame.get(counterparts.get(measured.run) or "")

    table = measure_table(frame.values(), counterpart, cautious=True)
    in_order = [figure for figures in runs.values() for figure in figures]
    return table.assign(
        baseline=[figure.baseline for figure in in_order],
        baseline_value=[figure.baseline_estimate.value for figure in in_order],
    )


def as_table(figures: Sequence[Figure]) -> pd.DataFrame:
    """Return one model's results on a task, with a row per measure.

    The columns are `measure`, `value`, its interval's `low` and `high`, `baseline` and
    `baseline_value`.
    """
    return figure_table({"": figures}, {})[COLUMNS]


def label_of(task: ModuleType, measure: str) -> str:
    """Return the display name of a task's measure, for a table or a chart.

    It is the entry in the task module's `LABELS`, or else `measure` with blanks for underscores.
    """
    return getattr(task, "LABELS", {}).get(measure, measure.replace("_", " "))
