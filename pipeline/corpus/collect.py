"""Reading all files of a corpus, applying the mention rules to each document, and counting.

Documents are passed on one at a time, so that a corpus need not fit in memory. Only a small
*entry* is remembered of each. A document's *identity* is the name that its file declares, or its
text if it has no name. Documents with the same identity are *namesakes*. A namesake that is a copy
of an earlier document is a *duplicate*, which training reads only once.
"""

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
from pipeline.corpus.readers.formats import require_format
from pipeline.text.document import Document
from pipeline.text.rules import DROP_REASONS, RuledMention, apply_rules
from pipeline.text.texts import Text

log = logging.getLogger(__name__)

_MOST_SKIPPED_IN_A_FILE = 10_000
# A document is compared with only this many namesakes, as some tools give all documents one name.
_MOST_NAMESAKES_COMPARED = 20
# A summary lists the main counts, then the mean length of a mention, and then the detailed counts.
_MAIN_COUNTS = ("documents", "words", "sentences", "mentions", "entities", "mentions_kept")
_DETAILED_COUNTS = ("mentions_discontinuous", *(f"dropped_{reason}" for reason in DROP_REASONS))


@dataclass
class Entry:
    """What is remembered of a document once its words have been passed on."""

    name: str
    file: str  # This is its file's path below the corpus's root.
    counts: Counter[str]  # These come from `count_document`.
    split: str | None  # This is None until it has a split, and again if it is dropped.
    line: int = 1  # It starts at this line of its file.
    genre: str | None = None
    text_digest: bytes = b""  # This is the SHA-256 of its words.
    annotation_hash: int = 0  # This is a hash of its length and its mentions' spans.
    dropped: str | None = None  # This says why it is left out, if it is.


class Collector:
    """Reads a corpus. Iterate once over `documents()`, and the attributes then describe it.

    Attributes:
        entries: An entry for each document that was yielded, in order.
        files_per_format: The number of files for each key of the readers' `FORMATS`.
        skipped: The place and the cause of each fault that was skipped.
        notes: Sentences that tell the user what was left out or found twice.
        has_named_splits: Whether the files come divided into splits.
    """

    def __init__(
        self,
        selection: Selection,
        rules: MentionParams,
        skip_broken: bool,
        role: FileRole = "corpus",
        for_training: bool = True,
    ) -> None:
        """Prepare to read the files of `selection`.

        With `skip_broken`, a broken document is listed in `skipped` instead of raising an error.
        With `for_training`, duplicates are left out, and a corpus without coreference is refused.
        """
        self.entries: list[Entry] = []
        self.files_per_format: Counter[str] = Counter()
        self.skipped: list[str] = []
        self.notes = list(selection.notes)
        self.has_named_splits = _has_named_splits(selection.files)
        self._selection = selection
        self._rules = rules
        self._skip_broken = skip_broken
        self._role = role
        self._for_training = for_training
        self._entries_by_identity: dict[str | bytes, list[Entry]] = {}

    def documents(self) -> Iterator[tuple[Entry, Document, list[RuledMention]]]:
        """Yield each document's summary (name, split, counts), the document, and its mentions.

        Each mention says which filtering rule, if any, drops it. Raise InputError at the end if
        nothing usable was read.
        """
        duplicate_count, has_coreference = 0, False
        for file in self._selection.files:
            for index, document in enumerate(self._sound_documents(file)):
                has_coreference |= document.has_coreference_layer
                mentions = apply_rules(document, self._rules)
                entry = self._make_entry(file, index, document, mentions)
                if self._for_training and not self._register_if_new(entry, document):
                    duplicate_count += 1
                    continue
                self.entries.append(entry)
                yield entry, document, mentions

        if duplicate_count:
            self.notes.append(f"Read {duplicate_count:,} repeated document(s) only once.")
        namesake_count = sum(len(entries) - 1 for entries in self._entries_by_identity.values())
        if namesake_count:
            self.notes.append(
                f"{namesake_count:,} document(s) share a name or a text with another but differ "
                "from it; all are read."
            )
        if not self.entries or (self._for_training and not has_coreference):
            raise self._nothing_usable_error()

    def _sound_documents(self, file: SourceFile) -> Iterator[Document]:
        """Yield each unbroken document of a file. A broken one is skipped or raises InputError."""
        path = self._selection.root / file.name
        skipped_here = 0
        for result in self._documents_or_errors(path):
            if isinstance(result, Document):
                yield result
            elif self._skip_broken and skipped_here < _MOST_SKIPPED_IN_A_FILE:
                place = f"{file.name}:{result.line}" if result.line else file.name
                self.skipped.append(f"{_printable(place)}: {result.cause}")
                skipped_here += 1
            else:
                way_out = result.way_out
                if self._for_training and result.line and not self._skip_broken:
                    way_out += " In a project, `corpus.on_error: skip` leaves it out."
                raise InputError(path, result.line, result.cause, way_out)

    def _documents_or_errors(self, path: Path) -> Iterator[Document | InputError]:
        """Yield each document of a file or its error, and last any error that ends the file."""
        try:
            format_name = require_format(path)
            self.files_per_format[format_name] += 1
            yield from read_file(path, format_name, self._role)
        except InputError as error:
            cause = error.cause
            if self._skip_broken:
                cause += "; the rest of the file is left out"
            yield InputError(path, error.line, cause, error.way_out)

    def _make_entry(
        self, file: SourceFile, index: int, document: Document, mentions: list[RuledMention]
    ) -> Entry:
        """Return the summary (name, split, counts, hashes) of a file's document `index`, from 0.

        A document without a name is named for its file: `a.conll`, `a.conll#2` and so on.
        """
        file_name = _printable(file.name)
        default_name = f"{file_name}#{index + 1}" if index else file_name
        # The scripts that make jsonlines from CoNLL-2012 drop the slash of these two tokens.
        text = "\n".join(document.words).replace("/.", ".").replace("/?", "?")
        spans = frozenset((mention.first, mention.last) for mention in document.mentions)
        return Entry(
            name=document.name or default_name,
            file=file_name,
            line=document.line,
            genre=document.genre,
            split=file.split if self.has_named_splits else None,
            text_digest=hashlib.sha256(text.encode()).digest(),
            annotation_hash=hash((len(document.words), spans)),
            counts=count_document(document, mentions),
        )

    def _register_if_new(self, entry: Entry, document: Document) -> bool:
        """Remember a document and return True, or return False if it duplicates an earlier one.

        It is compared with its namesakes: earlier documents with its name or, if it has none, its
        text. Raise InputError if one is in another split, or is in another file and has the same
        text with other mentions.
        """
        namesakes = self._entries_by_identity.setdefault(document.name or entry.text_digest, [])
        compared = namesakes[:_MOST_NAMESAKES_COMPARED]
        with_split = next((namesake for namesake in compared if namesake.split), None)
        if with_split and entry.split and with_split.split != entry.split:
            raise InputError(
                self._selection.root / entry.file,
                entry.line,
                f"the document {quoted(entry.name)} is in two splits: {entry.split} here and "
                f"{with_split.split} at {with_split.file}:{with_split.line}",
                "Remove one of them, or rename one if they are different documents.",
            )
        for namesake in compared:
            same_text = namesake.text_digest == entry.text_digest
            same_annotation = namesake.annotation_hash == entry.annotation_hash
            in_other_file = namesake.file != entry.file
            # A copy in another format may spell a few words differently, so across files the
            # same mentions are proof enough.
            if same_annotation and (same_text or (in_other_file and document.mentions)):
                if not namesake.split:
                    namesake.split = entry.split
                return False
            if same_text and in_other_file:
                raise InputError(
                    self._selection.root / entry.file,
                    entry.line,
                    f"the document {quoted(entry.name)} is also at "
                    f"{namesake.file}:{namesake.line}, with other mentions",
                    "Keep the file with the gold annotation, and move the other out.",
                )
        namesakes.append(entry)
        return True

    def _nothing_usable_error(self) -> InputError:
        """Return the error for a corpus with no coreference, no unbroken document or no words."""
        root, files = self._selection.root, self._selection.files
        path = root / files[0].name if len(files) == 1 else root
        if self.entries:
            cause = "there is no coreference: no word has an `Entity=` annotation"
            return InputError(path, None, cause, "Give a CorefUD file, not a plain treebank.")
        if self.skipped:
            return InputError(path, None, "every document is broken", f"First: {self.skipped[0]}.")
        return InputError(path, None, "there is no document with words", "Check the path.")


def read_documents(
    path: Path, rules: MentionParams, role: FileRole = "corpus"
) -> Iterator[Document]:
    """Yield every document of a corpus file or folder, duplicates included, each with a name."""
    collector = Collector(
        select_files(path), rules, skip_broken=False, role=role, for_training=False
    )
    for entry, document, _ in collector.documents():
        document.name = entry.name
        yield document


def annotated_texts(path: Path, rules: MentionParams) -> Iterator[Text]:
    """Yield every document of a corpus file or folder as a `Text` with its annotated mentions.

    Each mention says which of the filtering `rules`, if any, drops it. Duplicates are included. A
    name that comes again gets a number, as in `story (2)`.
    """
    collector = Collector(select_files(path), rules, skip_broken=False, for_training=False)
    name_counts: Counter[str] = Counter()
    for entry, document, mentions in collector.documents():
        name_counts[entry.name] += 1
        count = name_counts[entry.name]
        yield Text(entry.name if count == 1 else f"{entry.name} ({count})", document, mentions)
    for note in collector.notes:
        log.info("%s", note)


def count_document(document: Document, mentions: list[RuledMention]) -> Counter[str]:
    """Return a document's counts of words, mentions and so on, which add up over documents.

    Keys include "sentences", "entities", "mentions_kept", and one such as "dropped_singleton" per
    reason for filtering mentions out. A mention without words is counted only under
    "dropped_no_words". "kept_words" counts the words inside the mentions that are kept.
    """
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


def summarise_counts(counts: Counter[str]) -> dict[str, float]:
    """Return the counts of documents, words, mentions and so on that reports/corpus.json shows.

    "mean_mention_length" is added: the mean number of words in a mention that no filter drops.
    """
    mean_length = counts["kept_words"] / max(counts["mentions_kept"], 1)
    return {
        **{name: counts[name] for name in _MAIN_COUNTS},
        "mean_mention_length": round(mean_length, 2),
        **{name: counts[name] for name in _DETAILED_COUNTS},
    }


def _has_named_splits(files: list[SourceFile]) -> bool:
    """Return whether the files come divided into splits, so that no random division is needed.

    At least half of them must be in a split, and they must cover two splits or be OntoNotes'.
    """
    named_splits = [file.split for file in files if file.split]
    # A few names may only happen to hold such a word, as "the_great_train_robbery.conll" does.
    if 2 * len(named_splits) < len(files):
        return False
    # A part of OntoNotes, such as its test set alone, must not be split again.
    is_official = len(named_splits) > 1 and ontonotes.resembles(file.name for file in files)
    return is_official or len(set(named_splits)) > 1


def _printable(name: str) -> str:
    """Return a file's name as valid UTF-8, which the tables need. Other bytes are replaced."""
    return os.fsencode(name).decode(errors="replace")
