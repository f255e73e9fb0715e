"""What every tokeniser offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.text.texts import WordStyle

COMMON_WORDS = 146  # a corpus that splits at hyphens has "-" among this many commonest words


class Spacing(NamedTuple):
    """Each is [V]. These tokens show that a word has ended only once the next one has begun."""

    starts_blank: np.ndarray  # or ends the text
    ends_blank: np.ndarray
    prolongs: np.ndarray  # a letter, a digit or part of a character comes first, or nothing does


@dataclass(frozen=True, eq=False)
class TokenRoles:
    """What token ids stand for, apart from their spelling. `start` and `end` may be one id."""

    start: int  # is read before a document, and not predicted there
    end: int  # follows each sentence, and counts as a word of its own
    unknown: int | None  # None in an open vocabulary
    # [V] whether the word goes on after this token; None if each token is a word. Being known
    # from the tokens read, a word's end can be where a model decides, with no look ahead.
    unfinished: np.ndarray | None
    spacing: Spacing | None = None  # of a pretrained model's tokens, which each count as a word

    def starts_word(self, tokens: np.ndarray) -> np.ndarray:
        starts = np.ones(len(tokens), dtype=bool)
        if self.unfinished is not None:
            starts[1:] = ~self.unfinished[tokens[:-1]]
        return starts

    def word_bounds(self, tokens: np.ndarray, entity: np.ndarray) -> np.ndarray:
        """Where to cut `tokens` into words to show, given the `entity` of each."""
        starts = self.starts_word(tokens)
        if self.spacing is not None:
            _, blank, prolongs = (table[tokens] for table in self.spacing)
            starts[1:] = ~prolongs[1:] | (blank[:-1] & ~blank[1:]) | (np.diff(entity) != 0)
            starts[1:] |= tokens[:-1] == self.end
        return np.flatnonzero(starts)


class Tokeniser(WordStyle, Protocol):
    @property
    def roles(self) -> TokenRoles: ...

    def __len__(self) -> int: ...

    def names(self) -> list[str]:
        """Each token as a table shows it."""

    def join(self, tokens: Sequence[int]) -> str:
        """One word, from its tokens."""

    def save(self, path: Path) -> None: ...
