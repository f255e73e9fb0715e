"""Reading a user's table from CSV and its kin, an Excel workbook or Parquet.

The caller names the `wanted` columns. The *header* is the row that has all of those names, so a
title or notes may stand above it. Names are compared without regard to case and outer blanks.
"""

import csv
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
import pyarrow.parquet as pq

from pipeline.base.errors import InputError, UserError, option, quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.formats import describe_binary, describe_markup, detect_format
from pipeline.corpus.readers.text import binary_type
from pipeline.inputs.file_kinds import SEPARATORS, header_if_table, read_whole

_NumberedRow = tuple[int, list[str]]  # This is a row's line in the file, from 1, and its cells.
_HeaderAndRows = tuple[list[str], Iterable[_NumberedRow]]

_ROWS_ABOVE_A_HEADER = 30  # The header is looked for in this many rows at the top.
_MOST_NAMES_SHOWN = 20
_MOST_WORKBOOK_BYTES = 100_000_000
_MISSING_VALUES = ("NA", "NaN", "<NA>", "#N/A", "#REF!", "#VALUE!", "#NAME?")

# The csv module does not tell a quoted cell from a bare one. So a quoted "NA", which is a word and
# no missing value, is spelled like this while the table is read.
_QUOTED_NA = "NA\uffff"
_ROWS_TO_JUDGE = 1000
_LINE = re.compile(r".*\n|.+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_BACKSLASH_QUOTE = re.compile(r'\\"[^,;\t\n"]')
# Scripts write tab-separated text with its quotes as they are. Spreadsheets double them, and put
# quotes only around a cell that has a quote, a comma or the like.
_TAB_FIELD = r'(?:"(?=[^"\t,;\n]*+(?:""|[,;\n]))(?:[^"\t]|"")*+"|[^"\t\n]*+)'
_QUOTED_AS_SPREADSHEETS_DO = re.compile(rf"{_TAB_FIELD}(?:[\t\n]{_TAB_FIELD})*+")


def read_user_table(
    path: Path,
    wanted: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    only: Sequence[str] | None = None,
    texts: Sequence[str] = (),
) -> pd.DataFrame:
    """Return the table in a file, whose header has the `wanted` column names.

    Parquet keeps its types. Every cell of any other table is a string, so "007" stays "007".
    With `only`, columns that are neither in it nor `wanted` are left out, and the limits on cells
    and characters are lifted, except for a workbook. In the columns `texts`, a cell such as NA is
    refused, since it could be a word or a missing value.
    """
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. A table of items is one file.")

    def is_kept(name: str) -> bool:
        return only is None or name_key(name) in map(name_key, [*wanted, *only])

    kind, is_limited = _file_kind(path), only is None
    if sheet is not None and kind != "excel":
        raise InputError(path, None, "this is no Excel workbook", f"Leave out {option('sheet')}.")
    header_and_rows = None
    if kind == "parquet":
        if _header_index([columns_if_table(path) or []], wanted) is not None:
            return _read_parquet(path, is_kept, is_limited)
    elif kind == "excel":
        header_and_rows = _read_workbook(path, wanted, sheet)
    else:
        other_format = describe_binary(path, kind) if kind else describe_markup(path)
        if other_format and not kind and detect_format(path):
            raise InputError(path, None, "this is a corpus", f"Leave out {option('text_column')}.")
        if other_format:
            way_out = "Save the table as CSV, TSV, .xlsx or Parquet."
            raise InputError(path, None, f"this looks like {other_format}", way_out)
        text = read_whole(path, None if is_limited else math.inf, encoding)
        header_and_rows = _read_delimited(path, text, wanted)
    if header_and_rows is None:
        columns = columns_if_table(path)
        way_out = f"Its columns are {listed(columns)}." if columns else "A table needs a header."
        raise InputError(path, None, f"no row has the column(s) {listed(wanted)}", way_out)

    header, rows = header_and_rows
    column_is_kept = list(map(is_kept, header))
    cells_by_line = {}
    for line, cells in _fitted_rows(path, header, rows):
        cells_by_line[line] = tuple(compress(cells, column_is_kept))
        if is_limited:
            _check_size(path, len(cells_by_line) * len(header))
    names = [name.strip() for name in compress(header, column_is_kept)]
    table = pd.DataFrame(list(cells_by_line.values()), list(cells_by_line), names, dtype=str)
    # A column without a name is dropped if it is empty, and otherwise named by its number.
    is_blank = table.eq("").all().to_numpy() & (table.columns == "")
    table.columns = [name or f"column_{number}" for number, name in enumerate(table.columns, 1)]
    _refuse_missing_values(path, table, texts)
    return table.loc[:, ~is_blank].replace(_QUOTED_NA, "NA").reset_index(drop=True)


def columns_if_table(path: Path) -> list[str] | None:
    """Return the likely column names if the file is a table of any kind, or else None."""
    kind = _file_kind(path)
    if kind == "parquet":
        with _reporting_damage(path, "Parquet"):
            return list(pq.read_schema(path).names)
    if kind == "excel":
        rows = [cells for sheet in _read_sheets(path).values() for _, cells in sheet[:4]]
        return max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    return None if kind else header_if_table(path)


def _file_kind(path: Path) -> str | None:
    """Return "parquet", "excel", the MIME type of any other binary file, or None for text."""
    if not (mime_type := binary_type(path)):
        return None
    if "parquet" in mime_type or path.suffix.lower() == ".parquet":
        return "parquet"
    is_excel = "spreadsheetml" in mime_type or path.suffix.lower() in (".xlsx", ".xlsm")
    return "excel" if is_excel else mime_type


def _refuse_missing_values(path: Path, table: pd.DataFrame, text_columns: Sequence[str]) -> None:
    """Raise InputError if a text column has a cell such as NA. `table` is indexed by line."""
    for name, column in table.items():
        if name_key(name) not in map(name_key, text_columns):
            continue
        is_unclear = column.isin(_MISSING_VALUES)
        if is_unclear.any():
            cell = column[is_unclear].iloc[0]
            cause = f"{cell} in {quoted(name)} may be a word or a missing value"
            way_out = f"Empty the cell, or give {option('plain', True)} if it is a word."
            raise InputError(path, is_unclear.idxmax(), cause, way_out)


def _check_size(path: Path, cell_count: int) -> None:
    """Raise InputError if a table has more cells than the limit allows."""
    if cell_count > limits.MAX_TABLE_CELLS:
        cause = f"the table is over the limit of {limits.MAX_TABLE_CELLS:,} cells"
        raise InputError(path, None, cause, "Score it in parts.")


# Column names and the header


def name_key(name: object) -> str:
    """Return the form in which names are compared: without outer blanks, and in lower case."""
    return str(name).strip().casefold()


def listed(names: Iterable[object]) -> str:
    """Return the names in quotes, joined by commas, for a message. A long list is cut short."""
    shown = [quoted(name) for name in names if str(name).strip()]
    if len(shown) > _MOST_NAMES_SHOWN:
        shown = [*shown[:_MOST_NAMES_SHOWN], "..."]
    return ", ".join(shown)


def find_column(table: pd.DataFrame, name: str) -> Any:
    """Return the label of the column `name`, or else of one that differs in case or outer blanks.

    Raise UserError unless there is exactly one.
    """
    matches = [label for label in table.columns if label == name]
    if not matches:
        matches = [label for label in table.columns if name_key(label) == name_key(name)]
    if len(matches) != 1:
        fault = f"{len(matches)} columns" if matches else "no column"
        raise UserError(f"The table has {fault} {quoted(name)}. It has {listed(table.columns)}.")
    return matches[0]


def _header_index(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """Return the index of the header among `rows`, or None if no top row has the `wanted` names.

    A row that fills only its first cell may be a title that is spelled like a column. It is the
    header only if the next wider row lacks the names.
    """
    narrow_header = None
    for index, cells in enumerate(rows[:_ROWS_ABOVE_A_HEADER]):
        has_names = set(map(name_key, wanted)) <= set(map(name_key, cells))
        is_wide = any(cells[1:])
        if has_names and is_wide:
            return index
        if narrow_header is not None and is_wide:
            break
        if has_names and narrow_header is None:
            narrow_header = index
    return narrow_header


def _fitted_rows(
    path: Path, header: list[str], rows: Iterable[_NumberedRow]
) -> Iterator[_NumberedRow]:
    """Yield (line number, cells) for each non-blank row, padded or cut to the header's width.

    Raise InputError at a row that repeats the header, or has text beyond its last column.
    """
    width = len(header)
    for line, cells in rows:
        if "".join(cells[width:]).strip():
            cause = f"the row has more cells than the header's {width}"
            raise InputError(path, line, cause, "Put quotes around a text that has the separator.")
        cells = cells[:width] + [""] * (width - len(cells))
        if cells == header:
            raise InputError(path, line, "this row repeats the header", "Delete it.")
        if "".join(cells).strip():
            yield line, cells


# CSV and its kin, as spreadsheets, R and scripts write them


def _read_delimited(path: Path, text: str, wanted: Sequence[str]) -> _HeaderAndRows | None:
    """Return the column names of a CSV-like `text`, and (line number, cells) for each later row.

    Return None if no row near the top is a header with the `wanted` names.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    top_lines = text.split("\n", 2 * _ROWS_ABOVE_A_HEADER)[:-1] if "\n" in text else [text]
    located = _find_header([line[:10_000] + "\n" for line in top_lines], wanted)
    if located is None:
        return None
    lines_above, separator, header = located
    text = text.split("\n", lines_above)[-1]
    is_from_r = text.startswith('"')  # R puts every column name in quotes.
    dialect = _dialect(text, separator, header, is_from_r)
    if dialect["quoting"] != csv.QUOTE_NONE and '"' in text:
        text = re.sub(r'"NA"(?<![^,;\t| \n]"NA")(?![^,;\t| \n])', f'"{_QUOTED_NA}"', text)
    rows = islice(_csv_rows(path, text, lines_above, dialect), 1, None)
    sample = list(islice(rows, _ROWS_TO_JUDGE))
    widths = {len(cells) for _, cells in sample if cells}
    if is_from_r and widths == {len(header) + 1}:
        header = ["", *header]  # R's row names have no heading.
    elif separator == " " and widths != {len(header)}:
        return None  # This is prose that happens to contain the wanted names.
    body: Iterable[_NumberedRow] = chain(sample, rows)
    wanted_columns = {
        column for column, name in enumerate(header) if name_key(name) in map(name_key, wanted)
    }
    if separator == ";":
        body = _with_decimal_points(body, wanted_columns)
    if is_from_r:
        body = _without_missing(body, wanted_columns)
    return header, body


def _find_header(top_lines: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """Return the header's line (from 0), its separator and its names, or None if there is none.

    The separator is the one that gives most names. A space is the last resort.
    """
    candidates = []
    for separator in f"{SEPARATORS} ":
        rows = [_first_row(top_lines[start:], separator) for start in range(len(top_lines))]
        index = _header_index(rows, wanted)
        if index is None:
            continue
        names = rows[index]
        # One name with a separator in it is several names, given as one.
        if len(names) > 1 or not set(names[0]) & set(SEPARATORS):
            candidates.append((separator == " ", -len(names), index, separator, names))
    if not candidates:
        return None
    _, _, index, separator, names = min(candidates)
    return index, separator, names


def _first_row(lines: list[str], separator: str) -> list[str]:
    """Return the cells of the first row in `lines`, or the first line whole if it is malformed."""
    try:
        return next(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:  # A title may leave a quote open.
        return lines[:1]


def _dialect(text: str, separator: str, header: list[str], is_from_r: bool) -> dict[str, Any]:
    """Return the keyword arguments with which `csv.reader` reads this table."""
    if len(header) <= 1:
        separator = "\t"  # In a table of one column, a comma is text.
    quotes_are_text = (
        separator == "\t"
        and not is_from_r
        and not ('"' in text and _QUOTED_AS_SPREADSHEETS_DO.fullmatch(text))
    )
    # R's write.table puts a backslash before a quote, where write.csv doubles it.
    is_escaped = is_from_r and '\\"' in text and (separator == " " or _BACKSLASH_QUOTE.search(text))
    return {
        "delimiter": separator,
        "quoting": csv.QUOTE_NONE if quotes_are_text else csv.QUOTE_MINIMAL,
        "escapechar": "\\" if is_escaped else None,
        "skipinitialspace": header[-1].startswith(" "),
    }


def _csv_rows(
    path: Path, text: str, lines_above: int, dialect: dict[str, Any]
) -> Iterator[_NumberedRow]:
    """Yield (line number in the file, cells) for each row of the CSV-like `text`.

    The file has `lines_above` lines before `text`. A malformed row raises InputError. A lenient
    reader would drop the quotes of `"No," she said`.
    """
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # A cell may hold a novel.
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), strict=True, **dialect)
    line = lines_above + 1
    try:
        for cells in reader:
            yield line, cells
            line = lines_above + reader.line_num + 1
    except csv.Error:
        way_out = "A cell that starts with a quote must end with one, and doubles those inside."
        raise InputError(path, line, "the row cannot be read", way_out) from None


def _with_decimal_points(
    rows: Iterable[_NumberedRow], untouched_columns: set[int]
) -> Iterator[_NumberedRow]:
    """Yield each row with numbers such as 1,5 written as 1.5, except in `untouched_columns`.

    Semicolons go with decimal commas, which R would take for labels in the table that we write.
    """
    for line, cells in rows:
        converted = list(cells)
        for column, cell in enumerate(cells):
            if column not in untouched_columns and _DECIMAL_COMMA.fullmatch(cell):
                converted[column] = cell.replace(",", ".")
        yield line, converted


def _without_missing(rows: Iterable[_NumberedRow], columns: set[int]) -> Iterator[_NumberedRow]:
    """Yield each row with "" for a bare NA in `columns`. R quotes all text, so that is no word."""
    for line, cells in rows:
        yield line, ["" if cell == "NA" and i in columns else cell for i, cell in enumerate(cells)]


# Excel workbooks and Parquet


def _read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> _HeaderAndRows | None:
    """Return the header and the rows of the sheet that has the `wanted` names, or None if none has.

    If `sheet` is given, only that one counts. Raise InputError if several sheets fit.
    """
    sheets, tables = _read_sheets(path), {}
    if sheet is not None and name_key(sheet) not in map(name_key, sheets):
        cause = f"it has no sheet {quoted(sheet)}"
        raise InputError(path, None, cause, f"It has {listed(sheets)}.")
    for name, rows in sheets.items():
        header_row = _header_index([cells for _, cells in rows], wanted)
        if header_row is not None and (sheet is None or name_key(sheet) == name_key(name)):
            tables[name] = rows[header_row][1], rows[header_row + 1 :]
    if len(tables) > 1:
        cause = f"the sheets {listed(tables)} all have these columns"
        raise InputError(path, None, cause, remedies={"sheet": "names the one to read"})
    return next(iter(tables.values()), None)


def _read_sheets(path: Path) -> dict[str, list[_NumberedRow]]:
    """Return an Excel workbook as {sheet title: [(row number, cells)]}, without empty rows."""
    import openpyxl

    with _reporting_damage(path, "an Excel workbook"), path.open("rb") as file:
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_WORKBOOK_BYTES:
            cause = f"the workbook unpacks to over the limit of {_MOST_WORKBOOK_BYTES:,} bytes"
            raise InputError(path, None, cause, "Save the items by themselves.")
        with warnings.catch_warnings(action="ignore"):  # It warns of styles that it does not know.
            workbook = openpyxl.load_workbook(file, data_only=True)
        return {sheet.title: _sheet_rows(path, sheet) for sheet in workbook.worksheets}


def _sheet_rows(path: Path, sheet: Any) -> list[_NumberedRow]:
    """Return the number and the cells, as strings, of each row of a sheet that is not empty.

    A cell that is merged over several rows is repeated in each of them that holds anything else.
    """
    _check_size(path, sheet.max_row * sheet.max_column)
    grid = [list(map(_cell_text, row)) for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            if any(row):
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return [(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _cell_text(cell: Any) -> str:
    """Return a cell's value as a string, much as Excel shows it, such as "007", "5%" or "TRUE"."""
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


def _read_parquet(path: Path, is_kept: Callable[[str], bool], is_limited: bool) -> pd.DataFrame:
    """Return the columns of a Parquet file whose names pass `is_kept`, with their Arrow types."""
    with _reporting_damage(path, "Parquet"), pq.ParquetFile(path) as file:
        # pandas stores an index that has no name as such a column.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        if is_limited:
            _check_size(path, file.metadata.num_rows * len(names))
        table = file.read(list(filter(is_kept, names)))
        return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


@contextmanager
def _reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's failure inside the block into an InputError: `path` is no valid `kind`."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many kinds of error.
        cause = f"it cannot be read as {kind} ({error})"
        raise InputError(path, None, cause, "Save it again, without a password.") from None
