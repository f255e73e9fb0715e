"""Reading a user's typography as a model's training corpus spells it."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from pipeline.text.spacing import INVISIBLE, STRAIGHT_QUOTES, usual_spacing
from pipeline.tokens.words import UNKNOWN, Vocabulary

_LIGATURE = re.compile("[\ufb00-\ufb06]")
_OPENING_QUOTES, _CLOSING_QUOTES = ("\u201c", "``", '"'), ("\u201d", "''", '"')
_BEFORE_AN_OPENING_QUOTE = frozenset(("(", "[", "\u2014", "--"))
_SPELLINGS = (("(", "-LRB-"), (")", "-RRB-"), ("\u2014", "--"), ("\u2026", "..."))


def without_typesetting(word: str) -> str:
    """As it was typed: without ligatures and invisible marks, and with accents composed."""
    if word.isascii():
        return word
    plain = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
    return unicodedata.normalize("NFC", re.sub(f"[{INVISIBLE}]", "", plain)) or word


def respell(
    words: Sequence[str], vocabulary: Vocabulary, space_after: Sequence[bool] | None = None
) -> list[str]:
    """Each word in that one of its spellings which the training corpus uses most."""
    spaces = usual_spacing(words, [0]) if space_after is None else space_after

    @cache
    def commonest(word: str, opens: bool) -> str:
        straight = without_typesetting(word).translate(STRAIGHT_QUOTES)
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
