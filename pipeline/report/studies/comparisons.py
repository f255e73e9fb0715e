"""Views that set runs against each other, by paired differences and ratios."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from matplotlib.figure import Figure

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.groups import BEYOND_SPAN
from pipeline.measures.named import PER_TOKEN, group_name
from pipeline.report import claims
from pipeline.report.figures.style import PROTOCOL_TITLES, Point, add_legend, interval_figure
from pipeline.report.notes import joined_with_and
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
from pipeline.report.table import WHOLE, Style, Table, estimate_cell, number_cell

_RATIO = Style(3)
_VERDICTS = {claims.HOLDS: "better", claims.CONTRADICTED: "worse"}
# By verdict, how our run's loss stands to the other's, and the word that leads to the other
_RELATIONS = {
    "better": ("lower", "than"),
    "worse": ("higher", "than"),
    claims.INCONCLUSIVE: ("not measurably different", "from"),
}
_MOST_NAMED = 4  # A finding lists the runs with one verdict only if they are this few.


class Comparison(NamedTuple):
    """A run, and the run that it is set against."""

    ours: RunInCondition
    other: RunInCondition

    def difference(self, measure: str) -> Estimate | None:
        """Return our run's `measure` minus the other run's, or None if they are not comparable."""
        return self.ours.measured.minus(self.other.measured, measure)

    def ratio(self, measure: str) -> Estimate | None:
        """Return our run's `measure` over the other run's, or None if they are not comparable."""
        return self.ours.measured.over(self.other.measured, measure)

    @property
    def why_no_verdict(self) -> str | None:
        """Return why neither run can be called better, such as too few seeds, or else None."""
        return claims.why_no_verdict(self.ours.card, [self.ours.run, self.other.run])

    @property
    def verdict(self) -> str:
        """Return whether our run is "better" or "worse" than the other, by loss without labels.

        It is "inconclusive" if the difference's interval includes zero, and "no verdict" if the
        runs are not comparable or cannot settle it, as with too few seeds.
        """
        difference = self.difference(self.ours.run.unit.name())
        if difference is None or self.why_no_verdict:
            return claims.NO_VERDICT
        outcome = claims.judge([difference], claims.LOWER)
        return _VERDICTS.get(outcome, outcome)


def against_baseline(cards: Sequence[Scorecard], baseline: Scorecard, looks: Looks) -> View:
    """Return a table and a chart of how each run's results change from a study's baseline.

    Each of `cards` has the results of one condition, a variant of the settings. From each run's
    measures, those of the run of the same name in `baseline` are subtracted.
    """
    comparisons = [
        Comparison(entry, RunInCondition(baseline, baseline.runs[entry.run.name]))
        for entry in entries_of(cards)
        if entry.card is not baseline and entry.run.name in baseline.runs
    ]
    other = f'the same run in "{in_words(baseline.condition)}"'
    table = _table("against_baseline", f"Against {other}", comparisons, other)
    return View(table, _figure(comparisons, other, looks))


def against_plain(cards: Sequence[Scorecard], looks: Looks, text_number: int) -> View:
    """Return a table and a chart of each run's measures minus those of its plain counterpart.

    That is the most similar run without what this one adds, such as entities. `text_number` is 0
    for the study's own corpus, and counts its further test corpora from 1.
    """
    comparisons = _with_counterparts(cards)
    name, title = "against_plain", "Against its plain counterpart"
    if text_number:
        name, title = f"{name}_{text_number}", f"{title}, on {setting_of(cards)}"
    counterparts = {comparison.other.run.title for comparison in comparisons}
    other = counterparts.pop() if len(counterparts) == 1 else "each run's plain counterpart"
    if text_number:
        other += f" on {setting_of(cards)}"
    table = _table(name, title, comparisons, other)
    # Runs on the same pretrained network have the same tokens.
    ratios = [comparison.ratio(PER_TOKEN) for comparison in comparisons]
    if any(ratios):
        table = _with_ratios(table, "Ratio of perplexity per token", ratios)
    return View(table, _figure(comparisons, "its plain counterpart", looks))


def contender(cards: Sequence[Scorecard], name: str, looks: Looks) -> View:
    """Return a table and a chart of the run `name`'s measures minus those of each other run.

    Only runs whose loss is in the same unit count, and the one with the lowest loss comes first.
    """
    comparisons = []
    for card in cards:
        if run := card.runs.get(name):
            others = [
                RunInCondition(card, other) for other in card.runs_in(run.unit) if other is not run
            ]
            others.sort(key=lambda entry: entry.marginal.value)
            comparisons += [Comparison(RunInCondition(card, run), other) for other in others]
    title = comparisons[0].ours.run.title if comparisons else name
    table = _table("contender", f"{title} against each other run", comparisons, other=None)
    ratios = [comparison.ratio(comparison.ours.run.unit.name()) for comparison in comparisons]
    figure = _figure(comparisons, "the other run", looks, name_other=True)
    return View(_with_ratios(table, "Ratio, marginal", ratios), figure)


def by_absence(texts: Sequence[Sequence[Scorecard]], looks: Looks) -> View:
    """Return a table and a chart of entity models' gain at mentions, by the entity's absence.

    The gain is their perplexity over that of the most similar run without entities, and the absence
    is the distance to the entity's last mention. `texts` has the conditions' scorecards for each
    scored text. The condition with most training words is shown at all distances, and the others
    only beyond what their models can copy.
    """
    largest = max(texts[0], key=lambda card: card.training_words).condition
    rows, legend = [], {}
    panels: dict[str, list[Point]] = {}
    for cards in texts:
        for comparison in _with_counterparts(cards):
            (card, run), other = comparison.ours, comparison.other.run
            if not run.has_entities or other.has_entities:
                continue
            for group, words in card.text.absences.items():
                is_beyond_span = group.startswith(BEYOND_SPAN)
                ratio = comparison.ratio(group_name(group))
                if ratio is None or not (card.condition == largest or is_beyond_span):
                    continue
                cells = number_cell(words, WHOLE), estimate_cell(ratio, _RATIO, cautious=True)
                rows.append(
                    [card.setting, comparison.ours.condition, run.title, other.title, group, *cells]
                )
                if not is_beyond_span:
                    what = "mentions" if card.text.has_labels else "names"
                    point = Point(
                        f"{group} words", looks[run.name], *ratio.with_interval(cautious=True)
                    )
                    panels.setdefault(f"{card.setting}: {what}", []).append(point)
                    legend[f"{run.title} over {other.title}"] = looks[run.name]
    columns = ["Text", "Condition", "Model", "Over", "Distance in words", "Words", "Ratio"]
    notes = [
        "The ratio is of marginal perplexity on the words of mentions, by the distance to their "
        "entity's last one. Below 1 is a gain. In text without labels, a name stands for an "
        "entity: a capitalised word that the texts never write in lower case.",
        "Brackets: paired intervals over documents and seeds, without the filter's bias.",
    ]
    table = Table("distance", "The gain by an entity's absence", columns, rows, notes)
    if not panels:
        return View(table)
    figure = interval_figure(in_words(largest), panels, "Ratio of perplexity", no_effect=1)
    add_legend(figure, legend)
    return View(table, figure)


def _with_counterparts(cards: Sequence[Scorecard]) -> list[Comparison]:
    """Return each run paired with the most similar run that lacks what it adds, if there is one."""
    return [
        Comparison(entry, RunInCondition(entry.card, entry.card.runs[entry.run.counterpart]))
        for entry in entries_of(cards)
        if entry.run.counterpart
    ]


def _table(name: str, title: str, comparisons: list[Comparison], other: str | None) -> Table:
    """Return a table with a row per pair of runs: a verdict, and their differences in each measure.

    The measures are losses and mention metrics. `other` is as for `_finding`.
    """
    columns = loss_columns([comparison.ours for comparison in comparisons])
    for heading, (measure, style) in DECISION_COLUMNS.items():
        if any(comparison.difference(measure) for comparison in comparisons):
            columns[heading] = measure, style
    rows = []
    for comparison in comparisons:
        ours, rival = comparison
        differences = [
            estimate_cell(comparison.difference(measure), style._replace(signed=True))
            for measure, style in columns.values()
        ]
        rows.append(
            [ours.condition, ours.run.title, rival.run.title, comparison.verdict, *differences]
        )
    notes = [
        f"{setting_of(ours.card for ours, _ in comparisons)}. Brackets: paired bootstrap intervals "
        "over documents, widened by the spread over seeds where there are several and, for "
        "marginal, by the filter's possible bias.",
        "A difference in perplexity or bits below zero is a gain.",
    ]
    if any(ours.card.mentions != rival.card.mentions for ours, rival in comparisons):
        notes.append("Where the mention rules differ, only marginal perplexity can be compared.")
    headings = ["Condition", "Model", "Minus", "On marginal", *columns]
    finding = _finding(comparisons, other) if comparisons else ""
    return Table(name, title, headings, rows, notes, finding)


def _finding(comparisons: list[Comparison], other: str | None) -> str:
    """Return sentences that say which runs have a lower or a higher loss than their rivals.

    `other` says in words what all are set against. It is None where one run is set against many,
    and the sentences then name those. If no pair can be judged, the result says why.
    """
    title = comparisons[0].ours.run.title
    judged = [comparison for comparison in comparisons if comparison.verdict != claims.NO_VERDICT]
    if not judged:
        reason = comparisons[0].why_no_verdict or "the runs are not comparable"
        subject = f"the comparison with {other}" if other else title
        return f"On {subject} there is no verdict, since {reason}."
    clauses = []
    for verdict, (relation, link) in _RELATIONS.items():
        names = [_label(pair, judged, not other) for pair in judged if pair.verdict == verdict]
        if names:
            runs = joined_with_and(names) if len(names) <= _MOST_NAMED else f"{len(names)} runs"
            clauses.append(
                f"{relation} for {runs}" if other else f"{relation} {link} that of {runs}"
            )
    subject = f"Compared with {other}, the loss" if other else f"The loss of {title}"
    return f"{subject} without labels is {'. It is '.join(clauses)}."


def _label(comparison: Comparison, among: list[Comparison], name_other: bool) -> str:
    """Return the title of a pair's first run, such as "YangLM", or with `name_other` its rival's.

    If `among` spans several of a study's conditions, the first run's condition follows in brackets.
    """
    entry = comparison.other if name_other else comparison.ours
    if len({ours.condition for ours, _ in among}) > 1:
        return f"{entry.run.title} ({comparison.ours.condition})"
    return entry.run.title


def _with_ratios(table: Table, heading: str, ratios: list[Estimate | None]) -> Table:
    """Return the table with one more column, called `heading`, that shows one of `ratios` per row.

    Each is a ratio of two runs' losses, and is shown with its interval.
    """
    cells = [estimate_cell(ratio, _RATIO, cautious=True) for ratio in ratios]
    rows = [[*row, cell] for row, cell in zip(table.rows, cells, strict=True)]
    note = "The ratio's interval leaves out the filter's bias."
    return replace(table, columns=[*table.columns, heading], rows=rows, notes=[*table.notes, note])


def _figure(
    comparisons: list[Comparison], other: str, looks: Looks, name_other: bool = False
) -> Figure | None:
    """Return a chart of the difference in loss within each pair of runs, or None if there is none.

    Only losses in the first pair's unit are drawn. `other` says in words what is subtracted.
    """
    if not comparisons:
        return None
    unit = comparisons[0].ours.run.unit
    panels: dict[str, list[Point]] = {}
    for protocol, title in PROTOCOL_TITLES.items():
        for comparison in comparisons:
            if difference := comparison.difference(unit.name(protocol)):
                run = comparison.other.run if name_other else comparison.ours.run
                row = _label(comparison, comparisons, name_other)
                panels.setdefault(title, []).append(
                    Point(row, looks[run.name], *difference.with_interval())
                )
    setting = setting_of(ours.card for ours, _ in comparisons)
    label = f"{unit.noun.capitalize()} minus that of {other}"
    return interval_figure(setting, panels, label, no_effect=0) if panels else None
