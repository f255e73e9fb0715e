"""Reading a user's typography as a model's training corpus spells it."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from pipeline.text.spacing import usual_spacing
from pipeline.text.typography import as_typed
from pipeline.tokens.words import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from pipeline.tokens.pieces import Pieces

_OPENING_QUOTES, _CLOSING_QUOTES = ("\u201c", "``", '"'), ("\u201d", "''", '"')
_BEFORE_AN_OPENING_QUOTE = frozenset(("(", "[", "\u2014", "--"))
_SPELLINGS = (("(", "-LRB-"), (")", "-RRB-"), ("\u2014", "--"), ("\u2026", "..."))


def respell(
    words: Sequence[str], vocabulary: Vocabulary, space_after: Sequence[bool] | None = None
) -> list[str]:
    """Each word in that one of its spellings which the training corpus uses most."""
    spaces = usual_spacing(words, [0]) if space_after is None else space_after

    @cache
    def commonest(word: str, opens: bool) -> str:
        straight = as_typed(word)
        options = [straight, straight.replace("'", "\u2019"), word]
        if straight == '"':
            options = [*(_OPENING_QUOTES if opens else _CLOSING_QUOTES)]
        options += [each for group in _SPELLINGS if straight in group for each in group]
        ids = vocabulary.encode(options)  # by falling frequency
        return min(zip(ids == UNKNOWN, ids, options, strict=True))[2] if ids.any() else word

    return [
        word
        if word.isascii() and (word.isalnum() or word in ".,")  # these have one spelling
        else commonest(word, not i or spaces[i - 1] or words[i - 1] in _BEFORE_AN_OPENING_QUOTE)
        for i, word in enumerate(words)
    ]


def respell_for_pieces(
    words: Sequence[str], pieces: "Pieces", space_before: Sequence[bool]
) -> list[str]:
    """Return each word with straight or with curly marks, as the training corpus mostly has it.

    Pieces keep no counts. But a commoner spelling takes fewer pieces, which were merged earlier.
    """

    @cache
    def commonest(word: str, is_spaced: bool, opens: bool) -> str:
        straight = as_typed(word)
        curly = straight.replace('"', "\u201c" if opens else "\u201d")
        curly = "\u2018" if straight == "'" and opens else curly.replace("'", "\u2019")

        def rarity(spelling: str) -> tuple[int, int]:
            ids = pieces.encode([spelling], [is_spaced])
            return len(ids), int(ids.max())

        return straight if curly == straight else min(straight, curly, key=rarity)

    return [
        commonest(
            word, is_spaced, is_spaced or (i > 0 and words[i - 1] in _BEFORE_AN_OPENING_QUOTE)
        )
        for i, (word, is_spaced) in enumerate(zip(words, space_before, strict=True))
    ]
