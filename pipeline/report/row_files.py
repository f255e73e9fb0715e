"""Writing rows of results as CSV or Parquet, and finding our columns among a user's own."""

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
from pipeline.scoring.provenance import PROVENANCE_KEY

# A user's own columns have labels such as "+animate", which must still match their other files.
_LABEL = re.compile(r"[-+][^\W\d]++([ ,/+-]++[^\W\d]++)*+")
# These columns of ours hold text from the input or a model, so all their cells are guarded.
_OUR_TEXT = re.compile(
    r"(scored_)?(document|word|text|entity|mention|continuation|wording|top_\d+|name|other_names"
    r"|addressee_name)_*"
)
_ROWS_AT_ONCE = 10_000  # Only this many rows at a time are turned into Python objects.


def _is_masked(frame: pd.DataFrame) -> bool:
    """Return whether the metadata in `frame.attrs` says that a masked language model scored it."""
    return bool(frame.attrs.get(PROVENANCE_KEY, {}).get("options", {}).get("masked"))


def measure_of(frame: pd.DataFrame) -> str:
    """Return "Surprisal" for the rows of `score`, or "Pseudo-surprisal" if the model is masked."""
    return "Pseudo-surprisal" if _is_masked(frame) else "Surprisal"


def our_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the column `name` that scoring added to `frame`, such as "surprisal".

    If the user's input had a column of that name too, the added one comes after it and is called
    `scored_NAME`, perhaps with underscores after it. For a masked language model, its
    pseudo-surprisal stands for the surprisal.
    """
    if _is_masked(frame):
        name = name.replace("surprisal", "pseudo_surprisal")
    matches = [column for column in frame if re.fullmatch(f"(scored_)?{name}_*", str(column))]
    return frame[matches[-1]]


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` to `path`, as Parquet if its suffix says so and otherwise as CSV.

    Parquet keeps the frame's `attrs`, such as its provenance, in its metadata.
    """
    with atomic_file(path) as draft:
        if path.suffix.lower() == ".parquet":
            table = pa.Table.from_pandas(frame, preserve_index=False)
            metadata = VERSION_METADATA | {
                f"entitylm.{key}".encode(): json.dumps(value).encode()
                for key, value in frame.attrs.items()
            }
            pq.write_table(table.replace_schema_metadata(table.schema.metadata | metadata), draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                _write_csv(frame, file)


class _PlainLineEnds:
    """A file for `csv.writer` that turns the CRLF at each row's end into a line feed.

    The csv module quotes a carriage return in a cell only if its own lines end in one, so we
    cannot simply ask it for line feeds.
    """

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, row: str) -> int:
        """Write `row` with a line feed for its CRLF, and return how many characters that took."""
        return self._file.write(row[:-2] + "\n")


def _write_csv(frame: pd.DataFrame, file: TextIO) -> None:
    """Write `frame` as CSV, with missing values empty and no cell that a spreadsheet would run."""
    writer = csv.writer(_PlainLineEnds(file))
    writer.writerow(_guarded(name, keeps_labels=True) for name in frame)
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE].astype(object)
        columns = []
        for name, column in part.where(part.notna(), "").items():
            keeps_labels = not _OUR_TEXT.fullmatch(name)
            columns.append([_guarded(cell, keeps_labels) for cell in column.tolist()])
        writer.writerows(zip(*columns, strict=True))


def _guarded(cell: object, keeps_labels: bool) -> object:
    """Return `cell`, with a leading apostrophe if a spreadsheet could run it as a formula.

    With `keeps_labels`, a label such as "+animate" stays as it is.
    """
    if not isinstance(cell, str) or (keeps_labels and _LABEL.fullmatch(cell)):
        return cell
    return without_formula(cell)
