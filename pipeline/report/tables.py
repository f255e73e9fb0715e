"""The tables stage: every table in three formats, and the metrics."""

from pathlib import Path

from pipeline.base.files import atomic_folder, write_json, write_text
from pipeline.measures.named import YES_NO
from pipeline.measures.units import BITS, PERPLEXITY
from pipeline.report import error_tables, fair_tables, formats, setup_tables
from pipeline.report.generation_table import generation_table
from pipeline.report.measures import Measures
from pipeline.report.overview import overview_tables
from pipeline.report.paper_tables import paper_tables
from pipeline.report.results import Results
from pipeline.report.table import Table
from pipeline.report.verdicts import claim_tables

_FORMATS = {"md": formats.to_markdown, "csv": formats.to_csv, "tex": formats.to_latex}
# `dvc metrics show` has a row per file and a column per key, so these few fit a terminal.
_DVC_METRICS = "ppl_all", "ppl_ratio", PERPLEXITY.name(), BITS.name(), *YES_NO, "choice_accuracy"
_PER_SCALE = (
    fair_tables.protocols_table,
    fair_tables.differences_table,
    fair_tables.convergence_table,
)


def all_tables(measures: Measures) -> dict[str, Table]:
    """Those that have rows, by name."""
    results = measures.results
    tables = [
        *overview_tables(measures),
        *claim_tables(measures),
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


def write_tables(results: Results, reports: Path) -> None:
    measures = Measures(results)
    with atomic_folder(reports / "tables") as draft:
        for table in all_tables(measures).values():
            save_table(table, draft)
    write_json(reports / "metrics.json", summary := measures.summary())
    write_json(reports / "fair.json", measures.fair_summary())
    with atomic_folder(reports / "runs") as draft:
        for run in results.runs:
            figures = {name: summary[run][name] for name in _DVC_METRICS if name in summary[run]}
            write_json(draft / f"{run}.json", figures)
