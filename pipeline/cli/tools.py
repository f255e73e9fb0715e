"""The commands that manage a project: a new one, more runs, studies and its status."""

import json
from pathlib import Path

import click

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.cli import options


@click.command()
@click.argument("folder", type=options.PATH)
@click.option("--source", help="A corpus of yours, or litbank, gum, inscript or stories.")
def init(folder: Path, source: str | None) -> None:
    """Write a project to FOLDER, in which `dvc repro` runs."""
    from pipeline.project.template import init_project

    init_project(folder, source)
    say(f"Wrote a project to {folder}. Run `dvc repro` there.")


@click.command()
@click.argument("runs", nargs=-1, required=True)
def add(runs: tuple[str, ...]) -> None:
    """Add further models to params.yaml.

    RUNS are any in pipeline/more_runs.yaml, or `resolver`.
    """
    from pipeline.project.template import add_runs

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
    """Run and compare several settings as DVC experiments.

    NAME is a study in pipeline/studies, or a YAML file.
    """
    from pipeline.study.plan import load_study
    from pipeline.study.results import run_study

    planned = load_study(name)
    if only_list:
        say("\n".join(planned.conditions))
    else:
        say(f"The report is in {run_study(planned, only, jobs) / 'README.md'}")


@click.command()
@options.as_json
def status(as_json: bool) -> None:
    """List the stages that `dvc repro` would run.

    Unlike `dvc status`, it names the models and stages that an edit to the code affects.
    """
    from pipeline.stages._status import project_status

    due, dependent = project_status()
    if as_json:
        say(json.dumps({"due": due, "dependent": dependent}))
    elif not due:
        say("Every stage is up to date.")
    else:
        say("\n  ".join(["These stages are out of date:", *due]))
        if dependent:
            say("\n  ".join(["These run too if their inputs then change:", *dependent]))


COMMANDS = (init, add, status, study)
