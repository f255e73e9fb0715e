"""The sheets of an Excel workbook, with each cell as text."""

import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from pipeline.base.errors import InputError, quoted
from pipeline.inputs.tables.rows import (
    check_size,
    header_at,
    listed,
    name_key,
    named_rows,
    naming_damage,
)

_MOST_UNPACKED_BYTES = 100_000_000


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Iterator[pd.DataFrame]:
    """The table of the one sheet that has the `wanted` names, if any has."""
    sheets, tables = read_sheets(path), {}
    if sheet is not None and name_key(sheet) not in map(name_key, sheets):
        raise InputError(
            path, None, f"it has no sheet {quoted(sheet)}", f"It has {listed(sheets)}."
        )
    for name, cells in sheets.items():
        start = header_at(cells.to_numpy().tolist(), wanted)
        if start is not None and (sheet is None or name_key(sheet) == name_key(name)):
            tables[name] = cells.iloc[start:]
    if len(tables) > 1:
        cause = f"the sheets {listed(tables)} all have these columns"
        raise InputError(path, None, cause, "Name one in --sheet.")
    return (named_rows(path, list(cells.iloc[0]), cells.iloc[1:]) for cells in tables.values())


def read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    import openpyxl

    with naming_damage(path, "an Excel workbook"), path.open("rb") as file:
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            cause = f"the workbook unpacks to over the limit of {_MOST_UNPACKED_BYTES:,} bytes"
            raise InputError(path, None, cause, "Save the items by themselves.")
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            workbook = openpyxl.load_workbook(file, data_only=True)
        return {sheet.title: _sheet_rows(path, sheet) for sheet in workbook.worksheets}


def _sheet_rows(path: Path, sheet: Any) -> pd.DataFrame:
    """A merged cell counts in each of its rows."""
    check_size(path, sheet.max_row * sheet.max_column)
    grid = [list(map(_shown, row)) for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            if any(row):
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    cells = pd.DataFrame(grid, index=range(1, len(grid) + 1), dtype=object)
    return cells[cells.ne("").any(axis=1)]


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
