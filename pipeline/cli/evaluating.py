"""The commands that evaluate models on a corpus or a task, or fit their referent weights."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.files import check_targets, require_outside
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH, deliver, given_paths


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--on", type=PATH, help="The corpus to score. Default: the project's.")
@click.option(
    "--split",
    type=options.SPLIT,
    help="The default is a named test split, else all documents. Only train scores what a model "
    "learned.",
)
@click.option(
    "--particles",
    type=int,
    help="Guesses at the mentions that the filter follows. Default: 64, or the report's.",
)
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
    **arguments: Any,
) -> None:
    """Give the report's measures for models on any corpus.

    Each MODEL is a folder, and is compared with the first.
    """
    from pipeline.api import evaluating
    from pipeline.inference.runtime import tune_process
    from pipeline.report.comparison import figures_by_model, for_terminal

    check_targets(given_paths(out), force)
    options.reserve(force, out)
    tune_process(None)
    table = evaluating.compare(models, **arguments)
    deliver(table, out, provenance)
    record = table.attrs if provenance else {}
    if as_json:
        click.echo(json.dumps(figures_by_model(table) | record))
        return
    say(for_terminal(table))
    say(
        "\nSigned figures are paired differences to the first comparable model. Brackets "
        "are bootstrap\nintervals over three or more documents, and leave out the luck of training."
    )
    if record:
        say(json.dumps(record))


@click.command()
@click.argument("name")
@click.argument("model")
@click.option("--limit", type=click.IntRange(1), help="A quick look at this many items.")
@click.option(
    "--on", type=PATH, help="The corpus, for a task that uses one. Default: the project's."
)
@click.option("--split", type=options.SPLIT, help="The split of that corpus.")
@click.option("--times", type=PATH, help="For reading-times: your own table.")
@click.option(
    "--item-column", metavar="NAME", help="Its column that names each word's text. Default: item."
)
@click.option(
    "--zone-column", metavar="NAME", help="Its column that numbers the words. Default: zone."
)
@click.option("--word-column", metavar="NAME", help="Its column of words. Default: word.")
@click.option("--time-column", metavar="NAME", help="Its column of times. Default: RT.")
@click.option(
    "--frequency-column", metavar="NAME", help="Its column of word frequencies. Default: frequency."
)
@click.option(
    "--resolver",
    type=PATH,
    help="For reading-times: it finds mentions, whose referents are then tested too.",
)
@options.referent_weights
@options.device
@options.provenance
@options.as_json
def task(name: str, model: str, as_json: bool, provenance: bool, **arguments: Any) -> None:
    """Test a model on a task, such as predicting reading times.

    NAME is referents, inscript, mention-generation, sentence-selection, lambada,
    implicit-causality, reading-times, or one of your own. MODEL is a folder or hf:NAME.
    """
    from pipeline.api import evaluating
    from pipeline.inference.runtime import tune_process
    from pipeline.measures.frame import flat_figures

    tune_process(None)
    table = evaluating.task(name, model, **arguments)
    record = table.attrs if provenance else {}
    if as_json:
        click.echo(json.dumps(flat_figures(table) | record))
        return
    for measure, value, low, high, baseline, baseline_value in table.itertuples(index=False):
        # Without an interval the bounds are NaN, which fails any comparison.
        interval = f"[{low:.4g}, {high:.4g}]" if low <= high else ""
        say(f"{measure:<24}{value:>9.4g} {interval:<20} {baseline}: {baseline_value:.4g}")
    if record:
        say(json.dumps(record))


@click.command("fit-referents")
@click.argument("model")
@click.option("--on", type=PATH, required=True, help="An annotated English corpus.")
@click.option("--out", type=PATH, required=True, help="A .json file, for --referent-weights.")
@click.option("--split", type=options.SPLIT, help="Default: a named training split, else all.")
@click.option("--limit", type=click.IntRange(1), help="Fit on this many evenly spaced documents.")
@click.option("--widen-heads", is_flag=True, help="The corpus marks only each phrase's head.")
@click.option("--new-bias", type=float, default=0.0, help="Add it to the log odds of a new entity.")
@options.device
@options.force
def fit_referents(model: str, out: Path, device: Any, force: bool, **arguments: Any) -> None:
    """Fit referent prediction to a corpus's way of annotating.

    MODEL is hf:NAME. The weights then serve any such model.
    """
    import pipeline
    from pipeline.inference.runtime import tune_process

    check_targets([out], force, [".json"], arguments["on"])
    require_outside(out, arguments["on"])
    options.reserve(force, out)
    tune_process(None)
    weights = pipeline.fit_referents(pipeline.load_model(model, device), out=out, **arguments)
    say(f"Wrote {len(weights)} weights to {out}.")


COMMANDS = (compare, task, fit_referents)
