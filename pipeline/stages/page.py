"""Gather tables and figures into reports/index.html and reports/README.md."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.report.page import write_pages
from pipeline.report.results import load_results
from pipeline.stages._project import project_params


def run() -> None:
    write_pages(load_results(project_params()), layout.REPORTS)
    say(f"The report is in {layout.REPORTS / 'index.html'}")
