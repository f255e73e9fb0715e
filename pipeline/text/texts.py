"""A user's text, plain or annotated, as a document that a model can read."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pipeline.config import MentionParams
from pipeline.text.document import Document
from pipeline.text.rules import RuledMention, apply_rules
from pipeline.text.spacing import as_typed


class WordStyle(Protocol):
    splits_hyphens: bool  # whether its corpus has "well", "-", "known" for "well-known"


@dataclass(frozen=True)
class Text:
    name: str | int  # an item has a number
    document: Document
    mentions: list[RuledMention] | None  # None for plain text without marks
    breaks_off: bool = False  # in the middle of its last sentence
    spans: np.ndarray | None = None  # [word, (start, end)] in the text as given; None for a corpus
    blanks: list[str] | None = None  # what a model reads before each word, if it came as text
    is_normalised: bool = False  # whether a model reads words that look alike in one spelling

    def plain_words(self) -> list[str]:
        """Return the words as a pretrained model reads them."""
        words = self.document.words
        return list(map(as_typed, words)) if self.is_normalised else words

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


def under_rules(text: Text, rules: MentionParams) -> Text:
    """With the mentions that a model's rules keep, none of which reads later text here."""
    return replace(text, mentions=apply_rules(text.document, rules, look_ahead=False))
