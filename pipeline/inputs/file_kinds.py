"""Reading a text file, and telling prose from tables and lists, so that neither is misread.

A *list* has an item on each line. An item's *label* is the number, letter or bullet before it, such
as "12." or "(a)". The tests here are rules of thumb, which look at how the lines are laid out.
"""

import csv
import re
from itertools import islice
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.formats import describe_binary
from pipeline.corpus.readers.text import binary_type, read_head, read_lines
from pipeline.text.spacing import LINE_END

SEPARATORS = ",;\t|"  # Each of these may divide the cells of a table.
_TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
_LINES_TO_JUDGE_TABLES = 20
# R's write.table puts each name in quotes, with a space between them.
_HEADER_FROM_R = re.compile(r'"[\w.]+"( "[\w.]+")+')
# Prose has a blank after a comma. This matches a cell that starts without one, unless it is the
# rest of a number such as "1,000".
_NO_BLANK_BEFORE = re.compile(r"[^\W\d]|\d\d?$")

_LINES_TO_JUDGE_LISTS = 100
_LONGEST_ITEM = 120  # A line of more characters, with several sentences, is a paragraph.
_NUMBER = r"\d{1,4}(?:[.-]\d{1,3})*(?:\.?[a-z])?"  # This matches 12, 1.2 and 1a.
_LABEL = re.compile(
    rf"\s*(?:{_NUMBER} *\t|[(\[](?:{_NUMBER}|[a-z])[)\]]\.?\s*"
    rf"|(?:{_NUMBER}|[a-z])(?:\.?\)\s*|[.:]\s)"
    rf"|{_NUMBER}(?:\.(?=[A-Z])|\u3001| [-\u2013] )|[-*\u2022]\s)(?:\s*[a-z][.)]\s)?"
)
_BARE_NUMBER = re.compile(r"\s*(\d{1,4})\s")
_SENTENCE_END = re.compile(
    r"[.?!\u2026\u3002\uff01\uff1f][\"'\u2019\u201d\u300d)\]\d]*(?:\s|$)|\u3002"
)
# A line of dialogue opens with a quotation mark, a dash, or a speaker's name and a colon.
_SPEECH = re.compile(r"[\"'\u2018\u201c\u201e\u00ab\u300c\u2013\u2014]|[A-Z][\w. ]{0,20}:\s")


def read_whole(path: Path, room: float | None = None, encoding: str | None = None) -> str:
    """Return a text file's content, without a byte order mark.

    Line ends are left as they are, so that offsets hold for the file. Raise InputError if the file
    is binary, or has more than `room` characters, which by default is the limit for any input.
    """
    if mime_type := binary_type(path):
        cause = f"this is not a text file: it looks like {describe_binary(path, mime_type)}"
        raise InputError(path, None, cause, "Save it as plain text.")
    if room is None:
        room = limits.MAX_TEXT_CHARACTERS
    lines = []
    for line in read_lines(path, newline="", encoding=encoding):
        room -= len(line)
        if room < 0:
            raise too_large(path)
        lines.append(line)
    text = "".join(lines)
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        cause = "this is not a text file: it holds a NUL character"
        raise InputError(path, line_number, cause, "Save it as plain text.")
    return text.removeprefix("\ufeff")


def too_large(path: Path) -> InputError:
    """Return the error to raise for an input that has too many characters."""
    cause = f"the input is over the limit of {limits.MAX_TEXT_CHARACTERS:,} characters"
    return InputError(path, None, cause, "Score it in parts.")


# Tables


def is_header(cells: list[str]) -> bool:
    """Return whether all cells could be column names: short, and neither numbers nor sentences."""
    names = [cell.strip() for cell in cells]
    return all(len(name.split()) <= 4 and not re.search(r"^\d|[.?!:]$", name) for name in names)


def header_if_table(path: Path) -> list[str] | None:
    """Return the cells of the first full row if a text file is laid out as a table, or else None.

    That row is the header if the table has one. Only the top of the file is judged.
    """
    matches = islice(re.finditer(r"\S.*", read_head(path)), _LINES_TO_JUDGE_TABLES)
    lines = [match[0].rstrip()[:5000] for match in matches]
    if len(lines) > 1 and _HEADER_FROM_R.fullmatch(lines[0]):
        return re.findall(r'"(.*?)"', lines[0])
    # Try first the separator that most lines have. A decimal comma is missing from the header, so
    # it comes after the true separator.
    separators = sorted(SEPARATORS, key=lambda mark: -sum(mark in line for line in lines))
    rows_by_separator = {mark: list(csv.reader(lines, delimiter=mark)) for mark in separators}
    for separator, rows in rows_by_separator.items():
        # In a regular table, most rows are equally wide.
        width = max(map(len, rows), default=0)
        full_rows = [row for row in rows if len(row) == width and row[-1]]
        if width > 1 and len(full_rows) > max(1, len(rows) / 2):
            is_numbered = all(row[0].isdigit() for row in full_rows[1:])
            is_spaced_like_prose = any(cell.startswith(" ") for cell in full_rows[0])
            has_header = not is_spaced_like_prose and is_header(full_rows[0])
            if separator == "\t" or is_numbered or has_header:
                return full_rows[0]
        # A ragged table still shows itself by separators that have no blank after them.
        tight_rows = [row for row in rows if any(map(_NO_BLANK_BEFORE.match, row[1:]))]
        if len(tight_rows) > max(1, 0.8 * len(rows)):
            return tight_rows[0]
    if lines and _TABLE_SUFFIXES.intersection(map(str.lower, path.suffixes)):
        return max((row for rows in rows_by_separator.values() for row in rows[:4]), key=len)
    return None


# Lists


def may_be_a_list(text: str) -> bool:
    """Return whether the lines of `text` could be separate texts, as an experiment's stimuli are.

    It is False for wrapped prose, verse, dialogue and paragraphs, which are one text for certain.
    """
    top = LINE_END.split(text.strip(), _LINES_TO_JUDGE_LISTS)[:_LINES_TO_JUDGE_LISTS]
    lines = [line.strip() for line in top if line.strip()]
    if _labels(lines) or _has_minimal_pairs(lines):
        return True
    has_blank_lines = len(lines) < len(top)
    if len(lines) < 3 or has_blank_lines:
        return False
    sentence_ends = [[match.end() for match in _SENTENCE_END.finditer(line)] for line in lines]
    run_on_lines = 0  # These end in the middle of a sentence, as wrapped prose and verse do.
    for line, ends, following in zip(lines, sentence_ends, lines[1:], strict=False):
        # The lack of a full stop means nothing in a text that has none at all.
        is_unfinished = len(line) not in ends and any(sentence_ends)
        if line.endswith((",", ";", ":", "\u2014", "-")) or (
            is_unfinished and (len(lines) == 3 or not following[0].isupper())
        ):
            run_on_lines += 1
    has_paragraphs = any(
        len(line) > _LONGEST_ITEM and len(ends) > 1
        for line, ends in zip(lines, sentence_ends, strict=True)
    )
    is_dialogue = sum(bool(_SPEECH.match(line)) for line in lines) >= len(lines) / 3
    return not (run_on_lines > len(lines) / 10 or has_paragraphs or is_dialogue)


def _has_minimal_pairs(lines: list[str]) -> bool:
    """Return whether most lines start a sentence and share most of their words with another."""
    word_sets = [set(line.split()) for line in set(lines) if not line[0].islower()]

    def are_alike(one: set[str], other: set[str]) -> bool:
        return one is not other and len(one & other) > max(2, 0.55 * len(one | other))

    paired = sum(any(are_alike(words, other) for other in word_sets) for words in word_sets)
    return paired > len(set(lines)) / 2


def without_labels(lines: list[str]) -> list[str]:
    """Return the lines with spaces in place of list labels such as "1.", so that offsets hold."""
    labels = _labels(lines) or _bare_number_labels(lines)
    if not labels:
        return list(lines)
    pairs = zip(lines, labels, strict=True)
    return [line[label.end() :].rjust(len(line)) if label else line for line, label in pairs]


def is_label(cell: str) -> bool:
    """Return whether a table's cell is only the label of a list's item, such as "12" or "a)"."""
    return bool(_LABEL.fullmatch(f"{cell}\t"))


def _labels(lines: list[str]) -> list[re.Match[str] | None]:
    """Return each line's match of a list label such as "1." or "a)", or None where it has none.

    Return [] unless most lines have one.
    """
    labels = list(map(_LABEL.match, lines))
    filled_lines = sum(bool(line.strip()) for line in lines)
    is_list = sum(map(bool, labels)) > max(1, filled_lines / 2)
    return labels if is_list else []


def _bare_number_labels(lines: list[str]) -> list[re.Match[str] | None]:
    """Return the match of each line's leading number, as in "1 Mary left.", or None.

    A sentence may start with a number too. So return [] unless most lines have one, and the
    numbers cover 1 to the highest without a gap.
    """
    labels = list(map(_BARE_NUMBER.match, lines))
    numbers = [int(label[1]) for label in labels if label]
    counts_up = len(numbers) > 1 and sorted(set(numbers)) == list(range(1, max(numbers) + 1))
    filled_lines = sum(bool(line.strip()) for line in lines)
    return labels if counts_up and len(numbers) > filled_lines / 2 else []
