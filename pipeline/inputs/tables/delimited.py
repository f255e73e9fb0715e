"""CSV and its kin, as spreadsheets, R and scripts write them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits
from pipeline.inputs.file_kinds import SEPARATORS, read_whole
from pipeline.inputs.tables.rows import ROWS_ABOVE_A_HEADER, Row, header_at

_BACKSLASH_QUOTE = re.compile(r'\\"[^,;\t\r\n"]')
# Scripts write tab-separated text with its quotes as they are. Spreadsheets double them, and put
# quotes only around a cell that has a quote, a comma or the like.
_TAB_FIELD = r'(?:"(?=[^"\t,;\r\n]*+(?:""|[,;\r\n]))(?:[^"\t]|"")*+"|[^"\t\r\n]*+)'
_QUOTED_AS_SPREADSHEETS_DO = re.compile(rf"{_TAB_FIELD}(?:[\t\r\n]{_TAB_FIELD})*+")


def _first_row(lines: list[str], separator: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:  # a title may leave a quote open
        return lines[:1]


def read_delimited(path: Path, wanted: Sequence[str]) -> list[Row]:
    """The separator is the one under which the header has most columns."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_CHARACTERS))
    lines = io.StringIO(read_whole(path), newline="").readlines()
    top = [line[:10_000] for line in lines[: 2 * ROWS_ABOVE_A_HEADER]]
    headers = []
    for separator in SEPARATORS:
        cut = [_first_row(top[start:], separator) for start in range(len(top))]
        if (index := header_at([Row(0, cells) for cells in cut], wanted)) is not None:
            headers.append((-len(cut[index]), index, separator, cut[index]))
    if not headers:
        return []
    _, above, separator, header = min(headers)
    if len(header) == 1 and set(header[0]) & set(SEPARATORS):  # several names, given as one
        return []
    text, is_from_r = "".join(lines[above:]), lines[above].startswith('"')  # R quotes all text
    is_escaped = is_from_r and bool(_BACKSLASH_QUOTE.search(text))
    is_raw = separator == "\t" or len(header) == 1
    is_raw = is_raw and not is_from_r and not _QUOTED_AS_SPREADSHEETS_DO.fullmatch(text)
    reader = csv.reader(
        lines[above:],
        delimiter=separator if len(header) > 1 else "\t",  # in one column, a comma is text
        quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
        escapechar="\\" if is_escaped else None,
        skipinitialspace=header[-1].startswith(" "),
        strict=True,
    )
    rows, line = [], above + 1
    try:
        for cells in reader:
            rows.append(Row(line, cells))
            line = above + reader.line_num + 1
    except csv.Error as error:
        way_out = "A cell that starts with a quote must end with one, and doubles those inside."
        raise InputError(path, line, f"the row cannot be read ({error})", way_out) from None
    if is_from_r and {len(row.cells) for row in rows[1:] if row.cells} == {len(header) + 1}:
        rows[0].cells.insert(0, "")  # its row names have no heading
    return rows
