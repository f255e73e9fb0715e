"""What several commands share: their options, and the handling of their outputs."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.base.files import reserved
from pipeline.base.terminal import say
from pipeline.inputs.options import INPUT_KEYWORDS, Columns

if TYPE_CHECKING:
    import pandas as pd

SEED = click.IntRange(0, 2**32 - 1)
PATH = click.Path(path_type=Path)
SPLIT = click.Choice(["train", "dev", "test", "all"])

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force = click.option("--force", is_flag=True, help="Overwrite files that exist.")
provenance = click.option(
    "--provenance", is_flag=True, help="Add the model, its revision, the options and our version."
)
referent_weights = click.option(
    "--referent-weights", type=PATH, help="For hf: models: a file that fit-referents wrote."
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"]),
    help="Where the model runs. The default, auto, takes CUDA if there is one.",
)


def for_input(*, without: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """Return a decorator that gives a click command the flags that say how to read its input.

    Examples are `--text-column`, `--lines` and `--encoding`. `without` names those to leave out, as
    keywords such as "text_column".
    """

    def decorate(command: Any) -> Any:
        # click lists first the option that was added last.
        for name in reversed(INPUT_KEYWORDS):
            if name not in without:
                command = _input_option(name)(command)
        return command

    return decorate


def _input_option(name: str) -> Callable[[Any], Any]:
    """Return a click decorator that adds one flag for reading input, as `--lines` for "lines"."""
    keyword, flag = INPUT_KEYWORDS[name], "--" + name.replace("_", "-")
    if keyword.type is bool:
        return click.option(flag, is_flag=True, help=keyword.help)
    if keyword.type == Columns:
        help_text = f"{keyword.help} May be repeated."
        return click.option(flag, multiple=True, metavar="NAME", help=help_text)
    return click.option(flag, metavar="MARK" if name == "chunk_mark" else "NAME", help=keyword.help)


def input_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a command's `arguments` that say how to read its input, such as `sheet`."""
    return {name: value for name, value in arguments.items() if name in INPUT_KEYWORDS}


def given_paths(*paths: Path | None) -> list[Path]:
    """Return the paths that the user gave, without the None of each option that was left out."""
    return [path for path in paths if path]


def reserve(overwrite: bool, *outputs: Path | None) -> None:
    """Keep other commands from writing to these outputs until the running command ends.

    Raise UserError if one cannot be written, or if another command has reserved it and `overwrite`
    is false.
    """
    for path in given_paths(*outputs):
        click.get_current_context().with_resource(reserved(path, overwrite))


def deliver(
    rows: "pd.DataFrame",
    out: Path | None,
    provenance: bool,
    show: Callable[["pd.DataFrame"], None] | None = None,
) -> None:
    """Write `rows` to the file `out`, or print them with `show` if `out` is None.

    With `provenance`, a record of the model and the options that made them is added: as columns in
    the file, or as a last printed line of JSON.
    """
    from pipeline.report.row_files import write_frame
    from pipeline.scoring.provenance import with_provenance_columns

    if out:
        write_frame(with_provenance_columns(rows) if provenance else rows, out)
    elif show:
        show(rows)
        if provenance:
            say(json.dumps(rows.attrs))
