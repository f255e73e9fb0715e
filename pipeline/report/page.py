"""A page of the default report or of a study: as one offline HTML file, and as Markdown."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.report import verdicts
from pipeline.report.table import Table
from pipeline.report.templating import write_template

_BADGES = {
    **dict.fromkeys((verdicts.HOLDS, verdicts.REPRODUCED), "yes"),
    **dict.fromkeys((verdicts.REVERSED, verdicts.NOT_REPRODUCED), "no"),
    **dict.fromkeys((verdicts.NOT_RESOLVED, verdicts.ONLY_AS_AUTHORS), "partly"),
}


@dataclass(frozen=True)
class Picture:
    path: Path  # in the page's folder figures
    caption: str

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.path.read_bytes()).decode()}"


@dataclass(frozen=True)
class PageSection:
    title: str
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    folded: Sequence[Table] = ()  # long tables, which open at a click


@dataclass(frozen=True)
class Page:
    title: str
    question: str
    answer: str
    glance: Sequence[Table]  # small tables for the first screen
    background: Sequence[str]  # paragraphs
    pictures: Sequence[Picture]
    sections: Sequence[PageSection]
    command: str  # that writes it
    studies: Mapping[str, str] = field(default_factory=dict)  # their titles, by folder

    def write(self, folder: Path) -> None:
        for name in ("index.html", "README.md"):
            write_template(name, folder / name, **vars(self), badges=_BADGES)
