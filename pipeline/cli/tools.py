"""Commands that are not stages."""

import json
from collections.abc import Mapping
from pathlib import Path

import click

from pipeline.cli.common import say


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the documents as JSON.")
@click.option("--stats", is_flag=True, help="Print the counts alone; with --json, the totals.")
@click.option("--allow-masked", is_flag=True, help="Read skeleton files, whose words are masked.")
def inspect(path: Path, as_json: bool, stats: bool, allow_masked: bool) -> None:
    """Show what the pipeline would read from PATH, a corpus file or folder."""
    from pipeline.corpus.inspection import Inspection
    from pipeline.project import params_anywhere

    inspection = Inspection(path, params_anywhere(), allow_masked)
    if as_json:
        click.echo(
            json.dumps(inspection.totals() if stats else {"documents": inspection.documents()})
        )
    else:
        say("\n".join(inspection.description(with_sample=not stats)))
    for fault in inspection.collector.skipped:
        say(f"Skipped {fault}", err=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--source", help="The project's corpus.source, if not the default corpus.")
def init(folder: Path, source: str | None) -> None:
    """Write a project to FOLDER in which `dvc repro` runs."""
    from pipeline.project import init_project

    init_project(folder, source)
    say(f"Wrote a project to {folder}. Run `dvc repro` there.")


def _show(results: Mapping[str, Mapping[str, float]], as_json: bool) -> None:
    from pipeline.corpus.inspection import count_table

    say(json.dumps(results, indent=2) if as_json else "\n".join(count_table(results)))


_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_runs = click.option("--run", "names", multiple=True, help="Only this run; may be repeated.")


@click.command()
@_runs
@click.option(
    "--vocabulary",
    "--vocab",
    type=click.IntRange(8),
    default=3618,
    show_default=True,
    help="Vocabulary size; the paper's is 11539.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1),
    default=7,
    show_default=True,
    help="Turns that each contender takes.",
)
@click.option(
    "--seconds", type=click.FloatRange(0), default=0.6, show_default=True, help="Length of a turn."
)
@_as_json
def bench(
    names: tuple[str, ...], vocabulary: int, rounds: int, seconds: float, as_json: bool
) -> None:
    """Time training against stock PyTorch and against the machine's limit."""
    from pipeline.bench.isolation import in_fresh_process
    from pipeline.bench.speed import measure_run
    from pipeline.project import params_anywhere
    from pipeline.training.configure import resolve_run

    params = params_anywhere()
    runs = [resolve_run(params, name) for name in names or params.runs]
    _show(
        {run.name: in_fresh_process(measure_run, run, vocabulary, rounds, seconds) for run in runs},
        as_json,
    )


COMMANDS = (inspect, init, bench)
