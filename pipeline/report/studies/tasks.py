"""Views of what the stages `run-task` and `resolve` measured in each condition of a study.

Both stages write a measure table, as measures/frame.py defines it. A task's table also has the
run's `title`, the measure's `label` and the `baseline_value` of a trivial rule.
"""

import math
from typing import Any

import pandas as pd
from matplotlib.ticker import EngFormatter

from pipeline.measures.frame import DIFFERENCE, VALUE
from pipeline.report.figures.style import PLAIN_LOOK, Look, Point, add_legend, interval_figure
from pipeline.report.studies.view import View, in_words
from pipeline.report.table import PERCENT, Number, Style, Table, number_cell

_BASELINE_LOOK: Look = {"marker": "|", "markersize": 10, "color": "#888888", "linestyle": ""}
_COREFERENCE_MEASURES = {"MUC": "muc", "B-cubed": "b3", "CEAF-e": "ceafe", "LEA": "lea"}


def task(name: str, table: pd.DataFrame) -> View:
    """Return a table and a chart of the runs' results on one task, beside its trivial baseline.

    The table has a row per measure, condition and run, and the chart a panel per measure.
    """
    title = f"The task {name}"
    has_several_conditions = table["condition"].nunique() > 1
    rows = []
    panels: dict[str, list[Point]] = {}
    for label, measure_rows in table.groupby("label", sort=False):
        points = panels[label] = []
        for row in measure_rows.to_dict("records"):
            condition = in_words(row["condition"])
            cells = _cell(row, VALUE), _cell(row, ["baseline_value"]), _cell(row, DIFFERENCE)
            rows.append([label, condition, row["title"], *cells])
            row_label = f"{condition}: {row['title']}" if has_several_conditions else row["title"]
            points.append(Point(row_label, PLAIN_LOOK, *(row[column] for column in VALUE)))
            points.append(Point(row_label, _BASELINE_LOOK, row["baseline_value"]))
    figure = interval_figure(title, panels, per_row=2)
    for axis in figure.axes:
        if axis.get_title() == "perplexity":  # It can span several powers of ten.
            axis.set(xscale="log")
            axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    add_legend(figure, {"The task's trivial baseline": _BASELINE_LOOK})
    columns = ["Measure", "Condition", "Model", "Value", "Baseline", "Minus its counterpart"]
    note = "Brackets: bootstrap intervals, widened by the spread over seeds where there are any."
    file_name = f"task_{name.replace('-', '_')}"
    return View(Table(file_name, title, columns, rows, [note], _main_measure(title, table)), figure)


def _cell(row: dict[str, Any], columns: list[str]) -> Number | None:
    """Return a table cell with a number from `row` and any interval, or None if the number is NaN.

    `columns` has the number's key in `row`, and may go on with those of its interval's two ends.
    """
    value, *ends = (row[column] for column in columns)
    if math.isnan(value):
        return None
    interval = (ends[0], ends[1]) if ends and not math.isnan(ends[0]) else None
    decimals = 3 if max(map(abs, (value, *(interval or ())))) < 10 else 1
    return Number(value, Style(decimals, signed=columns == DIFFERENCE), interval)


def _main_measure(title: str, table: pd.DataFrame) -> str:
    """Return sentences that name the runs with the lowest and highest value on the task `title`.

    They are about the first measure in `table`, such as accuracy, and give the trivial baseline's
    value too. There is one for each of the study's conditions.
    """
    label = table["label"].iloc[0]
    conditions = (
        table[table["label"] == label].dropna(subset="value").groupby("condition", sort=False)
    )
    sentences = []
    for condition, rows in conditions:
        ordered = rows.sort_values("value", kind="stable").to_dict("records")
        lowest, highest = (
            f"{_cell(row, ['value'])} ({row['title']})" for row in (ordered[0], ordered[-1])
        )
        extent = f"is {lowest}" if lowest == highest else f"runs from {lowest} to {highest}"
        baseline = _cell(ordered[0], ["baseline_value"])
        beside = f", with a baseline of {baseline}" if baseline else ""
        where = f" in {in_words(condition)}" if conditions.ngroups > 1 else ""
        sentences.append(f"{title}{where}: {label} {extent}{beside}.")
    return " ".join(sentences)


def resolvers(table: pd.DataFrame, split: str) -> View:
    """Return a table of each resolver's coreference scores by condition, and a CoNLL F1 chart."""
    rows, points, scores = [], [], []
    for (condition, run), measures in table.groupby(["condition", "run"], sort=False):
        by_measure = measures.set_index("measure")
        value, low, high = by_measure.loc["conll", VALUE]
        conll = Number(value, PERCENT, None if math.isnan(low) else (low, high))
        others = [
            number_cell(by_measure.loc[key, "value"], PERCENT)
            for key in _COREFERENCE_MEASURES.values()
        ]
        singletons = "kept" if by_measure.loc["singletons", "value"] else "dropped"
        condition, run = in_words(condition), in_words(run)
        rows.append([condition, run, singletons, conll, *others])
        points.append(Point(f"{condition}: {run}", PLAIN_LOOK, 100 * value, 100 * low, 100 * high))
        scores.append(f"{conll} for {run} in {condition}")
    notes = [
        f"F1 in percent, on the {split} split. Brackets: a bootstrap interval of the CoNLL "
        "mean over documents. Singletons are kept where the training split marks them.",
        "String matching joins the resolver's own mentions where their words are the same.",
    ]
    columns = ["Condition", "Run", "Singletons", "CoNLL", *_COREFERENCE_MEASURES]
    title, finding = "Each resolver in each condition", f"CoNLL F1 is {', '.join(scores)}."
    figure = interval_figure("", {title: points}, "CoNLL F1")
    return View(Table("results", title, columns, rows, notes, finding), figure)
