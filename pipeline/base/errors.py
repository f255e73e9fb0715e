"""Failures that are the user's to fix. The command line prints them without a traceback."""

from pathlib import Path


class UserError(Exception):
    """Its message names the cause and, where there is one, the way out."""

    exit_code = 1


class CorpusUnavailableError(UserError):
    """No cache, mirror or origin has the corpus. The Makefile reacts to this exit code."""

    exit_code = 69  # EX_UNAVAILABLE


class InputError(UserError):
    """A fault in an input file. `line` counts from 1 and is None for a whole-file cause."""

    def __init__(self, path: Path, line: int | None, cause: str, way_out: str) -> None:
        self.path, self.line, self.cause, self.way_out = path, line, cause, way_out
        place = f"{path}:{line}" if line else str(path)
        super().__init__(f"{place}: {cause}. {way_out}")


def quoted(text: object) -> str:
    """A short, escaped excerpt of a user's text for a message."""
    shown = repr(text)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def called(name: str | int) -> str:
    """A text, as a message names it. An item has a number."""
    return f"item {name}" if isinstance(name, int) else quoted(name)
