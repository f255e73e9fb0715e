"""What several commands share."""

import re
from typing import TYPE_CHECKING

import click

from pipeline import layout

if TYPE_CHECKING:
    from pipeline.config import Params

SEED = click.IntRange(0, 2**32 - 1)
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def terminal_safe(text: str) -> str:
    """A corpus may hold escape codes; they are shown, not obeyed."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str, err: bool = False) -> None:
    click.echo(terminal_safe(text), err=err)


def project_params() -> "Params":
    from pipeline.config import load_params

    return load_params(layout.PARAMS)
