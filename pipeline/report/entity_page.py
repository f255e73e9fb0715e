"""Documents as one offline page, with each entity in a colour of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.report.score_page import write_template
from pipeline.text.document import Document


class Shown(NamedTuple):
    gap: str
    opens: list[tuple[int, int]]  # each mention's entity and that one's size, outer first
    word: str
    closes: int


def write_entity_page(
    documents: Iterable[tuple[Document, Sequence[str]]], origin: str, path: Path
) -> None:
    """Each document comes with what stands before each of its words. No two mentions may cross."""
    shown = ((document.name, _words(document, gaps)) for document, gaps in documents)
    write_template("entities.html", path, documents=shown, origin=origin)


def _words(document: Document, gaps: Sequence[str]) -> Iterator[Shown]:
    sizes = Counter(mention.label for mention in document.mentions)
    opens, closes = defaultdict(list), Counter(mention.last for mention in document.mentions)
    for first, _, label, _ in sorted(document.mentions, key=lambda mention: -mention.last):
        opens[first].append((int(label), sizes[label]))
    for place, (gap, word) in enumerate(zip(gaps, document.words, strict=True)):
        # A single line break is most often wrapping.
        yield Shown(
            "\n\n" if gap.count("\n") > 1 else " " * bool(gap), opens[place], word, closes[place]
        )
