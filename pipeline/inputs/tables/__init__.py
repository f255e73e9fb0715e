"""A table of items, as spreadsheets save it. The header is the row that has the wanted columns."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.corpus.readers.other_files import describe_binary, markup_of
from pipeline.corpus.readers.text import binary_type
from pipeline.inputs.file_kinds import header_if_table, read_whole
from pipeline.inputs.tables.delimited import QUOTED_NA, read_delimited
from pipeline.inputs.tables.rows import (
    check_size,
    fitted_rows,
    header_at,
    listed,
    name_key,
    naming_damage,
)
from pipeline.inputs.tables.workbooks import read_sheets, read_workbook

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
        raise InputError(path, None, "this is no Excel workbook", "Leave out --sheet.")
    found = None
    if kind == "parquet":
        if header_at([columns_if_table(path) or []], wanted) is not None:
            return _parquet(path, is_kept, is_limited=only is None)
    elif kind == "excel":
        found = read_workbook(path, wanted, sheet)
    elif other := describe_binary(path, kind) if kind else markup_of(path):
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
            way_out = "Empty the cell, or give --plain if it is a word."
            raise InputError(path, unclear.idxmax(), cause, way_out)
    return table.loc[:, ~is_blank].replace(QUOTED_NA, "NA").reset_index(drop=True)


def _parquet(path: Path, is_kept: Callable[[str], bool], is_limited: bool) -> pd.DataFrame:
    with naming_damage(path, "Parquet"), pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        check_size(path, file.metadata.num_rows * len(names) * is_limited)
        table = file.read(list(filter(is_kept, names)))
        return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
