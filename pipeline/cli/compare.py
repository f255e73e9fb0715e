"""The command that compares trained models."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--on", type=PATH, help="A corpus, as for corpus.source; else the project's.")
@click.option(
    "--split",
    type=options.SPLIT,
    help="The default is a named test split, else all documents. Only train scores what a model "
    "learned.",
)
@click.option("--particles", type=int, help="Of the filter. Default: 64, or the report's.")
@click.option("--out", type=PATH, help="Write every measure per genre, as .csv or .parquet.")
@options.device
@options.force
@options.as_json
def compare(
    models: tuple[str, ...], out: Path | None, force: bool, as_json: bool, **given: Any
) -> None:
    """Give the report's measures for model folders on any corpus, each against the first."""
    from pipeline.api import comparing
    from pipeline.inference.runtime import tune_process
    from pipeline.report.comparison import flat_figures, for_terminal
    from pipeline.report.row_files import check_targets, write_frame

    check_targets([out] if out else [], force)
    tune_process(None)
    table = comparing.compare(models, **given)
    if out:
        write_frame(table, out)
    if as_json:
        click.echo(json.dumps(flat_figures(table)))
        return
    say(for_terminal(table))
    say(
        "\nSigned figures are paired differences to the first comparable model. Brackets "
        "are bootstrap\nintervals over three or more documents, and leave out the luck of training."
    )


COMMANDS = (compare,)
