"""One look for all figures, and the one plot of values with their intervals.

A figure is as wide as a paper's text. A run has the same colour and marker wherever it appears.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.report import published
from pipeline.report.scorecard import RunRecord

Look = dict[str, Any]  # keyword arguments for matplotlib's `plot`

RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,  # A $ in a corpus's name must stay a $.
}
INK = "#333333"
PLAIN_LOOK: Look = {"color": INK, "marker": "o"}
PUBLISHED_LOOK: Look = {"color": INK, "marker": "D", "markerfacecolor": "white"}
PROTOCOL_TITLES = {"gold": "Shown the labels (gold)", "marginal": "Labels summed out (marginal)"}

# These are Okabe and Ito's colours, which readers with colour blindness can tell apart.
_PAPER_LOOKS = {
    "rnn_small": ("#56B4E9", "o"),
    "rnn_large": ("#0072B2", "s"),
    "yanglm": ("#D55E00", "^"),
    "entitynlm": ("#009E73", "D"),
    "setlm": ("#CC79A7", "v"),
}
_OTHER_COLOURS = ("#E69F00", "#332288", "#999933", "#882255", "#777777", "#000000")
_OTHER_MARKERS = "PX<>*"
_WIDTH_IN_INCHES = 6.8
_TITLE_CHARACTERS = 64  # The titles of one row of panels have room for about this many in a line.


def looks_of(runs: Iterable[RunRecord]) -> dict[str, Look]:
    """Return a distinct colour and marker for each run's name. A name may come several times."""
    by_name: dict[str, RunRecord] = {}
    for run in runs:
        by_name.setdefault(run.name, run)
    free = dict(_PAPER_LOOKS)
    looks = {
        name: free.pop(run.paper_model) for name, run in by_name.items() if run.paper_model in free
    }
    spare = zip(cycle(_OTHER_COLOURS), cycle(_OTHER_MARKERS))
    for name, run in by_name.items():
        if name not in looks:
            # At another size than the paper's, a kind of model keeps its look if that is free.
            same_kind = [model for model in free if published.MODELS[model].kind == run.kind]
            looks[name] = free.pop(same_kind[0]) if same_kind else next(spare)
    return {name: {"color": colour, "marker": marker} for name, (colour, marker) in looks.items()}


def titled_panels(
    setting: str, columns: int, rows: int = 1, height: float = 2.7, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a new figure with a grid of empty panels, and their axes row by row.

    `setting` is a small caption for its corner, such as "OntoGUM, test split". `height` is in
    inches, and `shared` takes matplotlib's `sharex` and `sharey`.
    """
    figure = Figure(figsize=(_WIDTH_IN_INCHES, height), layout="constrained")
    figure.suptitle(setting, x=0.995, ha="right", fontsize=7.5, color="#666666")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def add_legend(figure: Figure, looks: Mapping[str, Look]) -> None:
    """Put a legend below the figure, with an entry for each label in `looks`."""
    handles = [Line2D([], [], label=label, **look) for label, look in looks.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 5))


class Point(NamedTuple):
    """A value in an `interval_figure`. Several points may share a row."""

    row: str  # the label of its row
    look: Look
    value: float
    low: float = math.nan
    high: float = math.nan


def interval_figure(
    setting: str,
    panels: Mapping[str, Sequence[Point]],
    axis_label: str = "",
    no_effect: float | None = None,
    per_row: int = 3,
) -> Figure:
    """Return a chart that shows each point's value as a dot, and its interval as a line.

    There is a panel for each title in `panels`, and `setting` is a small caption. `no_effect` is
    the value that means no difference. If it is given, it is marked by a line, and the panels share
    their horizontal axis. `per_row` is how many panels may stand side by side.
    """
    labels = list(dict.fromkeys(point.row for points in panels.values() for point in points))
    columns, rows = min(len(panels), per_row), math.ceil(len(panels) / per_row)
    height = 0.6 + rows * (0.6 + 0.24 * len(labels))
    figure, axes = titled_panels(
        setting, columns, rows, height, sharey=True, sharex=no_effect is not None
    )
    for axis, (title, points) in zip(axes, panels.items(), strict=False):
        if no_effect is not None:
            axis.axvline(no_effect, color=INK, linewidth=0.8)
        for point in points:
            place = labels.index(point.row)
            axis.plot([point.low, point.high], [place, place], color=point.look["color"])
            look: Look = {"markersize": 5} | point.look
            axis.plot(point.value, place, **look)
        axis.set_title(fill(title, _TITLE_CHARACTERS // columns))
        axis.set(xlabel=axis_label if len(axis_label) * columns < 75 else "")
        axis.margins(x=0.08)
        axis.grid(axis="y", visible=False)
    if not axes[0].get_xlabel() and axis_label:  # It is too long to stand under each panel.
        figure.supxlabel(axis_label, fontsize=9)
    for unused in axes[len(panels) :]:
        unused.set_visible(False)
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
    return figure


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """Write the figure as PNG and PDF, without the metadata that would change from run to run."""
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=170, metadata={"Software": None})
    figure.set_layout_engine("none")  # The PDF keeps the PNG's layout, which saves two drawings.
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
