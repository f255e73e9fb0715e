"""The paragraphs and headings of a text, as its line breaks show them."""

import re
from itertools import pairwise
from typing import NamedTuple

from pipeline.text.document import Document

_ENDS_A_LINE = re.compile(r"[.?!:\"'\u2019\u201d\u00bb)\]\u2026\u2014]$")
_BEFORE_A_COLON = 4  # most words of a label such as "Dr. Lena Roy:"
_WRAPPED = 0.25  # in wrapped prose, at least this share of the line breaks fall inside a sentence
_LONGEST_HEADING = 16  # in words
_NUMBER = (
    r"(\d+|(?-i:[IVXLC]+)|(the )?(one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|\w+teen(th)?|\w+ty[\w-]*|first|second|third|last|\w+th))"
)
_DIVISION = re.compile(
    rf"(chapter|book|part|volume|act|scene|stave|letter) {_NUMBER}\b.*"
    r"|(prologue|epilogue|preface) ?\.?|(\d{1,3}|(?-i:[IVXL]+)) ?\.?",
    re.IGNORECASE,
)


class Heading(NamedTuple):
    first: int
    last: int
    text: str


def paragraph_starts(document: Document) -> list[int] | None:
    """Return the first word of each paragraph, or None for a corpus, which has no layout.

    A blank line always starts a paragraph. So does any line, unless the text is wrapped.
    """
    if (breaks := document.line_breaks) is None:
        return None
    words = document.words
    single = [place for place, count in breaks.items() if count == 1]
    inside_sentences = sum(not _ENDS_A_LINE.search(words[place - 1]) for place in single)
    is_wrapped = inside_sentences > _WRAPPED * len(single)

    def has_label(place: int) -> bool:
        line = words[place : place + _BEFORE_A_COLON + 1]
        return ":" in line[1:] and all(word[:1].isupper() for word in line[: line.index(":")])

    starts = (p for p, count in breaks.items() if count > 1 or not is_wrapped or has_label(p))
    return sorted({0, *starts})


def headings(document: Document) -> list[Heading]:
    """Return the short paragraphs that open a chapter, or that are set like a title."""
    found, words, gaps = [], document.words, document.gaps()
    for first, stop in pairwise([*(paragraph_starts(document) or ()), len(words)]):
        if 0 < stop - first <= _LONGEST_HEADING:
            text = "".join(gaps[place] + words[place] for place in range(first, stop)).strip()
            if is_division(text) or _is_set_as_a_title(text):
                found.append(Heading(first, stop - 1, text))
    return found


def is_division(text: str) -> bool:
    """Return whether `text` numbers a part of a book, as "Chapter IV" and "12." do."""
    return bool(_DIVISION.fullmatch(text.strip("_* ")))


def _is_set_as_a_title(text: str) -> bool:
    text = text.strip("_*# ")
    long_words = [word for word in text.split() if len(word) > 4]
    has_capitals = text[:1].isupper() and all(word[0].isupper() for word in long_words)
    return (
        has_capitals
        and text[-1].isalnum()
        and ":" not in text
        and (text.isupper() or "." not in text)
    )
