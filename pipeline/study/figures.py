"""Figures across the conditions of a study."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from pipeline.measures.units import LossUnit
from pipeline.report.figures.style import INK, error_bar, titled_panels
from pipeline.report.table import Number, Table
from pipeline.study.outcomes import RunOutcome
from pipeline.study.tables import Comparison, Outcomes

_TITLES = {"gold": "Shown the labels (gold)", "marginal": "Labels summed out (marginal)"}
_BASELINE: dict[str, Any] = {"marker": "|", "markersize": 10, "color": "#888888", "linestyle": ""}

_MAIN_COLUMNS = {
    "Ratio, marginal": "Ratio of marginal perplexity; below 1 is a gain",
    "marginal": "Perplexity, marginal",
    "marginal (bits per word)": "Bits per word, marginal",
    "CoNLL": "CoNLL F1",
}


def _panels(scale: LossUnit) -> dict[str, str]:
    return {scale.name(protocol): title for protocol, title in _TITLES.items()}


def differences(comparisons: list[Comparison], other: str, setting: str) -> Figure:
    """Of the comparisons on the first one's scale."""
    scale = comparisons[0].run.scale
    comparisons = [each for each in comparisons if each.run.scale == scale]
    measured, height = comparisons[0].run.figures, 1.1 + 0.2 * len(comparisons)
    panels = {name: title for name, title in _panels(scale).items() if name in measured}
    figure, axes = titled_panels(setting, len(panels), 1, height, sharex=True, sharey=True)
    for axis, (name, title) in zip(axes, panels.items(), strict=True):
        axis.axvline(0, color=INK, linewidth=0.8)
        for row, each in enumerate(comparisons):
            if gap := each.difference(name):
                interval = error_bar(gap)
                axis.errorbar(gap.value, row, xerr=interval, **each.run.look, ms=5)
        axis.set(title=title)
        axis.grid(axis="y", visible=False)
    figure.supxlabel(f"{scale.noun.capitalize()} minus that of {other}", fontsize=9)
    names = [f"{each.condition}: {each.run.title}" for each in comparisons]
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def size(outcomes: Outcomes, setting: str) -> Figure:
    series: dict[str, list[RunOutcome]] = {}
    scale = next(run.scale for outcome in outcomes.values() for run in outcome.runs.values())
    for outcome in outcomes.values():
        for name, run in outcome.runs.items():
            if run.scale != scale:  # one axis holds one scale
                continue
            series.setdefault(name, []).append(run)
    figure, axes = titled_panels(setting, 2, 1, 2.9, sharex=True, sharey=True)
    for axis, (metric, title) in zip(axes, _panels(scale).items(), strict=True):
        for runs in series.values():
            runs.sort(key=lambda run: run.parameters)
            points = [(run.parameters, run.figures[metric].value) for run in runs]
            # RNN-32 to RNN-512 is "RNN".
            label = runs[0].title.rstrip("0123456789").removesuffix("-")
            axis.plot(*zip(*points, strict=True), label=label, **runs[0].look)
        axis.set(title=title, xlabel="Parameters", xscale="log")
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
        axis.xaxis.set_minor_formatter(lambda value, _: _at_two_and_five(value))
    axes[0].set_ylabel(scale.noun.capitalize())
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=min(len(series), 5))
    return figure


def _at_two_and_five(value: float) -> str:
    return EngFormatter(sep="").format_data(value) if f"{value:e}"[0] in "25" else ""


def of_table(table: Table) -> Figure | None:
    """The main column as points with their intervals, for a study that has no other figure."""
    column = next((name for name in _MAIN_COLUMNS if name in table.columns), None)
    rows = table.records()
    points = [(row, cell) for row in rows if isinstance(cell := row.get(column or ""), Number)]
    if not (column and points):
        return None
    figure, (axis,) = titled_panels("", 1, 1, 1.1 + 0.22 * len(points))
    for place, (_, cell) in enumerate(points):
        _point(axis, cell, place)
    label = next(name for name in ("Minus", "Model", "Run") if name in table.columns)
    names = [f"{row['Condition']}: {row[label]}" for row, _ in points]
    axis.set_yticks(range(len(points)), names)
    axis.set(xlabel=_MAIN_COLUMNS[column], ylim=(len(points) - 0.4, -0.6), title=table.title)
    axis.grid(axis="y", visible=False)
    return figure


def of_task(table: Table) -> Figure:
    """A panel for each measure, with the trivial baseline as a grey mark."""
    rows = table.records()
    several = len({row["Condition"] for row in rows}) > 1
    labels = [f"{row['Condition']}: " * several + str(row["Model"]) for row in rows]
    names = list(dict.fromkeys(labels))
    measures = list(dict.fromkeys(row["Measure"] for row in rows))
    down = (len(measures) + 1) // 2
    height = 0.5 + down * (0.6 + 0.2 * len(names))
    figure, axes = titled_panels(table.title, min(len(measures), 2), down, height, sharey=True)
    for row, label in zip(rows, labels, strict=True):
        axis, place = axes[measures.index(row["Measure"])], names.index(label)
        if isinstance(cell := row["Value"], Number):
            _point(axis, cell, place)
        if isinstance(cell := row["Baseline"], Number):
            axis.plot(cell.value, place, **_BASELINE)
    for axis, measure in zip(axes, measures, strict=False):
        axis.set(xlabel=measure)
        if measure == "perplexity":
            axis.set(xscale="log")
            axis.xaxis.set_major_formatter(EngFormatter(sep=""))
        axis.grid(axis="y", visible=False)
    for axis in axes[len(measures) :]:
        axis.set_visible(False)
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    key = Line2D([], [], label="The task's trivial baseline", **_BASELINE)
    figure.legend(handles=[key], loc="outside lower center")
    return figure


def _point(axis: Axes, cell: Number, place: int) -> None:
    scale = cell.style.scale if cell.style else 1
    if cell.interval:
        axis.plot([end * scale for end in cell.interval], [place] * 2, color=INK)
    axis.plot(cell.value * scale, place, "o", color=INK)
