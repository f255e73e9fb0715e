"""A resolver's findings as a corpus file, or as a page with each entity in a colour of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.base.files import remove
from pipeline.coref.annotator import Annotator
from pipeline.corpus.writers import write_corpus
from pipeline.report.score_page import write_template
from pipeline.scoring.annotation import annotated
from pipeline.text.document import ORIGIN, Document
from pipeline.text.texts import Text


def write_annotated(annotator: Annotator, texts: Iterable[Text], out: Path) -> None:
    """After a kill, the same call goes on from the last finished document."""
    done = out.with_name(f".{out.name}.done")
    if out.suffix.lower() == ".html":
        texts = list(texts)
        gaps = (text.gaps() for text in texts)
        write_entity_page(zip(annotated(annotator, texts, done), gaps, strict=True), ORIGIN, out)
    else:
        write_corpus(annotated(annotator, texts, done), out, ORIGIN)
    remove(done)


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
    for first, _, label, *_ in sorted(document.mentions, key=lambda mention: -mention.last):
        opens[first].append((int(label), sizes[label]))
    for place, (gap, word) in enumerate(zip(gaps, document.words, strict=True)):
        # A single line break is most often wrapping.
        yield Shown(
            "\n\n" if gap.count("\n") > 1 else " " * bool(gap), opens[place], word, closes[place]
        )
