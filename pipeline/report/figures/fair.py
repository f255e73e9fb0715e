"""Figures of the fair comparison and of the yes/no forecast."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.measures import ratios as metrics
from pipeline.measures.forecasts import MentionForecast, forecast, scopes
from pipeline.measures.named import by_particles
from pipeline.report.figures.style import INK, error_bar, legend, look, panels
from pipeline.report.measures import Measures
from pipeline.report.results import RunResult

_SCOPE_TITLES = {"all": "All tokens", "first": "First tokens: no mention in progress"}
_FEWEST_TOKENS_IN_A_BIN = 20


def protocols(measures: Measures) -> Figure:
    """Each run against the smallest plain one, with and without the labels."""
    results = measures.results
    runs = list(results.runs.values())
    base, scale = results.reference, results.scale
    figure, axes = panels(results, 2, height=1.1 + 0.3 * len(runs), sharex=True, sharey=True)
    titles = {"gold": "Shown the labels (gold)", "marginal": "Labels summed out (marginal)"}
    for axis, (protocol, title) in zip(axes, titles.items(), strict=True):
        name = scale.name(protocol)
        axis.axvline(0, color=INK, linewidth=0.8)
        for row, run in enumerate(runs):
            gap = measures[run.name][name] - measures[base.name][name]
            axis.errorbar(gap.value, row, xerr=error_bar(gap), **look(results, run), ms=5.5)
            label = "" if run is base else f"{gap.value:+.{scale.decimals - 1}f}"
            axis.annotate(label, (gap.value, row), (4, 4), textcoords="offset points", fontsize=8)
        axis.set(title=title, xlabel=f"{scale.noun.capitalize()} minus {base.title}'s")
        axis.margins(x=0.1)
        axis.grid(axis="y", visible=False)
    axes[0].set_yticks(range(len(runs)), [run.title for run in runs])
    axes[0].set_ylim(len(runs) - 0.5, -0.8)
    return figure


def convergence(measures: Measures) -> Figure:
    results = measures.results
    figure, (perplexity, effective) = panels(results, 2)
    for run in results.entity_runs:
        table = by_particles(run.scores, run.scale)
        perplexity.errorbar(table.index, table["loss"], table["sd"].fillna(0), **look(results, run))
        effective.plot(table.index, 100 * table["ess"] / table.index, **look(results, run))
    plain = [run for run in results.runs.values() if not run.has_entities]
    for run in plain:
        level = measures[run.name][results.scale.name("gold")].value
        perplexity.axhline(level, color=look(results, run)["color"], linestyle="--", linewidth=1)
    perplexity.set(title=f"Marginal {results.scale.noun}")
    effective.set(title="Effective sample size (% of particles)", ylim=(0, 105))
    for axis in (perplexity, effective):
        axis.set_xscale("log", base=2)
        axis.set_xticks(table.index, list(map(str, table.index)))
        axis.set_xlabel("Particles")
    legend(figure, results, [*plain, *results.entity_runs])
    return figure


def _forecasts(measures: Measures, run: RunResult, among: np.ndarray) -> Iterator[MentionForecast]:
    bins = measures.results.params.report.calibration_bins
    return (forecast(seed.rows, among, measures.bootstrap, bins) for seed in run.seeds)


def _scope_panels(
    measures: Measures, x: str, y: str
) -> tuple[Figure, list[tuple[Axes, np.ndarray]]]:
    figure, axes = panels(measures.results, 2, height=3.3, sharey=True)
    masks = scopes(measures.results.gold)
    for axis, scope in zip(axes, masks, strict=True):
        axis.set(title=_SCOPE_TITLES[scope], xlabel=x, xlim=(0, 1.01), ylim=(0, 1.02))
    axes[0].set_ylabel(y)
    return figure, list(zip(axes, masks.values(), strict=True))


def precision_recall(measures: Measures) -> Figure:
    """A marker shows where the model's own yes falls."""
    results, inside = measures.results, metrics.in_mention(measures.results.gold)
    figure, axes = _scope_panels(measures, "Recall", "Precision")
    for axis, among in axes:
        axis.axhline(inside[among].mean(), color=INK, linestyle=":", linewidth=1)
        for run in results.entity_runs:
            style = look(results, run)
            for seed, curve in zip(run.seeds, _forecasts(measures, run, among), strict=True):
                axis.plot(curve.recall[0], curve.precision[0], color=style["color"])
                own = metrics.yes_no_metrics(seed.rows["says_mention"] & among, inside & among)
                axis.plot(own["recall"].value(), own["precision"].value(), **style, ms=6, mec=INK)
    legend(
        figure, results, results.entity_runs, Line2D([], [], color=INK, ls=":", label="Base rate")
    )
    return figure


def calibration(measures: Measures) -> Figure:
    results = measures.results
    figure, axes = _scope_panels(measures, "Forecast p(mention)", "Share in a mention")
    for axis, among in axes:
        axis.plot([0, 1], [0, 1], color=INK, linestyle=":", linewidth=1)
        for run in results.entity_runs:
            for curve in _forecasts(measures, run, among):
                full = curve.tokens[0] >= _FEWEST_TOKENS_IN_A_BIN
                x, y = (
                    sums[0, full] / curve.tokens[0, full]
                    for sums in (curve.expected, curve.observed)
                )
                axis.plot(x, y, **look(results, run))
    legend(
        figure, results, results.entity_runs, Line2D([], [], color=INK, ls=":", label="Calibrated")
    )
    return figure
