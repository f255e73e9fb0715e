"""The parse stage: corpus files to tables of documents, tokens and mentions."""

from collections.abc import Iterable
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any

from pipeline.base.files import atomic_folder, write_json
from pipeline.config import CorpusParams, MentionParams
from pipeline.corpus import ontonotes, splits, tables
from pipeline.corpus.collect import Collector, Entry
from pipeline.corpus.counts import summarise
from pipeline.corpus.fetch import fetched
from pipeline.corpus.stored import stored_words
from pipeline.text.document import SPLITS, Document
from pipeline.text.rules import RuledMention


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
