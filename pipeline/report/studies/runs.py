"""Views of the runs' own figures across the conditions of a study."""

import math
from collections.abc import Callable, Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from pipeline.measures.named import BITS, PERPLEXITY
from pipeline.report import published
from pipeline.report.figures.style import (
    PROTOCOL_TITLES,
    PUBLISHED_LOOK,
    Point,
    add_legend,
    interval_figure,
    titled_panels,
)
from pipeline.report.notes import counting_note, uncertainty_note
from pipeline.report.scorecard import Scorecard
from pipeline.report.studies.view import (
    DECISION_COLUMNS,
    Looks,
    RunInCondition,
    View,
    entries_of,
    in_words,
    loss_columns,
    setting_of,
)
from pipeline.report.table import (
    PERCENT,
    TWO_PLACES,
    WHOLE,
    Cell,
    Style,
    Table,
    estimate_cell,
    number_cell,
)

# For the view of decisions: by heading, each measure with its style
_ALL_DECISIONS = {
    "Precision (%)": ("precision", PERCENT),
    "Recall (%)": ("recall", PERCENT),
    "F1 (%)": ("f1", PERCENT),
    "Mean length": ("mean_length", TWO_PLACES),
    "Choice (%)": ("choice_accuracy", PERCENT),
    "Choice where it says yes (%)": ("choice_when_yes", PERCENT),
    "Choice, first tokens (%)": ("choice_first", PERCENT),
}


def results(cards: Sequence[Scorecard], looks: Looks, by_size: bool) -> View:
    """Return a table of each run's losses and mention metrics by condition, and a loss chart.

    With `by_size`, the chart draws the loss against the number of parameters.
    """
    entries = list(entries_of(cards))
    columns = loss_columns(entries) | DECISION_COLUMNS
    headings = ["Condition", "Model", "Parameters", "Best epochs", *columns]
    notes = _uncertainty_notes(cards)
    if len({entry.run.unit for entry in entries}) > 1:
        notes.append("A closed vocabulary's perplexity cannot be compared with bits per word.")
    closed = [entry for entry in entries if entry.run.unit == PERPLEXITY]
    vocabularies_differ = len({entry.measured.basis.vocabulary for entry in closed}) > 1
    if vocabularies_differ:
        headings += ["Vocabulary", "Unknown"]
        notes.append(
            "The conditions differ in vocabulary, so their perplexities cannot be compared."
        )
    rows = []
    for entry in entries:
        card, run = entry
        best_epochs = ", ".join(str(seed.best_epoch) for seed in run.seeds)
        row: list[Cell] = [
            entry.condition,
            run.title,
            number_cell(run.parameters, WHOLE),
            best_epochs,
        ]
        row += [estimate_cell(card[run.name].get(key), style) for key, style in columns.values()]
        if vocabularies_differ and run.unit == BITS:
            row += [None, None]
        elif vocabularies_differ:
            row += [
                number_cell(card.vocabulary_size, WHOLE),
                number_cell(card.text.unknown_rate, PERCENT),
            ]
        rows.append(row)
    table = Table("results", "Each run in each condition", headings, rows, notes, _lowest(closed))

    unit = entries[0].run.unit
    in_unit = [entry for entry in entries if entry.run.unit == unit]
    if by_size:
        panels = {
            title: (in_unit, unit.name(protocol)) for protocol, title in PROTOCOL_TITLES.items()
        }
        return View(
            table,
            _curves(setting_of(cards), panels, "Parameters", lambda e: e.run.parameters, looks),
        )
    points = [
        Point(
            f"{entry.condition}: {entry.run.title}" if len(cards) > 1 else entry.run.title,
            looks[entry.run.name],
            *entry.marginal.with_interval(),
        )
        for entry in in_unit
    ]
    label = f"{unit.noun.capitalize()}, marginal"
    return View(table, interval_figure(setting_of(cards), {table.title: points}, label))


def _uncertainty_notes(cards: Sequence[Scorecard]) -> list[str]:
    """Return a table's footnotes on what was scored, and what the intervals in brackets mean.

    There is one if it holds for all of a study's conditions (`cards`). Otherwise each note starts
    with the conditions that it is for.
    """
    conditions_by_note: dict[str, list[str]] = {}
    for card in cards:
        conditions_by_note.setdefault(uncertainty_note(card), []).append(in_words(card.condition))
    if len(conditions_by_note) == 1:
        return list(conditions_by_note)
    return [f"In {', '.join(names)}: {note}" for note, names in conditions_by_note.items()]


def _lowest(entries: Sequence[RunInCondition]) -> str:
    """Return a sentence that names the run with the lowest perplexity without gold labels.

    It also gives that perplexity and, if the study has several, the condition. It is "" unless all
    runs are comparable.
    """
    if not entries or not all(
        e.measured.minus(entries[0].measured, PERPLEXITY.name()) for e in entries
    ):
        return ""
    best = min(entries, key=lambda entry: entry.marginal.value)
    sentence = f"The lowest perplexity without labels is {best.marginal.value:.2f}, for "
    if all(entry.condition == best.condition for entry in entries):
        return f"{sentence}{best.run.title}."
    return f'{sentence}{best.run.title} in the condition "{best.condition}".'


def by_training_words(texts: Sequence[Sequence[Scorecard]], looks: Looks) -> View:
    """Return a table and a chart of each run's loss against the number of training words.

    Only losses in the first run's unit count. `texts` has the conditions' scorecards for each
    scored text.
    """
    unit = next(entries_of(texts[0])).run.unit
    rows, panels = [], {}
    for cards in texts:
        ordered = sorted(cards, key=lambda card: card.training_words)
        entries = [entry for entry in entries_of(ordered) if entry.run.unit == unit]
        panels[setting_of(cards)] = entries, unit.name()
        for entry in entries:
            words = number_cell(entry.card.training_words, WHOLE)
            loss = estimate_cell(entry.marginal, Style(unit.decimals))
            rows.append([entry.card.setting, entry.condition, entry.run.title, words, loss])
    columns = ["Text", "Condition", "Model", "Training words", f"marginal ({unit.noun})"]
    note = "Brackets: bootstrap intervals over documents. ± is the standard deviation over seeds."
    figure = _curves("", panels, "Training words", lambda entry: entry.card.training_words, looks)
    return View(Table("scale", "Loss against training words", columns, rows, [note]), figure)


def _curves(
    setting: str,
    panels: Mapping[str, tuple[Sequence[RunInCondition], str]],
    x_label: str,
    x_of: Callable[[RunInCondition], int],
    looks: Looks,
) -> Figure:
    """Return a figure of loss against a size, such as the parameter count, with a line per run.

    An entry is one run in one of a study's conditions, and `x_of` gives its place on the
    logarithmic horizontal axis. Each title in `panels` has the entries to draw, and the measure for
    the vertical axis. `setting` is a small caption.
    """
    figure, axes = titled_panels(setting, len(panels), height=3.1, sharex=True)
    legend = {}
    for axis, (title, (entries, measure)) in zip(axes, panels.items(), strict=True):
        for name in dict.fromkeys(entry.run.name for entry in entries):
            series = sorted((entry for entry in entries if entry.run.name == name), key=x_of)
            values = [entry.measured.estimates[measure].value for entry in series]
            axis.plot(list(map(x_of, series)), values, markersize=5, **looks[name])
            label = series[0].run.title
            if label != series[-1].run.title:  # A line from RNN-32 to RNN-512 is called RNN.
                label = label.rstrip("0123456789").removesuffix("-")
            legend[label] = looks[name]
        axis.set(title=title, xlabel=x_label, xscale="log")
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.xaxis.set_minor_locator(NullLocator())
        axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[0].set_ylabel(entries[0].run.unit.noun.capitalize())
    add_legend(figure, legend)
    return figure


def decisions(cards: Sequence[Scorecard], looks: Looks) -> View:
    """Return a table of how well each model predicts mentions and their entities, and a chart.

    The chart draws precision against recall, with a point per run and condition. The published
    figures of the paper's models are rows and points of their own.
    """
    entries = [entry for entry in entries_of(cards) if entry.run.has_entities]
    paper_models = list(dict.fromkeys(e.run.paper_model for e in entries if e.run.paper_model))
    figure, (axis,) = titled_panels(setting_of(cards), 1, height=3.6)

    def mark(label: str, recall: float, precision: float) -> None:
        """Write a label beside a point that is given in shares."""
        axis.annotate(
            label, (100 * recall, 100 * precision), (5, 5), textcoords="offset points", fontsize=8
        )

    rows: list[list[Cell]] = []
    for entry in entries:
        estimates, look = entry.measured.estimates, looks[entry.run.name]
        cells = [estimate_cell(estimates[key], style) for key, style in _ALL_DECISIONS.values()]
        rows.append([entry.condition, entry.run.title, *cells])
        # Each seed is a small point, and their mean a large one.
        recall, precision = estimates["recall"], estimates["precision"]
        axis.plot(
            100 * recall.values[:, 0], 100 * precision.values[:, 0], **look, ls="", alpha=0.35
        )
        axis.plot(100 * recall.value, 100 * precision.value, **look, markersize=7)
        mark(entry.condition, recall.value, precision.value)
    for model in paper_models:
        theirs, title = published.FIGURES[model], published.MODELS[model].title
        cells = [
            number_cell(published.figure_counted_alike(model, key), style)
            for key, style in _ALL_DECISIONS.values()
        ]
        rows.append(["published, on OntoNotes", title, *cells])
        axis.plot(100 * theirs["recall"], 100 * theirs["precision"], **PUBLISHED_LOOK, markersize=7)
        mark(f"published {title}", theirs["recall"], theirs["precision"])
    axis.set(xlabel="Recall (%)", ylabel="Precision (%)")
    axis.margins(0.15)
    add_legend(figure, {entry.run.title: looks[entry.run.name] | {"ls": ""} for entry in entries})
    finding = " ".join(_nearest_to_published(entries, model) for model in paper_models)
    notes = [*_uncertainty_notes(cards), counting_note(cards[0])]
    columns = ["Condition", "Model", *_ALL_DECISIONS]
    return View(
        Table("decisions", "The decisions in each condition", columns, rows, notes, finding), figure
    )


def _nearest_to_published(entries: Sequence[RunInCondition], model: str) -> str:
    """Return a sentence on which condition is nearest `model`'s published precision and recall."""
    theirs = [published.FIGURES[model][name] for name in ("precision", "recall")]

    def point(entry: RunInCondition) -> list[float]:
        """Return the entry's precision and recall."""
        return [entry.measured.estimates[name].value for name in ("precision", "recall")]

    candidates = [entry for entry in entries if entry.run.paper_model == model]
    nearest = min(candidates, key=lambda entry: math.dist(point(entry), theirs))
    ours = point(nearest)
    return (
        f"{nearest.run.title} comes nearest to its published precision and recall, {theirs[0]:.0%} "
        f'and {theirs[1]:.0%}, in the condition "{nearest.condition}", with {ours[0]:.0%} '
        f"and {ours[1]:.0%}."
    )


def best(cards: Sequence[Scorecard]) -> View:
    """Return a table of the condition in which each run has its lowest development perplexity."""

    def dev_perplexity(entry: RunInCondition) -> float:
        """Return the mean over seeds of the development perplexity at the best epoch."""
        return sum(seed.dev_perplexity for seed in entry.run.seeds) / len(entry.run.seeds)

    entries, rows = list(entries_of(cards)), []
    for name in dict.fromkeys(entry.run.name for entry in entries):
        tried = [entry for entry in entries if entry.run.name == name]
        chosen = min(tried, key=dev_perplexity)
        perplexity = number_cell(dev_perplexity(chosen), TWO_PLACES)
        rows.append(
            [chosen.run.title, number_cell(len(tried), WHOLE), chosen.condition, perplexity]
        )
    columns = ["Run", "Conditions tried", "Best condition", "Development perplexity"]
    note = (
        "Chosen by gold perplexity on the development split, whichever split was scored. That is "
        "before a model calibrates its copying, and so without a cache."
    )
    return View(Table("best", "The best condition for each run", columns, rows, [note]))
