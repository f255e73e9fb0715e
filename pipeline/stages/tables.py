"""The stage `tables`."""

from pipeline.base import layout
from pipeline.report.results import load_results
from pipeline.report.tables import write_tables
from pipeline.stages._project import project_params


def run() -> None:
    """Write the report's tables, the metrics as JSON, and the scorecard.

    The scorecard holds the runs' measurements as sums per document, without any of the text.
    """
    write_tables(load_results(project_params()), layout.REPORTS)
