"""Scores as a file, or as coloured text for a terminal."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.corpus.tables import VERSION_METADATA
from pipeline.errors import UserError
from pipeline.files import atomic_file

# Only text that a spreadsheet could run gets a leading quote; "-", "-5" and "@name" do not.
_FORMULA = re.compile(r"^(?=\s*(=.|[-+@].*[(|]))", re.DOTALL)
_BANDS = ((4, "green"), (8, None), (12, "yellow"), (float("inf"), "red"))  # up to this many bits


def check_targets(paths: list[Path], overwrite: bool) -> None:
    """Before any work, so that none is lost."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("--out and --mentions name the same file.")
    for path in paths:
        if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
            raise UserError(f"{path}: give a file whose name ends in .csv or .parquet.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another name, or --force to overwrite it.")


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    with atomic_file(path) as draft:
        if path.suffix.lower() == ".parquet":
            table = pa.Table.from_pandas(frame, preserve_index=False)
            pq.write_table(
                table.replace_schema_metadata(table.schema.metadata | VERSION_METADATA), draft
            )
        else:
            texts = frame.columns.intersection(["document", "word", "text", "entity"])
            guarded = {name: [_FORMULA.sub("'", cell) for cell in frame[name]] for name in texts}
            frame.assign(**guarded).to_csv(draft, index=False, lineterminator="\n")


def coloured_lines(words: pd.DataFrame, safe: Callable[[str], str]) -> Iterator[str]:
    """A line per sentence. `safe` disarms escape codes in the text itself."""
    starts = words["position"] == 0
    for _, document in words.groupby(starts.cumsum()):
        if starts.sum() > 1:
            yield click.style(f"# {safe(document['document'].iloc[0])}", bold=True)
        for _, sentence in document.groupby("sentence"):
            yield " ".join(
                click.style(
                    safe(row.word), fg=_colour(row.surprisal), underline=row.unknown or None
                )
                for row in sentence.itertuples()
            )


def _colour(bits: float) -> str | None:
    return next(colour for limit, colour in _BANDS if bits <= limit)


def colour_key() -> str:
    labels = (f"up to {limit}" if limit < float("inf") else "more" for limit, _ in _BANDS)
    bands = (
        click.style(label, fg=colour) for label, (_, colour) in zip(labels, _BANDS, strict=True)
    )
    return f"Surprisal in bits: {', '.join(bands)}; {click.style('unknown', underline=True)}"
