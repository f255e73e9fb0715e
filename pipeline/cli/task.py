"""The command that sets a model a task."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.terminal import say

_path = click.Path(path_type=Path)


@click.command()
@click.argument("name")
@click.argument("model")
@click.option("--limit", type=click.IntRange(1), help="A quick look at this many items.")
@click.option("--on", type=_path, help="For the tasks on a corpus: which; else corpus.source.")
@click.option("--split", type=click.Choice(["train", "dev", "test", "all"]), help="Of that corpus.")
@click.option("--times", type=_path, help="For reading-times: your own table.")
@click.option("--resolver", type=_path, help="For reading-times: finds mentions, for referents.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def task(name: str, model: str, as_json: bool, **options: Any) -> None:
    """Test MODEL, a folder or hf:NAME, on a file of pipeline/tasks.

    NAME is inscript, mention-generation, sentence-selection, lambada, implicit-causality,
    reading-times, or one of your own.
    """
    from pipeline.api import tasks as task_api
    from pipeline.inference.runtime import tune_process
    from pipeline.project.template import params_anywhere
    from pipeline.tasks._running import flat_figures

    tune_process(params_anywhere().evaluate.threads)
    table = task_api.task(name, model, **options)
    if as_json:
        click.echo(json.dumps(flat_figures(table)))
        return
    for measure, value, low, high, baseline, its_value in table.itertuples(index=False):
        interval = f"[{low:.4g}, {high:.4g}]" if low <= high else ""
        say(f"{measure:<22}{value:>9.4g} {interval:<20} {baseline}: {its_value:.4g}")


COMMANDS = (task,)
