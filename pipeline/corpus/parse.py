"""The parse stage: corpus files to tables of documents, tokens and mentions."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.base.errors import InputError
from pipeline.base.files import atomic_folder, write_json
from pipeline.config import CorpusParams, MentionParams
from pipeline.corpus import ontonotes, splits, tables
from pipeline.corpus.collect import Collector, Entry, count_document, summarise
from pipeline.corpus.fetch import fetched, gather
from pipeline.corpus.tables import stored_words
from pipeline.text.document import SPLITS, Document
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text


def parse_corpus(
    source_folder: Path, corpus: CorpusParams, rules: MentionParams, out: Path, report: Path
) -> dict[str, Any]:
    """Write the tables to `out` and the counts to `report`. Return what about.json says."""
    source = Path(corpus.source)
    selection = fetched(source, source_folder)
    collector = Collector(selection, rules, corpus.on_error == "skip")
    with atomic_folder(out) as draft:
        write_tokens_and_mentions((each[1:] for each in collector.documents()), draft)
        entries, notes = collector.entries, collector.notes
        is_papers_corpus = splits.is_papers_corpus(entries)
        is_ontonotes = is_papers_corpus or ontonotes.resembles(entry.file for entry in entries)
        if is_ontonotes:
            notes.append(ontonotes.compare_documents(splits.documents_per_split(entries)))
        notes += splits.drop_unannotated_files(entries, corpus)
        notes += splits.settle_splits(entries, collector.named_splits, corpus)
        notes += splits.drop_repeated_text(entries, lambda: stored_words(draft))
        splits.check_splits(source, entries, collector.named_splits)
        write_documents(entries, draft)
        about = {
            "format_version": tables.FORMAT_VERSION,
            "name": "OntoNotes (CoNLL-2012)" if is_papers_corpus else selection.name,
            "credit": selection.credit,
            "synthetic": selection.synthetic,
            "resembles_ontonotes": is_ontonotes,
            "is_papers_corpus": is_papers_corpus,
            "notes": notes,
            "skipped": collector.skipped,
            "splits": {split: summarise(splits.totals(entries, split)) for split in SPLITS},
        }
        write_json(draft / "about.json", about)
    write_json(report, about["splits"])
    return about


def write_tokens_and_mentions(
    documents: Iterable[tuple[Document, list[RuledMention]]], folder: Path
) -> None:
    with (
        closing(tables.TableWriter(folder / "tokens.parquet", tables.TOKENS)) as token_rows,
        closing(tables.TableWriter(folder / "mentions.parquet", tables.MENTIONS)) as mention_rows,
    ):
        for number, (document, mentions) in enumerate(documents):
            size = len(document.words)
            token_rows.extend(
                {
                    "document": repeat(number, size),
                    "sentence": document.sentence_numbers(),
                    "position": range(size),
                    "word": document.words,
                    "tag": document.tags,
                    "space_after": document.spacing(),
                    "speaker": document.speakers or repeat(None, size),
                }
            )
            if mentions:
                columns = dict(zip(RuledMention._fields, zip(*mentions, strict=True), strict=True))
                mention_rows.extend({"document": repeat(number, len(mentions)), **columns})


def write_documents(entries: list[Entry], folder: Path) -> None:
    columns: dict[str, Any] = {"document": range(len(entries))}
    for name in ("name", "split", "genre", "file", "dropped"):
        columns[name] = [getattr(entry, name) for entry in entries]
    for name in ("words", "sentences"):
        columns[name] = [entry.counts[name] for entry in entries]
    tables.write_table(folder / "documents.parquet", columns, tables.DOCUMENTS)


# MERGED: One part of any corpus: in memory, or as tables of its own.
log = logging.getLogger(__name__)


class CorpusPart(NamedTuple):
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
) -> CorpusPart:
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
) -> tuple[list[Entry], CorpusPart]:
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
    return entries, CorpusPart(
        description, "It is synthetic. " * selection.synthetic + selection.credit
    )


def write_plain(documents: Iterable[Document], use: str, out: Path) -> CorpusPart:
    """Write text without annotation as the split `use`, and return what it is."""
    entries: list[Entry] = []

    def counted() -> Iterator[tuple[Document, list[RuledMention]]]:
        for each in documents:
            entries.append(Entry(str(each.name), str(each.name), count_document(each, []), use))
            yield each, []

    write_tokens_and_mentions(counted(), out)
    write_documents(entries, out)
    return CorpusPart(f"The plain text has {_size(entries, use)}.")


def _size(entries: list[Entry], split: str) -> str:
    counts = splits.totals(entries, split)
    return f"{counts['documents']:,} document(s) and {counts['words']:,} words"
