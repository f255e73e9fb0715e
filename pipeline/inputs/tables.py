"""A table of items, as spreadsheets save it. The header is the row that has the wanted columns."""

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
from pipeline.corpus.readers.formats import describe_binary, describe_markup
from pipeline.corpus.readers.text import binary_type
from pipeline.inputs.file_kinds import SEPARATORS, header_if_table, read_whole

# MERGED: Which row of a table is its header, and the table below it.
NumberedRow = tuple[int, list[str]]  # its line, and its cells
Sheet = tuple[list[str], Iterable[NumberedRow]]  # a header, and the rows below it

ROWS_ABOVE_A_HEADER = 30
_MOST_NAMES_SHOWN = 20


def name_key(name: object) -> str:
    return str(name).strip().casefold()


def listed(names: Iterable[object]) -> str:
    shown = [quoted(name) for name in names if str(name).strip()]
    return ", ".join(shown[:_MOST_NAMES_SHOWN] + ["..."] * (len(shown) > _MOST_NAMES_SHOWN))


def header_at(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """The first row that fits, unless that is a title which is spelled like a column."""
    found = None
    for index, cells in enumerate(rows[:ROWS_ABOVE_A_HEADER]):
        fits, is_wide = set(map(name_key, wanted)) <= set(map(name_key, cells)), any(cells[1:])
        if fits and is_wide:
            return index
        if found is not None and is_wide:
            break
        found = index if fits and found is None else found
    return found


def fitted_rows(
    path: Path, header: list[str], rows: Iterable[NumberedRow]
) -> Iterator[NumberedRow]:
    """The rows that hold anything, each as wide as the header."""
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


def check_size(path: Path, cells: int) -> None:
    if cells > limits.MAX_TABLE_CELLS:
        cause = f"the table is over the limit of {limits.MAX_TABLE_CELLS:,} cells"
        raise InputError(path, None, cause, "Score it in parts.")


@contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many kinds
        cause = f"it cannot be read as {kind} ({error})"
        raise InputError(path, None, cause, "Save it again, without a password.") from None


# MERGED: CSV and its kin, as spreadsheets, R and scripts write them. The csv module reads each
# dialect.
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
    body: Iterable[NumberedRow] = chain(sample, rows)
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


def _rows(path: Path, text: str, above: int, dialect: dict[str, Any]) -> Iterator[NumberedRow]:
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


def _with_decimal_points(rows: Iterable[NumberedRow], kept: set[int]) -> Iterator[NumberedRow]:
    """Semicolons go with decimal commas, which R would take for labels in the table we write."""
    for line, cells in rows:
        numbers = (i for i, cell in enumerate(cells) if _DECIMAL_COMMA.fullmatch(cell))
        changed = set(numbers) - kept
        yield line, [c.replace(",", ".") if i in changed else c for i, c in enumerate(cells)]


def _without_missing(rows: Iterable[NumberedRow], places: set[int]) -> Iterator[NumberedRow]:
    """R quotes all text, so its bare NA is a missing value."""
    for line, cells in rows:
        yield line, ["" if cell == "NA" and i in places else cell for i, cell in enumerate(cells)]


# MERGED: The sheets of an Excel workbook, with each cell as text.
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
        raise InputError(path, None, cause, remedies={"sheet": "names the one to read"})
    return next(iter(tables.values()), None)


def read_sheets(path: Path) -> dict[str, list[NumberedRow]]:
    import openpyxl

    with naming_damage(path, "an Excel workbook"), path.open("rb") as file:
        if sum(part.file_size for part in ZipFile(file).infolist()) > _MOST_UNPACKED_BYTES:
            cause = f"the workbook unpacks to over the limit of {_MOST_UNPACKED_BYTES:,} bytes"
            raise InputError(path, None, cause, "Save the items by themselves.")
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            workbook = openpyxl.load_workbook(file, data_only=True)
        return {sheet.title: _sheet_rows(path, sheet) for sheet in workbook.worksheets}


def _sheet_rows(path: Path, sheet: Any) -> list[NumberedRow]:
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


_MISSING_VALUES = ("NA", "NaN", "<NA>", "#N/A", "#REF!", "#VALUE!", "#NAME?")


def find_column(table: pd.DataFrame, name: str) -> Any:
    """The column of that name; failing that, the one that differs in case or outer blanks."""
    found = [each for each in table.columns if each == name]
    found = found or [each for each in table.columns if name_key(each) == name_key(name)]
    if len(found) != 1:
        fault = f"{len(found)} columns" if found else "no column"
        raise UserError(f"The table has {fault} {quoted(name)}. It has {listed(table.columns)}.")
    return found[0]


def _kind(path: Path) -> str | None:
    """`parquet`, `excel`, another binary file's MIME type, or None for text."""
    if not (mime_type := binary_type(path)):
        return None
    if "parquet" in mime_type or path.suffix.lower() == ".parquet":
        return "parquet"
    is_excel = "spreadsheetml" in mime_type or path.suffix.lower() in (".xlsx", ".xlsm")
    return "excel" if is_excel else mime_type


def columns_if_table(path: Path) -> list[str] | None:
    kind = _kind(path)
    if kind == "parquet":
        with naming_damage(path, "Parquet"):
            return list(pq.read_schema(path).names)
    if kind == "excel":
        rows = [cells for sheet in read_sheets(path).values() for _, cells in sheet[:4]]
        return max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    return None if kind else header_if_table(path)


def read_table(
    path: Path,
    wanted: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    only: Sequence[str] | None = None,
    texts: Sequence[str] = (),
) -> pd.DataFrame:
    """Parquet keeps its types. Every cell of any other table is text, so "007" stays "007".

    With `only`, other columns than those and the `wanted` are left out, and any size is read.
    In the columns `texts`, an NA that could be a word or a missing value is refused.
    """
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. A table of items is one file.")

    def is_kept(name: str) -> bool:
        return only is None or name_key(name) in map(name_key, [*wanted, *only])

    kind = _kind(path)
    if sheet is not None and kind != "excel":
        raise InputError(path, None, "this is no Excel workbook", f"Leave out {option('sheet')}.")
    found = None
    if kind == "parquet":
        if header_at([columns_if_table(path) or []], wanted) is not None:
            return _parquet(path, is_kept, is_limited=only is None)
    elif kind == "excel":
        found = read_workbook(path, wanted, sheet)
    elif other := describe_binary(path, kind) if kind else describe_markup(path):
        way_out = "Save the table as CSV, TSV, .xlsx or Parquet."
        raise InputError(path, None, f"this looks like {other}", way_out)
    else:
        text = read_whole(path, None if only is None else math.inf, encoding)
        found = read_delimited(path, text, wanted)
    if found is None:
        columns = columns_if_table(path)
        way_out = f"Its columns are {listed(columns)}." if columns else "A table needs a header."
        raise InputError(path, None, f"no row has the column(s) {listed(wanted)}", way_out)
    header, rows = found
    keeps, kept = list(map(is_kept, header)), {}
    for line, cells in fitted_rows(path, header, rows):
        kept[line] = tuple(compress(cells, keeps))
        check_size(path, len(kept) * len(header) * (only is None))
    names = [name.strip() for name in compress(header, keeps)]
    table = pd.DataFrame(list(kept.values()), list(kept), names, dtype=str)
    is_blank = table.eq("").all().to_numpy() & (table.columns == "")
    table.columns = [name or f"column_{number}" for number, name in enumerate(table.columns, 1)]
    for name, column in table.items():
        if (
            name_key(name) in map(name_key, texts)
            and (unclear := column.isin(_MISSING_VALUES)).any()
        ):
            cause = f"{column[unclear].iloc[0]} in {quoted(name)} may be a word or a missing value"
            way_out = f"Empty the cell, or give {option('plain', True)} if it is a word."
            raise InputError(path, unclear.idxmax(), cause, way_out)
    return table.loc[:, ~is_blank].replace(QUOTED_NA, "NA").reset_index(drop=True)


def _parquet(path: Path, is_kept: Callable[[str], bool], is_limited: bool) -> pd.DataFrame:
    with naming_damage(path, "Parquet"), pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_size(path, file.metadata.num_rows * len(names) * is_limited)
        table = file.read(list(filter(is_kept, names)))
        return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
