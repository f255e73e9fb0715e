"""A resolver's findings as a page on which a reader follows each entity through the text."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pipeline.report.templating import write_template
from pipeline.scoring.annotation import ResolvedText, mention_rows
from pipeline.scoring.characters import entity_table
from pipeline.text.document import MODEL_LABELLED_NOTE
from pipeline.text.layout import Heading, headings, paragraph_starts

# A strip shows where in the text an entity appears. The template divides it into as many marks.
_STRIP = 100


class PageWord(NamedTuple):
    """A word, with the elements that the template opens before it and closes after it."""

    place: int
    gap: str | None  # what stands before it; None starts a paragraph
    is_heading: bool  # whether that paragraph is one
    speaker: int | None  # of a speech that starts here
    opens: list[int]  # the entity of each mention that starts here, outer first; 0 if unlisted
    word: str
    closes: int  # how many mentions end here
    ends_speech: bool


class PageStory(NamedTuple):
    """One of the stories of a document, with its first word's place."""

    title: str
    start: int
    entities: list[Any]  # the rows of those that first appear in it


class PageDocument(NamedTuple):
    """All that the template shows of one document."""

    name: str | int
    length: int  # in words
    stories: list[PageStory]
    chapters: list[Heading]
    words: Iterator[PageWord]


def write_entity_page(found: Sequence[ResolvedText], path: Path) -> None:
    """Write an HTML page of the texts, on which a reader can follow each entity's mentions.

    Entities that are mentioned once and speak no quotation are not listed.
    """
    documents = list(map(_document, found))
    write_template("entities.html", path, documents=documents, origin=MODEL_LABELLED_NOTE)


def _document(found: ResolvedText) -> PageDocument:
    """Return what the entity page shows of one text: its words, chapters and stories.

    A story is a part of the text with people of its own, as in a collection of tales. Each entity
    that recurs or speaks is listed under the story in which it first appears.
    """
    document, mentions = found.text.document, mention_rows([found])
    speakers = {
        quote.speaker + 1 for quote in found.findings.quotations if quote.speaker is not None
    }
    entities = entity_table(mentions)
    entities = entities[(entities["mentions"] > 1) | entities["entity"].isin(speakers)]
    strips = (
        (mentions["first"] * _STRIP // len(document.words)).groupby(mentions["entity"]).unique()
    )
    chapters, starts = headings(document), found.findings.story_starts
    titles = {heading.first: heading.text for heading in chapters}
    stories = [PageStory(titles.get(start, str(found.text.name)), start, []) for start in starts]
    for row in entities.assign(strip=entities["entity"].map(strips)).itertuples():
        stories[bisect_right(starts, row.first) - 1].entities.append(row)
    words = _words(found, mentions, set(entities["entity"]), set(titles))
    return PageDocument(found.text.name, len(document.words), stories, chapters, words)


def _words(
    found: ResolvedText, mentions: pd.DataFrame, listed: set[int], chapters: set[int]
) -> Iterator[PageWord]:
    """Yield each word of the text, with the markup that the HTML page needs around it.

    That is which mentions and quotations start or end at the word, and whether it opens a paragraph
    or a chapter. An entity whose number is not in `listed` is given as 0. `chapters` has the index
    of each heading's first word.
    """
    opens, closes = defaultdict(list), Counter(mentions["last"])
    for first, entity in zip(mentions["first"], mentions["entity"], strict=True):
        opens[first].append(entity if entity in listed else 0)
    quotations = found.findings.quotations
    speakers = {quote.first: quote.speaker + 1 for quote in quotations if quote.speaker is not None}
    ends = {quote.last for quote in quotations if quote.speaker is not None}
    paragraphs = set(paragraph_starts(found.text.document) or ())
    depth = 0
    for place, (gap, word) in enumerate(
        zip(found.text.gaps(), found.text.document.words, strict=True)
    ):
        # A mention's element cannot reach over two paragraphs.
        starts_paragraph = place == 0 or (place in paragraphs and not depth)
        space = " " if gap else ""
        shown = None if starts_paragraph else space
        depth += len(opens[place]) - closes[place]
        opening = shown, place in chapters, speakers.get(place), opens[place]
        yield PageWord(place, *opening, word, closes[place], place in ends)
