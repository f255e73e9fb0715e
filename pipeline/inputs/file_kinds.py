"""Telling prose from the other files that people give, so that none is misread as prose."""

import csv
import re
from itertools import islice
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.formats import describe_binary
from pipeline.corpus.readers.text import binary_type, read_head, read_lines
from pipeline.text.spacing import LINE_END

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
    for line in read_lines(path, newline="", encoding=encoding):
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


# MERGED: Telling a list with an item a line from prose, and an item from its number.
_LINES_TO_JUDGE_LISTS = 100
_LONGEST_ITEM = 120  # a longer line of several sentences is a paragraph
_NUMBER = r"\d{1,4}(?:[.-]\d{1,3})*(?:\.?[a-z])?"  # 12, 1.2, 1a
_LABEL = re.compile(
    rf"\s*(?:{_NUMBER} *\t|[(\[](?:{_NUMBER}|[a-z])[)\]]\.?\s*"
    rf"|(?:{_NUMBER}|[a-z])(?:\.?\)\s*|[.:]\s)"
    rf"|{_NUMBER}(?:\.(?=[A-Z])|\u3001| [-\u2013] )|[-*\u2022]\s)(?:\s*[a-z][.)]\s)?"
)
_BARE_NUMBER = re.compile(r"\s*(\d{1,4})\s")
_ENDED = re.compile(r"[.?!\u2026\u3002\uff01\uff1f][\"'\u2019\u201d\u300d)\]\d]*(?:\s|$)|\u3002")
_SPEECH = re.compile(r"[\"'\u2018\u201c\u201e\u00ab\u300c\u2013\u2014]|[A-Z][\w. ]{0,20}:\s")


def _labels(lines: list[str]) -> list[re.Match[str] | None]:
    """Each line's number, letter or bullet, if most lines have one."""
    labels = list(map(_LABEL.match, lines))
    is_list = sum(map(bool, labels)) > max(1, sum(bool(line.strip()) for line in lines) / 2)
    return labels if is_list else []


def without_labels(lines: list[str]) -> list[str]:
    """With blanks in place of a list's numbers, so that offsets hold for the lines."""
    bare = list(map(_BARE_NUMBER.match, lines))
    numbers = [int(each[1]) for each in bare if each]
    counts_up = len(numbers) > 1 and sorted(set(numbers)) == list(range(1, max(numbers) + 1))
    counts_up = counts_up and len(numbers) > sum(bool(line.strip()) for line in lines) / 2
    labels = _labels(lines) or (bare if counts_up else [None] * len(lines))
    pairs = zip(lines, labels, strict=True)
    return [line[label.end() :].rjust(len(line)) if label else line for line, label in pairs]


def is_label(cell: str) -> bool:
    return bool(_LABEL.fullmatch(f"{cell}\t"))


def may_be_a_list(text: str) -> bool:
    """False for wrapped prose, verse, dialogue and paragraphs, which are one text for certain."""
    written = [line.strip() for line in LINE_END.split(text.strip(), _LINES_TO_JUDGE_LISTS)]
    written = written[:_LINES_TO_JUDGE_LISTS]
    lines = list(filter(None, written))
    if _labels(lines) or _has_minimal_pairs(lines):
        return True
    if len(lines) < 3 or len(lines) < len(written):
        return False
    ends = [[end.end() for end in _ENDED.finditer(line)] for line in lines]
    is_ended = [len(line) in each for line, each in zip(lines, ends, strict=True)]
    runs_on = sum(
        line.endswith((",", ";", ":", "\u2014", "-"))
        or (not ended and any(ends) and (len(lines) == 3 or not following[0].isupper()))
        for line, following, ended in zip(lines, lines[1:], is_ended, strict=False)
    )
    has_paragraphs = any(
        len(line) > _LONGEST_ITEM and len(each) > 1 for line, each in zip(lines, ends, strict=True)
    )
    is_dialogue = sum(bool(_SPEECH.match(line)) for line in lines) >= len(lines) / 3
    return not (runs_on > len(lines) / 10 or has_paragraphs or is_dialogue)


def _has_minimal_pairs(lines: list[str]) -> bool:
    """Whether most lines start a sentence, and share most of their words with another line."""
    words = [set(line.split()) for line in set(lines) if not line[0].islower()]
    paired = sum(
        any(a is not b and len(a & b) > max(2, 0.55 * len(a | b)) for b in words) for a in words
    )
    return paired > len(set(lines)) / 2
