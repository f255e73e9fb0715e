"""What the runs of a study's conditions achieved on their tasks."""

import json
from collections.abc import Iterator
from contextlib import closing

from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.config import Params
from pipeline.report.table import Cell, Number, Table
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
                outcomes[condition].runs[run].title,
                *(_cell(own, name.removesuffix("_baseline") + part) for part in ("", "_baseline")),
                _cell(own, name.removesuffix("_baseline") + "_difference", "+"),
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
        yield Table(f"task_{task.replace('-', '_')}", f"The task {task}", columns, rows, [note])


def _cell(figures: dict[str, float], name: str, sign: str = "") -> Number | None:
    parts = (figures.get(name + part) for part in ("", "_low", "_high"))
    known = [each for each in parts if each is not None]
    places = 3 if max(map(abs, known), default=0) < 10 else 1
    return Number(*(f"{each:{sign}.{places}f}" for each in known)) if known else None
