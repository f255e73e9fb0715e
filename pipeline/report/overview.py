"""The paper's Tables 1-4 at a glance, with each published figure beside ours."""

from pipeline.measures.units import BITS, PERPLEXITY
from pipeline.report import published
from pipeline.report.measures import Measures
from pipeline.report.notes import counting_note
from pipeline.report.results import RunResult
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Number, Style, Table, plain

_STYLES = {"ppl_ratio": TWO_PLACES} | dict.fromkeys(BITS.names, Style(BITS.decimals))
_LOSSES = {"Gold": "ppl_all", "In mentions": "ppl_entity", "Ratio": "ppl_ratio"}
_FAIR = {"Marginal": PERPLEXITY.name(), "Marginal, bits/word": BITS.name()}
_DECISIONS = {"Precision": "precision", "Recall": "recall", "F1": "f1", "Choice": "choice_accuracy"}


def overview_tables(measures: Measures) -> list[Table]:
    """Two, so that each fits a phone."""
    losses = _table(measures, "overview", "Perplexity (Tables 1 and 2)", _LOSSES | _FAIR)
    title = "Decisions in % (Tables 3 and 4)"
    decisions = _table(measures, "overview_decisions", title, _DECISIONS)
    losses.notes.append(_sources(measures))
    decisions.notes.append(f"{measures.results.setting}. {counting_note(measures.results)}")
    return [losses, decisions]


def terminal_table(measures: Measures) -> Table:
    """One, with as many columns as fit a terminal."""
    columns = {"Gold": "ppl_all", "Ratio": "ppl_ratio"} | _FAIR
    columns |= {f"{label} (%)": _DECISIONS[label] for label in ("Recall", "F1", "Choice")}
    if len(measures.by_scale()) > 1:
        del columns["Recall (%)"]
    table = _table(measures, "summary", "The paper's tables, and the fair test", columns)
    table.notes.append(
        f"{_sources(measures)} Gold and marginal are perplexities, with and without labels."
    )
    return table


def _table(measures: Measures, name: str, title: str, columns: dict[str, str]) -> Table:
    runs = measures.results.runs.values()
    columns = {k: v for k, v in columns.items() if any(v in measures[run.name] for run in runs)}
    rows: list[list[Cell]] = [
        [run.title, *cells]
        for run in runs
        if any(cells := [_cell(measures, run, each) for each in columns.values()])
    ]
    return Table(name, title, ["Model", *columns], rows)


def _cell(measures: Measures, run: RunResult, name: str) -> Number | None:
    is_perplexity = name.startswith("ppl_") and name not in _STYLES
    style = Style(1) if is_perplexity else _STYLES.get(name, PERCENT)
    if name not in measures[run.name] or not (ours := plain(measures[run.name][name].value, style)):
        return None
    theirs = plain(published.figure(run.paper_model, name), WHOLE if is_perplexity else style)
    return Number(ours.value, style, published=theirs)


def _sources(measures: Measures) -> str:
    results, seeds = measures.results, len(measures.results.params.seeds)
    ours = f"{results.setting}, {f'means of {seeds} seeds' if seeds > 1 else 'one seed'}."
    if not any(run.paper_model for run in results.runs.values()):
        return ours
    other = "" if results.corpus["is_papers_corpus"] else ", on OntoNotes, so compare orderings"
    return f"{ours} In parentheses are the published figures{other}."
