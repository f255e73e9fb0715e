"""The paragraphs and headings of a text, as its line breaks show them.

A position is the index of a word in the document. A text is wrapped if its lines were broken at a
fixed width, so that a new line need not start a new paragraph.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pipeline.text.document import Document

# This matches a word after which a line may end of its own accord, such as a full stop.
_ENDS_A_LINE = re.compile(r"[.?!:\"'\u2019\u201d\u00bb)\]\u2026\u2014]$")
# A text is wrapped if more than this share of its single line breaks fall inside a sentence.
_WRAPPED_SHARE = 0.25
_MAX_LABEL_WORDS = 4  # before the colon of a speaker's label, such as "Dr. Lena Roy:"
_MAX_HEADING_WORDS = 16
_MAX_MINOR_WORD_LETTERS = 4  # A title may have short words, such as "with", in lower case.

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
    """A heading's text, with the positions of its first and last word."""

    first: int
    last: int
    text: str


def paragraph_starts(document: Document) -> list[int] | None:
    """Return the position of each paragraph's first word, or None for a corpus without layout.

    A blank line always starts a paragraph. So does any new line, unless the text is wrapped. In a
    wrapped text, a line that opens with a speaker's label still starts one.
    """
    line_breaks, words = document.line_breaks, document.words
    if line_breaks is None:
        return None
    single_breaks = [position for position, count in line_breaks.items() if count == 1]
    inside_sentences = sum(
        not _ENDS_A_LINE.search(words[position - 1]) for position in single_breaks
    )
    is_wrapped = inside_sentences > _WRAPPED_SHARE * len(single_breaks)
    starts = {
        position
        for position, count in line_breaks.items()
        if count > 1 or not is_wrapped or _opens_with_a_label(words, position)
    }
    return sorted({0, *starts})


def _opens_with_a_label(words: Sequence[str], start: int) -> bool:
    """Return whether capitalised words and a colon, as in "Lena Roy:", begin at `start`."""
    opening = words[start : start + _MAX_LABEL_WORDS + 1]
    if ":" not in opening[1:]:
        return False
    return all(word[:1].isupper() for word in opening[: opening.index(":")])


def headings(document: Document) -> list[Heading]:
    """Return the short paragraphs that number a part of the book, or that look like a title."""
    words, gaps = document.words, document.gaps()
    starts = paragraph_starts(document) or []
    all_headings = []
    for start, stop in pairwise([*starts, len(words)]):
        if not 0 < stop - start <= _MAX_HEADING_WORDS:
            continue
        text = "".join(gaps[position] + words[position] for position in range(start, stop)).strip()
        if is_division(text) or _looks_like_a_title(text):
            all_headings.append(Heading(start, stop - 1, text))
    return all_headings


def is_division(text: str) -> bool:
    """Return whether `text` marks a part of a book, as "Chapter IV", "12." and "Preface" do."""
    return bool(_DIVISION.fullmatch(text.strip("_* ")))


def _looks_like_a_title(text: str) -> bool:
    """Return whether `text` is capitalised and punctuated as "The Mill by the River" is."""
    text = text.strip("_*# ")
    long_words = [word for word in text.split() if len(word) > _MAX_MINOR_WORD_LETTERS]
    has_capitals = text[:1].isupper() and all(word[0].isupper() for word in long_words)
    return (
        has_capitals
        and text[-1].isalnum()
        and ":" not in text
        and (text.isupper() or "." not in text)
    )
