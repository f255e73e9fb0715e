"""The sheets of an Excel workbook, with each cell as text."""

import warnings
from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from pipeline.base.errors import InputError, quoted
from pipeline.inputs.tables.rows import (
    Row,
    Sheet,
    check_size,
    header_at,
    listed,
    name_key,
    naming_damage,
)

_MOST_UNPACKED_BYTES = 100_000_000


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Sheet | None:
    """The one sheet that has the `wanted` names, if any has."""
    sheets, tables = read_sheets(path), {}
    if sheet is not None and name_key(sheet) not in map(name_key, sheets):
        cause = f"it has no sheet {quoted(sheet)}"
        raise InputError(path, None, cause, f"It has {listed(sheets)}.")
    for name, rows in sheets.items():
        start = header_at([cells for _, cells in rows], wanted)
        if start is not None and (sheet is None or name_key(sheet) == name_key(name)):
            tables[name] = rows[start][1], rows[start + 1 :]
    if len(tables) > 1:
        cause = f"the sheets {listed(tables)} all have these columns"
        raise InputError(path, None, cause, "Name one in --sheet.")
    return next(iter(tables.values()), None)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    with naming_damage(path, "an Excel workbook"), path.open("rb") as file:
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            cause = f"the workbook unpacks to over the limit of {_MOST_UNPACKED_BYTES:,} bytes"
            raise InputError(path, None, cause, "Save the items by themselves.")
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            workbook = openpyxl.load_workbook(file, data_only=True)
        return {sheet.title: _sheet_rows(path, sheet) for sheet in workbook.worksheets}


def _sheet_rows(path: Path, sheet: Any) -> list[Row]:
    """A merged cell counts in each of its rows."""
    check_size(path, sheet.max_row * sheet.max_column)
    grid = [list(map(_shown, row)) for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            if any(row):
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return [(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _shown(cell: Any) -> str:
    """A cell as text. A whole number keeps the zeros that its format gives it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and cell.number_format.endswith("%"):
        return f"{100 * value:.12g}%"
    if isinstance(value, time):
        return str(value).removesuffix(":00")
    if isinstance(value, int | float) and value % 1 == 0:
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return f"{int(value):0{digits}}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
