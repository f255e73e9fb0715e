"""The stage `configure`: checking all settings, and working out those of each run."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.stages._project import project_params
from pipeline.training.configure import configure_runs, describe_run


def run() -> None:
    """Write each run's settings to data/runs, and print a line about each run."""
    params = project_params()
    for run in configure_runs(params, layout.VECTORS, layout.RUNS):
        say(describe_run(run, params))
