"""A file cut into the text of each document, which is all that a format's reader sees."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.text import read_lines

# What a file is read as. All but a corpus may have masked words.
FileRole = Literal["corpus", "skeleton", "key", "response"]

MOST_TITLE_LINES = 3
ROW = re.compile(r"^[ \t]*+[^#\n].*", re.MULTILINE)  # neither blank nor a comment
_LIKE_A_ROW = re.compile(r"\t\S|\s([-_]|\S*\(\d\S*|\S*\d\))\s*$", re.MULTILINE)
_BLANKS = re.compile(r"[ \t]+")


class Block(NamedTuple):
    line: int  # where it starts in its file
    text: str
    role: FileRole
    declared: str  # the columns or fields, which a file may name once for all its documents

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.text.split("\n"), self.line)


class DocumentError(Exception):
    """A fault that breaks one document. Without a `line`, it is told at the document's start."""

    def __init__(self, line: int | None, cause: str, way_out: str) -> None:
        self.line, self.cause, self.way_out = line, cause, way_out


def read_blocks(path: Path, opener: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Cut the file before each line that `opener` matches. Yield each part's line and text."""
    start, characters, is_first = 1, 0, True
    lines: list[str] = []
    for line in read_lines(path):
        if len(line) > limits.MAX_LINE_CHARACTERS and line[-1] != "\n":
            limit = f"{limits.MAX_LINE_CHARACTERS:,} characters"
            cause = f"the line is longer than the limit of {limit}"
            way_out = "Check that this is a corpus file, or split the document."
            raise InputError(path, start + len(lines), cause, way_out)
        line = line.lstrip("\ufeff")  # concatenated files keep the byte order mark of each part
        if opener.match(line):
            yield start, _without_title("".join(lines)) if is_first else "".join(lines)
            start, characters, is_first, lines = start + len(lines), 0, False, []
        lines.append(line)
        characters += len(line)
        if len(lines) > limits.MAX_DOCUMENT_LINES or characters > limits.MAX_DOCUMENT_CHARACTERS:
            raise InputError(path, start, *too_long())
    yield start, "".join(lines)


def _without_title(above: str) -> str:
    """What stands above the first opener is a title, or a document that lacks its own."""
    comments, rows = ROW.subn("", above)
    return comments if rows <= MOST_TITLE_LINES and not _LIKE_A_ROW.search(above) else above


def too_long() -> tuple[str, str]:
    """The cause, and the way out."""
    return (
        f"the document is over the limit of {limits.MAX_DOCUMENT_LINES:,} lines, words or "
        f"mentions, or {limits.MAX_DOCUMENT_CHARACTERS:,} characters",
        "Check that the file marks where its documents begin, or split the document.",
    )


def split_on_blanks(line: str) -> list[str]:
    """Split on spaces and tabs alone: a no-break space belongs to its word."""
    return line.split() if line.isascii() else _BLANKS.split(line.strip(" \t"))
