"""The stage `viewer`."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.report.results import load_results
from pipeline.report.viewer import write_viewer
from pipeline.stages._project import project_params


def run() -> None:
    """Write a page that shows the scored documents token by token."""
    write_viewer(load_results(project_params()), layout.VIEWER)
    say(f"The viewer is in {layout.VIEWER}")
