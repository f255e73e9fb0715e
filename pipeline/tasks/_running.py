"""Finding a task by its name, and its figures as a table or as metrics."""

import importlib
from collections.abc import Iterable
from types import ModuleType

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.base.plugins import names_in
from pipeline.measures.bootstrap import Estimate
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject

COLUMNS = ["measure", "value", "low", "high", "baseline", "baseline_value"]
_DECIMALS = 4


def task_names() -> list[str]:
    return [name.replace("_", "-") for name in names_in("tasks")]


def find_task(name: str, options: Options) -> ModuleType:
    if name.replace("_", "-") not in task_names():
        raise UserError(
            f"{quoted(name)} is not a task. Valid: {', '.join(task_names())}. For one of your "
            "project's own, run `python -m pipeline` there in place of `entitylm`."
        )
    task = importlib.import_module(f"pipeline.tasks.{name.replace('-', '_')}")
    taken = ("params", "limit", *getattr(task, "OPTIONS", ()))
    if others := [key for key, value in vars(options).items() if value and key not in taken]:
        raise UserError(f"The task {name} does not take the option `{others[0]}`.")
    return task


def figures_of(name: str, model: Subject, options: Options) -> list[Figure]:
    try:
        return list(find_task(name, options).run(model, options))
    except CannotDoError as error:
        raise CannotDoError(f"{model.name} cannot do the task {name}. {error}") from None


def with_interval(estimate: Estimate) -> tuple[float, ...]:
    return estimate.value, *(estimate.cautious_interval() or (np.nan, np.nan))


def as_table(figures: Iterable[Figure]) -> pd.DataFrame:
    rows = [(name, *with_interval(own), label, base.value) for name, own, label, base in figures]
    return pd.DataFrame(rows, columns=COLUMNS)


def flat(name: str, numbers: Iterable[float]) -> dict[str, float]:
    pairs = zip(("", "_low", "_high", "_baseline"), numbers, strict=False)
    return {name + part: round(float(n), _DECIMALS) for part, n in pairs if np.isfinite(n)}


def flat_figures(table: pd.DataFrame) -> dict[str, float]:
    rows = table.drop(columns="baseline").itertuples(index=False)
    return {key: value for name, *numbers in rows for key, value in flat(name, numbers).items()}
