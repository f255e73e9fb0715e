"""The counts of the thesis's generation task."""

from pipeline.report import published
from pipeline.report.results import Results
from pipeline.report.table import WHOLE, Cell, Style, Table, plain

_COUNTS = {
    "starts": "A mention starts",
    "known": "Of a known entity",
    "right": "Of the right one",
    "same_form": "In the same words",
}


def generation_table(results: Results) -> Table:
    samples, params, seeds = results.continuations, results.params.generation, results.params.seeds
    style = Style(1 if len(seeds) > 1 else 0)
    rows: list[list[Cell]] = []
    for run in results.entity_runs if len(samples) else ():
        own = samples[samples["run"] == run.name]
        ours = (plain(own[column].sum() / len(seeds), style) for column in _COUNTS)
        theirs = published.GENERATION.get(run.paper_model or "", (None, None))
        rows.append([run.title, *ours, *(plain(count, WHOLE) for count in theirs)])
    passages = samples.drop_duplicates("passage")
    note = (
        f"{results.corpus_label}, dev split: {len(passages)} passages of {params.min_words} to "
        f"{params.max_words} words, cut just before a mention, which in "
        f"{passages['original_is_known'].sum()} is of a known entity. One sample each, at "
        f"temperature {params.temperature:g}{'; means over seeds' if len(seeds) > 1 else ''}. "
        "Each count is part of the one before it. Counts this small are noisy. Published: Kunz's "
        "thesis, section 7.3, on 50 OntoNotes passages."
    )
    columns = ["Model", *_COUNTS.values(), "Published starts", "Published right"]
    return Table("generation", "Continuing a passage (thesis 7.3)", columns, rows, [note])
