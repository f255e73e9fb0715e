"""Tables across the conditions of a study."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import PER_TOKEN, REPEATED_NAMES
from pipeline.measures.units import BITS
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Style, Table, measured, plain
from pipeline.report.verdicts import HOLDS, NOT_RESOLVED, REVERSED, verdict
from pipeline.study.outcomes import Outcome, RunOutcome

Outcomes = dict[str, Outcome]

_DECISIONS = {"Recall (%)": "recall", "F1 (%)": "f1", "Choice, first tokens (%)": "choice_first"}
_RATIO = Style(3)
_VERDICTS = {HOLDS: "better", REVERSED: "worse"}
_MOST_NAMED = 4


def losses_of(runs: Iterable[RunOutcome]) -> dict[str, tuple[str, int]]:
    """By heading, the name and decimals of each loss that any run has. Scales get their own."""
    columns: dict[str, tuple[str, int]] = {}
    for run in sorted(runs, key=lambda run: run.scale == BITS):
        unit = " (bits per word)" if run.scale == BITS else ""
        for protocol in ("gold", "marginal"):
            if run.scale.name(protocol) in run.figures:  # plain text has no `gold`
                columns[protocol + unit] = run.scale.name(protocol), run.scale.decimals
        if REPEATED_NAMES in run.figures:
            columns["Repeated names (bits)"] = REPEATED_NAMES, run.scale.decimals
    return columns


class Comparison(NamedTuple):
    condition: str
    run: RunOutcome
    other: RunOutcome

    @property
    def has_same_labels(self) -> bool:
        return self.run.mentions == self.other.mentions

    @property
    def marginal(self) -> str:
        return self.run.scale.name("marginal")

    def difference(self, figure: str) -> Estimate | None:
        """None if the two cannot be compared in it, as with losses on different scales."""
        if figure not in self.run.figures or figure not in self.other.figures:
            return None
        if figure not in (self.marginal, REPEATED_NAMES) and not self.has_same_labels:
            return None
        return self.run.figures[figure] - self.other.figures[figure]

    def ratio(self, figure: str) -> Estimate | None:
        if figure not in self.run.figures or figure not in self.other.figures:
            return None
        return self.run.figures[figure] / self.other.figures[figure]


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
    """Each run beside the one of its own condition that lacks its addition."""
    return [
        Comparison(condition, run, outcome.runs[run.baseline])
        for condition, outcome in outcomes.items()
        for run in outcome.runs.values()
        if run.baseline
    ]


def _marginal(run: RunOutcome) -> float:
    return run.figures[run.scale.name("marginal")].value


def contender_table(outcomes: Outcomes, contender: str, setting: str) -> Table:
    """One run beside each other one of its condition and scale, the strongest first."""
    pairs = [
        Comparison(condition, outcome.runs[contender], other)
        for condition, outcome in outcomes.items()
        for other in sorted(outcome.runs.values(), key=_marginal)
        if contender in outcome.runs
        and other is not outcome.runs[contender]
        and other.scale == outcome.runs[contender].scale
    ]
    name = pairs[0].run.title if pairs else contender
    table = comparison_table("contender", f"{name} against each other run", pairs, setting)
    ratios = [each.ratio(each.marginal) for each in pairs]
    return _with_ratios(table, "Ratio, marginal", ratios)


def with_token_ratios(table: Table, pairs: list[Comparison]) -> Table:
    """For pairs on the same pretrained network, whose tokens are the same."""
    ratios = [each.ratio(PER_TOKEN) for each in pairs]
    return _with_ratios(table, "Ratio of perplexity per token", ratios) if any(ratios) else table


def _with_ratios(table: Table, heading: str, ratios: list[Estimate | None]) -> Table:
    cells = (measured(ratio, _RATIO, cautious=True) for ratio in ratios)
    rows = [[*row, cell] for row, cell in zip(table.rows, cells, strict=True)]
    note = "The ratio's interval leaves out the filter's bias."
    return replace(table, columns=[*table.columns, heading], rows=rows, notes=[*table.notes, note])


def results_table(outcomes: Outcomes) -> Table:
    losses = losses_of(run for outcome in outcomes.values() for run in outcome.runs.values())
    rows: list[list[Cell]] = [
        [
            condition,
            run.title,
            plain(run.parameters, WHOLE),
            ", ".join(map(str, run.best_epochs)),
            *(measured(run.figures.get(name), Style(places)) for name, places in losses.values()),
            *(measured(run.figures.get(name), PERCENT) for name in _DECISIONS.values()),
        ]
        for condition, outcome in outcomes.items()
        for run in outcome.runs.values()
    ]
    columns = ["Condition", "Model", "Parameters", "Best epochs", *losses, *_DECISIONS]
    notes = _notes(outcomes)
    if len({run.scale for outcome in outcomes.values() for run in outcome.runs.values()}) > 1:
        notes.append("A closed vocabulary's perplexity cannot be compared with bits per word.")
    table = Table("results", "Each run in each condition", columns, rows, notes)
    return _with_vocabularies(table, outcomes)


def _notes(outcomes: Outcomes) -> list[str]:
    """Where they differ, each names the conditions that it is about."""
    about: dict[str, list[str]] = {}
    for condition, outcome in outcomes.items():
        about.setdefault(outcome.note, []).append(condition)
    return [f"In {', '.join(names)}: " * (len(about) > 1) + note for note, names in about.items()]


def _with_vocabularies(table: Table, outcomes: Outcomes) -> Table:
    """Where they differ. A smaller one lowers perplexity, since <unk> is easy to predict."""
    known = [
        outcome.vocabulary if run.scale != BITS else None
        for outcome in outcomes.values()
        for run in outcome.runs.values()
    ]
    if len({each.digest for each in known if each}) < 2:
        return table
    rows = [
        [*row, plain(each.size, WHOLE), plain(each.unknown_rate, PERCENT)]
        if each
        else [*row, None, None]
        for row, each in zip(table.rows, known, strict=True)
    ]
    note = "The conditions differ in vocabulary, so their perplexities cannot be compared."
    columns = [*table.columns, "Vocabulary", "Unknown"]
    return replace(table, columns=columns, rows=rows, notes=[*table.notes, note])


def comparison_table(name: str, title: str, comparisons: list[Comparison], setting: str) -> Table:
    decisions = {
        label: figure
        for label, figure in _DECISIONS.items()
        if any(each.difference(figure) for each in comparisons)
    }
    losses = losses_of(each.run for each in comparisons)
    styles = {figure: Style(places, signed=True) for figure, places in losses.values()}
    styles |= dict.fromkeys(decisions.values(), PERCENT._replace(signed=True))
    rows: list[list[Cell]] = []
    for each in comparisons:
        marginal = each.difference(each.marginal)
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
        "A difference in perplexity or bits below zero is a gain.",
    ]
    if not all(each.has_same_labels for each in comparisons):
        notes.append("Where the mention rules differ, only marginal perplexity can be compared.")
    columns = ["Condition", "Model", "Minus", "On marginal", *losses, *decisions]
    named = [(row[0], row[2] if name == "contender" else row[1], row[3]) for row in rows]
    return Table(name, title, columns, rows, notes, f"{title}: {_tally(named)}.")


def _tally(comparisons: list[tuple[Cell, Cell, Cell]]) -> str:
    """Of each one's condition, model and verdict."""
    verdicts = *_VERDICTS.values(), NOT_RESOLVED
    judged = [each for each in comparisons if each[2] in verdicts]
    if not judged:
        return "there are too few seeds for a verdict"
    several, counts = len({condition for condition, *_ in judged}) > 1, []
    for wanted in verdicts:
        names = [f"{who}" + f" in {where}" * several for where, who, its in judged if its == wanted]
        listed = f" ({'; '.join(names)})" if 0 < len(names) <= _MOST_NAMED else ""
        counts.append(f"{len(names) or 'none'}{listed}")
    return (
        f"of {len(judged)} fair comparisons, a gain shows in {counts[0]}, a loss in {counts[1]}, "
        f"and no measurable difference in {counts[2]}"
    )


def claims_overview(outcomes: Outcomes) -> Table:
    own = {
        name: each.tables["claims"] for name, each in outcomes.items() if "claims" in each.tables
    }
    found: dict[Cell, dict[str, Cell]] = {}
    for condition, table in own.items():
        for claim, outcome, *_ in table.rows:
            found.setdefault(claim, {})[condition] = outcome
    rows = [[claim, *map(each.get, outcomes)] for claim, each in found.items()]
    note = "The tables for each condition give the evidence."
    finding = " ".join(f"In {name}: {each.finding}" for name, each in own.items() if each.finding)
    return Table("verdicts", "The paper's claims", ["Claim", *outcomes], rows, [note], finding)


def lowest_perplexity(outcomes: Outcomes) -> str:
    """For conditions that can be compared."""
    runs = [
        (_marginal(run), run.title, condition)
        for condition, outcome in outcomes.items()
        for run in outcome.runs.values()
        if run.scale != BITS
    ]
    return "The lowest perplexity is {:.2f}, for {} in {}.".format(*min(runs)) if runs else ""


def best_table(outcomes: Outcomes) -> Table:
    rows: list[list[Cell]] = []
    for name in dict.fromkeys(name for outcome in outcomes.values() for name in outcome.runs):
        tried = {label: each.runs[name] for label, each in outcomes.items() if name in each.runs}
        best = min(tried, key=lambda label: tried[label].dev_perplexity)
        run = tried[best]
        rows.append(
            [run.title, plain(len(tried), WHOLE), best, plain(run.dev_perplexity, TWO_PLACES)]
        )
    columns = ["Run", "Conditions tried", "Best condition", "Development perplexity"]
    note = (
        "Chosen by gold perplexity on the development split, whichever split was scored. That is "
        "before a model calibrates its copying, and so without a cache."
    )
    return Table("best", "The best condition for each run", columns, rows, [note])
