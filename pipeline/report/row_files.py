"""Rows as a CSV or Parquet file."""

import csv
import json
import re
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.base.files import atomic_file
from pipeline.corpus.tables import VERSION_METADATA
from pipeline.report.formulas import without_formula
from pipeline.scoring.provenance import KEY

# A user's own columns have labels such as "+animate", which must still match their other files.
_LABEL = re.compile(r"[-+][^\W\d]++([ ,/+-]++[^\W\d]++)*+")
_OUR_TEXT = re.compile(
    r"(scored_)?(document|word|text|entity|mention|continuation|wording|top_\d+|name|other_names"
    r"|addressee_name)_*"
)


def is_masked(frame: pd.DataFrame) -> bool:
    """Return whether a masked model made these rows."""
    return bool(frame.attrs.get(KEY, {}).get("options", {}).get("masked"))


def measure_of(frame: pd.DataFrame) -> str:
    """Return what the rows of `score` measure, as a heading names it."""
    return "Pseudo-surprisal" if is_masked(frame) else "Surprisal"


def our_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the column under whichever name it got beside a user's columns, which come first.

    For a masked model, its pseudo-surprisal stands for the surprisal.
    """
    if is_masked(frame):
        name = name.replace("surprisal", "pseudo_surprisal")
    return frame[[each for each in frame if re.fullmatch(f"(scored_)?{name}_*", str(each))][-1]]


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Parquet keeps what made the rows in its metadata."""
    with atomic_file(path) as draft:
        if path.suffix.lower() == ".parquet":
            table = pa.Table.from_pandas(frame, preserve_index=False)
            ours = VERSION_METADATA | {
                f"entitylm.{key}".encode(): json.dumps(each).encode()
                for key, each in frame.attrs.items()
            }
            pq.write_table(table.replace_schema_metadata(table.schema.metadata | ours), draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                _write_csv(frame, file)


class _PlainLineEnds:
    """The csv module quotes a carriage return only if its own lines end in one."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, row: str) -> int:
        return self._file.write(row[:-2] + "\n")


def _write_csv(frame: pd.DataFrame, file: TextIO) -> None:
    writer = csv.writer(_PlainLineEnds(file))
    writer.writerow(_guarded(name, keeps_labels=True) for name in frame)
    for start in range(0, len(frame), 10_000):
        part = frame.iloc[start : start + 10_000].astype(object)
        columns = []
        for name, column in part.where(part.notna(), "").items():
            keeps_labels = not _OUR_TEXT.fullmatch(name)
            columns.append([_guarded(cell, keeps_labels) for cell in column.tolist()])
        writer.writerows(zip(*columns, strict=True))


def _guarded(cell: object, keeps_labels: bool) -> object:
    if not isinstance(cell, str) or (keeps_labels and _LABEL.fullmatch(cell)):
        return cell
    return without_formula(cell)
