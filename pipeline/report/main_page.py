"""What the default report's page holds, and in which order."""

from dataclasses import replace
from pathlib import Path

from pipeline.base.files import read_json, require
from pipeline.report import notes, opening
from pipeline.report.claims import tally
from pipeline.report.page import Page, PageSection, Picture
from pipeline.report.results import Results
from pipeline.report.table import Table
from pipeline.report.tables import all_tables

_CAPTIONS = {
    "mention_bit": notes.MENTION_BIT_CAPTION,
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
    "precision_recall": "Yes/no precision against recall, with a curve per seed. Markers show each "
    "model's own yes. Inside a mention, EntityNLM says yes only as far as the length that it "
    "expected, and not at a threshold. So on all tokens its markers lie off its curves.",
    "calibration": "Calibration of p(mention). Bins with few tokens are left out.",
    "learning_curves": "Learning curves.",
    "decision_trends": "Decision metrics over epochs, after figure 7.1 of the thesis.",
}
# For each section, the names of its tables, its figures, and the long tables that start folded
_SECTIONS = {
    "The main figures": ("overview overview_decisions", "protocols protocols_pieces", ""),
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


def write_main_page(results: Results, reports: Path) -> None:
    """Write the report's front page, with its findings, tables and figures, into `reports`.

    The files are index.html and README.md. The figures must have been drawn.
    """
    card, figures = results.card, require(reports / "figures")
    # Each table's own file has this note, but the page gives it only once.
    caveat = notes.comparability_note(card)
    tables_by_name = {
        name: replace(table, notes=[note for note in table.notes if note != caveat])
        for name, table in all_tables(results).items()
    }

    def tables(names: str) -> list[Table]:
        """Return those of the named tables that these runs have."""
        return [tables_by_name[name] for name in names.split() if name in tables_by_name]

    def pictures(names: str) -> list[Picture]:
        """Return those of the named figures that were drawn."""
        wanted = (Picture(figures / f"{name}.png", _CAPTIONS[name]) for name in names.split())
        return [picture for picture in wanted if picture.path.exists()]

    sections = [
        PageSection(title, tables(shown), pictures(drawn), tables(folded))
        for title, (shown, drawn, folded) in _SECTIONS.items()
    ]
    findings = {
        opening.QUESTION: " ".join(opening.answer(card, unit) for unit in card.units),
        "Where does the published gain come from?": opening.mention_bit_finding(card),
        "Do the paper's claims hold?": tally(card),
    }
    Page(
        title=f"Entity language models on {card.corpus_label}",
        findings=[(question, answer) for question, answer in findings.items() if answer],
        pictures=pictures("mention_bit"),
        glance=tables("outcomes"),
        background=[notes.TERMS, opening.sources(card)],
        sections=[section for section in sections if section.tables or section.pictures],
        command="dvc repro",
        studies=_study_titles(reports / "studies"),
    ).write(reports)


def _study_titles(folder: Path) -> dict[str, str]:
    """Return the title of each study that has a page in `folder`, by the study's name."""
    names = sorted(page.parent.name for page in folder.glob("*/index.html"))
    return {name: read_json(folder / name / "settings.json")["title"] for name in names}
