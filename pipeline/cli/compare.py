"""The command that compares trained models."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.terminal import say

_path = click.Path(path_type=Path)


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--on", type=_path, help="A corpus, as for corpus.source; else the project's.")
@click.option(
    "--split",
    type=click.Choice(["train", "dev", "test", "all"]),
    help="The default is a named test split, else all documents.",
)
@click.option("--particles", type=int, help="Of the filter; else evaluate.particles.")
@click.option("--out", type=_path, help="Write every measure per genre, as .csv or .parquet.")
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def compare(
    models: tuple[str, ...], out: Path | None, force: bool, as_json: bool, **options: Any
) -> None:
    """Give the report's measures for model folders on any corpus, each against the first."""
    from pipeline.api import comparing as compare_api
    from pipeline.inference.runtime import tune_process
    from pipeline.project.template import params_anywhere
    from pipeline.report.row_files import check_targets, write_frame
    from pipeline.scoring.comparison import flat_figures, for_terminal

    check_targets([out] if out else [], force)
    tune_process(params_anywhere().evaluate.threads)
    table = compare_api.compare(models, **options)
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
