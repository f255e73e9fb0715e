"""The options that several commands share."""

from pathlib import Path

import click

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
