"""The tables stage: every table in three formats, and reports/metrics.json."""

from pathlib import Path

from pipeline.base.files import atomic_folder, write_json, write_text
from pipeline.report import error_tables, fair_tables, formats, setup_tables
from pipeline.report.generation_table import generation_table
from pipeline.report.measures import Measures
from pipeline.report.paper_tables import paper_tables
from pipeline.report.results import Results
from pipeline.report.table import Table
from pipeline.report.verdicts import verdicts_table

_FORMATS = {"md": formats.to_markdown, "csv": formats.to_csv, "tex": formats.to_latex}
_PER_SCALE = (
    fair_tables.protocols_table,
    fair_tables.differences_table,
    fair_tables.convergence_table,
)


def all_tables(measures: Measures) -> dict[str, Table]:
    """Those that have rows, by name."""
    results = measures.results
    tables = [
        verdicts_table(measures),
        *paper_tables(measures),
        generation_table(results),
        *(table(part) for part in measures.by_scale().values() for table in _PER_SCALE),
        error_tables.yes_no_table(measures),
        error_tables.choice_baselines_table(measures),
        *error_tables.breakdown_tables(measures),
        setup_tables.corpus_table(results),
        setup_tables.skipped_table(results),
        setup_tables.runs_table(results),
        setup_tables.settings_table(results),
    ]
    return {table.name: table for table in tables if table.rows}


def save_table(table: Table, folder: Path) -> None:
    for suffix, render in _FORMATS.items():
        write_text(folder / f"{table.name}.{suffix}", render(table))


def write_tables(results: Results, reports: Path) -> dict[str, Table]:
    measures = Measures(results)
    tables = all_tables(measures)
    with atomic_folder(reports / "tables") as draft:
        for table in tables.values():
            save_table(table, draft)
    write_json(reports / "metrics.json", measures.summary())
    write_json(reports / "fair.json", measures.fair_summary())
    return tables
