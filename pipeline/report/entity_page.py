"""A resolver's findings as a page on which a reader follows each entity through the text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pipeline.report.templating import write_template
from pipeline.scoring.characters import entity_table
from pipeline.text.document import ORIGIN
from pipeline.text.texts import Text

_STRIP = 100  # marks along a strip; the template has the same number


class Shown(NamedTuple):
    gap: str | None  # None starts a paragraph, which no mention spans
    opens: list[int]  # each mention's entity by its place in the list, outer first; 0 if unlisted
    word: str
    closes: int


def write_entity_page(texts: Sequence[Text], mentions: pd.DataFrame, path: Path) -> None:
    """No two mentions may cross. Entities that are mentioned once are not listed."""
    listed = entity_table(mentions).query("mentions > 1").reset_index(drop=True)
    listed["number"] = listed.index + 1
    numbered = mentions.merge(listed[["document", "entity", "number"]], how="left")
    numbered["number"] = numbered["number"].fillna(0).astype(int)
    own_mentions = dict(list(numbered.groupby("document")))
    own_entities = dict(list(listed.groupby("document")))
    documents = []
    for text in texts:
        own = own_mentions.get(text.name, numbered[:0])
        entities = _with_strips(own_entities.get(text.name, listed[:0]), own, text)
        documents.append((text.name, entities, _words(text, own)))
    write_template("entities.html", path, documents=documents, origin=ORIGIN)


def _with_strips(entities: pd.DataFrame, mentions: pd.DataFrame, text: Text) -> list[Any]:
    marks = mentions["first"] * _STRIP // len(text.document.words)
    strips = marks.groupby(mentions["number"]).unique()
    return list(entities.assign(strip=entities["number"].map(strips)).itertuples())


def _words(text: Text, mentions: pd.DataFrame) -> Iterator[Shown]:
    opens, closes = defaultdict(list), Counter(mentions["last"])
    for first, number in zip(mentions["first"], mentions["number"], strict=True):
        opens[first].append(number)
    for place, (gap, word) in enumerate(zip(text.gaps(), text.document.words, strict=True)):
        # A single line break is most often wrapping.
        shown = None if gap.count("\n") > 1 else " " * bool(gap)
        yield Shown(shown, opens[place], word, closes[place])
