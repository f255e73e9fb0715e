"""Reading all files of a corpus: each document once, with its mentions ruled on and counted."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.base.errors import InputError, quoted
from pipeline.config import MentionParams
from pipeline.corpus import ontonotes
from pipeline.corpus.discovery import Selection, SourceFile, select_files
from pipeline.corpus.readers import FileRole, read_file
from pipeline.corpus.readers.formats import format_of
from pipeline.text.document import Document
from pipeline.text.rules import REASONS, RuledMention, apply_rules
from pipeline.text.texts import Text

# MERGED: The totals of a document, a split or a corpus.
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


log = logging.getLogger(__name__)

_MOST_SKIPPED_IN_A_FILE = 10_000
_MOST_NAMESAKES = 20  # compared with a document: some tools give all documents one name


@dataclass
class Entry:
    """What is remembered of a document once its words have been passed on."""

    name: str
    file: str
    counts: Counter[str]
    split: str | None
    line: int = 1
    genre: str | None = None
    fingerprint: bytes = b""  # of its words
    annotation: int = 0  # a hash of its length and its mentions' spans
    dropped: str | None = None


class Collector:
    """Iterate once over `documents()`; the attributes then describe what was read."""

    def __init__(
        self,
        selection: Selection,
        rules: MentionParams,
        skip_broken: bool,
        role: FileRole = "corpus",
        for_training: bool = True,
    ) -> None:
        """Unless `for_training`, repeated documents stay and coreference is optional."""
        self._for_training = for_training
        self.selection = selection
        self.entries: list[Entry] = []
        self.formats: Counter[str] = Counter()
        self.skipped: list[str] = []
        self.notes = list(selection.notes)
        self._rules, self._skip_broken, self._role = rules, skip_broken, role
        self._by_identity: dict[str | bytes, list[Entry]] = {}
        self.named_splits = _names_splits(selection.files)

    def documents(self) -> Iterator[tuple[Entry, Document, list[RuledMention]]]:
        repeats, has_layer = 0, False
        for file in self.selection.files:
            for index, document in enumerate(self._read(file)):
                has_layer = has_layer or document.has_coreference_layer
                mentions = apply_rules(document, self._rules)
                entry = self._entry(file, index, document, mentions)
                if self._for_training and self._is_repeat(entry, document):
                    repeats += 1
                    continue
                self.entries.append(entry)
                yield entry, document, mentions
        if repeats:
            self.notes.append(f"Read {repeats:,} repeated document(s) only once.")
        if namesakes := sum(len(twins) - 1 for twins in self._by_identity.values()):
            self.notes.append(
                f"{namesakes:,} document(s) share a name or a text with another but differ "
                "from it; all are read."
            )
        if not self.entries or (self._for_training and not has_layer):
            raise self._nothing_read()

    def _nothing_read(self) -> InputError:
        files = self.selection.files
        place = self.selection.root / files[0].name if len(files) == 1 else self.selection.root
        if self.entries:
            cause = "there is no coreference: no word has an `Entity=` annotation"
            return InputError(place, None, cause, "Give a CorefUD file, not a plain treebank.")
        if self.skipped:
            return InputError(place, None, "every document is broken", f"First: {self.skipped[0]}.")
        return InputError(place, None, "there is no document with words", "Check the path.")

    def _read(self, file: SourceFile) -> Iterator[Document]:
        path = self.selection.root / file.name
        skipped_before = len(self.skipped)
        for item in self._documents_or_faults(path):
            if isinstance(item, Document):
                yield item
            elif self._skip_broken and len(self.skipped) - skipped_before < _MOST_SKIPPED_IN_A_FILE:
                place = f"{file.name}:{item.line}" if item.line else file.name
                self.skipped.append(f"{_printable(place)}: {item.cause}")
            else:
                could_skip = self._for_training and item.line and not self._skip_broken
                hint = " In a project, `corpus.on_error: skip` leaves it out." * bool(could_skip)
                raise InputError(path, item.line, item.cause, item.way_out + hint)

    def _documents_or_faults(self, path: Path) -> Iterator[Document | InputError]:
        try:
            self.formats[form := format_of(path)] += 1
            yield from read_file(path, form, self._role)
        except InputError as error:
            cause = error.cause + "; the rest of the file is left out" * self._skip_broken
            yield InputError(path, error.line, cause, error.way_out)

    def _entry(
        self, file: SourceFile, index: int, document: Document, mentions: list[RuledMention]
    ) -> Entry:
        # The scripts that make jsonlines from CoNLL-2012 drop the slash of these two tokens.
        text = "\n".join(document.words).replace("/.", ".").replace("/?", "?")
        file_name = _printable(file.name)
        return Entry(
            name=document.name or (f"{file_name}#{index + 1}" if index else file_name),
            file=file_name,
            line=document.line,
            genre=document.genre,
            split=file.split if self.named_splits else None,
            fingerprint=hashlib.sha256(text.encode()).digest(),
            annotation=hash((len(document.words), frozenset(m[:2] for m in document.mentions))),
            counts=count_document(document, mentions),
        )

    def _is_repeat(self, entry: Entry, document: Document) -> bool:
        """A document is known by the name that its file declares, else by its text."""
        twins = self._by_identity.setdefault(document.name or entry.fingerprint, [])
        other = next((twin for twin in twins[:_MOST_NAMESAKES] if twin.split), None)
        if other and entry.split and other.split != entry.split:
            raise InputError(
                self.selection.root / entry.file,
                entry.line,
                f"the document {quoted(entry.name)} is in two splits: {entry.split} here and "
                f"{other.split} at {other.file}:{other.line}",
                "Remove one of them, or rename one if they are different documents.",
            )
        for twin in twins[:_MOST_NAMESAKES]:
            same_text, elsewhere = twin.fingerprint == entry.fingerprint, twin.file != entry.file
            # Copies in other formats may spell a few words differently.
            if twin.annotation == entry.annotation and (
                same_text or (elsewhere and document.mentions)
            ):
                twin.split = twin.split or entry.split
                return True
            if same_text and elsewhere:
                raise InputError(
                    self.selection.root / entry.file,
                    entry.line,
                    f"the document {quoted(entry.name)} is also at {twin.file}:{twin.line}, "
                    "with other mentions",
                    "Keep the file with the gold annotation, and move the other out.",
                )
        twins.append(entry)
        return False


def read_documents(
    path: Path, rules: MentionParams, role: FileRole = "corpus"
) -> Iterator[Document]:
    """Every document of a file or folder, repeats included, each with a name."""
    collector = Collector(
        select_files(path), rules, skip_broken=False, role=role, for_training=False
    )
    for entry, document, _ in collector.documents():
        document.name = entry.name
        yield document


def _names_splits(files: list[SourceFile]) -> bool:
    named = [file.split for file in files if file.split]
    if 2 * len(named) < len(files):  # a few names such as "the_great_train_robbery.conll"
        return False
    # Part of OntoNotes, such as its test set alone, must not be split again.
    is_official = len(named) > 1 and ontonotes.resembles(file.name for file in files)
    return is_official or len(set(named)) > 1


def _printable(name: str) -> str:
    """A file's name need not be UTF-8, and the tables must be."""
    return os.fsencode(name).decode(errors="replace")


def annotated_texts(path: Path, rules: MentionParams) -> Iterator[Text]:
    """Every document, repeats included, under names that tell them apart."""
    collector = Collector(select_files(path), rules, skip_broken=False, for_training=False)
    seen: Counter[str] = Counter()
    for entry, document, mentions in collector.documents():
        seen[entry.name] += 1
        name = entry.name if seen[entry.name] == 1 else f"{entry.name} ({seen[entry.name]})"
        yield Text(name, document, mentions)
    for note in collector.notes:
        log.info("%s", note)
