"""Tables 1-4 and the lengths of section 5.3, as the paper defines them."""

from pipeline.measures.named import perplexity_name
from pipeline.measures.units import PERPLEXITY
from pipeline.report import published
from pipeline.report.measures import Measures
from pipeline.report.notes import comparability_note, uncertainty_note, vocabulary_note
from pipeline.report.results import Results, RunResult
from pipeline.report.table import (
    PERCENT,
    TWO_PLACES,
    WHOLE,
    Cell,
    Style,
    Table,
    measured,
    plain,
)

_SETLM_NOTE = (
    "Entity models see the gold labels. SetLM also stands under greedy, without labels, which "
    "is what the paper's text describes; its one published figure is shown beside both."
)


def paper_tables(measures: Measures) -> list[Table]:
    closed = measures.by_scale().get(PERPLEXITY)
    return [
        *(_perplexity_tables(closed) if closed else ()),
        *(_decision_tables(measures) if measures.results.entity_runs else ()),
    ]


def _perplexity_tables(measures: Measures) -> list[Table]:
    results = measures.results
    parts = {"All": "all", "Entity": "entity", "Other": "other"}
    table1 = _perplexities(measures, "table1", "Table 1: Perplexity", parts, WHOLE)
    table1.rows.append(
        [
            "EntityNLM (Ji et al.)",
            "none",
            *[None] * 3,
            plain(published.JI_ET_AL_PERPLEXITY, WHOLE),
            None,
            None,
        ]
    )
    table1.notes.append(vocabulary_note(results))
    title2 = "Table 2: Perplexity on all tokens over that on entity tokens"
    table2 = _perplexities(measures, "table2", title2, {"Ratio": "ratio"}, TWO_PLACES)
    return [table1, table2]


def _decision_tables(measures: Measures) -> list[Table]:
    yes_no = {
        "Precision": ("precision", PERCENT),
        "Recall": ("recall", PERCENT),
        "F1": ("f1", PERCENT),
    }
    choice = {"Accuracy": ("choice_accuracy", PERCENT), "First tokens": ("choice_first", PERCENT)}
    lengths = {
        "Mean length": ("mean_length", TWO_PLACES),
        "Accuracy (%)": ("length_accuracy", PERCENT),
        "Distance when wrong": ("length_error", TWO_PLACES),
    }
    table3 = _decisions(measures, "table3", "Table 3: Is the next token in a mention? (%)", yes_no)
    table4 = _decisions(measures, "table4", "Table 4: Choice of entity (%)", choice)
    table4.notes.append("Later tokens of a mention are nearly free, so judge by first tokens.")
    length = _decisions(measures, "lengths", "Mention length (section 5.3)", lengths)
    gold = [measured(measures.gold_length, TWO_PLACES), None, None]
    gold += [plain(published.GOLD_LENGTH, TWO_PLACES), None, None]
    length.rows.append(["Gold", *gold])
    length.notes.append('Without a length variable, a mention is a run of "yes".')
    return [table3, table4, length]


def table1_rows(results: Results) -> list[tuple[RunResult, str]]:
    """Each run with the protocols that Table 1 shows it under."""
    return [
        (run, protocol)
        for run in results.runs.values()
        for protocol in ("gold", "greedy")
        if protocol == "gold" or run.kind == "setlm"
    ]


def _perplexities(
    measures: Measures, name: str, title: str, parts: dict[str, str], published_style: Style
) -> Table:
    results = measures.results
    rows: list[list[Cell]] = [
        [
            run.title,
            protocol if run.has_entities else "none",
            *(
                measured(measures[run.name][perplexity_name(protocol, part)], TWO_PLACES)
                for part in parts.values()
            ),
            *(
                plain(published.figure(run.paper_model, f"ppl_{part}"), published_style)
                for part in parts.values()
            ),
        ]
        for run, protocol in table1_rows(results)
    ]
    columns = ["Model", "Decisions", *parts, *(f"Published {part.lower()}" for part in parts)]
    return Table(name, title, columns, rows, [*_notes(results), _SETLM_NOTE])


def _decisions(
    measures: Measures, name: str, title: str, figures: dict[str, tuple[str, Style]]
) -> Table:
    in_paper = {
        label: spec for label, spec in figures.items() if spec[0] in published.FIGURES["entitynlm"]
    }
    rows: list[list[Cell]] = [
        [
            run.title,
            *(measured(measures[run.name].get(key), style) for key, style in figures.values()),
            *(
                plain(published.figure(run.paper_model, key), style)
                for key, style in in_paper.values()
            ),
        ]
        for run in measures.results.entity_runs
    ]
    labels = (label if label == "F1" else label.lower() for label in in_paper)
    columns = ["Model", *figures, *(f"Published {label}" for label in labels)]
    return Table(name, title, columns, rows, _notes(measures.results))


def _notes(results: Results) -> list[str]:
    return [uncertainty_note(results), comparability_note(results)]
