"""A user's text, plain or annotated, as a document that a model can read."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pipeline.config import MentionParams
from pipeline.text.document import Document
from pipeline.text.rules import RuledMention, apply_rules
from pipeline.text.spacing import as_typed


class WordStyle(Protocol):
    """Anything, such as a model's vocabulary, that says how plain text is split into words."""

    splits_hyphens: bool  # whether "well-known" is the three words "well", "-" and "known"


@dataclass(frozen=True)
class Text:
    """A named document, with its mentions under the mention rules and its original spacing."""

    name: str | int  # an item of a list or a table has a number
    document: Document
    mentions: list[RuledMention] | None  # kept and dropped ones; None for text without marks
    breaks_off: bool = False  # whether it stops in the middle of its last sentence
    # [word, (start, end)]: character offsets in the string as given; None for a corpus
    spans: np.ndarray | None = None
    # What a model reads before each word; None for a corpus, or for text that came tokenised
    blanks: list[str] | None = None
    is_normalised: bool = False  # whether a model reads words that look alike in one spelling

    def plain_words(self) -> list[str]:
        """Return the words as a pretrained model reads them.

        If the text `is_normalised`, they have straight quotes and no ligatures.
        """
        words = self.document.words
        return list(map(as_typed, words)) if self.is_normalised else words

    def gaps(self) -> list[str]:
        """Return the blanks that a model reads before each word, with "" where there are none."""
        return self.document.gaps() if self.blanks is None else self.blanks

    @property
    def kept(self) -> list[RuledMention]:
        """Return the mentions that no filtering rule has dropped, or [] for an unannotated text."""
        if self.mentions is None:
            return []
        return [mention for mention in self.mentions if mention.dropped is None]


def word_columns(texts: list[Text]) -> dict[str, list[str | int] | list[str] | np.ndarray]:
    """Return the columns `document`, `sentence`, `position` and `word`, with a row per word.

    `document` is the text's name. Sentences and positions count from 0 in each text.
    """
    documents = [text.document for text in texts]
    sentences = (number for document in documents for number in document.sentence_numbers())
    positions = (position for document in documents for position in range(len(document.words)))
    return {
        "document": [text.name for text in texts for _ in text.document.words],
        "sentence": np.fromiter(sentences, np.int64),
        "position": np.fromiter(positions, np.int64),
        "word": [word for document in documents for word in document.words],
    }


def under_rules(text: Text, rules: MentionParams) -> Text:
    """Return a copy of `text` with each mention marked as kept or filtered out under `rules`.

    The filters drop, for example, overlapping or overlong mentions. None reads later text here, so
    an entity with only one mention stays.
    """
    return replace(text, mentions=apply_rules(text.document, rules, look_ahead=False))
