"""What the default report's page holds, and in which order."""

from dataclasses import replace
from pathlib import Path

from pipeline.base.files import read_json, require
from pipeline.report import notes, opening
from pipeline.report.measures import Measures
from pipeline.report.page import Page, PageSection, Picture
from pipeline.report.table import Table
from pipeline.report.tables import all_tables

_CAPTIONS = {
    "protocols": "Left is better. RNN-n is a plain LSTM of n units. The lines are paired intervals "
    "over documents, and show the luck of training only if there are several seeds.",
    "convergence": "The filter's estimate by number of particles. Dashed lines are plain models.",
    "protocols_pieces": "The runs with an open vocabulary. Left is better.",
    "convergence_pieces": "The filter's estimate for the runs with pieces.",
    "learning_curves_pieces": "Learning curves of the runs with pieces, in perplexity per word.",
    "table1": "Table 1 as a chart.",
    "table3": "Table 3 as a chart.",
    "table4": "Table 4 as a chart.",
    "mention_lengths": "Mention lengths, after figure 6.1 of the thesis.",
    "precision_recall": "Yes/no precision against recall. Markers show each model's own yes.",
    "calibration": "Calibration of p(mention). Bins with few tokens are left out.",
    "learning_curves": "Learning curves.",
    "decision_trends": "Decision metrics over epochs, after figure 7.1 of the thesis.",
}
# Per section: its tables, its figures, and the long tables that start folded.
_SECTIONS = {
    "The paper's claims": ("claims", "", "verdicts"),
    "The paper's tables": (
        "table1 table2 table3 table3_all_tokens table4 lengths generation",
        "table1 table3 table4 mention_lengths",
        "",
    ),
    "Fair perplexity": ("protocols convergence", "convergence", "differences"),
    "An open vocabulary": (
        "protocols_pieces convergence_pieces",
        "convergence_pieces learning_curves_pieces",
        "differences_pieces loss_marginal_by_group_pieces loss_gold_by_group_pieces",
    ),
    "Where the models fail": (
        "yes_no choice_baselines",
        "precision_recall calibration",
        "loss_marginal_by_group loss_gold_by_group recall_by_group choice_by_group",
    ),
    "Training": ("", "learning_curves decision_trends", ""),
    "Corpus": ("corpus skipped", "", ""),
    "Settings": ("runs settings", "", ""),
}


def write_main_page(measures: Measures, reports: Path) -> None:
    results, figures = measures.results, require(reports / "figures")
    caveat = notes.comparability_note(results)  # the page gives it once, and each table's file too
    made = {
        name: replace(table, notes=[note for note in table.notes if note != caveat])
        for name, table in all_tables(measures).items()
    }

    def tables(names: str) -> list[Table]:
        return [made[name] for name in names.split() if name in made]

    def pictures(names: str) -> list[Picture]:
        wanted = (Picture(figures / f"{name}.png", _CAPTIONS[name]) for name in names.split())
        return [each for each in wanted if each.path.exists()]

    sections = [
        PageSection(title, tables(shown), pictures(drawn), tables(folded))
        for title, (shown, drawn, folded) in _SECTIONS.items()
    ]
    answers = [opening.answer(part) for part in measures.by_scale().values()]
    Page(
        title=f"Entity language models on {results.corpus_label}",
        question=opening.QUESTION,
        answer=" ".join([*answers, *(table.finding for table in tables("claims"))]).strip(),
        glance=tables("overview overview_decisions"),
        background=[opening.TERMS, opening.sources(results)],
        pictures=pictures("protocols protocols_pieces"),
        sections=[each for each in sections if each.tables or each.pictures],
        command="dvc repro",
        studies=_studies(reports / "studies"),
    ).write(reports)


def _studies(folder: Path) -> dict[str, str]:
    """The title of each study that has a page."""
    names = sorted(page.parent.name for page in folder.glob("*/index.html"))
    return {name: read_json(folder / name / "settings.json")["title"] for name in names}
