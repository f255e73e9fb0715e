"""Printing, and showing progress."""

import io
import re
import sys
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tqdm import tqdm

# This matches every control character but the newline, and surrogates, which UTF-8 cannot encode.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def say(text: str, err: bool = False) -> None:
    """Print `text` with its control characters escaped, to standard error if `err` is true."""
    click.echo(terminal_safe(text), err=err)


def terminal_safe(text: str) -> str:
    """Return `text` with each control character but the newline spelled as a backslash escape.

    A corpus may hold a terminal's escape codes, which must be shown and not obeyed.
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_any_character() -> None:
    """Set up standard output and standard error so that no character makes printing fail.

    Redirected output becomes UTF-8, since Windows would take a code page with few letters. A
    terminal keeps its encoding, and shows the characters that it lacks as backslash escapes.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def progress(total: int | None, doing: str = "Scoring") -> "tqdm[Any]":
    """Return a progress bar with the label `doing`, which appears only after three seconds.

    If `total` is None, it shows a count of words in place of a percentage.
    """
    from tqdm import tqdm

    # A log file keeps every update, so it gets few.
    seconds_between_updates = 0.2 if sys.stderr.isatty() else 10
    if total is None:
        bar_format = doing + ": {n:,} words in {elapsed}"
    else:
        bar_format = doing + " {percentage:3.0f}% |{bar}| {elapsed}, {remaining} to go"
    return tqdm(
        total=total,
        delay=3,
        mininterval=seconds_between_updates,
        bar_format=bar_format,
        leave=False,
    )
