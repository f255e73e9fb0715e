"""Tables across the conditions of a study."""

from dataclasses import replace
from typing import NamedTuple

from pipeline.report.bootstrap import Estimate
from pipeline.report.fair_tables import DIFFERENCE
from pipeline.report.table import PERCENT, PERPLEXITY, WHOLE, Cell, Style, Table, measured, plain
from pipeline.report.verdicts import HOLDS, REVERSED, verdict
from pipeline.study.outcomes import Outcome, RunOutcome

Outcomes = dict[str, Outcome]

_PERPLEXITIES = {"gold": "ppl_all", "marginal": "ppl_marginal"}
_DECISIONS = {"Recall (%)": "recall", "F1 (%)": "f1", "Choice, first tokens (%)": "choice_first"}
_RATIO = Style(3)
_VERDICTS = {HOLDS: "better", REVERSED: "worse"}


class Comparison(NamedTuple):
    condition: str
    run: RunOutcome
    other: RunOutcome

    @property
    def has_same_labels(self) -> bool:
        return self.run.mentions == self.other.mentions

    def difference(self, figure: str) -> Estimate | None:
        if figure not in self.run.figures or figure not in self.other.figures:
            return None
        if figure != "ppl_marginal" and not self.has_same_labels:
            return None
        return self.run.figures[figure] - self.other.figures[figure]


def against_baseline(outcomes: Outcomes, baseline: str) -> list[Comparison]:
    """Each run beside the run of its name in the baseline."""
    base = outcomes[baseline].runs
    return [
        Comparison(condition, run, base[name])
        for condition, outcome in outcomes.items()
        for name, run in outcome.runs.items()
        if condition != baseline and name in base
    ]


def against_plain(outcomes: Outcomes) -> list[Comparison]:
    """Each run beside the first plain one of its own condition."""
    comparisons = []
    for condition, outcome in outcomes.items():
        runs = outcome.runs.values()
        if base := next((run for run in runs if not run.has_entities), None):
            comparisons += [Comparison(condition, run, base) for run in runs if run is not base]
    return comparisons


def contender_table(outcomes: Outcomes, contender: str, setting: str) -> Table:
    """One run beside each other one of its condition, the strongest first."""
    pairs = [
        Comparison(condition, outcome.runs[contender], other)
        for condition, outcome in outcomes.items()
        for other in sorted(outcome.runs.values(), key=lambda r: r.figures["ppl_marginal"].value)
        if contender in outcome.runs and other is not outcome.runs[contender]
    ]
    table = comparison_table("contender", f"{contender} against each other run", pairs, setting)
    rows = [
        [
            *row,
            measured(
                run.figures["ppl_marginal"] / other.figures["ppl_marginal"], _RATIO, cautious=True
            ),
        ]
        for row, (_, run, other) in zip(table.rows, pairs, strict=True)
    ]
    note = "The ratio's interval leaves out the filter's bias."
    return replace(
        table, columns=[*table.columns, "Ratio, marginal"], rows=rows, notes=[*table.notes, note]
    )


def results_table(outcomes: Outcomes) -> Table:
    rows: list[list[Cell]] = [
        [
            condition,
            run.title,
            plain(run.parameters, WHOLE),
            ", ".join(map(str, run.best_epochs)),
            *(measured(run.figures[name], PERPLEXITY) for name in _PERPLEXITIES.values()),
            *(measured(run.figures.get(name), PERCENT) for name in _DECISIONS.values()),
        ]
        for condition, outcome in outcomes.items()
        for run in outcome.runs.values()
    ]
    columns = ["Condition", "Model", "Parameters", "Best epochs", *_PERPLEXITIES, *_DECISIONS]
    notes = list(dict.fromkeys(outcome.note for outcome in outcomes.values()))
    return Table("results", "Each run in each condition", columns, rows, notes)


def comparison_table(name: str, title: str, comparisons: list[Comparison], setting: str) -> Table:
    decisions = {
        label: figure
        for label, figure in _DECISIONS.items()
        if any(each.difference(figure) for each in comparisons)
    }
    styles = dict.fromkeys(_PERPLEXITIES.values(), DIFFERENCE)
    styles |= dict.fromkeys(decisions.values(), PERCENT._replace(signed=True))
    rows: list[list[Cell]] = []
    for each in comparisons:
        marginal = each.difference("ppl_marginal")
        found = verdict([marginal], -1) if marginal else ""
        differences = (measured(each.difference(figure), style) for figure, style in styles.items())
        rows.append(
            [
                each.condition,
                each.run.title,
                each.other.title,
                _VERDICTS.get(found, found),
                *differences,
            ]
        )
    notes = [
        f"{setting}. Brackets: paired bootstrap intervals over documents, widened by the spread "
        "over seeds where there are several and, for marginal, by the filter's possible bias.",
        "A perplexity difference below zero is a gain.",
    ]
    if not all(each.has_same_labels for each in comparisons):
        notes.append("Where the mention rules differ, only marginal perplexity can be compared.")
    columns = ["Condition", "Model", "Minus", "On marginal", *_PERPLEXITIES, *decisions]
    return Table(name, title, columns, rows, notes)


def verdict_overview(outcomes: Outcomes) -> Table:
    verdicts: dict[tuple[Cell, Cell], dict[str, Cell]] = {}
    for condition, outcome in outcomes.items():
        for claim, measure, found, *_ in outcome.verdicts.rows:
            verdicts.setdefault((claim, measure), {})[condition] = found
    rows = [[*claim, *map(each.get, outcomes)] for claim, each in verdicts.items()]
    note = "The tables for each condition give the evidence."
    return Table("verdicts", "The paper's claims", ["Claim", "Measure", *outcomes], rows, [note])


def best_table(outcomes: Outcomes) -> Table:
    rows: list[list[Cell]] = []
    for name in dict.fromkeys(name for outcome in outcomes.values() for name in outcome.runs):
        tried = {label: each.runs[name] for label, each in outcomes.items() if name in each.runs}
        best = min(tried, key=lambda label: tried[label].dev_perplexity)
        rows.append(
            [name, plain(len(tried), WHOLE), best, plain(tried[best].dev_perplexity, PERPLEXITY)]
        )
    columns = ["Run", "Conditions tried", "Best condition", "Development perplexity"]
    note = (
        "Chosen by gold perplexity on the development split, whichever split was scored. That is "
        "before a model calibrates its copying, and so without a cache."
    )
    return Table("best", "The best condition for each run", columns, rows, [note])
