"""Tables 1, 3 and 4 as charts, with the published figures marked beside ours."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.measures.named import perplexity_name
from pipeline.report import published
from pipeline.report.figures.style import INK, error_bar, look, panels
from pipeline.report.measures import Measures
from pipeline.report.paper_tables import table1_rows
from pipeline.report.results import RunResult

_PUBLISHED_MARK: dict[str, Any] = {
    "marker": "D",
    "mfc": "white",
    "mec": INK,
    "ms": 4,
    "linestyle": "none",
}


def _bar(axis: Axes, measures: Measures, row: int, run: RunResult, name: str, scale: float) -> None:
    estimate, colour = measures[run.name][name], look(measures.results, run)["color"]
    errors: dict[str, Any] = {
        "xerr": error_bar(estimate, scale),
        "error_kw": {"ecolor": INK, "elinewidth": 1},
    }
    axis.barh(row, estimate.value * scale, 0.7, color=colour, **errors)


def _chart(measures: Measures, rows: list[tuple[RunResult, str]], names: dict[str, str]) -> Figure:
    """A panel per entry of `names`, which maps a title to a metric's name under `gold`."""
    results = measures.results
    figure, axes = panels(results, len(names), height=1.3 + 0.3 * len(rows), sharey=True)
    for axis, (title, name) in zip(axes, names.items(), strict=True):
        is_perplexity = name.startswith("ppl_")
        scale = 1 if is_perplexity else 100
        for row, (run, protocol) in enumerate(rows):
            ours = perplexity_name(protocol, name.removeprefix("ppl_")) if is_perplexity else name
            _bar(axis, measures, row, run, ours, scale)
            if theirs := published.figure(run.paper_model, name):
                axis.add_line(Line2D([theirs * scale], [row], **_PUBLISHED_MARK))
        axis.set(title=title, xlabel="Perplexity" if is_perplexity else "%")
        axis.autoscale_view()
        axis.grid(axis="y", visible=False)
    labels = [
        run.title if protocol == "gold" else f"{run.title}, {protocol}" for run, protocol in rows
    ]
    axes[0].set_yticks(range(len(rows)), labels)
    axes[0].invert_yaxis()
    other = "" if results.corpus["is_papers_corpus"] else ", on another corpus (OntoNotes)"
    mark = Line2D([], [], label=f"Published{other}", **_PUBLISHED_MARK)
    if any(run.paper_model for run, _ in rows):
        figure.legend(handles=[mark], loc="outside lower center")
    return figure


def table1(measures: Measures) -> Figure:
    names = {"All tokens": "ppl_all", "Entity tokens": "ppl_entity", "Other tokens": "ppl_other"}
    return _chart(measures, table1_rows(measures.results), names)


def table3(measures: Measures) -> Figure:
    names = {"Yes/no precision": "precision", "Recall": "recall", "F1": "f1"}
    return _chart(measures, [(run, "gold") for run in measures.results.entity_runs], names)


def table4(measures: Measures) -> Figure:
    names = {"Choice on all mention tokens": "choice_accuracy", "On first tokens": "choice_first"}
    return _chart(measures, [(run, "gold") for run in measures.results.entity_runs], names)
