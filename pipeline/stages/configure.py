"""Check all settings and print those in force for each run."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.stages._project import project_params
from pipeline.training.configure import configure_runs, describe_run


def run() -> None:
    params = project_params()
    for run in configure_runs(params, layout.VECTORS, layout.RUNS):
        say(describe_run(run, params))
