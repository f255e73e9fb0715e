"""A user's input, plain or annotated, as documents that a model can read."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from pipeline.config import MentionParams
from pipeline.corpus.collect import Collector
from pipeline.corpus.discovery import looks_like_corpus, select_files, visible_files
from pipeline.corpus.document import Document
from pipeline.corpus.readers.text import read_chunks
from pipeline.corpus.rules import RuledMention, apply_rules
from pipeline.errors import InputError
from pipeline.tokens.encoding import EncodedDocument, encode_document
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary
from pipeline.use.plain_text import Word, is_unfinished, respell, split_lines, split_text, touch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Text:
    name: str
    document: Document
    mentions: list[RuledMention] | None  # None for plain text
    breaks_off: bool = False  # in the middle of its last sentence

    @property
    def kept(self) -> list[RuledMention]:
        return [mention for mention in self.mentions or () if mention.dropped is None]

    def encode(self, number: int, vocabulary: Tokeniser, respelled: bool) -> EncodedDocument:
        words = self.document.words
        if respelled and isinstance(vocabulary, Vocabulary):  # pieces can spell anything
            words = respell(words, vocabulary)
        space_before = np.array([True, *self.document.spacing()[:-1]])
        ids = vocabulary.split(words, np.arange(len(words)), space_before)
        spans = [(mention.first, mention.last, mention.entity) for mention in self.kept]
        sentences = np.fromiter(self.document.sentence_numbers(), dtype=np.int32)
        mentions = np.array(spans, dtype=np.int32).reshape(-1, 3)
        return encode_document(number, ids, sentences, mentions, vocabulary.roles)


def word_columns(texts: list[Text]) -> dict[str, list[str] | list[int]]:
    documents = [text.document for text in texts]
    return {
        "document": [text.name for text in texts for _ in text.document.words],
        "sentence": [number for each in documents for number in each.sentence_numbers()],
        "position": [position for each in documents for position in range(len(each.words))],
        "word": [word for each in documents for word in each.words],
    }


def document_of(sentences: list[list[Word]], spaced_as_written: bool = True) -> Document:
    words = [word for sentence in sentences for word in sentence]
    starts = [0, *accumulate(map(len, sentences))][:-1]
    document = Document(None, 1, [word.text for word in words], [""] * len(words), starts)
    if spaced_as_written:
        document.space_after = [not touch(*pair) for pair in pairwise(words)] + [True]
    return document


def plain_text(name: str, text: str, vocabulary: Tokeniser, tokenized: bool) -> Text:
    sentences = split_lines(text) if tokenized else split_text(text, vocabulary)
    breaks_off = not tokenized and bool(sentences) and is_unfinished(sentences[-1], text)
    return Text(name, document_of(sentences, spaced_as_written=not tokenized), None, breaks_off)


def annotated_texts(path: Path, rules: MentionParams) -> Iterator[Text]:
    """Every document, repeats included, under names that tell them apart."""
    collector = Collector(
        select_files(path), rules, skip_broken=False, allow_masked=False, for_training=False
    )
    seen: Counter[str] = Counter()
    for entry, document, mentions in collector.documents():
        seen[entry.name] += 1
        name = entry.name if seen[entry.name] == 1 else f"{entry.name} ({seen[entry.name]})"
        yield Text(name, document, mentions)
    for note in collector.notes:
        log.info("%s", note)


def read_texts(
    path: Path, vocabulary: Tokeniser, rules: MentionParams, tokenized: bool
) -> list[Text]:
    """A corpus file or folder; else a text file, or each `.txt` file in a folder."""
    files = visible_files(path)
    if not tokenized and any(map(looks_like_corpus, files)):
        return [
            replace(text, mentions=apply_rules(text.document, rules, look_ahead=False))
            for text in annotated_texts(path, rules)
        ]
    root, texts, passed_over = path if path.is_dir() else path.parent, [], []
    for file in files:
        is_text = file == path or file.name.lower().endswith((".txt", ".txt.gz"))
        name = file.relative_to(root).as_posix()
        text = plain_text(name, _read_plain(file) if is_text else "", vocabulary, tokenized)
        if text.document.words:
            texts.append(text)
        else:
            passed_over.append(name)
    if not texts:
        raise InputError(path, None, "there are no words to score", "Give a text or a corpus.")
    if passed_over:
        log.warning(
            "Passed over %d file(s) that are empty or not .txt, such as %r.",
            len(passed_over),
            passed_over[0],
        )
    return texts


def _read_plain(path: Path) -> str:
    text = "".join(chunk for _, chunk in read_chunks(path))
    if "\0" in text:
        raise InputError(path, None, "this is not a text file", "Save it as plain text.")
    return text
