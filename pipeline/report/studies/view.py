"""What the parts of a study's page share: a run in its condition, and a table with its figure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.frame import Measured
from pipeline.measures.named import BITS, REPEATED_NAMES
from pipeline.report.figures.style import Look
from pipeline.report.scorecard import RunRecord, Scorecard
from pipeline.report.table import PERCENT, Style, Table

Looks = dict[str, Look]  # by the name of a run
# By heading, the decision measures that the tables of a study give
DECISION_COLUMNS = {
    "Recall (%)": ("recall", PERCENT),
    "F1 (%)": ("f1", PERCENT),
    "Choice, first tokens (%)": ("choice_first", PERCENT),
}


class View(NamedTuple):
    """One section of a study's page."""

    table: Table
    figure: Figure | None = None
    caption: str = ""  # for the figure, if the table's title does not say enough


class RunInCondition(NamedTuple):
    """A run, with the scorecard of the condition and text that it was measured in."""

    card: Scorecard
    run: RunRecord

    @property
    def condition(self) -> str:
        """Return the name of the study's condition that this run is in, without underscores."""
        return in_words(self.card.condition)

    @property
    def measured(self) -> Measured:
        """Return this run's measures by name, such as "f1", with their bootstrap resamples.

        The result also records the text, vocabulary and mention rules, which decide what it can be
        compared with.
        """
        return self.card.frame[self.run.name]

    @property
    def marginal(self) -> Estimate:
        """Return this run's loss without gold entity labels, as perplexity or bits per word."""
        return self.measured.estimates[self.run.unit.name()]


def in_words(name: str) -> str:
    """Return the name of a condition or a measure with blanks in place of its underscores."""
    return name.replace("_", " ")


def entries_of(cards: Iterable[Scorecard]) -> Iterator[RunInCondition]:
    """Yield a (scorecard, run) pair for each run in each of a study's conditions (`cards`)."""
    for card in cards:
        for run in card.runs.values():
            yield RunInCondition(card, run)


def setting_of(cards: Iterable[Scorecard]) -> str:
    """Return the corpus and split that were scored, for a caption, as in "OntoGUM, test split".

    If the scorecards differ in that, the distinct ones are joined by semicolons.
    """
    return "; ".join(dict.fromkeys(card.setting for card in cards))


def loss_columns(entries: Sequence[RunInCondition]) -> dict[str, tuple[str, Style]]:
    """Return `{heading: (name of a measure, number style)}` for the losses that these runs have.

    They are the loss with gold labels and without, and the bits per repeated name. Perplexity and
    bits per word get columns of their own.
    """
    columns = {}
    for entry in sorted(entries, key=lambda entry: entry.run.unit == BITS):
        unit, estimates = entry.run.unit, entry.measured.estimates
        in_unit = " (bits per word)" if unit == BITS else ""
        for protocol in ("gold", "marginal"):
            if unit.name(protocol) in estimates:  # Plain text has no `gold`.
                columns[protocol + in_unit] = unit.name(protocol), Style(unit.decimals)
        if REPEATED_NAMES in estimates:
            columns["Repeated names (bits)"] = REPEATED_NAMES, Style(unit.decimals)
    return columns
