"""The totals of a document, a split or a corpus."""

from collections import Counter

from pipeline.text.document import Document
from pipeline.text.rules import REASONS, RuledMention

_TOTALS = ("documents", "words", "sentences", "mentions", "entities", "mentions_kept")
_DETAILS = ("mentions_discontinuous", *(f"dropped_{reason}" for reason in REASONS))


def count_document(document: Document, mentions: list[RuledMention]) -> Counter[str]:
    """Counts that add up over documents. A mention without words is not among `mentions`."""
    with_words = [mention for mention in mentions if mention.dropped != "no_words"]
    kept = [mention for mention in with_words if mention.dropped is None]
    counts = Counter(f"dropped_{mention.dropped}" for mention in mentions if mention.dropped)
    counts.update(
        documents=1,
        words=len(document.words),
        sentences=len(document.sentence_starts),
        mentions=len(with_words),
        entities=len({mention.entity for mention in with_words}),
        mentions_kept=len(kept),
        mentions_discontinuous=sum(mention.discontinuous for mention in with_words),
        kept_words=sum(mention.last - mention.first + 1 for mention in kept),
    )
    return counts


def summarise(counts: Counter[str]) -> dict[str, float]:
    """The flat object that reports/corpus.json holds per split."""
    mean_length = counts["kept_words"] / max(counts["mentions_kept"], 1)
    return {
        **{name: counts[name] for name in _TOTALS},
        "mean_mention_length": round(mean_length, 2),
        **{name: counts[name] for name in _DETAILS},
    }
