"""What a reader must know to read any of the tables."""

from pipeline.report import published
from pipeline.report.results import Results


def uncertainty_note(results: Results) -> str:
    report, seeds = results.params.report, len(results.params.seeds)
    spread = f"Means over {seeds} seeds, ± their standard deviation." if seeds > 1 else "One seed."
    return (
        f"{results.setting}. Brackets: {report.confidence * 100:g}% bootstrap intervals over "
        f"documents. {spread}"
    )


def comparability_note(results: Results) -> str:
    if results.corpus["is_papers_corpus"]:
        note = "Published figures are those of Kunz and Hardmeier (2019), on the same corpus."
    else:
        note = (
            "This is not the paper's corpus: the published figures (Kunz and Hardmeier 2019) are "
            "on OntoNotes, so compare orderings, not values."
        )
    resized = [
        run.name
        for run in results.runs.values()
        if published.HIDDEN.get(run.name) not in (None, run.settings["model"]["hidden"])
    ]
    return f"{note} Sizes differ from the paper's for {', '.join(resized)}." if resized else note


def vocabulary_note(results: Results) -> str:
    return (
        f"The vocabulary has {results.vocabulary_size:,} entries, and "
        f"{results.gold['unknown'].mean():.1%} of the scored tokens are <unk>."
    )
