"""The page stage: the whole report as one offline HTML file, and as Markdown for a git host."""

import base64
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pipeline.base.files import read_json, require, write_text
from pipeline.report import formats, notes, opening
from pipeline.report.measures import Measures
from pipeline.report.results import Results
from pipeline.report.table import Number, Table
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
    "The paper's tables": (
        "table1 table2 table3 table4 lengths generation",
        "table1 table3 table4 mention_lengths",
        "",
    ),
    "Fair perplexity": ("protocols convergence", "convergence", "differences"),
    "An open vocabulary": (
        "protocols_pieces convergence_pieces",
        "convergence_pieces learning_curves_pieces",
        "differences_pieces loss_marginal_by_group_pieces loss_gold_by_group_pieces",
    ),
    "Verdicts": ("verdicts", "", ""),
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
    measures, figures = Measures(results), require(reports / "figures")
    caveat = notes.comparability_note(results)  # the page gives it once, and each table's file too
    tables = {
        name: replace(table, notes=[note for note in table.notes if note != caveat])
        for name, table in all_tables(measures).items()
    }

    def picture(name: str) -> Picture:
        return Picture(figures / f"{name}.png", _CAPTIONS[name])

    sections = []
    for title, (shown, drawn, folded) in _SECTIONS.items():
        section = Section(
            title,
            tables=[tables[name] for name in shown.split() if name in tables],
            pictures=[each for each in map(picture, drawn.split()) if each.path.exists()],
            folded=[tables[name] for name in folded.split() if name in tables],
        )
        if section.tables or section.pictures:
            sections.append(section)
    answers = [
        (opening.answer(part), picture(f"protocols{scale.suffix}"))
        for scale, part in measures.by_scale().items()
    ]
    words = {"question": opening.QUESTION, "terms": opening.TERMS, "lead": opening.sources(results)}
    environment, studies = templates(), _studies(reports / "studies")
    for name in ("index.html", "README.md"):
        page = environment.get_template(name).render(
            corpus=results.corpus_label,
            answers=answers,
            sections=sections,
            studies=studies,
            **words,
        )
        write_text(reports / name, page)


def _studies(folder: Path) -> dict[str, str]:
    """The title of each study that has a page."""
    names = sorted(page.parent.name for page in folder.glob("*/index.html"))
    return {name: read_json(folder / name / "settings.json")["title"] for name in names}
