"""Checking where a command is to write."""

import glob
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.base.errors import UserError
from pipeline.base.files import must_be_new, remove_abandoned_drafts

TABLE_SUFFIXES = (".csv", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def check_targets(
    paths: list[Path],
    overwrite: bool,
    suffixes: Collection[str] = TABLE_SUFFIXES,
    source: Path | None = None,
) -> None:
    """Raise UserError if an output has the wrong kind of name, or would overwrite a file."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("Two of the outputs are the same file.")
    for path in paths:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UserError(f"{path}: give a file whose name ends in {' or '.join(suffixes)}.")
        if source and source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"{path} is the input. Write to another file.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another name, or --force to overwrite it.")


@contextmanager
def reserved(path: Path, overwrite: bool) -> Iterator[None]:
    """Keep `path` for this process while the block works out what to write there.

    It raises UserError at once if the file cannot be written, or if another command has reserved
    it. The reservation is an empty draft, so one that a killed process left is cleared away.
    """
    claim = path.with_name(f".{path.name}.claim.{os.getpid()}.partial")
    new_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            claim.touch()
        except OSError as error:
            cause = "a folder on its way is a file" if isinstance(error, FileExistsError) else None
            raise UserError(f"{path} cannot be written: {cause or error.strerror}.") from None
        if not overwrite:
            remove_abandoned_drafts(path.parent)
            claims = path.parent.glob(f".{glob.escape(path.name)}.claim.*.partial")
            if any(other != claim for other in claims):
                raise UserError(f"Another command is about to write {path}. Give another name.")
            must_be_new.add(path)
        yield
    finally:
        must_be_new.discard(path)
        with suppress(OSError):  # a folder stays if the output is in it
            claim.unlink()
            for folder in new_folders:
                folder.rmdir()


def require_outside(out: Path, source: Path) -> None:
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )
