"""The stage `tables`: every table of the default report in three formats, and the metrics files."""

from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_folder, write_json
from pipeline.measures.named import BITS, PERPLEXITY, YES_NO
from pipeline.report import error_tables, fair_tables, setup_tables
from pipeline.report.claims import claim_tables
from pipeline.report.formats import save_table
from pipeline.report.overview import overview_tables
from pipeline.report.paper_tables import generation_table, paper_tables
from pipeline.report.results import Results
from pipeline.report.scorecard import save_scorecard
from pipeline.report.table import Table

# `dvc metrics show` has a row per file and a column per key, and these few fit a terminal.
_DVC_METRICS = "ppl_all", "ppl_ratio", PERPLEXITY.name(), BITS.name(), *YES_NO, "choice_accuracy"


def all_tables(results: Results) -> dict[str, Table]:
    """Return every table of the default report that has rows, by its name."""
    card = results.card
    tables = [*overview_tables(card), *claim_tables(card), *paper_tables(results)]
    tables.append(generation_table(results))
    for unit in card.units:
        tables.append(fair_tables.protocols_table(card, unit))
        tables.append(fair_tables.differences_table(card, unit))
        tables.append(fair_tables.convergence_table(results, unit))
    tables += [
        error_tables.yes_no_table(results),
        error_tables.choice_baselines_table(results),
        *error_tables.breakdown_tables(results),
        setup_tables.corpus_table(results),
        setup_tables.skipped_table(results),
        setup_tables.runs_table(results),
        setup_tables.settings_table(results),
    ]
    return {table.name: table for table in tables if table.rows}


def write_tables(results: Results, reports: Path) -> None:
    """Write the report's tables, and JSON files of each run's metrics, into the folder `reports`.

    The scorecard, which has every measure's sums per document, is saved in the project's folder.
    """
    with atomic_folder(reports / "tables") as draft:
        for table in all_tables(results).values():
            save_table(table, draft)
    measured = results.card.metrics()
    metrics = {run: measured[run] for run in results.params.runs}
    write_json(reports / "metrics.json", metrics)
    write_json(reports / "fair.json", _marginal_losses(metrics))
    with atomic_folder(reports / "runs") as draft:
        for run in results.runs:
            main_figures = {
                name: metrics[run][name] for name in _DVC_METRICS if name in metrics[run]
            }
            write_json(draft / f"{run}.json", main_figures)
    save_scorecard(results.card, results.project / layout.SCORECARD)


def _marginal_losses(metrics: dict[str, dict[str, float]]) -> dict[str, float]:
    """Return each run's loss without gold entity labels, given `{run: {measure: value}}`.

    It is a perplexity under the run's name or, for a run that has none, bits per word under that
    name plus "_bits".
    """
    losses = {}
    for run, figures in metrics.items():
        if PERPLEXITY.name() in figures:
            losses[run] = figures[PERPLEXITY.name()]
        else:
            losses[f"{run}_bits"] = figures[BITS.name()]
    return losses
