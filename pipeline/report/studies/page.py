"""Choosing the views that a study asks for, and writing them as its page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import matplotlib.style
import pandas as pd

from pipeline.report import notes, opening
from pipeline.report.claims import claim_tables
from pipeline.report.figures.style import RC, looks_of, save_figure
from pipeline.report.formats import save_table
from pipeline.report.page import Page, PageSection, Picture
from pipeline.report.scorecard import Scorecard
from pipeline.report.studies import comparisons, runs, tasks
from pipeline.report.studies.view import View, entries_of, in_words


@dataclass(frozen=True)
class StudyResults:
    """All that the finished conditions of a study measured."""

    cards: list[Scorecard] = field(default_factory=list)  # on each condition's own corpus
    tested: dict[str, list[Scorecard]] = field(default_factory=dict)  # by entry of `test_corpora`
    tasks: dict[str, pd.DataFrame] = field(default_factory=dict)  # a measure table per task
    resolvers: pd.DataFrame | None = None  # a measure table, if resolvers are the study's subject
    split: str = "test"  # on which those resolvers were scored


@dataclass(frozen=True)
class PageRequest:
    """What a study's page is to show, and the words around it."""

    title: str
    show: Sequence[str] = ()  # the names of the views
    baseline: str | None = None  # the condition that the others are set against
    contender: str | None = None  # the run that is set against all others
    progress: str = ""  # a sentence that says how much is finished, if not all is
    background: Sequence[str] = ()


@matplotlib.style.context(["default", RC])
def write_study_page(request: PageRequest, results: StudyResults, folder: Path) -> None:
    """Write a study's page, tables and figures into `folder`.

    The page opens with the findings of its tables, and then the first of their figures.
    """
    views = [view for view in _views(request, results) if view.table.rows]
    lead: list[Picture] = []
    sections = []
    for table, figure in views:
        pictures = []
        if figure:
            save_figure(figure, folder / "figures", table.name)
            pictures = [Picture(folder / f"figures/{table.name}.png", table.title)]
        if not lead:
            lead, pictures = pictures, []
        sections.append(PageSection(table.title, [table], pictures))
    findings = [view.table.finding for view in views]
    if "verdicts" in request.show:
        sections += map(_condition_section, results.cards)
        findings += map(opening.mention_bit_finding, results.cards[:1])
    for section in sections:
        for table in (*section.tables, *section.folded):
            save_table(table, folder / "tables")
    background = [notes.TERMS, *request.background] if results.cards else request.background
    Page(
        title=request.title,
        findings=[("", finding) for finding in (*findings, request.progress) if finding],
        pictures=lead,
        glance=[],
        background=background,
        sections=sections,
        command="python -m pipeline study",
        is_study=True,
    ).write(folder)


def _views(request: PageRequest, results: StudyResults) -> Iterator[View]:
    """Yield each table of a study's page with its figure, if it has one, in the page's order."""
    if results.resolvers is not None:
        yield tasks.resolvers(results.resolvers, results.split)
        return
    cards, show = results.cards, request.show
    texts = [cards, *results.tested.values()]
    looks = looks_of(entry.run for entry in entries_of(cards))
    for name, table in results.tasks.items():
        if len(table):
            yield tasks.task(name, table)
    if "decisions" in show and any(card.entity_runs for card in cards):
        yield runs.decisions(cards, looks)
    if "scale" in show:
        yield runs.by_training_words(texts, looks)
    if "distance" in show:
        yield comparisons.by_absence(texts, looks)
    if "verdicts" in show:
        yield runs.claim_outcomes(cards)
    if "best" in show:
        yield runs.best(cards)
    if request.contender:
        yield comparisons.contender(cards, request.contender, looks)
    for card in cards:
        if card.condition == request.baseline:
            yield comparisons.against_baseline(cards, card, looks)
    if "against_plain" in show:
        for number, cards_of_text in enumerate(texts):
            yield comparisons.against_plain(cards_of_text, looks, number)
    yield runs.results(cards, looks, by_size="size" in show)


def _condition_section(card: Scorecard) -> PageSection:
    """Return the section of a study's page for one condition, a variant of the settings.

    Its tables have each run's perplexities and mention metrics, and whether the paper's claims hold
    in that condition.
    """
    _, claims, comparisons_behind = claim_tables(card)
    suffix = "".join(letter if letter.isalnum() else "_" for letter in card.condition)
    shown, folded = (
        [replace(table, name=f"{table.name}_{suffix}") for table in tables if table.rows]
        for tables in ([*opening.overview_tables(card), claims], [comparisons_behind])
    )
    return PageSection(f"In {in_words(card.condition)}", shown, folded=folded)
