"""The stage `plots`."""

from pipeline.base import layout
from pipeline.report.plots import write_plots
from pipeline.report.results import load_results
from pipeline.stages._project import project_params


def run() -> None:
    """Draw the report's figures, and write the curves for `dvc plots`."""
    write_plots(load_results(project_params()), layout.REPORTS)
