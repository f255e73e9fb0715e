"""The options that several commands share, and the reserving of their outputs."""

from pathlib import Path

import click

from pipeline.base.targets import reserved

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
