"""A page of the default report or of a study, as one offline HTML file and as Markdown."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.report import claims
from pipeline.report.table import Table
from pipeline.report.templating import write_template

# The class in the style sheet that colours each outcome
_BADGES = {
    claims.HOLDS: "yes",
    claims.CONTRADICTED: "no",
    **dict.fromkeys((claims.INCONCLUSIVE, claims.NO_VERDICT, claims.NOT_TESTED), "open"),
}


@dataclass(frozen=True)
class Picture:
    """A PNG file in the page's folder `figures`, with its caption."""

    path: Path
    caption: str

    @property
    def data_url(self) -> str:
        """Return the picture as a `data:` URL, so that the HTML file needs nothing beside it."""
        return f"data:image/png;base64,{base64.b64encode(self.path.read_bytes()).decode()}"


@dataclass(frozen=True)
class PageSection:
    """A heading of the page, and what stands under it."""

    title: str
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    folded: Sequence[Table] = ()  # long tables, which open at a click


@dataclass(frozen=True)
class Page:
    """All that a page holds, in the order in which it is shown."""

    title: str
    findings: Sequence[tuple[str, str]]  # opening paragraphs, each with a question or "" before it
    pictures: Sequence[Picture]  # These and `glance` share the first screen.
    glance: Sequence[Table]
    background: Sequence[str]  # paragraphs
    sections: Sequence[PageSection]
    command: str  # the command that writes the page
    is_study: bool = False  # A study's page links back to the default report.
    studies: Mapping[str, str] = field(default_factory=dict)  # titles to link to, by folder

    def write(self, folder: Path) -> None:
        """Write index.html and README.md into `folder`."""
        for name in ("index.html", "README.md"):
            write_template(name, folder / name, **vars(self), badges=_BADGES)
