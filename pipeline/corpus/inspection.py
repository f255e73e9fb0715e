"""A look at a corpus before any stage runs: what would be read, and how."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError
from pipeline.config import Params
from pipeline.corpus import ontonotes, splits
from pipeline.corpus.collect import Collector, summarise
from pipeline.corpus.discovery import select_files
from pipeline.corpus.readers import FileRole
from pipeline.corpus.readers.formats import FORMATS
from pipeline.text.document import SPLITS, Document
from pipeline.text.rules import RuledMention

_SAMPLE_WORDS = 80


class Inspection:
    """Each method reads the corpus, so call one of them, once."""

    def __init__(self, path: Path, params: Params, allow_masked: bool) -> None:
        self._path, self._params = path, params
        skip = params.corpus.on_error == "skip"
        role: FileRole = "skeleton" if allow_masked else "corpus"
        self.collector = Collector(select_files(path), params.mentions, skip, role)

    def documents(self) -> list[dict[str, Any]]:
        return [
            {
                "name": entry.name,
                "file": entry.file,
                "split": entry.split,
                "tokens": document.words,
                "sentences": len(document.sentence_starts),
                "clusters": document.clusters(),
            }
            for entry, document, _ in self.collector.documents()
        ]

    def totals(self) -> dict[str, float]:
        for _ in self.collector.documents():
            pass
        return summarise(splits.totals(self.collector.entries))

    def description(self, with_sample: bool) -> Iterator[str]:
        """Lines for a person."""
        sample = None
        for entry, document, mentions in self.collector.documents():
            if sample is None and mentions:
                sample = f"Sample from {entry.name}:\n  {marked_text(document, mentions)}"
        formats = self.collector.formats.items()
        yield "Format: " + ", ".join(f"{FORMATS[form].title} ({n:,} files)" for form, n in formats)
        table, notes = self._splits_and_notes()
        yield from ("", *table, "", *self.collector.notes, *notes)
        if with_sample and sample:
            yield from ("", sample)

    def _splits_and_notes(self) -> tuple[list[str], list[str]]:
        entries, named = self.collector.entries, self.collector.named_splits
        notes = []
        if ontonotes.resembles(entry.file for entry in entries):
            notes.append(ontonotes.compare_documents(splits.documents_per_split(entries)))
        # The table counts all that was read, so named splits are counted before files are dropped.
        columns = self._columns() if named else {}
        dropped = splits.drop_unannotated_files(entries, self._params.corpus)
        notes += [f"In the pipeline: {note}" for note in dropped]
        notes += splits.settle_splits(entries, named, self._params.corpus)
        try:
            splits.check_splits(self._path, entries, named)
        except InputError as error:
            notes.append(f"The pipeline would stop: {error.cause}. {error.way_out}")
        return count_table(columns or self._columns()), notes

    def _columns(self) -> dict[str, dict[str, float]]:
        entries = self.collector.entries
        return {
            split or "all": summarise(splits.totals(entries, split)) for split in (*SPLITS, None)
        }


def count_table(columns: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Aligned lines: one per count, with a column per split."""
    lines = [" " * 24 + "".join(f"{name:>12}" for name in columns)]
    for count in next(iter(columns.values())):
        cells = "".join(f"{column[count]:>12,}" for column in columns.values())
        lines.append(f"{count.replace('_', ' '):<24}{cells}")
    return lines


def marked_text(document: Document, mentions: list[RuledMention]) -> str:
    """Words from the first mention's sentence on, as `[Mary]1 fed [[her]1 cat]2`."""
    start = max(start for start in document.sentence_starts if start <= mentions[0].first)
    start = max(start, mentions[0].first - _SAMPLE_WORDS // 2)
    words = document.words[start : start + _SAMPLE_WORDS]
    for mention in reversed(mentions):  # inner mentions first
        if mention.first <= mention.last < start + len(words):
            words[mention.first - start] = f"[{words[mention.first - start]}"
            words[mention.last - start] += f"]{mention.entity + 1}"
    return " ".join(words)
