"""Commands beside the stages: a look at a corpus, a new project, more runs, and studies."""

import json
from pathlib import Path

import click

from pipeline import layout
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


@click.command()
@click.argument("runs", nargs=-1, required=True)
def add(runs: tuple[str, ...]) -> None:
    """Add RUNS to params.yaml: `resolver`, or any in pipeline/more_runs.yaml."""
    from pipeline.more_runs import add_runs

    added = add_runs(layout.PARAMS, runs)
    for run in dict.fromkeys(runs):
        say(f"Added {run}." if run in added else f"{layout.PARAMS} already has {run}.")
    if added:
        say("`dvc repro` trains what is new and updates the report.")


@click.command()
@click.argument("name")
@click.option("--only", multiple=True, metavar="CONDITION", help="Run just this; may be repeated.")
@click.option(
    "--jobs", type=click.IntRange(1), default=2, show_default=True, help="Conditions at once."
)
@click.option("--list", "only_list", is_flag=True, help="Print the conditions and run nothing.")
def study(name: str, only: tuple[str, ...], jobs: int, only_list: bool) -> None:
    """Run the study NAME, from pipeline/studies or a YAML file, as DVC experiments."""
    from pipeline.study.plan import load_study
    from pipeline.study.report import run_study

    planned = load_study(name)
    if only_list:
        say("\n".join(planned.conditions))
    else:
        say(f"The report is in {run_study(planned, only, jobs) / 'README.md'}")


COMMANDS = (inspect, init, add, study)
