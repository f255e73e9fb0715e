"""A table of items, as spreadsheets save it. The header is the row that has the wanted columns."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.corpus.readers.other_files import describe_binary
from pipeline.corpus.readers.text import binary_type
from pipeline.inputs.file_kinds import header_if_table, require_no_markup
from pipeline.inputs.tables.delimited import read_delimited
from pipeline.inputs.tables.rows import Row, check_size, header_at, name_key, naming_damage
from pipeline.inputs.tables.workbooks import read_sheets

_MOST_NAMES_SHOWN = 20


def listed(names: Iterable[object]) -> str:
    shown = [quoted(name) for name in names if str(name).strip()]
    return ", ".join(shown[:_MOST_NAMES_SHOWN] + ["..."] * (len(shown) > _MOST_NAMES_SHOWN))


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
        return list(_parquet(path))
    if kind == "excel":
        rows = [row.cells for sheet in read_sheets(path).values() for row in sheet[:4]]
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
    sheets = read_sheets(path) if kind else {"": read_delimited(path, wanted)}
    starts = {name: header_at(rows, wanted) for name, rows in sheets.items()}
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


def _frame(path: Path, rows: list[Row]) -> pd.DataFrame:
    header, body = rows[0].cells, [row for row in rows[1:] if "".join(row.cells).strip()]
    check_size(path, len(header) * len(body))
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


def _parquet(path: Path) -> pd.DataFrame:
    with naming_damage(path, "Parquet"), pq.ParquetFile(path) as file:
        check_size(path, file.metadata.num_rows * file.metadata.num_columns)
        table = file.read().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return table.loc[:, ~table.columns.str.startswith("__index_level_")]
