"""What the command `inspect` shows: how a corpus would be read, before any stage runs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError
from pipeline.config import Params
from pipeline.corpus import ontonotes, splits
from pipeline.corpus.collect import Collector, summarise_counts
from pipeline.corpus.discovery import select_files
from pipeline.corpus.readers import FileRole
from pipeline.corpus.readers.formats import FORMATS
from pipeline.text.document import SPLITS, Document
from pipeline.text.rules import RuledMention

_SAMPLE_WORDS = 80


class Inspection:
    """One look at a corpus. Each public method reads it all, so call only one of them, once."""

    def __init__(self, path: Path, params: Params, allow_masked: bool) -> None:
        """Find the corpus files at `path`. With `allow_masked`, their words may be masked."""
        self._path, self._params = path, params
        skip_broken = params.corpus.on_error == "skip"
        role: FileRole = "skeleton" if allow_masked else "corpus"
        self.collector = Collector(select_files(path), params.mentions, skip_broken, role)

    def documents(self) -> list[dict[str, Any]]:
        """Return a dict per document: "name", "file", "split", "tokens", "sentences", "clusters".

        "tokens" lists its words, and "sentences" is a count. "clusters" has a list per entity of
        its mentions' `[first, last]` word positions.
        """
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
        """Return the whole corpus's counts of documents, words, mentions and so on, by name."""
        entries = [entry for entry, _, _ in self.collector.documents()]
        return summarise_counts(splits.total_counts(entries))

    def description(self, with_sample: bool) -> Iterator[str]:
        """Yield the lines of a printable summary of the corpus: file formats, counts and notes.

        The counts, of words, mentions and so on, are a table by split. `with_sample` adds an
        excerpt with its mentions in brackets.
        """
        sample = None
        for entry, document, mentions in self.collector.documents():
            if sample is None and mentions:
                sample = f"Sample from {entry.name}:\n  {_marked_sample(document, mentions)}"
        yield "Format: " + ", ".join(
            f"{FORMATS[format_name].title} ({file_count:,} files)"
            for format_name, file_count in self.collector.files_per_format.items()
        )
        table, notes = self._table_and_notes()
        yield from ("", *table, "", *self.collector.notes, *notes)
        if with_sample and sample:
            yield from ("", sample)

    def _table_and_notes(self) -> tuple[list[str], list[str]]:
        """Return the lines of a table of the corpus's size by split, and notes for the user.

        The notes say how the pipeline would divide the documents, which it would leave out, and
        whether it would refuse the corpus.
        """
        entries, has_named_splits = self.collector.entries, self.collector.has_named_splits
        notes = []
        if ontonotes.resembles(entry.file for entry in entries):
            notes.append(ontonotes.compare_documents(splits.documents_per_split(entries)))
        # The table counts all that was read, so named splits are counted before files are dropped.
        counts = self._counts_by_split() if has_named_splits else None
        drop_notes = splits.drop_unannotated_files(entries, self._params.corpus)
        notes += [f"In the pipeline: {note}" for note in drop_notes]
        notes += splits.settle_splits(entries, has_named_splits, self._params.corpus)
        try:
            splits.check_splits(self._path, entries, has_named_splits)
        except InputError as error:
            notes.append(f"The pipeline would stop: {error.cause}. {error.way_out}")
        if counts is None:
            counts = self._counts_by_split()
        return count_table(counts), notes

    def _counts_by_split(self) -> dict[str, dict[str, float]]:
        """Return the counts of words, mentions and so on for "train", "dev", "test" and "all"."""
        entries = self.collector.entries
        counts = {split: summarise_counts(splits.total_counts(entries, split)) for split in SPLITS}
        return counts | {"all": summarise_counts(splits.total_counts(entries))}


def count_table(columns: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Return the aligned lines of a table with a column for each split and a row for each count.

    `columns` maps a split's name to its counts by name.
    """
    lines = [" " * 24 + "".join(f"{split:>12}" for split in columns)]
    for count_name in next(iter(columns.values())):
        cells = "".join(f"{counts[count_name]:>12,}" for counts in columns.values())
        lines.append(f"{count_name.replace('_', ' '):<24}{cells}")
    return lines


def _marked_sample(document: Document, mentions: list[RuledMention]) -> str:
    """Return up to 80 words around the first mention, marked as in `[Mary]1 fed [[her]1 cat]2`."""
    first_mentioned = mentions[0].first
    sentence_start = max(start for start in document.sentence_starts if start <= first_mentioned)
    start = max(sentence_start, first_mentioned - _SAMPLE_WORDS // 2)
    words = document.words[start : start + _SAMPLE_WORDS]
    # Outer mentions are listed before inner ones, and their brackets must be added after them.
    for mention in reversed(mentions):
        if mention.first <= mention.last < start + len(words):
            words[mention.first - start] = f"[{words[mention.first - start]}"
            words[mention.last - start] += f"]{mention.entity + 1}"
    return " ".join(words)
