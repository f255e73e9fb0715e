"""The paper's Tables 1 to 4, its mention lengths, and the thesis's generation task."""

from collections.abc import Iterator

import numpy as np

from pipeline.measures import ratios
from pipeline.measures.named import ALL_TOKENS, MENTION_BIT, PERPLEXITY, perplexity_name
from pipeline.report import published
from pipeline.report.notes import (
    comparability_note,
    counting_note,
    uncertainty_note,
    vocabulary_note,
)
from pipeline.report.opening import mention_bit_control
from pipeline.report.results import Results
from pipeline.report.scorecard import RunRecord, Scorecard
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

# A table's columns: by heading, the measure and the style to write it in
MeasureColumns = dict[str, tuple[str, Style]]

_YES_NO: MeasureColumns = {
    "Precision": ("precision", PERCENT),
    "Recall": ("recall", PERCENT),
    "F1": ("f1", PERCENT),
}
_SETLM_NOTE = (
    "Entity models see the gold labels. SetLM also stands under greedy, without labels, which "
    "is what the paper's text describes; its one published figure is shown beside both."
)
_CONTROL_NOTE = (
    "The row with the mention bit is our control. That plain model has no entities, and is told "
    "only whether each word is in a mention."
)
_RATIOS_NOTE = (
    "The other columns are our attempts to explain the published ratios. Unknown words are cheap "
    "and frequent in mentions, so the second column leaves them out. The authors' text has a start "
    "token, which costs nothing if it follows each sentence's end, and the third column counts it. "
    "That is our inference, since their preprocessing is not public."
)


def paper_tables(results: Results) -> Iterator[Table]:
    """Yield each of the paper's tables that the runs have figures for."""
    yield from numbered_tables(results.card)
    if results.card.entity_runs:
        yield _table3_like_for_like(results)
        yield _lengths_table(results)


def numbered_tables(card: Scorecard) -> Iterator[Table]:
    """Yield those of the paper's Tables 1 to 4 that the runs have figures for."""
    if PERPLEXITY in card.units:
        yield _table1(card)
        yield _table2(card)
    if card.entity_runs:
        yield _table3(card)
        yield _table4(card)


def table1_rows(card: Scorecard) -> Iterator[tuple[RunRecord, str]]:
    """Yield a (run, way of giving it entity labels) pair for each row of the perplexity table.

    Every run with a perplexity comes with "gold", the true labels. The entity model SetLM also
    comes with "greedy", its own guesses. The small plain LSTM, if it was scored so, also comes with
    "mention_bit", which tells it only whether each word is in a mention.
    """
    for run in card.runs_in(PERPLEXITY):
        yield run, "gold"
        if run.kind == "setlm":
            yield run, "greedy"
        if run is mention_bit_control(card):
            yield run, MENTION_BIT


def _row_heading(run: RunRecord, protocol: str) -> list[Cell]:
    """Return a model's title and the entity labels that it is given, as in ["YangLM", "gold"].

    These open a row of the perplexity tables. The second cell is "gold" (the true labels), "greedy"
    (its own guesses), "mention bit" (only whether each word is in a mention), or "none" for a model
    without entities.
    """
    if protocol == MENTION_BIT:
        return [run.title, "mention bit"]
    return [run.title, protocol if run.has_entities else "none"]


def _perplexity_notes(card: Scorecard) -> list[str]:
    """Return the footnotes that the two perplexity tables, Tables 1 and 2, share.

    They explain the intervals, how far the published figures are comparable, and which entity
    labels the models are given.
    """
    notes = [
        uncertainty_note(card),
        comparability_note(card, card.runs_in(PERPLEXITY)),
        _SETLM_NOTE,
    ]
    return [*notes, _CONTROL_NOTE] if mention_bit_control(card) else notes


def _table1(card: Scorecard) -> Table:
    """Return Table 1: the perplexity of all tokens, of those in mentions, and of the others."""
    parts = ("all", "entity", "other")
    rows: list[list[Cell]] = []
    for run, protocol in table1_rows(card):
        paper_model = None if protocol == MENTION_BIT else run.paper_model
        ours = [
            estimate_cell(card[run.name][perplexity_name(protocol, p)], TWO_PLACES) for p in parts
        ]
        theirs = [number_cell(published.figure(paper_model, f"ppl_{p}"), WHOLE) for p in parts]
        rows.append([*_row_heading(run, protocol), *ours, *theirs])
    ji_et_al = number_cell(published.JI_ET_AL_PERPLEXITY, WHOLE)
    rows.append(["EntityNLM (Ji et al.)", "none", None, None, None, ji_et_al, None, None])
    columns = [
        "Model",
        "Decisions",
        *map(str.capitalize, parts),
        *(f"Published {p}" for p in parts),
    ]
    notes = [*_perplexity_notes(card), vocabulary_note(card, PERPLEXITY)]
    return Table("table1", "Table 1: Perplexity", columns, rows, notes)


def _table2(card: Scorecard) -> Table:
    """Return Table 2: each run's perplexity on all tokens, divided by that on tokens in mentions.

    The ratio is given as it is, without <unk> tokens, and with a cost-free start token counted for
    each sentence. The first is also divided by the smallest plain LSTM's, to take out the effect of
    the corpus. The published ratios stand beside ours.
    """
    parts = {
        "Ratio": "ratio",
        "Without <unk>": "ratio_known",
        "With a start token": "ratio_with_starts",
    }
    reference = card.reference(PERPLEXITY)
    published_reference = published.figure(reference.paper_model, "ppl_ratio")
    rows = []
    for run, protocol in table1_rows(card):
        estimates = [card[run.name][perplexity_name(protocol, part)] for part in parts.values()]
        relative = estimates[0] / card[reference.name]["ppl_ratio"]
        theirs = None if protocol == MENTION_BIT else published.figure(run.paper_model, "ppl_ratio")
        their_relative = theirs / published_reference if theirs and published_reference else None
        rows.append(
            [
                *_row_heading(run, protocol),
                *(estimate_cell(estimate, TWO_PLACES) for estimate in (*estimates, relative)),
                *(number_cell(figure, TWO_PLACES) for figure in (theirs, their_relative)),
            ]
        )
    over = f"Over {reference.title}'s"
    columns = ["Model", "Decisions", *parts, over, "Published ratio", f"Published, o{over[1:]}"]
    title = "Table 2: Perplexity on all tokens over that on entity tokens"
    return Table("table2", title, columns, rows, [*_perplexity_notes(card), _RATIOS_NOTE])


def _decision_table(
    card: Scorecard,
    name: str,
    title: str,
    columns: MeasureColumns,
    note: str,
    last_rows: list[list[Cell]] | None = None,
) -> Table:
    """Return a table with a row per entity model: our measures, then the paper's figures for them.

    `columns` maps each heading to a measure and its number style. `last_rows` are added below.
    """
    in_paper = {
        heading: (measure, style)
        for heading, (measure, style) in columns.items()
        if measure in published.FIGURES["entitynlm"]
    }
    rows: list[list[Cell]] = []
    for run in card.entity_runs:
        ours = [estimate_cell(card[run.name].get(key), style) for key, style in columns.values()]
        theirs = [
            number_cell(published.figure(run.paper_model, key), style)
            for key, style in in_paper.values()
        ]
        rows.append([run.title, *ours, *theirs])
    published_headings = [f"Published {h if h == 'F1' else h.lower()}" for h in in_paper]
    notes = [uncertainty_note(card), comparability_note(card), note]
    return Table(
        name, title, ["Model", *columns, *published_headings], rows + (last_rows or []), notes
    )


def _table3(card: Scorecard) -> Table:
    """Return Table 3: precision, recall and F1 in predicting that a token is in a mention."""
    title = "Table 3: Is the next token in a mention? (%)"
    return _decision_table(card, "table3", title, _YES_NO, counting_note(card))


def _table3_like_for_like(results: Results) -> Table:
    """Return a table of mention precision, recall and F1, with all tokens counted for every model.

    Two trivial rules stand beside the models: "yes after a mention token" and "always yes".
    """
    inside = ratios.in_mention(results.gold)
    rules = {
        "Yes after a mention token": ratios.follows(inside, results.gold),
        "Always yes": np.ones_like(inside),
    }
    rule_rows: list[list[Cell]] = []
    for label, says_yes in rules.items():
        metrics = ratios.yes_no_metrics(says_yes, inside).values()
        cells = [estimate_cell(results.bootstrap.estimate([ratio]), PERCENT) for ratio in metrics]
        rule_rows.append([label, *cells])
    columns = {heading: (key + ALL_TOKENS, style) for heading, (key, style) in _YES_NO.items()}
    title = "Table 3, like for like: all tokens for every model (%)"
    note = (
        "Inside a gold mention, a model with a length variable says yes as far as the length that "
        "it expected. The last two rows are trivial rules, which see the same gold past."
    )
    return _decision_table(results.card, "table3_all_tokens", title, columns, note, rule_rows)


def _table4(card: Scorecard) -> Table:
    """Return Table 4: how often each model's likeliest entity for a mention is the right one.

    It is counted in % at all tokens of gold mentions, at those where the model also predicts a
    mention, and at first tokens only.
    """
    columns = {
        "Accuracy": ("choice_accuracy", PERCENT),
        "Where it says yes": ("choice_when_yes", PERCENT),
        "First tokens": ("choice_first", PERCENT),
    }
    note = (
        "The first column counts all tokens of gold mentions. The second counts only those at "
        "which the model says yes. The authors seem to count SetLM so, and its published figure "
        "should be compared with that column. Later tokens of a mention are nearly free, so judge "
        "by first tokens. A model that chooses once a mention is counted as right on its later "
        "tokens."
    )
    return _decision_table(card, "table4", "Table 4: Choice of entity (%)", columns, note)


def _lengths_table(results: Results) -> Table:
    """Return the lengths of the predicted mentions beside those of the gold ones (section 5.3)."""
    columns = {
        "Mean length": ("mean_length", TWO_PLACES),
        "Accuracy (%)": ("length_accuracy", PERCENT),
        "Distance when wrong": ("length_error", TWO_PLACES),
    }
    gold_length = ratios.mean(results.gold["length"], ratios.starts_mention(results.gold))
    ours = estimate_cell(results.bootstrap.estimate([gold_length]), TWO_PLACES)
    theirs = number_cell(published.GOLD_LENGTH, TWO_PLACES)
    gold_row: list[Cell] = ["Gold", ours, None, None, theirs, None, None]
    note = 'Without a length variable, a mention is a run of "yes".'
    title = "Mention length (section 5.3)"
    return _decision_table(results.card, "lengths", title, columns, note, [gold_row])


def generation_table(results: Results) -> Table:
    """Return a table of what each entity model samples after passages cut just before a mention.

    It counts the samples that start with a mention, those of them that refer to a known entity, to
    the same entity as the real text, and in the same words. Published counts stand beside them.
    """
    card, samples, params = results.card, results.continuations, results.params.generation
    counts = {
        "starts": "A mention starts",
        "known": "Of a known entity",
        "right": "Of the right one",
        "same_form": "In the same words",
    }
    seeds = len(card.seeds)
    style = Style(1 if seeds > 1 else 0)
    rows = []
    for run in card.entity_runs if len(samples) else ():
        run_samples = samples[samples["run"] == run.name]
        ours = [number_cell(run_samples[column].sum() / seeds, style) for column in counts]
        theirs = published.GENERATION.get(run.paper_model or "", (None, None))
        rows.append([run.title, *ours, *(number_cell(count, WHOLE) for count in theirs)])
    passages = samples.drop_duplicates("passage")
    over_seeds = "; means over seeds" if seeds > 1 else ""
    note = (
        f"{card.corpus_label}, dev split: {len(passages)} passages of {params.min_words} to "
        f"{params.max_words} words, cut just before a mention, which in "
        f"{passages['original_is_known'].sum()} is of a known entity. One sample each, at "
        f"temperature {params.temperature:g}{over_seeds}. "
        "Each count is part of the one before it. Counts this small are noisy. Published: Kunz's "
        "thesis, section 7.3, on 50 OntoNotes passages."
    )
    columns = ["Model", *counts.values(), "Published starts", "Published right"]
    return Table("generation", "Continuing a passage (thesis 7.3)", columns, rows, [note])
