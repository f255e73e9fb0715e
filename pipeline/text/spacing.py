"""Ordinary spacing between words, in place of a layout, or where a source records none."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # the soft hyphen, and spaces without width
_APOSTROPHES = "\u2018\u2019\u201a\u201b\u02bc\u00b4"  # the last two only look like one
_QUOTATION_MARKS = "\u201c\u201d\u201e\u201f"
STRAIGHT_QUOTES = str.maketrans(
    dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys(_QUOTATION_MARKS, '"')
)
LINE_END = re.compile(r"(?>\r{0,2}\n|[\r\v\x85\u2028])")
BLANK_LINE = re.compile(rf"{LINE_END.pattern}[\s{INVISIBLE}]*?{LINE_END.pattern}|\u2029")
_OPENING = {*"([{`$#\u201c\u2018\u00ab\u00a3\u20ac", "``", "-LRB-", "-LSB-", "-LCB-"}
_CLOSING = {*".,;:!?%)]}'\u201d\u2019\u00bb\u2026", "''", "-RRB-", "-RSB-", "-RCB-"}
_CLOSING |= {"...", "/.", "/?"}
_JOINING = {"-", "/"}
_CLITICS = frozenset(
    cased(clitic.replace("'", mark))
    for clitic in ("'s", "'re", "'ve", "'m", "'d", "'ll", "n't")
    for mark in "'\u2019"
    for cased in (str.lower, str.upper)
)
_NONE_BEFORE, _NONE_AFTER = _CLOSING | _JOINING | _CLITICS, _OPENING | _JOINING
# Thai and Lao, Chinese and Japanese
UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]"
)


def is_unspaced(before: str, word: str, sides: Callable[[Iterable[object]], bool] = all) -> bool:
    """Whether all, or any, of the letters that meet are of a script without blanks."""
    return sides(map(UNSPACED_SCRIPT.match, (before[-1:], word)))


def without_layout(before: str, gap: str, word: str) -> str:
    """What a reader sees between two words: nothing, a space, or the end of a paragraph."""
    if gap in ("", " "):
        return gap
    if BLANK_LINE.search(gap):
        return "\n\n"
    if LINE_END.search(gap) and is_unspaced(before, word):
        return ""
    return " " * any(map(str.isspace, gap))


def usual_spacing(words: Sequence[str], sentence_starts: Sequence[int]) -> list[bool]:
    """Whether a space follows each word. The space before a word depends on no later word."""
    spaces, starts = [True] * len(words), set(sentence_starts)
    in_quotes = False
    for index, word in enumerate(words):
        is_first = index in starts
        closes = word in _NONE_BEFORE
        if word == '"':
            closes = in_quotes and not is_first
            spaces[index], in_quotes = closes, not closes
        elif word in _NONE_AFTER:
            spaces[index] = False
        elif not word.isascii() and index and is_unspaced(words[index - 1], word):
            closes = True
        if index and (closes or is_first):
            spaces[index - 1] = is_first
    return spaces


# MERGED: One spelling for words that look the same, whichever program typed them.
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
