"""Reading a corpus's files into tables of documents, tokens and mentions.

`parse_corpus` does this for the project's main corpus, with all three of its splits. The other
functions take one *part* of any corpus, which is a single split or the whole of it, and keep that
in memory or write it as tables of its own. A part's *use* is the split that it serves as in this
project: another corpus's train split may be used as "test".
"""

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
from pipeline.corpus.collect import Collector, Entry, count_document, summarise_counts
from pipeline.corpus.fetch import gather_files, read_manifest
from pipeline.text.document import SPLITS, Document
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

log = logging.getLogger(__name__)

# This is a document, with each of its mentions as the mention rules judged it.
_RuledDocument = tuple[Document, list[RuledMention]]


class CorpusPart(NamedTuple):
    """What reports say about one part of a corpus."""

    description: str  # This gives its size, and anything that was left out.
    credit: str = ""  # This says who made the corpus.


def parse_corpus(
    source_folder: Path, corpus: CorpusParams, rules: MentionParams, out: Path, report: Path
) -> dict[str, Any]:
    """Write the main corpus's tables into the folder `out`, and return its about.json as a dict.

    `source_folder` is what the fetch stage wrote. The result has the corpus's name and credit,
    notes for the user, and under "splits" each split's counts, which also go to the file `report`.
    """
    source = Path(corpus.source)
    selection = read_manifest(source, source_folder)
    collector = Collector(selection, rules, skip_broken=corpus.on_error == "skip")
    with atomic_folder(out) as draft:
        _write_tokens_and_mentions(_ruled_documents(collector), draft)
        entries, notes = collector.entries, collector.notes

        # The documents are compared with CoNLL-2012's before any is left out or moved.
        is_papers_corpus = splits.is_papers_corpus(entries)
        is_ontonotes = is_papers_corpus or ontonotes.resembles(entry.file for entry in entries)
        if is_ontonotes:
            notes.append(ontonotes.compare_documents(splits.documents_per_split(entries)))

        notes += splits.drop_unannotated_files(entries, corpus)
        notes += splits.settle_splits(entries, collector.has_named_splits, corpus)
        notes += splits.drop_repeated_text(entries, lambda: tables.stored_words(draft))
        splits.check_splits(source, entries, collector.has_named_splits)
        _write_documents(entries, draft)
        about = {
            "format_version": tables.FORMAT_VERSION,
            "name": "OntoNotes (CoNLL-2012)" if is_papers_corpus else selection.name,
            "credit": selection.credit,
            "synthetic": selection.synthetic,
            "resembles_ontonotes": is_ontonotes,
            "is_papers_corpus": is_papers_corpus,
            "notes": notes,
            "skipped": collector.skipped,
            "splits": {
                split: summarise_counts(splits.total_counts(entries, split)) for split in SPLITS
            },
        }
        write_json(draft / "about.json", about)
    write_json(report, about["splits"])
    return about


def read_part(
    source: Path, split: str | None, params: CorpusParams, rules: MentionParams, use: str = "test"
) -> dict[int, Text]:
    """Return the texts of one split of a corpus, keyed by their numbers in the whole corpus.

    `split` may be "all". If it is None, the split named `use` is taken from a corpus whose files
    name their splits, and everything from any other corpus.
    """
    documents: list[_RuledDocument] = []
    entries, part = _select_part(source, split, use, params, rules, documents.extend)
    log.info("%s", part.description)
    return {
        number: Text(entry.name, *documents[number])
        for number, entry in enumerate(entries)
        if entry.split
    }


def write_part(
    source: Path, split: str | None, use: str, params: CorpusParams, rules: MentionParams, out: Path
) -> CorpusPart:
    """Write a corpus's Parquet tables into `out`, and return one split's description and credit.

    The description is prose on its size and on what was left out, and the credit says who made the
    corpus. The documents of `split`, which may be "all", get the split `use` in the tables, and all
    others get none. If `split` is None, it is `use` where the files name their splits, and
    otherwise "all".
    """
    write_rows = partial(_write_tokens_and_mentions, folder=out)
    entries, part = _select_part(source, split, use, params, rules, write_rows)
    _write_documents(entries, out)
    return part


def write_plain(documents: Iterable[Document], use: str, out: Path) -> CorpusPart:
    """Write unannotated documents as the split `use` of Parquet tables in `out`.

    Return a `CorpusPart` whose description is a sentence on their number and their words.
    """
    entries: list[Entry] = []

    def with_no_mentions() -> Iterator[_RuledDocument]:
        """Yield each document without mentions, and add its entry to `entries` on the way."""
        for document in documents:
            name = str(document.name)
            entries.append(Entry(name, name, count_document(document, []), use))
            yield document, []

    _write_tokens_and_mentions(with_no_mentions(), out)
    _write_documents(entries, out)
    return CorpusPart(f"The plain text has {_describe_size(entries, use)}.")


def _select_part(
    source: Path,
    split: str | None,
    use: str,
    params: CorpusParams,
    rules: MentionParams,
    store: Callable[[Iterable[_RuledDocument]], None],
) -> tuple[list[Entry], CorpusPart]:
    """Read a whole corpus, and return a summary (entry) of each document and prose on one split.

    The prose gives the size of `split` and what was left out. Its entries get the split `use`, and
    all others None. If `split` is None, it is `use` where the files name their splits, and
    otherwise "all". `store` is given every document, because splits are known only once all are
    read.
    """
    with tempfile.TemporaryDirectory() as scratch:
        selection = gather_files(source, Path(scratch))
        collector = Collector(selection, rules, skip_broken=params.on_error == "skip")
        store(_ruled_documents(collector))
    entries, notes = collector.entries, collector.notes

    if not split:
        split = use if collector.has_named_splits else "all"
    # A source that holds only the wanted split, such as test.conll, must not be divided again.
    if all(file.split == split for file in selection.files):
        split = "all"
    notes += splits.drop_unannotated_files(entries, params)
    if split != "all":
        notes += splits.settle_splits(entries, collector.has_named_splits, params)
    for entry in entries:
        is_in_part = split in ("all", entry.split) and not entry.dropped
        entry.split = use if is_in_part else None

    part_name = "corpus" if split == "all" else f"{split} split"
    if not splits.total_counts(entries, use)["mentions_kept"]:
        cause = f"the {part_name} has no mention that the rules keep"
        way_out = "Text without annotation goes to `score`, or as .txt files to the role pretrain."
        raise InputError(source, None, cause, way_out)
    size = f"The {part_name} has {_describe_size(entries, use)}."
    skipped = [f"Skipped {fault}." for fault in collector.skipped]
    credit = f"It is synthetic. {selection.credit}" if selection.synthetic else selection.credit
    return entries, CorpusPart(" ".join([size, *notes, *skipped]), credit)


def _ruled_documents(collector: Collector) -> Iterator[_RuledDocument]:
    """Yield each document of the collector, with its mentions marked as kept or filtered out."""
    for _, document, mentions in collector.documents():
        yield document, mentions


def _describe_size(entries: list[Entry], split: str) -> str:
    """Return a split's size as a phrase, such as "3 document(s) and 1,200 words"."""
    counts = splits.total_counts(entries, split)
    return f"{counts['documents']:,} document(s) and {counts['words']:,} words"


def _write_tokens_and_mentions(documents: Iterable[_RuledDocument], folder: Path) -> None:
    """Write tokens.parquet and mentions.parquet into `folder`, numbering the documents from 0."""
    with (
        closing(tables.TableWriter(folder / "tokens.parquet", tables.TOKENS)) as token_rows,
        closing(tables.TableWriter(folder / "mentions.parquet", tables.MENTIONS)) as mention_rows,
    ):
        for number, (document, mentions) in enumerate(documents):
            word_count = len(document.words)
            token_rows.extend(
                {
                    "document": repeat(number, word_count),
                    "sentence": document.sentence_numbers(),
                    "position": range(word_count),
                    "word": document.words,
                    "tag": document.tags,
                    "space_after": document.spacing(),
                    "speaker": document.speakers or repeat(None, word_count),
                }
            )
            if mentions:
                values_by_field = zip(*mentions, strict=True)
                columns = dict(zip(RuledMention._fields, values_by_field, strict=True))
                mention_rows.extend({"document": repeat(number, len(mentions)), **columns})


def _write_documents(entries: list[Entry], folder: Path) -> None:
    """Write documents.parquet into `folder`, with each document's name, split, file and size."""
    columns: dict[str, Any] = {"document": range(len(entries))}
    for name in ("name", "split", "genre", "file", "dropped"):
        columns[name] = [getattr(entry, name) for entry in entries]
    for name in ("words", "sentences"):
        columns[name] = [entry.counts[name] for entry in entries]
    tables.write_table(folder / "documents.parquet", columns, tables.DOCUMENTS)
