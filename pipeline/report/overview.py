"""The main figures in small tables without intervals, for a page's top and for the terminal."""

from pipeline.measures.named import BITS, MENTION_BIT, PERPLEXITY, perplexity_name
from pipeline.report import published
from pipeline.report.notes import counting_note
from pipeline.report.opening import mention_bit_control
from pipeline.report.scorecard import RunRecord, Scorecard
from pipeline.report.table import (
    PERCENT,
    TWO_PLACES,
    WHOLE,
    Cell,
    Number,
    Style,
    Table,
    number_cell,
)

# The tables' columns, each with its measure
_LOSSES = {"Gold": "ppl_all", "In mentions": "ppl_entity", "Ratio": "ppl_ratio"}
_FAIR = {"Marginal": PERPLEXITY.name(), "Marginal, bits/word": BITS.name()}
_DECISIONS = {
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
    "Choice": "choice_accuracy",
    "Choice where it says yes": "choice_when_yes",
}
_ONE_PLACE = Style(1)
_STYLES = {"ppl_ratio": TWO_PLACES} | dict.fromkeys(BITS.names, Style(BITS.decimals))


def overview_tables(card: Scorecard) -> list[Table]:
    """Return two small tables with a row per run: its perplexities, and its mention predictions.

    They sum up the paper's Tables 1 to 4, without intervals.
    """
    title, control = "Perplexity (Tables 1 and 2)", mention_bit_control(card)
    losses = _overview(card, "overview", title, _LOSSES | _FAIR, control)
    losses.notes.append(_overview_note(card))
    decisions = _overview(card, "overview_decisions", "Decisions in % (Tables 3 and 4)", _DECISIONS)
    decisions.notes.append(
        f"{card.setting}. {counting_note(card)} The choice of entity is counted at all tokens of "
        "mentions, and again only where the model says that there is a mention. Each published "
        "figure stands in the column that the authors seem to have counted."
    )
    return [losses, decisions]


def terminal_table(card: Scorecard) -> Table:
    """Return one table, narrow enough for a terminal, of each run's losses and mention metrics."""
    columns = {"Gold": "ppl_all", "Ratio": "ppl_ratio"} | _FAIR
    columns |= {f"{label} (%)": _DECISIONS[label] for label in ("Recall", "F1", "Choice")}
    if len(card.units) > 1:
        del columns["Recall (%)"]
    table = _overview(card, "summary", "The paper's tables, and the fair test", columns)
    table.notes.append(
        f"{_overview_note(card)} Gold and marginal are perplexities, with and without labels."
    )
    return table


def _overview(
    card: Scorecard,
    name: str,
    title: str,
    columns: dict[str, str],
    control: RunRecord | None = None,
) -> Table:
    """Return a table with a row per run, of values without intervals beside any published ones.

    `columns` maps headings to names of measures. Empty rows and columns are left out. The plain
    run `control` is followed by a row for the same model when it is given the mention bit.
    """
    columns = {
        heading: measure
        for heading, measure in columns.items()
        if any(measure in card[run] for run in card.runs)
    }
    rows: list[list[Cell]] = []
    for run in card.runs.values():
        cells = [_beside_published(card, run, measure) for measure in columns.values()]
        if any(cells):
            rows.append([run.title, *cells])
        if control and run.name == control.name:
            with_bit = [_given_the_bit(card, run, measure) for measure in columns.values()]
            rows.append([f"{run.title} with the mention bit", *with_bit])
    return Table(name, title, ["Model", *columns], rows)


def _given_the_bit(card: Scorecard, run: RunRecord, measure: str) -> Number | None:
    """Return a cell with a plain run's value when it is told whether each word is in a mention.

    It is None for a measure without labels, since the bit is a label.
    """
    if measure not in _LOSSES.values():
        return None
    with_bit = perplexity_name(MENTION_BIT, measure.removeprefix("ppl_"))
    return number_cell(card[run.name][with_bit].value, _STYLES.get(measure, _ONE_PLACE))


def _beside_published(card: Scorecard, run: RunRecord, measure: str) -> Number | None:
    """Return a cell with the run's value and any published one, or None if it has no value."""
    if measure.startswith("ppl_") and measure not in _STYLES:
        style, published_style = _ONE_PLACE, WHOLE
    else:
        style = published_style = _STYLES.get(measure, PERCENT)
    estimate = card[run.name].get(measure)
    ours = number_cell(estimate.value, style) if estimate else None
    theirs = number_cell(published.figure_counted_alike(run.paper_model, measure), published_style)
    return Number(ours.value, style, published=theirs) if ours else None


def _overview_note(card: Scorecard) -> str:
    """Return a table's footnote, such as "OntoGUM, test split, means of 3 seeds."

    If a run is one of the paper's models, it adds that the published figures are in parentheses.
    """
    seeds = len(card.seeds)
    ours = f"{card.setting}, means of {seeds} seeds." if seeds > 1 else f"{card.setting}, one seed."
    if not any(run.paper_model for run in card.runs.values()):
        return ours
    caveat = "" if card.text.is_papers_corpus else ", on OntoNotes, so compare orderings"
    return f"{ours} In parentheses are the published figures{caveat}."
