"""What a reader must know to read any of the tables."""

from pipeline.measures.units import BITS
from pipeline.report.results import Results


def uncertainty_note(results: Results) -> str:
    report, seeds = results.params.report, len(results.params.seeds)
    spread = f"Means over {seeds} seeds, ± their standard deviation." if seeds > 1 else "One seed."
    return (
        f"{results.setting}. Brackets: {report.confidence * 100:g}% bootstrap intervals over "
        f"documents. {spread}"
    )


def difference_note(results: Results) -> str:
    report, seeds = results.params.report, len(results.params.seeds)
    spread = (
        f"They are widened by the spread over {seeds} seeds."
        if seeds > 1
        else "With one seed, they leave out the luck of training."
    )
    return (
        f"{results.setting}. Brackets: {report.confidence * 100:g}% paired bootstrap intervals "
        f"over documents. {spread} Under marginal they also allow for the filter erring "
        "high, by as much as its last step in particles gained."
    )


def comparability_note(results: Results) -> str:
    if results.corpus["is_papers_corpus"]:
        note = "Published figures are those of Kunz and Hardmeier (2019), on the same corpus."
    else:
        note = (
            "This is not the paper's corpus: the published figures (Kunz and Hardmeier 2019) are "
            "on OntoNotes, so compare orderings, not values."
        )
    others = [run.title for run in results.runs.values() if not run.paper_model]
    if others:
        note += f" The paper has no model of the size and design of {', '.join(others)}."
    return note


def counting_note(results: Results) -> str:
    """Of precision, recall and F1."""
    if results.params.report.mentions_counted_at == "tokens":
        return "Precision, recall and F1 count all tokens."
    return (
        "Precision, recall and F1 count as the authors' code does, where each model decides: all "
        "tokens for YangLM and SetLM, but for EntityNLM none inside a mention after its first. So "
        "they compare unlike things."
    )


def vocabulary_note(results: Results) -> str:
    if results.scale == BITS:
        return (
            "These runs spell every word in pieces, with its case and spacing. Those trained from "
            "scratch also pay for sentence ends. Their bits cannot be compared with a perplexity "
            "over a closed vocabulary. Repeated names are proper nouns that occurred earlier in "
            "the document, in bits each under marginal."
        )
    return (
        f"The vocabulary has {results.vocabulary_size:,} entries, and "
        f"{results.gold['unknown'].mean():.1%} of the scored tokens are <unk>."
    )
