"""CSV and its kin, as spreadsheets, R and scripts write them. pandas parses, in their dialect."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.base.errors import InputError
from pipeline.inputs.file_kinds import SEPARATORS
from pipeline.inputs.tables.rows import (
    ROWS_ABOVE_A_HEADER,
    header_at,
    name_key,
    named_rows,
    too_wide,
)

QUOTED_NA = "NA\uffff"  # pandas does not tell a quoted cell from a bare one
_SPARE_COLUMNS = 8  # for separators that trail a row
_CELLS_AT_ONCE = 2_000_000
_BACKSLASH_QUOTE = re.compile(r'\\"[^,;\t\n"]')
# Scripts write tab-separated text with its quotes as they are. Spreadsheets double them, and put
# quotes only around a cell that has a quote, a comma or the like.
_TAB_FIELD = r'(?:"(?=[^"\t,;\n]*+(?:""|[,;\n]))(?:[^"\t]|"")*+"|[^"\t\n]*+)'
_QUOTED_AS_SPREADSHEETS_DO = re.compile(rf"{_TAB_FIELD}(?:[\t\n]{_TAB_FIELD})*+")


def read_delimited(path: Path, text: str, wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The table in parts; none if no row has the `wanted` names."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    top = [
        line[:10_000] + "\n" for line in text.split("\n", 2 * ROWS_ABOVE_A_HEADER)[:-1] or [text]
    ]
    if not (found := _header(top, wanted)):
        return
    above, separator, header = found
    text = text.split("\n", above)[-1]
    is_from_r = text.startswith('"')  # R quotes all text, so its bare NA is a missing value
    dialect = _dialect(text, separator, header, is_from_r)
    if dialect["quoting"] != csv.QUOTE_NONE and '"' in text:
        _require_closed_quotes(path, text, above, dialect)
        text = re.sub(r'"NA"(?<![^,;\t| \n]"NA")(?![^,;\t| \n])', f'"{QUOTED_NA}"', text)
    sample = csv.reader(io.StringIO(text[:100_000]).readlines(), **dialect)
    widths = [len(row) for row in sample if row][1 : -1 if len(text) > 100_000 else None]
    if is_from_r and set(widths) == {len(header) + 1}:
        header = ["", *header]  # its row names have no heading
    elif separator == " " and set(widths) != {len(header)}:  # prose
        return
    columns = range(len(header) + _SPARE_COLUMNS)
    reader = pd.read_csv(
        io.BytesIO(text.encode()),
        names=columns,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        chunksize=_CELLS_AT_ONCE // len(columns) + 1,
        **dialect,
    )
    try:
        for part in reader:
            rows = named_rows(path, header, part.set_axis(part.index + above + 1).loc[above + 2 :])
            is_wanted = rows.columns.map(name_key).isin(list(map(name_key, wanted)))
            yield rows.mask(rows.eq("NA") & is_wanted, "") if is_from_r else rows
    except pd.errors.ParserError as error:
        line = re.search(r"line (\d+)", str(error))
        raise too_wide(path, above + int(line[1]) if line else None, header) from None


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


def _require_closed_quotes(path: Path, text: str, above: int, dialect: dict[str, Any]) -> None:
    """pandas would drop the quotes of `"No," she said` in silence."""
    ends, blanks = dialect["delimiter"] + "\n", " *+" * dialect["skipinitialspace"]
    inside = r'(?:[^"\\]++|\\.|"")' if dialect["escapechar"] else r'(?:[^"]++|"")'
    sound = re.match(rf'(?s)(?:{blanks}(?:"{inside}*+"|(?!")[^{ends}]*+)(?:[{ends}]|\Z))*+', text)
    if sound and sound.end() < len(text):
        way_out = "A cell that starts with a quote must end with one, and doubles those inside."
        line = above + text.count("\n", 0, sound.end()) + 1
        raise InputError(path, line, "the row cannot be read", way_out)
