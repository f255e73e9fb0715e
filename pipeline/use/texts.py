"""A user's text, plain or annotated, as a document that a model can read."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from pipeline.config import MentionParams
from pipeline.corpus.collect import Collector
from pipeline.corpus.discovery import select_files
from pipeline.corpus.document import Document, Mention
from pipeline.corpus.rules import RuledMention, apply_rules
from pipeline.errors import UserError
from pipeline.tokens.encoding import CutsText, EncodedDocument, encode_document, outline_of
from pipeline.tokens.tokeniser import Tokeniser, WordStyle
from pipeline.tokens.words import Vocabulary
from pipeline.use.notation import Span, parse_marks, places_in_marked
from pipeline.use.plain_text import Word, is_unfinished, lines_of, sentences_of
from pipeline.use.spelling import respell, without_typesetting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Text:
    name: str | int  # an item has a number
    document: Document
    mentions: list[RuledMention] | None  # None for plain text without marks
    breaks_off: bool = False  # in the middle of its last sentence
    spans: np.ndarray | None = None  # [word, (start, end)] in the text as given; None for a corpus
    blanks: list[str] | None = None  # before each word, as written; None if it came as words

    def gaps(self) -> list[str]:
        """What stands before each word."""
        return self.document.gaps() if self.blanks is None else self.blanks

    @property
    def kept(self) -> list[RuledMention]:
        return [mention for mention in self.mentions or () if mention.dropped is None]

    def encode(self, number: int, vocabulary: Tokeniser, respelled: bool) -> EncodedDocument:
        words, spaces = self.document.words, self.document.spacing()
        spans = [(mention.first, mention.last, mention.entity) for mention in self.kept]
        sentences = np.fromiter(self.document.sentence_numbers(), dtype=np.int32)
        mentions = np.array(spans, dtype=np.int32).reshape(-1, 3)
        if isinstance(vocabulary, CutsText):
            return vocabulary.align(outline_of(number, sentences, mentions), words, self.gaps())
        if respelled and isinstance(vocabulary, Vocabulary):
            words = respell(words, vocabulary, spaces)
        elif respelled:  # pieces can spell any quote
            words = list(map(without_typesetting, words))
        index: dict[str, int] = {}
        spelling = np.fromiter((index.setdefault(word, len(index)) for word in words), np.int32)
        ids = vocabulary.split(list(index), spelling, np.array([True, *spaces[:-1]]))
        return encode_document(number, ids, sentences, mentions, vocabulary.roles)


def word_columns(texts: list[Text]) -> dict[str, list[str | int] | list[str] | np.ndarray]:
    documents = [text.document for text in texts]
    sentences = (number for each in documents for number in each.sentence_numbers())
    positions = (position for each in documents for position in range(len(each.words)))
    return {
        "document": [text.name for text in texts for _ in text.document.words],
        "sentence": np.fromiter(sentences, np.int64),
        "position": np.fromiter(positions, np.int64),
        "word": [word for each in documents for word in each.words],
    }


def _gathered(sentences: Iterable[list[Word]]) -> tuple[Document, np.ndarray, list[Word]]:
    """The document, its words' spans, and its last sentence."""
    document, bounds = Document(None, 1), array("i")
    sentence: list[Word] = []
    for sentence in sentences:
        document.sentence_starts.append(len(document.words))
        document.words += [word.text for word in sentence]
        bounds.extend(bound for word in sentence for bound in (word.start, word.end))
    spans = np.array(bounds).reshape(-1, 2)
    document.tags = [""] * len(spans)
    document.space_after = (spans[:, 1] != np.roll(spans[:, 0], -1)).tolist()
    return document, spans, sentence


def document_of(sentences: list[list[Word]]) -> Document:
    return _gathered(sentences)[0]


def plain_text(name: str | int, text: str, vocabulary: WordStyle, tokenized: bool) -> Text:
    document, spans, last = _gathered(
        lines_of(text) if tokenized else sentences_of(text, vocabulary)
    )
    if tokenized:
        document.space_after = None
        return Text(name, document, None, spans=spans)
    between = zip(chain([0], spans[:, 1]), spans[:, 0], strict=False)
    blanks = [text[end:start] for end, start in between]
    return Text(name, document, None, bool(last) and is_unfinished(last, text), spans, blanks)


def marked_text(
    name: str | int, marked: str, vocabulary: WordStyle, tokenized: bool, what: str
) -> Text:
    """With every mention that `marked` has in brackets. Messages call it `what`."""
    plain, marks = parse_marks(marked, what)
    text = plain_text(name, plain, vocabulary, tokenized)
    assert text.spans is not None
    mentions = _mentions(text.document.words, text.spans, marks, what)
    text.document.mentions = [Mention(each.first, each.last, each.label) for each in mentions]
    last_characters = text.spans - [0, 1]
    return replace(
        text, mentions=mentions, spans=places_in_marked(marked)[last_characters] + [0, 1]
    )


def _mentions(
    words: list[str], spans: np.ndarray, marks: list[Span], what: str
) -> list[RuledMention]:
    mentions: list[RuledMention] = []
    starts, ends = np.ascontiguousarray(spans.T, dtype=np.int64)
    for start, stop, entity in marks:
        first, last = int(ends.searchsorted(start, "right")), int(starts.searchsorted(stop)) - 1
        if first > last:
            raise UserError(f"A mention of {what} has no words.")
        if mentions and first <= mentions[-1].last:
            raise UserError(f"Two mentions of {what} share the word {words[first]!r}.")
        mentions.append(RuledMention(entity, str(entity), first, last, False, None))
    return mentions


def under_rules(text: Text, rules: MentionParams) -> Text:
    """With the mentions that a model's rules keep, none of which reads later text here."""
    return replace(text, mentions=apply_rules(text.document, rules, look_ahead=False))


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
    """The released way to `inputs.read_input`."""
    from pipeline.use.inputs import Reading, read_input

    return read_input(path, vocabulary, rules, Reading(tokenized=tokenized)).texts
