"""The stage `tables`."""

from pipeline.base import layout
from pipeline.report.results import load_results
from pipeline.report.tables import write_tables
from pipeline.stages._project import project_params


def run() -> None:
    """Write the report's tables, the metrics and the scorecard."""
    write_tables(load_results(project_params()), layout.REPORTS)
