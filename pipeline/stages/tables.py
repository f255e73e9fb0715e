"""Write the tables and reports/metrics.json."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.report.formats import to_markdown
from pipeline.report.results import load_results
from pipeline.report.tables import write_tables
from pipeline.stages._project import project_params


def run() -> None:
    results = load_results(project_params())
    written = write_tables(results, layout.REPORTS)
    for scale in results.by_scale():
        say(to_markdown(written[f"protocols{scale.suffix}"]))
