"""The stage `page`."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.report.formats import to_text
from pipeline.report.main_page import write_main_page
from pipeline.report.overview import terminal_table
from pipeline.report.results import load_results
from pipeline.stages._project import project_params

_TERMINAL_WIDTH = 100


def run() -> None:
    """Write reports/index.html and reports/README.md, and print the main figures."""
    results = load_results(project_params())
    write_main_page(results, layout.REPORTS)
    say(f"\n{to_text(terminal_table(results.card), _TERMINAL_WIDTH)}\n")
    say(f"The report is in {layout.REPORTS / 'index.html'}")
