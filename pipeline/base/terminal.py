"""Printing, and showing progress."""

import io
import re
import sys
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tqdm import tqdm

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def terminal_safe(text: str) -> str:
    """A corpus may hold escape codes; they are shown, not obeyed."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def print_any_character() -> None:
    """Make redirected output UTF-8, since Windows would take a code page with few letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def say(text: str, err: bool = False) -> None:
    click.echo(terminal_safe(text), err=err)


def progress(total: int | None, doing: str = "Scoring") -> "tqdm[Any]":
    """Silent for short work, and sparing in a log file."""
    from tqdm import tqdm

    pause = 0.2 if sys.stderr.isatty() else 10
    shape = doing + " {percentage:3.0f}% |{bar}| {elapsed}, {remaining} to go"
    if total is None:
        shape = doing + ": {n:,} words in {elapsed}"
    return tqdm(total=total, delay=3, mininterval=pause, bar_format=shape, leave=False)
