"""One part of any corpus, as tables of its own."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import InputError
from pipeline.config import CorpusParams, MentionParams
from pipeline.corpus import splits
from pipeline.corpus.collect import Collector, Entry
from pipeline.corpus.counts import count_document
from pipeline.corpus.discovery import select_files
from pipeline.corpus.fetch import fetch_corpus, needs_fetching
from pipeline.corpus.parse import write_documents, write_tokens_and_mentions
from pipeline.text.document import Document
from pipeline.text.rules import RuledMention


class Part(NamedTuple):
    description: str
    credit: str = ""


def write_part(
    source: Path, split: str | None, use: str, params: CorpusParams, rules: MentionParams, out: Path
) -> Part:
    """Write the documents of `split` as the split `use`, and return what they are.

    Without `split`, they are those of the corpus's own split of that name, else all.
    """
    with tempfile.TemporaryDirectory() as scratch:
        if needs_fetching(source):
            fetched = Path(scratch, "source")
            manifest = fetch_corpus(source, fetched)
            selection = manifest.selection(fetched, source)
            credit = "It is synthetic. " * manifest.synthetic + manifest.credit
        else:
            selection = select_files(source)
            credit = (origin := selection.origin()) and f"It is {origin}."
        collector = Collector(selection, rules, params.on_error == "skip", allow_masked=False)
        write_tokens_and_mentions((each[1:] for each in collector.documents()), out)
    entries, split = collector.entries, split or (use if collector.named_splits else "all")
    if all(file.split == split for file in selection.files):  # it is that split alone
        split = "all"
    notes = collector.notes
    notes += splits.drop_unannotated_files(entries) if params.drop_unannotated_files else []
    if split != "all":
        notes += splits.settle_splits(entries, collector.named_splits, params)
    for entry in entries:
        entry.split = use if split in ("all", entry.split) and not entry.dropped else None
    part = "corpus" if split == "all" else f"{split} split"
    if not splits.totals(entries, use)["mentions_kept"]:
        cause = f"the {part} has no mention that the rules keep"
        way_out = "Text without annotation goes to `score`, or as .txt files to the role pretrain."
        raise InputError(source, None, cause, way_out)
    write_documents(entries, out)
    skipped = [f"Skipped {fault}." for fault in collector.skipped]
    return Part(" ".join([f"The {part} has {_size(entries, use)}.", *notes, *skipped]), credit)


def write_plain(documents: Iterable[Document], use: str, out: Path) -> Part:
    """Write text without annotation as the split `use`, and return what it is."""
    entries: list[Entry] = []

    def counted() -> Iterator[tuple[Document, list[RuledMention]]]:
        for each in documents:
            name, counts = str(each.name), count_document(each, [])
            entries.append(Entry(name, name, 1, None, use, b"", 0, counts))
            yield each, []

    write_tokens_and_mentions(counted(), out)
    write_documents(entries, out)
    return Part(f"The plain text has {_size(entries, use)}.")


def _size(entries: list[Entry], split: str) -> str:
    counts = splits.totals(entries, split)
    return f"{counts['documents']:,} document(s) and {counts['words']:,} words"
