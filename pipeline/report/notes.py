"""The notes under the tables: what a reader must know to read any of them."""

from collections.abc import Iterable

from pipeline.measures.named import BITS, LossUnit
from pipeline.report.scorecard import RunRecord, Scorecard

TERMS = (
    "An entity model also predicts a label for each word: whom or what it refers to. Under gold it "
    "is shown the true labels, as in Kunz and Hardmeier (2019). Under marginal they are summed "
    "out, which is the fair test against a plain model."
)
MENTION_BIT_CAPTION = (
    "Left is better. A plain LSTM that is told only whether each word is in a mention, beside our "
    "YangLM and the published one. The lines are bootstrap intervals."
)


def joined_with_and(names: Iterable[str]) -> str:
    """Return the names as they stand in a sentence: "A", "A and B", or "A, B and C"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def uncertainty_note(card: Scorecard) -> str:
    """Return the note that says what was scored, and what the brackets after a value mean."""
    seeds = len(card.seeds)
    spread = f"Means over {seeds} seeds, ± their standard deviation." if seeds > 1 else "One seed."
    return (
        f"{card.setting}. Brackets: {card.report.confidence * 100:g}% bootstrap intervals over "
        f"documents. {spread}"
    )


def difference_note(card: Scorecard) -> str:
    """Return the note that says what was scored, and what the brackets after a difference mean."""
    if len(card.seeds) > 1:
        spread = f"They are widened by the spread over {len(card.seeds)} seeds."
    else:
        spread = "With one seed, they leave out the luck of training."
    return (
        f"{card.setting}. Brackets: {card.report.confidence * 100:g}% paired bootstrap intervals "
        f"over documents. {spread} Under marginal they also allow for the filter erring "
        "high, by as much as its last step in particles gained."
    )


def comparability_note(card: Scorecard, runs: Iterable[RunRecord] | None = None) -> str:
    """Return the note on how far these runs, or all, can be compared with the published figures."""
    if card.text.is_papers_corpus:
        note = "Published figures are those of Kunz and Hardmeier (2019), on the same corpus."
    else:
        note = (
            "This is not the paper's corpus: the published figures (Kunz and Hardmeier 2019) are "
            "on OntoNotes, so compare orderings, not values."
        )
    others = [run.title for run in runs or card.runs.values() if not run.paper_model]
    if others:
        note += f" The paper has no model of the size and design of {', '.join(others)}."
    return note


def counting_note(card: Scorecard) -> str:
    """Return a table's note on which tokens count in the precision, recall and F1 of mentions."""
    if card.report.mentions_counted_at == "tokens":
        return "Precision, recall and F1 count all tokens."
    return (
        "Precision, recall and F1 count as the authors' code does, where each model decides: all "
        "tokens for YangLM and SetLM, but for EntityNLM none inside a mention after its first. So "
        "they compare unlike things."
    )


def vocabulary_note(card: Scorecard, unit: LossUnit) -> str:
    """Return the note on how the runs whose loss is in `unit` deal with rare words."""
    if unit == BITS:
        return (
            "These runs spell every word in pieces, with its case and spacing. Those trained from "
            "scratch also pay for sentence ends. Their bits cannot be compared with a perplexity "
            "over a closed vocabulary. Repeated names are proper nouns that occurred earlier in "
            "the document, in bits each under marginal."
        )
    return (
        f"The vocabulary has {card.vocabulary_size:,} entries, and "
        f"{card.text.unknown_rate:.1%} of the scored tokens are <unk>."
    )
