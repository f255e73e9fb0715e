"""Which row of a table is its header, and the table below it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.corpus.readers import limits

Row = tuple[int, list[str]]  # its line, and its cells
Sheet = tuple[list[str], Iterable[Row]]  # a header, and the rows below it

ROWS_ABOVE_A_HEADER = 30
_MOST_NAMES_SHOWN = 20


def name_key(name: object) -> str:
    return str(name).strip().casefold()


def listed(names: Iterable[object]) -> str:
    shown = [quoted(name) for name in names if str(name).strip()]
    return ", ".join(shown[:_MOST_NAMES_SHOWN] + ["..."] * (len(shown) > _MOST_NAMES_SHOWN))


def header_at(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """The first row that fits, unless that is a title which is spelled like a column."""
    found = None
    for index, cells in enumerate(rows[:ROWS_ABOVE_A_HEADER]):
        fits, is_wide = set(map(name_key, wanted)) <= set(map(name_key, cells)), any(cells[1:])
        if fits and is_wide:
            return index
        if found is not None and is_wide:
            break
        found = index if fits and found is None else found
    return found


def fitted_rows(path: Path, header: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that hold anything, each as wide as the header."""
    width = len(header)
    for line, cells in rows:
        if "".join(cells[width:]).strip():
            cause = f"the row has more cells than the header's {width}"
            raise InputError(path, line, cause, "Put quotes around a text that has the separator.")
        cells = cells[:width] + [""] * (width - len(cells))
        if cells == header:
            raise InputError(path, line, "this row repeats the header", "Delete it.")
        if "".join(cells).strip():
            yield line, cells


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
