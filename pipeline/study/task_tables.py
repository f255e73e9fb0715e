"""What the runs of a study's conditions achieved on their tasks."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.config import Params
from pipeline.report.table import Cell, Number, Style, Table
from pipeline.study.experiments import Experiment
from pipeline.study.tables import Outcomes

ByRun = dict[str, dict[str, float]]


def load_tasks(experiment: Experiment, params: Params) -> dict[str, ByRun]:
    with closing(DVCFileSystem(rev=experiment.revision)) as files:
        paths = {name: layout.task_report(name).as_posix() for name in params.tasks}
        return {name: json.loads(files.read_bytes(path)) for name, path in paths.items()}


def with_task_names(tasks: dict[str, ByRun], run: str) -> dict[str, float]:
    """As in `lambada_accuracy`."""
    return {
        f"{task.replace('-', '_')}_{name}": value
        for task, runs in tasks.items()
        for name, value in runs.get(run, {}).items()
    }


def task_tables(outcomes: Outcomes, found: dict[str, dict[str, ByRun]]) -> Iterator[Table]:
    for task in dict.fromkeys(task for tasks in found.values() for task in tasks):
        rows: list[list[Cell]] = [
            [
                name.removesuffix("_baseline"),
                condition,
                _title(outcomes[condition].runs, run),
                *(_cell(own, name.removesuffix("_baseline") + part) for part in ("", "_baseline")),
                _cell(own, name.removesuffix("_baseline") + "_difference", signed=True),
            ]
            for condition, tasks in found.items()
            for run, own in tasks.get(task, {}).items()
            for name in own
            if name.endswith("_baseline")
        ]
        measures = [row[0] for row in rows]  # in the task's order, the main one first
        rows.sort(key=lambda row: measures.index(row[0]))
        columns = ["Measure", "Condition", "Model", "Value", "Baseline", "Minus its counterpart"]
        note = (
            "Brackets: bootstrap intervals, widened by the spread over seeds where there are any."
        )
        table = Table(f"task_{task.replace('-', '_')}", f"The task {task}", columns, rows, [note])
        yield replace(table, finding=_main_measure(table))


def _title(runs: Mapping[str, Any], name: str) -> str:
    """Return a run's title, or a network's name without its owner and revision."""
    return runs[name].title if name in runs else name.partition("@")[0].rpartition("/")[2]


def _cell(figures: dict[str, float], name: str, signed: bool = False) -> Number | None:
    if name not in figures:
        return None
    value = figures[name]
    ends = (figures[f"{name}_low"], figures[f"{name}_high"]) if f"{name}_low" in figures else None
    places = 3 if max(map(abs, (value, *(ends or ())))) < 10 else 1
    return Number(value, Style(places, signed=signed), ends)


def _main_measure(table: Table) -> str:
    """The range of the task's first measure in each condition, since each has its own baseline."""
    measure, conditions = table.rows[0][0], dict[Cell, list[tuple[Number, dict[str, Cell]]]]()
    for row in table.records():
        if row["Measure"] == measure and isinstance(cell := row["Value"], Number):
            conditions.setdefault(row["Condition"], []).append((cell, row))
    said = []
    for condition, values in conditions.items():
        values.sort(key=lambda pair: pair[0].value)
        ends = dict.fromkeys(f"{n.text} ({row['Model']})" for n, row in (values[0], values[-1]))
        verb, base = "runs from" if len(ends) > 1 else "is", values[0][1]["Baseline"]
        beside = f", with a baseline of {base.text}" if isinstance(base, Number) else ""
        where = f" in {condition}" * (len(conditions) > 1)
        said.append(f"{table.title}{where}: {measure} {verb} {' to '.join(ends)}{beside}.")
    return " ".join(said)
