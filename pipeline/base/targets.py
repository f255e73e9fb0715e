"""Checking where a command is to write."""

from collections.abc import Collection
from pathlib import Path

from pipeline.base.errors import UserError

TABLE_SUFFIXES = (".csv", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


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


def require_outside(out: Path, source: Path) -> None:
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )
