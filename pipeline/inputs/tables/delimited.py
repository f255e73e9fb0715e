"""CSV and its kin, as spreadsheets, R and scripts write them. The csv module reads each dialect."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError
from pipeline.inputs.file_kinds import SEPARATORS
from pipeline.inputs.tables.rows import ROWS_ABOVE_A_HEADER, Row, Sheet, header_at, name_key

QUOTED_NA = "NA\uffff"  # the csv module does not tell a quoted cell from a bare one
_ROWS_TO_JUDGE = 1000
_LINE = re.compile(r".*\n|.+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_BACKSLASH_QUOTE = re.compile(r'\\"[^,;\t\n"]')
# Scripts write tab-separated text with its quotes as they are. Spreadsheets double them, and put
# quotes only around a cell that has a quote, a comma or the like.
_TAB_FIELD = r'(?:"(?=[^"\t,;\n]*+(?:""|[,;\n]))(?:[^"\t]|"")*+"|[^"\t\n]*+)'
_QUOTED_AS_SPREADSHEETS_DO = re.compile(rf"{_TAB_FIELD}(?:[\t\n]{_TAB_FIELD})*+")


def read_delimited(path: Path, text: str, wanted: Sequence[str]) -> Sheet | None:
    """None if no row has the `wanted` names."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    top = [
        line[:10_000] + "\n" for line in text.split("\n", 2 * ROWS_ABOVE_A_HEADER)[:-1] or [text]
    ]
    if not (found := _header(top, wanted)):
        return None
    above, separator, header = found
    text = text.split("\n", above)[-1]
    is_from_r = text.startswith('"')
    dialect = _dialect(text, separator, header, is_from_r)
    if dialect["quoting"] != csv.QUOTE_NONE and '"' in text:
        text = re.sub(r'"NA"(?<![^,;\t| \n]"NA")(?![^,;\t| \n])', f'"{QUOTED_NA}"', text)
    rows = islice(_rows(path, text, above, dialect), 1, None)
    sample = list(islice(rows, _ROWS_TO_JUDGE))
    widths = {len(cells) for _, cells in sample if cells}
    if is_from_r and widths == {len(header) + 1}:
        header = ["", *header]  # its row names have no heading
    elif separator == " " and widths != {len(header)}:  # prose
        return None
    body: Iterable[Row] = chain(sample, rows)
    places = {i for i, name in enumerate(header) if name_key(name) in map(name_key, wanted)}
    body = _with_decimal_points(body, places) if separator == ";" else body
    return header, _without_missing(body, places) if is_from_r else body


def _header(top: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """Its line, its separator and its names. The separator is the one that gives most names."""
    headers = []
    for separator in f"{SEPARATORS} ":
        rows = [_first_row(top[start:], separator) for start in range(len(top))]
        if (index := header_at(rows, wanted)) is not None:
            headers.append((separator == " ", -len(rows[index]), index, separator, rows[index]))
    # One name with a separator in it is several names, given as one.
    headers = [each for each in headers if each[1] < -1 or not set(each[4][0]) & set(SEPARATORS)]
    return min(headers)[2:] if headers else None


def _first_row(lines: list[str], separator: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:  # a title may leave a quote open
        return lines[:1]


def _dialect(text: str, separator: str, header: list[str], is_from_r: bool) -> dict[str, Any]:
    separator = separator if len(header) > 1 else "\t"  # in one column, a comma is text
    may_be_raw = separator == "\t" and not is_from_r
    is_raw = may_be_raw and not ('"' in text and _QUOTED_AS_SPREADSHEETS_DO.fullmatch(text))
    is_escaped = is_from_r and '\\"' in text and (separator == " " or _BACKSLASH_QUOTE.search(text))
    return {
        "delimiter": separator,
        "quoting": csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
        "escapechar": "\\" if is_escaped else None,
        "skipinitialspace": header[-1].startswith(" "),
    }


def _rows(path: Path, text: str, above: int, dialect: dict[str, Any]) -> Iterator[Row]:
    """Strictly, or the quotes of `"No," she said` would be dropped in silence."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a cell may hold a novel
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), strict=True, **dialect)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error:
        way_out = "A cell that starts with a quote must end with one, and doubles those inside."
        raise InputError(path, line, "the row cannot be read", way_out) from None


def _with_decimal_points(rows: Iterable[Row], kept: set[int]) -> Iterator[Row]:
    """Semicolons go with decimal commas, which R would take for labels in the table we write."""
    for line, cells in rows:
        numbers = (i for i, cell in enumerate(cells) if _DECIMAL_COMMA.fullmatch(cell))
        changed = set(numbers) - kept
        yield line, [c.replace(",", ".") if i in changed else c for i, c in enumerate(cells)]


def _without_missing(rows: Iterable[Row], places: set[int]) -> Iterator[Row]:
    """R quotes all text, so its bare NA is a missing value."""
    for line, cells in rows:
        yield line, ["" if cell == "NA" and i in places else cell for i, cell in enumerate(cells)]
