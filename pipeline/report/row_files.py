"""Scores as a table file, or as coloured text for a terminal."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TextIO

import click
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.base.errors import UserError
from pipeline.base.files import atomic_file
from pipeline.corpus.tables import VERSION_METADATA

TABLE_SUFFIXES = (".csv", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
# Where a spreadsheet would start a formula, even if it splits at semicolons or tabs. A number, a
# dash and a mark by itself are safe.
_FORMULA = re.compile(
    r'(?:^|(?<=[;\t]))(?=[\s"]*+[-+=@]\s*+\S)(?![-+]\d[\d.,]*+(e[-+]?\d+)?$|-++$)'
)
# A user's own columns have labels such as "+animate", which must still match their other files.
_LABEL = re.compile(r"[-+][^\W\d]++([ ,/+-]++[^\W\d]++)*+")
_OUR_TEXT = re.compile(
    r"(scored_)?(document|word|text|entity|mention|continuation|top_\d+|name|other_names)_*"
)
_BANDS = ((4, "green"), (8, None), (12, "yellow"), (float("inf"), "red"))  # up to this many bits


def check_targets(
    paths: list[Path],
    overwrite: bool,
    suffixes: Collection[str] = TABLE_SUFFIXES,
    source: Path | None = None,
) -> None:
    """Before any work, so that none is lost."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("Two of the outputs are the same file.")
    for path in paths:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UserError(f"{path}: give a file whose name ends in {' or '.join(suffixes)}.")
        if source and source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"{path} is the input. Write to another file.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another name, or --force to overwrite it.")


def our_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Under whichever name it got beside a user's columns, which come first."""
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
    return _FORMULA.sub("'", cell)


def coloured_lines(words: pd.DataFrame, safe: Callable[[str], str]) -> Iterator[str]:
    """A line per sentence. `safe` disarms escape codes in the text itself."""
    names = ("document", "sentence", "word", "unknown", "surprisal")
    rows = pd.DataFrame({name: our_column(words, name) for name in names}).dropna()
    documents = rows.groupby("document", sort=False)
    for name, document in documents:
        if documents.ngroups > 1:
            yield click.style(f"# {safe(str(name))}", bold=True)
        for _, sentence in document.groupby("sentence"):
            yield " ".join(
                _styled(safe(row.word), row.surprisal, row.unknown) for row in sentence.itertuples()
            )


def _styled(word: str, bits: float, unknown: bool) -> str:
    if unknown:
        return click.style(word, fg="magenta", underline=True)
    return click.style(word, fg=next(colour for limit, colour in _BANDS if bits <= limit))


def colour_key() -> str:
    labels = (f"up to {limit}" if limit < float("inf") else "more" for limit, _ in _BANDS)
    bands = (
        click.style(label, fg=colour) for label, (_, colour) in zip(labels, _BANDS, strict=True)
    )
    return f"Surprisal in bits: {', '.join(bands)}; {_styled('unknown', 0, True)}"


def require_outside(out: Path, source: Path) -> None:
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )
