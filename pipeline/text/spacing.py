"""Ordinary typography: the usual spaces between words, and one spelling for words that look alike.

A model should read the same text whichever program typed it and however its lines were wrapped.
It also needs spaces where a corpus records none.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # the soft hyphen, and spaces without width
LINE_END = re.compile(r"(?>\r{0,2}\n|[\r\v\x85\u2028])")
# Two line ends with only blanks between them, or Unicode's paragraph separator
BLANK_LINE = re.compile(rf"{LINE_END.pattern}[\s{INVISIBLE}]*?{LINE_END.pattern}|\u2029")
# Thai, Lao, Chinese and Japanese are written without blanks between words.
UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef\U00020000-\U0003ffff]"
)

# Words that touch the next word, the previous word, or both. "-LRB-" is a treebank's "(".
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
_NO_SPACE_BEFORE = _CLOSING | _JOINING | _CLITICS
_NO_SPACE_AFTER = _OPENING | _JOINING

_APOSTROPHES = "\u2018\u2019\u201a\u201b\u02bc\u00b4"  # the last two only look like one
_QUOTATION_MARKS = "\u201c\u201d\u201e\u201f"
STRAIGHT_QUOTES = str.maketrans(
    dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys(_QUOTATION_MARKS, '"')
)
# This table also replaces a word processor's ellipsis and its two kinds of hyphen.
_ON_A_KEYBOARD = STRAIGHT_QUOTES | str.maketrans({"\u2026": "...", "\u2010": "-", "\u2011": "-"})
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_UNSEEN = re.compile(f"[{INVISIBLE}\u200e\u200f]")  # it adds the marks of writing direction


def is_unspaced(before: str, word: str, sides: Callable[[Iterable[object]], bool] = all) -> bool:
    """Return whether `before` ends and `word` starts in a script that has no blanks.

    With `sides=any`, it is enough that one of them does.
    """
    return sides(map(UNSPACED_SCRIPT.match, (before[-1:], word)))


def without_layout(before: str, gap: str, word: str) -> str:
    """Return what the `gap` between two words comes to: "", a space, or a paragraph break.

    A single line break is a space, except in a script that has no blanks.
    """
    if gap in ("", " "):
        return gap
    if BLANK_LINE.search(gap):
        return "\n\n"
    if LINE_END.search(gap) and is_unspaced(before, word):
        return ""
    return " " if any(map(str.isspace, gap)) else ""


def usual_spacing(words: Sequence[str], sentence_starts: Sequence[int]) -> list[bool]:
    """Return whether a space follows each word, by the usual rules of punctuation.

    The space before a word depends on no later word, so it gives a language model no hint.
    """
    space_after, starts = [True] * len(words), set(sentence_starts)
    in_quotes = False
    for index, word in enumerate(words):
        starts_sentence = index in starts
        touches_previous = word in _NO_SPACE_BEFORE
        if word == '"':
            # Straight quotes open and close in turn, but one that starts a sentence always opens.
            is_closing = in_quotes and not starts_sentence
            touches_previous = space_after[index] = is_closing
            in_quotes = not is_closing
        elif word in _NO_SPACE_AFTER:
            space_after[index] = False
        elif not word.isascii() and index and is_unspaced(words[index - 1], word):
            touches_previous = True
        if index and starts_sentence:
            space_after[index - 1] = True
        elif index and touches_previous:
            space_after[index - 1] = False
    return space_after


def without_typesetting(word: str) -> str:
    """Return the word without ligatures and invisible marks, and with its accents composed.

    A word that has nothing but invisible marks is returned as it is.
    """
    if word.isascii():
        return word
    plain = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
    plain = unicodedata.normalize("NFC", _UNSEEN.sub("", plain))
    return plain if plain else word


def as_typed(word: str) -> str:
    """Return the word as a keyboard types it, with straight quotes, plain hyphens and dots.

    Ligatures and invisible marks go too, as in `without_typesetting`.
    """
    return without_typesetting(word).translate(_ON_A_KEYBOARD)
