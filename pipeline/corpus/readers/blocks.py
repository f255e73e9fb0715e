"""Cutting a file into blocks, which are all that a format's reader sees.

An *opener* is a line that starts a document, such as `#begin document`. A *block* is the text from
one opener up to the next. A *row* is a line that is neither blank nor a comment.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.text import read_lines

# This says what a file is read for. A "corpus" must have real words. The others may have masked
# words: a "skeleton" is only inspected, and a "response" is scored against the gold "key".
FileRole = Literal["corpus", "skeleton", "key", "response"]

MOST_TITLE_LINES = 3  # This many lines of free text may stand above a file's first opener.
ROW = re.compile(r"^[ \t]*+[^#\n].*", re.MULTILINE)
# A word's row has a tab before a value, or ends in a coreference cell such as `-`, `(3` or `3)`.
_LIKE_A_WORD_ROW = re.compile(r"\t\S|\s([-_]|\S*\(\d\S*|\S*\d\))\s*$", re.MULTILINE)
_BLANKS = re.compile(r"[ \t]+")


class Block(NamedTuple):
    """The text of one document, with what its reader must know of the file around it."""

    line: int  # The block starts at this line of its file, counted from 1.
    text: str
    role: FileRole
    declared: str  # The file last declared these columns or fields. It is "" if it declared none.

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Return an iterator over each line's number in the file and its text without newline."""
        return enumerate(self.text.split("\n"), self.line)


class DocumentError(Exception):
    """A fault that breaks one document. If `line` is None, it is reported at the block's start."""

    def __init__(self, line: int | None, cause: str, way_out: str) -> None:
        self.line, self.cause, self.way_out = line, cause, way_out


def read_blocks(path: Path, opener: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield the first line's number and the text of each block of a file.

    The file is cut before each line that `opener` matches. The first block is whatever stands
    above the first such line, and may be empty.
    """
    first_line, characters, is_first_block = 1, 0, True
    lines: list[str] = []
    for line in read_lines(path):
        if len(line) > limits.MAX_LINE_CHARACTERS and line[-1] != "\n":
            limit = f"{limits.MAX_LINE_CHARACTERS:,} characters"
            cause = f"the line is longer than the limit of {limit}"
            way_out = "Check that this is a corpus file, or split the document."
            raise InputError(path, first_line + len(lines), cause, way_out)
        line = line.lstrip("\ufeff")  # Concatenated files keep the byte order mark of each part.
        if opener.match(line):
            text = "".join(lines)
            yield first_line, _without_title(text) if is_first_block else text
            first_line += len(lines)
            lines, characters, is_first_block = [], 0, False
        lines.append(line)
        characters += len(line)
        if len(lines) > limits.MAX_DOCUMENT_LINES or characters > limits.MAX_DOCUMENT_CHARACTERS:
            raise InputError(path, first_line, *too_long_message())
    yield first_line, "".join(lines)


def _without_title(preamble: str) -> str:
    """Return the text above a file's first document header, with any title in it blanked.

    Comments stay. Many other lines, or lines that look like rows of words, are a document that
    lacks its header. The text is then returned as it is.
    """
    comments, row_count = ROW.subn("", preamble)
    is_title = row_count <= MOST_TITLE_LINES and not _LIKE_A_WORD_ROW.search(preamble)
    return comments if is_title else preamble


def too_long_message() -> tuple[str, str]:
    """Return the cause and the advice for the error that a document is over the size limits."""
    return (
        f"the document is over the limit of {limits.MAX_DOCUMENT_LINES:,} lines, words or "
        f"mentions, or {limits.MAX_DOCUMENT_CHARACTERS:,} characters",
        "Check that the file marks where its documents begin, or split the document.",
    )


def split_on_blanks(line: str) -> list[str]:
    """Return the fields between a line's spaces and tabs. A no-break space stays in its word."""
    return line.split() if line.isascii() else _BLANKS.split(line.strip(" \t"))
