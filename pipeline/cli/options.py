"""The options that several commands share, and the reserving of their outputs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pipeline.base.files import reserved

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


def reserve(overwrite: bool, *outputs: Path | None) -> None:
    """Reserve the outputs that were given until the running command ends."""
    for path in filter(None, outputs):
        click.get_current_context().with_resource(reserved(path, overwrite))


# MERGED: The command line's forms of `InputOptions`.
def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


for_tables = _together(
    click.option(
        "--text-column",
        multiple=True,
        metavar="NAME",
        help="The input is a table, with an item's text in this column. Repeat it for regions.",
    ),
    click.option(
        "--item-column",
        multiple=True,
        metavar="NAME",
        help="Rows that agree in this column are one item, as with a word a row. May be repeated.",
    ),
    click.option("--order-column", metavar="NAME", help="It numbers the rows within an item."),
    click.option("--sheet", metavar="NAME", help="The table's sheet in an Excel workbook."),
    click.option(
        "--chunk-mark",
        metavar="MARK",
        help="It divides items into chunks, which become regions. _ joins words instead.",
    ),
)
for_text = _together(
    click.option("--lines", is_flag=True, help="Each line of the file is an item."),
    click.option("--plain", is_flag=True, help="Take the input as it stands, unchecked."),
    click.option("--as-written", is_flag=True, help="Layout and typography reach the model."),
    click.option("--encoding", metavar="NAME", help="Such as cp1250. Default: detected."),
)
tokenized = click.option(
    "--tokenized", is_flag=True, help="INPUT has a sentence a line and blanks between words."
)
marked = click.option("--marked", is_flag=True, help="INPUT marks its mentions, as in [Mary]1.")
