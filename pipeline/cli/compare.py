"""The command that compares trained models."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.targets import check_targets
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
@options.provenance
@options.force
@options.as_json
def compare(
    models: tuple[str, ...],
    out: Path | None,
    provenance: bool,
    force: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Give the report's measures for models on any corpus.

    Each MODEL is a folder, and is compared with the first.
    """
    from pipeline.api import comparing
    from pipeline.inference.runtime import tune_process
    from pipeline.report.comparison import flat_figures, for_terminal
    from pipeline.report.row_files import write_frame
    from pipeline.scoring.provenance import as_columns

    check_targets([out] if out else [], force)
    options.reserve(force, out)
    tune_process(None)
    table = comparing.compare(models, **given)
    if out:
        write_frame(as_columns(table) if provenance else table, out)
    made = table.attrs if provenance else {}
    if as_json:
        click.echo(json.dumps(flat_figures(table) | made))
        return
    say(for_terminal(table))
    say(
        "\nSigned figures are paired differences to the first comparable model. Brackets "
        "are bootstrap\nintervals over three or more documents, and leave out the luck of training."
    )
    if made:
        say(json.dumps(made))


COMMANDS = (compare,)
