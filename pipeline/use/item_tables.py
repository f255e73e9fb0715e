"""A table of items, as spreadsheets save it. The header is the row that has the wanted columns."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from pipeline.corpus.readers import limits
from pipeline.corpus.readers.other_files import describe_binary
from pipeline.corpus.readers.text import binary_type
from pipeline.errors import InputError, UserError, quoted
from pipeline.use.file_kinds import (
    SEPARATORS,
    header_if_table,
    read_whole,
    require_no_markup,
    too_large,
)

_ROWS_ABOVE_A_HEADER = 30
_MOST_NAMES_SHOWN = 20
_TAB_FIELD = r'(?:"(?:[^"\t]|"")*+"|[^"\t\r\n]*+)'
_QUOTED_AS_SPREADSHEETS_DO = re.compile(rf"{_TAB_FIELD}(?:[\t\r\n]{_TAB_FIELD})*+")


class Row(NamedTuple):
    line: int
    cells: list[str]


def _key(name: object) -> str:
    return str(name).strip().casefold()


def listed(names: Iterable[object]) -> str:
    shown = [quoted(name) for name in names if str(name).strip()]
    return ", ".join(shown[:_MOST_NAMES_SHOWN] + ["..."] * (len(shown) > _MOST_NAMES_SHOWN))


def find_column(table: pd.DataFrame, name: str) -> Any:
    """The column of that name; failing that, the one that differs in case or outer blanks."""
    found = [each for each in table.columns if each == name]
    found = found or [each for each in table.columns if _key(each) == _key(name)]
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
        return list(_parquet(path))
    if kind == "excel":
        rows = [row.cells for sheet in _sheets(path).values() for row in sheet[:4]]
        return max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    return None if kind else header_if_table(path)


def read_table(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """Parquet keeps its types. Every cell of any other table is text, so "007" stays "007"."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. A table of items is one file.")
    kind = _kind(path)
    if kind == "parquet":
        return _parquet(path)
    if kind not in (None, "excel"):
        cause = f"this looks like {describe_binary(path, kind or '')}"
        raise InputError(path, None, cause, "Save the table as CSV, TSV, .xlsx or Parquet.")
    if kind is None:
        require_no_markup(path)
    sheets = _sheets(path) if kind else {"": _delimited(path, wanted)}
    starts = {name: _header_at(rows, wanted) for name, rows in sheets.items()}
    tables = {name: sheets[name][start:] for name, start in starts.items() if start is not None}
    if not tables:
        cause = f"no row has the column(s) {listed(wanted)}"
        header = columns_if_table(path)
        way_out = f"Its columns are {listed(header)}." if header else "A table needs a header."
        raise InputError(path, None, cause, way_out)
    if len(tables) > 1:
        cause = f"the sheets {listed(tables)} all have these columns"
        raise InputError(path, None, cause, "Save the one that you mean by itself.")
    return _frame(path, *tables.values())


def _header_at(rows: Sequence[Row], wanted: Sequence[str]) -> int | None:
    """A title may be spelled like a column, so the fullest of the fitting rows wins."""
    fitting = [
        (-sum(map(bool, row.cells)), index)
        for index, row in enumerate(rows[:_ROWS_ABOVE_A_HEADER])
        if set(map(_key, wanted)) <= set(map(_key, row.cells))
    ]
    return min(fitting)[1] if fitting else None


def _frame(path: Path, rows: list[Row]) -> pd.DataFrame:
    header, body = rows[0].cells, [row for row in rows[1:] if "".join(row.cells).strip()]
    _check_size(path, len(header) * len(body))
    for line, cells in body:
        if "".join(cells[len(header) :]).strip():
            cause = f"the row has more cells than the header's {len(header)}"
            raise InputError(path, line, cause, "Put quotes around a text that has the separator.")
        if cells == header:
            raise InputError(path, line, "this row repeats the header", "Delete it.")
    padded = [(cells + [""] * len(header))[: len(header)] for _, cells in body]
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    table = pd.DataFrame(padded, columns=names, dtype=str)
    is_blank = table.eq("").all().to_numpy() & [not name.strip() for name in header]
    return table.loc[:, ~is_blank]


def _check_size(path: Path, cells: int) -> None:
    if cells > limits.MAX_TABLE_CELLS:
        cause = f"the table is over the limit of {limits.MAX_TABLE_CELLS:,} cells"
        raise InputError(path, None, cause, "Score it in parts.")


def _delimited(path: Path, wanted: Sequence[str]) -> list[Row]:
    """The separator is the one under which the header has most columns."""
    text = read_whole(path)
    first_lines = re.split(r"\r\n?|\n", text, maxsplit=_ROWS_ABOVE_A_HEADER)[:_ROWS_ABOVE_A_HEADER]
    headers = []
    for separator in SEPARATORS:
        cut = [next(csv.reader([line[:10_000]], delimiter=separator), []) for line in first_lines]
        if (index := _header_at([Row(0, cells) for cells in cut], wanted)) is not None:
            headers.append((-len(cut[index]), index, separator, cut[index]))
    if not headers:
        return []
    _, above, separator, header = min(headers)
    separator = separator if len(header) > 1 else "\t"  # in one column, a comma is text
    lines = io.StringIO(text, newline="").readlines()[above:]
    # Scripts write tab-separated text with its quotes as they are, and spreadsheets double them.
    is_raw = separator == "\t" and not _QUOTED_AS_SPREADSHEETS_DO.fullmatch("".join(lines))
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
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
    return rows


@contextmanager
def _naming_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many kinds
        cause = f"it cannot be read as {kind} ({error})"
        raise InputError(path, None, cause, "Save it again, without a password.") from None


def _parquet(path: Path) -> pd.DataFrame:
    with _naming_damage(path, "Parquet"), pq.ParquetFile(path) as file:
        _check_size(path, file.metadata.num_rows * file.metadata.num_columns)
        table = file.read().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return table.loc[:, ~table.columns.str.startswith("__index_level_")]


def _sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    cells = characters = 0
    with _naming_damage(path, "an Excel workbook"), path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = sheets[sheet.title] = []
            for line, row in enumerate(sheet.iter_rows(), 1):
                shown = list(map(_shown, row))
                _check_size(path, cells := cells + len(shown))
                if (characters := characters + sum(map(len, shown))) > limits.MAX_TEXT_CHARACTERS:
                    raise too_large(path)
                if any(shown):
                    rows.append(Row(line, shown))
            width = max((len(row.cells) for row in rows), default=0)
            _check_size(path, width * len(rows))
            for row in rows:
                row.cells.extend([""] * (width - len(row.cells)))
    return sheets


def _shown(cell: Any) -> str:
    """A cell as text. A whole number keeps the zeros that its format gives it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0:
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return f"{int(value):0{digits}}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
