"""Finding a task by its name, and its figures as a table or as metrics."""

import importlib
import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import torch

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.plugins import names_in
from pipeline.config import Params
from pipeline.inference.model_folder import load_model_folder
from pipeline.measures.bootstrap import Estimate
from pipeline.model import Model
from pipeline.report.results import load_results
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject

log = logging.getLogger(__name__)

COLUMNS = ["measure", "value", "low", "high", "baseline", "baseline_value"]
_DECIMALS = 4


def task_names() -> list[str]:
    return [name.replace("_", "-") for name in names_in("tasks")]


def find_task(name: str, options: Options) -> ModuleType:
    if name.replace("_", "-") not in task_names():
        raise UserError(f"{quoted(name)} is not a task. Valid: {', '.join(task_names())}.")
    task = importlib.import_module(f"pipeline.tasks.{name.replace('-', '_')}")
    taken = ("params", "limit", *getattr(task, "OPTIONS", ()))
    if others := [key for key, value in vars(options).items() if value and key not in taken]:
        raise UserError(f"The task {name} does not take the option `{others[0]}`.")
    return task


def figures_of(name: str, model: Subject, options: Options) -> list[Figure]:
    try:
        return list(find_task(name, options).run(model, options))
    except CannotDoError as error:
        who = model.run.name if isinstance(model, Model) else model.name
        raise CannotDoError(f"{who} cannot do the task {name}. {error}") from None


def _with_interval(estimate: Estimate) -> tuple[float, ...]:
    return estimate.value, *(estimate.cautious_interval() or (np.nan, np.nan))


def as_table(figures: Iterable[Figure]) -> pd.DataFrame:
    rows = [(name, *_with_interval(own), label, base.value) for name, own, label, base in figures]
    return pd.DataFrame(rows, columns=COLUMNS)


def _flat(name: str, numbers: Iterable[float]) -> dict[str, float]:
    pairs = zip(("", "_low", "_high", "_baseline"), numbers, strict=False)
    return {name + part: round(float(n), _DECIMALS) for part, n in pairs if np.isfinite(n)}


def flat_figures(table: pd.DataFrame) -> dict[str, float]:
    rows = table.drop(columns="baseline").itertuples(index=False)
    return {key: value for name, *numbers in rows for key, value in _flat(name, numbers).items()}


def run_on_project(name: str, params: Params, device: torch.device) -> dict[str, dict[str, float]]:
    """Each run's figures as means over its seeds, with their differences to its plain twin."""
    entry = params.tasks[name]
    options = Options(
        params, entry.limit, resolver=Path(entry.resolver) if entry.resolver else None
    )
    find_task(name, options)
    found: dict[str, dict[str, Figure]] = {}
    with _sharing(params):
        for run in params.runs:
            folders = (layout.model_folder(run, seed) for seed in params.seeds)
            models = (Model(**vars(load_model_folder(folder, device))) for folder in folders)
            log.info("%s: %s", name, run)
            try:
                found[run] = _over_seeds([figures_of(name, each, options) for each in models])
            except CannotDoError as reason:
                log.info("%s", reason)
    results = load_results(params)
    metrics = {}
    for run, own in found.items():
        twin = results.baseline_of(results.runs[run])
        differences = _differences(own, found.get(twin.name, {}) if twin else {})
        metrics[run] = flat_figures(as_table(own.values())) | differences
    return metrics


def _sharing(params: Params) -> AbstractContextManager[None]:
    if not params.pretrained:  # which alone needs transformers
        return nullcontext()
    from pipeline.inference.pretrained_branches import sharing_readings

    return sharing_readings()


def _over_seeds(per_seed: list[list[Figure]]) -> dict[str, Figure]:
    merged = {}
    for same in zip(*per_seed, strict=True):
        values = np.concatenate([each.estimate.values for each in same])
        merged[same[0].name] = same[0]._replace(estimate=replace(same[0].estimate, values=values))
    return merged


def _differences(own: Mapping[str, Figure], twin: Mapping[str, Figure]) -> dict[str, float]:
    gaps = {name: own[name].estimate - twin[name].estimate for name in own if name in twin}
    parts = (_flat(f"{name}_difference", _with_interval(gap)) for name, gap in gaps.items())
    return {key: value for part in parts for key, value in part.items()}
