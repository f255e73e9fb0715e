"""Figures of the fair test, and of the yes/no decision as a forecast."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.measures import ratios
from pipeline.measures.forecasts import MentionForecast, forecast, scopes
from pipeline.measures.named import LossUnit, by_particles
from pipeline.report.figures.style import (
    INK,
    PROTOCOL_TITLES,
    Look,
    Point,
    add_legend,
    interval_figure,
    looks_of,
    titled_panels,
)
from pipeline.report.results import Results
from pipeline.report.scorecard import RunRecord, Scorecard

_SCOPE_TITLES = {"all": "All tokens", "first": "First tokens: no mention in progress"}
_FEWEST_TOKENS_IN_A_BIN = 20
_GUIDE_LINE: Look = {"color": INK, "linestyle": ":", "linewidth": 1}


def protocols(card: Scorecard, unit: LossUnit) -> Figure:
    """Return a chart of each run's loss minus that of the smallest LSTM without entities.

    One panel has the gold entity labels given, and the other has them summed out.
    """
    looks, reference = looks_of(card.runs.values()), card.reference(unit)
    panels: dict[str, list[Point]] = {}
    for protocol, title in PROTOCOL_TITLES.items():
        loss, points = unit.name(protocol), panels.setdefault(title, [])
        for run in card.runs_in(unit):
            difference = card[run.name][loss] - card[reference.name][loss]
            points.append(Point(run.title, looks[run.name], *difference.with_interval()))
    label = f"{unit.noun.capitalize()} minus {reference.title}'s"
    return interval_figure(card.setting, panels, label, no_effect=0)


def convergence(results: Results, unit: LossUnit) -> Figure:
    """Return a figure of how each entity model's estimated loss settles as particles are added.

    The loss is that without gold entity labels, which a particle filter sums out by sampling. A
    second panel has the effective sample size, in % of the particles.
    """
    card = results.card
    looks = looks_of(card.runs.values())
    entity_runs = [run for run in card.runs_in(unit) if run.has_entities]
    plain_runs = [run for run in card.runs_in(unit) if not run.has_entities]
    figure, (loss_axis, size_axis) = titled_panels(card.setting, 2)
    for run in entity_runs:
        table = by_particles(results.scores(run), unit)
        loss_axis.errorbar(table.index, table["loss"], table["sd"].fillna(0), **looks[run.name])
        size_axis.plot(table.index, 100 * table["ess"] / table.index, **looks[run.name])
    for run in plain_runs:
        level = card[run.name][unit.name("gold")].value
        loss_axis.axhline(level, color=looks[run.name]["color"], linestyle="--", linewidth=1)
    loss_axis.set(title=f"Marginal {unit.noun}")
    size_axis.set(title="Effective sample size (% of particles)", ylim=(0, 105))
    for axis in (loss_axis, size_axis):
        axis.set_xscale("log", base=2)
        axis.set_xticks(table.index, list(map(str, table.index)))
        axis.set_xlabel("Particles")
    add_legend(figure, {run.title: looks[run.name] for run in (*plain_runs, *entity_runs)})
    return figure


def precision_recall(results: Results) -> Figure:
    """Return a figure of precision against recall in predicting that a token is in a mention.

    Each seed of each entity model has a curve over thresholds, and a marker at its own decisions.
    """
    looks, inside = looks_of(results.card.runs.values()), ratios.in_mention(results.gold)
    figure, panels = _scope_panels(results, "Recall", "Precision", "Base rate")
    for axis, among in panels:
        axis.axhline(inside[among].mean(), **_GUIDE_LINE)
        for run in results.card.entity_runs:
            look = looks[run.name]
            for seed, curve in zip(
                results.scores(run), _forecasts(results, run, among), strict=True
            ):
                axis.plot(curve.recall[0], curve.precision[0], color=look["color"])
                metrics = ratios.yes_no_metrics(seed.rows["says_mention"] & among, inside & among)
                axis.plot(
                    metrics["recall"].value(), metrics["precision"].value(), **look, ms=6, mec=INK
                )
    return figure


def calibration(results: Results) -> Figure:
    """Return a figure of how often tokens are in a mention, against the probability given
    to that.
    """
    looks = looks_of(results.card.runs.values())
    figure, panels = _scope_panels(
        results, "Forecast p(mention)", "Share in a mention", "Calibrated"
    )
    for axis, among in panels:
        axis.plot([0, 1], [0, 1], **_GUIDE_LINE)
        for run in results.card.entity_runs:
            for curve in _forecasts(results, run, among):
                is_full = curve.tokens[0] >= _FEWEST_TOKENS_IN_A_BIN
                tokens = curve.tokens[0, is_full]
                expected, observed = curve.expected[0, is_full], curve.observed[0, is_full]
                axis.plot(expected / tokens, observed / tokens, **looks[run.name])
    return figure


def _forecasts(results: Results, run: RunRecord, among: np.ndarray) -> list[MentionForecast]:
    """Return for each training seed how well the run predicts that a token is in a mention.

    Each result has a precision-recall curve, and counts for a calibration plot. Only the tokens in
    the mask `among` count.
    """
    bins = results.params.report.calibration_bins
    return [forecast(seed.rows, among, results.bootstrap, bins) for seed in results.scores(run)]


def _scope_panels(
    results: Results, x_label: str, y_label: str, guide_label: str
) -> tuple[Figure, list[tuple[Axes, np.ndarray]]]:
    """Return an empty figure of two panels, and for each its axes and a mask of the tokens to plot.

    The first is for all tokens, and the second for those whose previous token is in no mention. The
    legend lists the entity models, and a reference line called `guide_label`.
    """
    card, masks = results.card, scopes(results.gold)
    figure, axes = titled_panels(card.setting, 2, height=3.3, sharey=True)
    for axis, scope in zip(axes, masks, strict=True):
        axis.set(title=_SCOPE_TITLES[scope], xlabel=x_label, xlim=(0, 1.01), ylim=(0, 1.02))
    axes[0].set_ylabel(y_label)
    looks = looks_of(card.runs.values())
    add_legend(
        figure,
        {run.title: looks[run.name] for run in card.entity_runs} | {guide_label: _GUIDE_LINE},
    )
    return figure, list(zip(axes, masks.values(), strict=True))
