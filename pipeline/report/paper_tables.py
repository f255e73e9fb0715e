"""Tables 1-4 and the lengths of section 5.3, as the paper defines them."""

import numpy as np

from pipeline.measures import ratios
from pipeline.measures.named import ALL_TOKENS, perplexity_name
from pipeline.measures.units import PERPLEXITY
from pipeline.report import published
from pipeline.report.measures import Measures
from pipeline.report.notes import (
    comparability_note,
    counting_note,
    uncertainty_note,
    vocabulary_note,
)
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
_START_NOTE = (
    "The column with a start token is our inference, since the authors' preprocessing is not "
    "public. Their text has such a token, and it costs nothing if it follows each sentence's end. "
    "Counting it lowers the perplexity of all tokens, and not that of mentions."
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
    parts = {"Ratio": "ratio", "With a start token": "ratio_with_starts"}
    table2 = _perplexities(measures, "table2", title2, parts, TWO_PLACES)
    table2.notes.append(_START_NOTE)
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
    table3.notes.append(counting_note(measures.results))
    table4 = _decisions(measures, "table4", "Table 4: Choice of entity (%)", choice)
    table4.notes.append(
        "Later tokens of a mention are nearly free, so judge by first tokens. A model that chooses "
        "once a mention is counted as right on its later tokens."
    )
    length = _decisions(measures, "lengths", "Mention length (section 5.3)", lengths)
    gold = [measured(measures.gold_length, TWO_PLACES), None, None]
    gold += [plain(published.GOLD_LENGTH, TWO_PLACES), None, None]
    length.rows.append(["Gold", *gold])
    length.notes.append('Without a length variable, a mention is a run of "yes".')
    like_for_like = {label: (key + ALL_TOKENS, style) for label, (key, style) in yes_no.items()}
    return [table3, _like_for_like(measures, like_for_like), table4, length]


def _like_for_like(measures: Measures, figures: dict[str, tuple[str, Style]]) -> Table:
    title = "Table 3, like for like: all tokens for every model (%)"
    table, gold = _decisions(measures, "table3_all_tokens", title, figures), measures.results.gold
    inside = ratios.in_mention(gold)
    rules = {
        "Yes after a mention token": np.roll(inside, 1) & (gold["token"] > 0),
        "Always yes": np.ones_like(inside),
    }
    for label, says in rules.items():
        found = (
            measures.bootstrap.estimate([each])
            for each in ratios.yes_no_metrics(says, inside).values()
        )
        table.rows.append([label, *(measured(each, PERCENT) for each in found)])
    table.notes.append(
        "Inside a gold mention, a model with a length variable says yes as far as the length that "
        "it expected. The last two rows are trivial rules, which see the same gold past."
    )
    return table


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
    in_paper = {
        label: f"ppl_{part}"
        for label, part in parts.items()
        if f"ppl_{part}" in published.FIGURES["rnn_small"]
    }
    rows: list[list[Cell]] = [
        [
            run.title,
            protocol if run.has_entities else "none",
            *(
                measured(measures[run.name][perplexity_name(protocol, part)], TWO_PLACES)
                for part in parts.values()
            ),
            *(
                plain(published.figure(run.paper_model, key), published_style)
                for key in in_paper.values()
            ),
        ]
        for run, protocol in table1_rows(results)
    ]
    columns = ["Model", "Decisions", *parts, *(f"Published {part.lower()}" for part in in_paper)]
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
