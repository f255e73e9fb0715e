"""One spelling for words that look the same, whichever program typed them."""

import re
import unicodedata

from pipeline.text.spacing import INVISIBLE, STRAIGHT_QUOTES

_LIGATURE = re.compile("[\ufb00-\ufb06]")
_UNSEEN = re.compile(f"[{INVISIBLE}\u200e\u200f]")  # with the marks of writing direction
# A word processor's ellipsis and its two kinds of hyphen
_ON_A_KEYBOARD = STRAIGHT_QUOTES | str.maketrans({"\u2026": "...", "\u2010": "-", "\u2011": "-"})


def without_typesetting(word: str) -> str:
    """Return the word without ligatures and invisible marks, and with its accents composed."""
    if word.isascii():
        return word
    plain = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
    return unicodedata.normalize("NFC", _UNSEEN.sub("", plain)) or word


def as_typed(word: str) -> str:
    """Return the word `without_typesetting`, and with the straight marks of a keyboard."""
    return without_typesetting(word).translate(_ON_A_KEYBOARD)
