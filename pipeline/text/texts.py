"""A user's text, plain or annotated, as a document that a model can read."""

from array import array
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from pipeline.base.errors import UserError
from pipeline.config import MentionParams
from pipeline.text.document import Document, Mention
from pipeline.text.marks import Span, parse_marks, places_in_marked
from pipeline.text.rules import RuledMention, apply_rules
from pipeline.text.spacing import without_layout
from pipeline.text.splitting import Word, WordStyle, is_unfinished, lines_of, sentences_of


@dataclass(frozen=True)
class Text:
    name: str | int  # an item has a number
    document: Document
    mentions: list[RuledMention] | None  # None for plain text without marks
    breaks_off: bool = False  # in the middle of its last sentence
    spans: np.ndarray | None = None  # [word, (start, end)] in the text as given; None for a corpus
    blanks: list[str] | None = (
        None  # before each word, as a model reads them; None if it came as words
    )

    def gaps(self) -> list[str]:
        """What stands before each word."""
        return self.document.gaps() if self.blanks is None else self.blanks

    @property
    def kept(self) -> list[RuledMention]:
        return [mention for mention in self.mentions or () if mention.dropped is None]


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


def plain_text(
    name: str | int, text: str, style: WordStyle, tokenized: bool, *, as_written: bool = False
) -> Text:
    """Its words, with a space or a paragraph break for each run of blanks, unless `as_written`."""
    document, bounds = Document(None, 1), array("i")
    sentence: list[Word] = []
    for sentence in lines_of(text) if tokenized else sentences_of(text, style):
        document.sentence_starts.append(len(document.words))
        document.words += [word.text for word in sentence]
        bounds.extend(bound for word in sentence for bound in (word.start, word.end))
    words, spans = document.words, np.array(bounds).reshape(-1, 2)
    document.tags = [""] * len(words)
    if tokenized or not words:
        return Text(name, document, None, spans=spans, blanks=None if tokenized else [])
    between = zip(chain([0], spans[:, 1]), spans[:, 0], strict=False)
    blanks = [text[end:start] for end, start in between]
    if not as_written:
        blanks = ["", *map(without_layout, words, blanks[1:], words[1:])]
    document.space_after = [*map(bool, blanks[1:]), True]
    return Text(name, document, None, is_unfinished(sentence, text), spans, blanks)


def marked_text(
    name: str | int,
    marked: str,
    style: WordStyle,
    tokenized: bool,
    what: str,
    *,
    as_written: bool = False,
) -> Text:
    """With every mention that `marked` has in brackets. Messages call it `what`."""
    plain, marks = parse_marks(marked, what)
    text = plain_text(name, plain, style, tokenized, as_written=as_written)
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
