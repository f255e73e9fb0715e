"""Ordinary spacing between words, in place of a layout, or where a source records none."""

import re
from collections.abc import Sequence

from pipeline.text.splitting import BLANK_LINE, LINE_END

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
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")  # Chinese, Japanese


def is_unspaced(before: str, word: str) -> bool:
    """Whether both are in a script that has no blanks between words."""
    return bool(_UNSPACED_SCRIPT.match(word) and _UNSPACED_SCRIPT.match(before[-1:]))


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
