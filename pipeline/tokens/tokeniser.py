"""What every tokeniser offers, whether its tokens are whole words or parts of words.

In shapes, V is the size of the vocabulary and T the number of tokens in a text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.text.texts import WordStyle

# A corpus is taken to split words at hyphens if "-" is among this many of its commonest words.
COMMON_WORDS = 146


class Spacing(NamedTuple):
    """What the spellings of a pretrained model's tokens say about where words begin and end.

    Such tokens show that a word has ended only once the next one has begun. Each field is a
    boolean array [V].
    """

    starts_blank: np.ndarray  # Whether the token starts with white space, or ends the text.
    ends_blank: np.ndarray  # Whether the token ends with white space.
    # Whether the token can go on with the word before it: it starts with a letter, a digit or part
    # of a character, or it holds nothing but white space.
    prolongs: np.ndarray


@dataclass(frozen=True, eq=False)
class TokenRoles:
    """What token ids stand for, apart from their spelling. `start` and `end` may be one id."""

    start: int  # The token that is read before a document, and is not predicted there.
    end: int  # The token that follows each sentence, and counts as a word of its own.
    unknown: int | None  # The token for unknown words, or None in an open vocabulary.
    # [V]: whether the word goes on after this token. None means that each token is a word. A
    # word's end is thus known from the tokens read, so a model can decide there without looking on.
    unfinished: np.ndarray | None
    # Only a pretrained model's tokens have this. To a model, each of them counts as a word.
    spacing: Spacing | None = None

    def starts_word(self, tokens: np.ndarray) -> np.ndarray:
        """Return a boolean array of whether each of `tokens` starts a word.

        Each token of a pretrained model counts as a word here, and so does a sentence's end.
        """
        starts = np.ones(len(tokens), dtype=bool)
        if self.unfinished is not None:
            starts[1:] = ~self.unfinished[tokens[:-1]]
        return starts

    def word_bounds(self, tokens: np.ndarray, entity: np.ndarray) -> np.ndarray:
        """Return the indices in `tokens` at which words start, as a human reader would see words.

        A pretrained model's tokens are grouped by their spelling, so " mill" + "er" is one word.
        They are also cut wherever `entity`, which gives each token's entity, changes.
        """
        starts = self.starts_word(tokens)
        if self.spacing is not None:
            ends_blank = self.spacing.ends_blank[tokens]
            prolongs = self.spacing.prolongs[tokens]
            follows_blank = ends_blank[:-1] & ~ends_blank[1:]
            changes_entity = np.diff(entity) != 0
            follows_end = tokens[:-1] == self.end
            starts[1:] = ~prolongs[1:] | follows_blank | changes_entity | follows_end
        return np.flatnonzero(starts)


class Tokeniser(WordStyle, Protocol):
    """The methods that all tokenisers share. `texts.py` encodes a text with any of them."""

    @property
    def roles(self) -> TokenRoles:
        """Return which token ids start a document, end a sentence, and leave a word unfinished."""

    def __len__(self) -> int:
        """Return the number of token ids."""

    def names(self) -> list[str]:
        """Return a readable spelling of each token in the vocabulary, in the order of the ids."""

    def join(self, tokens: Sequence[int]) -> str:
        """Return the word that `tokens` spell. They must be the tokens of one word."""

    def save(self, path: Path) -> None:
        """Write the tokeniser to `path` as JSON."""
