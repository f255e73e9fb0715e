"""One look for all figures: sized for a paper, with one colour and marker per run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.measures.bootstrap import Estimate
from pipeline.report import published
from pipeline.report.results import Results, RunResult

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
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a corpus's name is a $
}
INK = "#333333"
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_PAPER_LOOKS = {
    "rnn_small": ("#56B4E9", "o"),
    "rnn_large": ("#0072B2", "s"),
    "yanglm": ("#D55E00", "^"),
    "entitynlm": ("#009E73", "D"),
    "setlm": ("#CC79A7", "v"),
}
_OTHER_COLOURS = ("#E69F00", "#332288", "#999933", "#882255", "#777777", "#000000")
_OTHER_MARKERS = "PX<>*"


def look(results: Results, run: RunResult) -> dict[str, Any]:
    """Keyword arguments for `plot`."""
    runs = results.all_runs or results.runs
    free = dict(_PAPER_LOOKS)
    looks = {
        name: free.pop(each.paper_model) for name, each in runs.items() if each.paper_model in free
    }
    spare = _spare_looks()
    for name, each in runs.items():
        if name not in looks:  # at another size, a kind keeps its look if that is free
            same_kind = [model for model in free if published.KINDS[model] == each.kind]
            looks[name] = free.pop(same_kind[0]) if same_kind else next(spare)
    colour, marker = looks[run.name]
    return {"color": colour, "marker": marker}


def distinct_looks(wishes: Iterable[tuple[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """One look for each name, across projects whose runs differ. The first to ask for it has it."""
    looks: dict[str, dict[str, Any]] = {}
    for name, wish in wishes:
        spare = ({"color": colour, "marker": marker} for colour, marker in _spare_looks())
        choices = wish, *islice(spare, len(_OTHER_COLOURS) * len(_OTHER_MARKERS))
        looks.setdefault(name, next((c for c in choices if c not in looks.values()), wish))
    return looks


def _spare_looks() -> Iterator[tuple[str, str]]:
    return zip(cycle(_OTHER_COLOURS), cycle(_OTHER_MARKERS))


def panels(
    results: Results,
    columns: int,
    rows: int = 1,
    height: float = 2.7,
    setting: str = "",
    **shared: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as a page's text, which says what it was measured on."""
    return titled_panels(setting or results.setting, columns, rows, height, **shared)


def titled_panels(
    setting: str, columns: int, rows: int, height: float, **shared: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(6.8, height), layout="constrained")
    figure.suptitle(setting, x=0.995, ha="right", fontsize=7.5, color="#666666")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def legend(figure: Figure, results: Results, runs: Sequence[RunResult], *extra: Line2D) -> None:
    handles = [*(Line2D([], [], label=run.title, **look(results, run)) for run in runs), *extra]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 5))


def error_bar(estimate: Estimate, scale: float = 1, cautious: bool = False) -> np.ndarray:
    """For `xerr` or `yerr`."""
    interval = estimate.cautious_interval() if cautious else estimate.interval()
    low, high = interval or (estimate.value, estimate.value)
    return np.maximum([[estimate.value - low], [high - estimate.value]], 0) * scale


def save_figure(figure: Figure, folder: Path, name: str) -> None:
    """As PNG and PDF, without the metadata that would change from run to run."""
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=170, metadata={"Software": None})
    figure.set_layout_engine("none")  # the PDF keeps this layout, which saves two drawings
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
