"""Rows of cells, as every kind of table gives them, and which of them is the header."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import InputError, UserError
from pipeline.corpus.readers import limits

ROWS_ABOVE_A_HEADER = 30


class Row(NamedTuple):
    line: int
    cells: list[str]


def name_key(name: object) -> str:
    return str(name).strip().casefold()


def header_at(rows: Sequence[Row], wanted: Sequence[str]) -> int | None:
    """The first row that fits, unless that is a title which is spelled like a column."""
    found = None
    for index, (_, cells) in enumerate(rows[:ROWS_ABOVE_A_HEADER]):
        fits, is_wide = set(map(name_key, wanted)) <= set(map(name_key, cells)), any(cells[1:])
        if fits and is_wide:
            return index
        if found is not None and is_wide:
            break
        found = index if fits and found is None else found
    return found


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
