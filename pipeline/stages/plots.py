"""Draw the figures, and write the curves for `dvc plots`."""

from pipeline.base import layout
from pipeline.report.plots import write_plots
from pipeline.report.results import load_results
from pipeline.stages._project import project_params


def run() -> None:
    write_plots(load_results(project_params()), layout.REPORTS)
