"""Choosing the views that a study asks for, and writing them as its page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from pipeline.report import notes, opening
from pipeline.report.claims import claim_tables
from pipeline.report.figures import paper
from pipeline.report.figures.style import RC, looks_of, save_figure
from pipeline.report.formats import save_table
from pipeline.report.overview import overview_tables
from pipeline.report.page import Page, PageSection, Picture
from pipeline.report.paper_tables import numbered_tables
from pipeline.report.scorecard import Scorecard
from pipeline.report.studies import comparisons, runs, tasks, verdicts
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
    claim: str | None = None  # the wording of the paper's claim that the study is about
    progress: str = ""  # a sentence that says how much is finished, if not all is
    background: Sequence[str] = ()


@matplotlib.style.context(["default", RC])
def write_study_page(request: PageRequest, results: StudyResults, folder: Path) -> None:
    """Write a study's page, tables and figures into `folder`.

    The page opens with the findings of its tables, and then the first of their figures. A study of
    one claim opens with the finding on that claim alone.
    """
    views = list(_views(request, results))
    # A claim that no condition tests has a table without rows, but its finding says why.
    of_the_claim = [view for view in views if view.table.name == verdicts.CLAIM_TABLE]
    views = [view for view in views if view.table.rows]
    findings = [view.table.finding for view in of_the_claim or views]

    def saved(figure: Figure, name: str, caption: str) -> list[Picture]:
        """Save the figure in the page's folder, and return it as the only picture of a list."""
        save_figure(figure, folder / "figures", name)
        return [Picture(folder / f"figures/{name}.png", caption)]

    lead: list[Picture] = []
    if card := _card_with_control(request, results):
        findings.insert(0, opening.mention_bit_finding(card))
        lead = saved(paper.mention_bit(card), "mention_bit", notes.MENTION_BIT_CAPTION)
    sections = []
    for table, figure, caption in views:
        pictures = saved(figure, table.name, caption or table.title) if figure else []
        if not lead:
            lead, pictures = pictures, []
        sections.append(PageSection(table.title, [table], pictures))
    if "verdicts" in request.show:
        sections += map(_condition_section, results.cards)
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


def _card_with_control(request: PageRequest, results: StudyResults) -> Scorecard | None:
    """Return the first condition's scorecard if the page is to open with its mention-bit control.

    That is so in a study of all the paper's claims that has trained RNN-64.
    """
    if request.claim or "verdicts" not in request.show or not results.cards:
        return None
    return results.cards[0] if opening.mention_bit_control(results.cards[0]) else None


def _views(request: PageRequest, results: StudyResults) -> Iterator[View]:
    """Yield each table of a study's page with its figure, if it has one, in the page's order."""
    if results.resolvers is not None:
        yield tasks.resolvers(results.resolvers, results.split)
        return
    cards, show = results.cards, request.show
    texts = [cards, *results.tested.values()]
    looks = looks_of(entry.run for entry in entries_of(cards))
    if request.claim:
        yield verdicts.one_claim(cards, request.claim, looks)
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
        yield verdicts.claim_outcomes(cards)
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
    in that condition. The paper's own tables and the comparisons behind the claims start folded.
    """
    _, claims, comparisons_behind = claim_tables(card)
    suffix = "".join(letter if letter.isalnum() else "_" for letter in card.condition)
    shown, folded = (
        [replace(table, name=f"{table.name}_{suffix}") for table in tables if table.rows]
        for tables in (
            [*overview_tables(card), claims],
            [*numbered_tables(card), comparisons_behind],
        )
    )
    return PageSection(f"In {in_words(card.condition)}", shown, folded=folded)
