"""The page stage: the whole report as one offline HTML file, and as Markdown for a git host."""

import base64
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pipeline.files import require, write_text
from pipeline.report import formats, notes
from pipeline.report.measures import Measures
from pipeline.report.results import Results
from pipeline.report.table import Number, Table
from pipeline.report.tables import all_tables
from pipeline.report.verdicts import FEWEST_SEEDS

_CAPTIONS = {
    "protocols": "Perplexity with and without the labels, with paired intervals. Left is better.",
    "convergence": "The filter's estimate by number of particles. Dashed lines are plain models.",
    "protocols_pieces": "Bits per word, with paired intervals. Left is better.",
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
    "Verdicts": ("verdicts", "", ""),
    "Fair perplexity": ("protocols convergence", "protocols convergence", "differences"),
    "An open vocabulary": (
        "protocols_pieces convergence_pieces",
        "protocols_pieces convergence_pieces learning_curves_pieces",
        "differences_pieces loss_marginal_by_group_pieces loss_gold_by_group_pieces",
    ),
    "The paper's tables": (
        "table1 table2 table3 table4 lengths generation",
        "table1 table3 table4 mention_lengths",
        "",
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


@dataclass(frozen=True)
class Picture:
    path: Path
    caption: str

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.path.read_bytes()).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Table]
    pictures: list[Picture]
    folded: list[Table]


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("pipeline.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": formats.markdown_text, "grid": formats.markdown_body}
    environment.tests["figure"] = lambda cell: isinstance(cell, Number)
    return environment


def write_pages(results: Results, reports: Path) -> None:
    tables, figures = all_tables(Measures(results)), require(reports / "figures")
    sections = []
    for title, (shown, drawn, folded) in _SECTIONS.items():
        pictures = [Picture(figures / f"{name}.png", _CAPTIONS[name]) for name in drawn.split()]
        section = Section(
            title,
            tables=[tables[name] for name in shown.split() if name in tables],
            pictures=[picture for picture in pictures if picture.path.exists()],
            folded=[tables[name] for name in folded.split() if name in tables],
        )
        if section.tables or section.pictures:
            sections.append(section)
    lead = (
        "A reproduction of Kunz and Hardmeier (2019), Entity Decisions in Neural Language "
        f"Modelling, scored on: {results.setting}. {notes.comparability_note(results)}"
    )
    if len(results.params.seeds) < FEWEST_SEEDS:
        lead += (
            f" With fewer than {FEWEST_SEEDS} seeds, a difference may be the luck of training, so "
            "this run passes no verdict of its own."
        )
    environment = templates()
    for name in ("index.html", "README.md"):
        page = environment.get_template(name).render(
            corpus=results.corpus_label, lead=lead, sections=sections
        )
        write_text(reports / name, page)
