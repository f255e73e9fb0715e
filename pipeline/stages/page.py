"""Gather tables and figures into reports/index.html and reports/README.md, and print the gist."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.report.formats import to_text
from pipeline.report.main_page import write_main_page
from pipeline.report.measures import Measures
from pipeline.report.overview import terminal_table
from pipeline.report.results import load_results
from pipeline.stages._project import project_params

_COLUMNS = 100


def run() -> None:
    measures = Measures(load_results(project_params()))
    write_main_page(measures, layout.REPORTS)
    say(f"\n{to_text(terminal_table(measures), _COLUMNS)}\n")
    say(f"The report is in {layout.REPORTS / 'index.html'}")
