"""The command that sets a model a task."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.files import check_targets
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH


# MERGED: The command that compares trained models.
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
    from pipeline.api import evaluating
    from pipeline.inference.runtime import tune_process
    from pipeline.report.comparison import flat_figures, for_terminal
    from pipeline.report.row_files import write_frame
    from pipeline.scoring.provenance import as_columns

    check_targets([out] if out else [], force)
    options.reserve(force, out)
    tune_process(None)
    table = evaluating.compare(models, **given)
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


@click.command()
@click.argument("name")
@click.argument("model")
@click.option("--limit", type=click.IntRange(1), help="A quick look at this many items.")
@click.option("--on", type=PATH, help="For the tasks on a corpus: which; else corpus.source.")
@click.option("--split", type=options.SPLIT, help="Of that corpus.")
@click.option("--times", type=PATH, help="For reading-times: your own table.")
@click.option("--item-column", metavar="NAME", help="Of that table. Default: item.")
@click.option("--zone-column", metavar="NAME", help="Of that table. Default: zone.")
@click.option("--word-column", metavar="NAME", help="Of that table. Default: word.")
@click.option("--time-column", metavar="NAME", help="Of that table. Default: RT.")
@click.option("--frequency-column", metavar="NAME", help="Of that table. Default: frequency.")
@click.option("--resolver", type=PATH, help="For reading-times: finds mentions, for referents.")
@options.referent_weights
@options.device
@options.provenance
@options.as_json
def task(name: str, model: str, as_json: bool, provenance: bool, **given: Any) -> None:
    """Test a model on a task, such as predicting reading times.

    NAME is referents, inscript, mention-generation, sentence-selection, lambada,
    implicit-causality, reading-times, or one of your own. MODEL is a folder or hf:NAME.
    """
    from pipeline.api import evaluating
    from pipeline.inference.runtime import tune_process
    from pipeline.tasks._running import flat_figures

    tune_process(None)
    table = evaluating.task(name, model, **given)
    made = table.attrs if provenance else {}
    if as_json:
        click.echo(json.dumps(flat_figures(table) | made))
        return
    for measure, value, low, high, baseline, its_value in table.itertuples(index=False):
        interval = f"[{low:.4g}, {high:.4g}]" if low <= high else ""
        say(f"{measure:<24}{value:>9.4g} {interval:<20} {baseline}: {its_value:.4g}")
    if made:
        say(json.dumps(made))


COMMANDS = (compare, task)
