"""Telling prose from the other files that people give, so that none is misread as prose."""

import csv
import re
from itertools import islice
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.other_files import describe_binary
from pipeline.corpus.readers.text import binary_type, read_head, read_lines

SEPARATORS = ",;\t|"
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
_LINES_TO_JUDGE = 20
_HEADER_FROM_R = re.compile(r'"[\w.]+"( "[\w.]+")+')
_NO_BLANK_BEFORE = re.compile(r"[^\W\d]|\d\d?$")  # but not the rest of "1,000"


def is_header(cells: list[str]) -> bool:
    """Names are short, and are neither numbers nor sentences."""
    names = [cell.strip() for cell in cells]
    return all(len(name.split()) <= 4 and not re.search(r"^\d|[.?!:]$", name) for name in names)


def header_if_table(path: Path) -> list[str] | None:
    """The first full row of a text file that is laid out as a table."""
    found = islice(re.finditer(r"\S.*", read_head(path)), _LINES_TO_JUDGE)
    lines = [line[0].rstrip()[:5000] for line in found]
    if len(lines) > 1 and _HEADER_FROM_R.fullmatch(lines[0]):
        return re.findall(r'"(.*?)"', lines[0])
    # A decimal comma is in every row but the header.
    separators = sorted(SEPARATORS, key=lambda each: -sum(each in line for line in lines))
    readings = [list(csv.reader(lines, delimiter=separator)) for separator in separators]
    for separator, rows in zip(separators, readings, strict=True):
        width = max(map(len, rows), default=0)
        full = [row for row in rows if len(row) == width and row[-1]]
        if width > 1 and len(full) > max(1, len(rows) / 2):
            is_numbered = all(row[0].isdigit() for row in full[1:])
            is_tight = not any(cell.startswith(" ") for cell in full[0])  # unlike prose
            if separator == "\t" or is_numbered or (is_tight and is_header(full[0])):
                return full[0]
        joined = [row for row in rows if any(map(_NO_BLANK_BEFORE.match, row[1:]))]
        if len(joined) > max(1, 0.8 * len(rows)):
            return joined[0]
    if lines and _TABLE_SUFFIXES.intersection(map(str.lower, path.suffixes)):
        return max((row for rows in readings for row in rows[:4]), key=len)
    return None


def read_whole(path: Path, room: float | None = None, encoding: str | None = None) -> str:
    """With its own line ends, so that offsets hold for the file. It may take `room` characters."""
    if mime_type := binary_type(path):
        cause = f"this is not a text file: it looks like {describe_binary(path, mime_type)}"
        raise InputError(path, None, cause, "Save it as plain text.")
    lines, room = [], limits.MAX_TEXT_CHARACTERS if room is None else room
    for line in read_lines(path, newline="", given=encoding):
        if (room := room - len(line)) < 0:
            raise too_large(path)
        lines.append(line)
    if "\0" in (text := "".join(lines)):
        number = text.count("\n", 0, text.index("\0")) + 1
        cause = "this is not a text file: it holds a NUL character"
        raise InputError(path, number, cause, "Save it as plain text.")
    return text.removeprefix("\ufeff")


def too_large(path: Path) -> InputError:
    cause = f"the input is over the limit of {limits.MAX_TEXT_CHARACTERS:,} characters"
    return InputError(path, None, cause, "Score it in parts.")
