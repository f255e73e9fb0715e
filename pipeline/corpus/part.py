"""One part of any corpus: in memory, or as tables of its own."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import InputError
from pipeline.config import CorpusParams, MentionParams
from pipeline.corpus import splits
from pipeline.corpus.collect import Collector, Entry
from pipeline.corpus.counts import count_document
from pipeline.corpus.fetch import gather
from pipeline.corpus.parse import write_documents, write_tokens_and_mentions
from pipeline.text.document import Document
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

log = logging.getLogger(__name__)


class Part(NamedTuple):
    description: str
    credit: str = ""


def read_part(
    source: Path, split: str | None, params: CorpusParams, rules: MentionParams, use: str = "test"
) -> dict[int, Text]:
    """The documents of `split` by their numbers. Without it, those of a split `use`, else all."""
    read: list[tuple[Document, list[RuledMention]]] = []
    entries, part = _choose(source, split, use, params, rules, read.extend)
    log.info("%s", part.description)
    return {n: Text(entry.name, *read[n]) for n, entry in enumerate(entries) if entry.split}


def write_part(
    source: Path, split: str | None, use: str, params: CorpusParams, rules: MentionParams, out: Path
) -> Part:
    """Write the documents of `split` as the split `use`, and return what they are."""
    keep = partial(write_tokens_and_mentions, folder=out)
    entries, part = _choose(source, split, use, params, rules, keep)
    write_documents(entries, out)
    return part


def _choose(
    source: Path,
    split: str | None,
    use: str,
    params: CorpusParams,
    rules: MentionParams,
    keep: Callable[[Iterable[tuple[Document, list[RuledMention]]]], None],
) -> tuple[list[Entry], Part]:
    """`keep` gets every document, since a split is known only once all are read. The entries of
    `split` then have the split `use`. Without `split`, it is the corpus's own `use`, else all.
    """
    with tempfile.TemporaryDirectory() as scratch:
        selection = gather(source, Path(scratch))
        collector = Collector(selection, rules, params.on_error == "skip")
        keep(each[1:] for each in collector.documents())
    entries, split = collector.entries, split or (use if collector.named_splits else "all")
    if all(file.split == split for file in selection.files):  # it is that split alone
        split = "all"
    notes = collector.notes
    notes += splits.drop_unannotated_files(entries, params)
    if split != "all":
        notes += splits.settle_splits(entries, collector.named_splits, params)
    for entry in entries:
        entry.split = use if split in ("all", entry.split) and not entry.dropped else None
    part = "corpus" if split == "all" else f"{split} split"
    if not splits.totals(entries, use)["mentions_kept"]:
        cause = f"the {part} has no mention that the rules keep"
        way_out = "Text without annotation goes to `score`, or as .txt files to the role pretrain."
        raise InputError(source, None, cause, way_out)
    skipped = [f"Skipped {fault}." for fault in collector.skipped]
    description = " ".join([f"The {part} has {_size(entries, use)}.", *notes, *skipped])
    return entries, Part(description, "It is synthetic. " * selection.synthetic + selection.credit)


def write_plain(documents: Iterable[Document], use: str, out: Path) -> Part:
    """Write text without annotation as the split `use`, and return what it is."""
    entries: list[Entry] = []

    def counted() -> Iterator[tuple[Document, list[RuledMention]]]:
        for each in documents:
            entries.append(Entry(str(each.name), str(each.name), count_document(each, []), use))
            yield each, []

    write_tokens_and_mentions(counted(), out)
    write_documents(entries, out)
    return Part(f"The plain text has {_size(entries, use)}.")


def _size(entries: list[Entry], split: str) -> str:
    counts = splits.totals(entries, split)
    return f"{counts['documents']:,} document(s) and {counts['words']:,} words"
