"""A table as data, apart from any format."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.measures.bootstrap import Difference, Estimate


class Style(NamedTuple):
    decimals: int
    scale: float = 1
    signed: bool = False

    def show(self, value: float) -> str:
        return f"{value * self.scale:{'+' if self.signed else ''}.{self.decimals}f}"


WHOLE, TWO_PLACES, PERCENT = Style(0), Style(2), Style(1, 100)


@dataclass(frozen=True)
class Number:
    """A figure, and how it is to be shown."""

    value: float
    style: Style | None = None  # None: as Python writes it
    interval: tuple[float, float] | None = None
    seed_sd: float | None = None
    published: "Number | None" = None  # the paper's figure, to stand beside it

    def parts(self) -> dict[str, str]:
        """As text: `value` and, where it has them, `low`, `high`, `seed_sd` and `published`."""
        if not self.style:
            return {"value": str(self.value)}
        parts = {"value": self.style.show(self.value)}
        if self.interval:
            parts["low"], parts["high"] = map(self.style.show, self.interval)
        if self.seed_sd is not None:
            parts["seed_sd"] = self.style._replace(signed=False).show(self.seed_sd)
        return parts | ({"published": self.published.text} if self.published else {})

    @property
    def text(self) -> str:
        """The value, with commas in a large count."""
        shown = self.parts()["value"]
        return f"{int(shown):,}" if shown.isdigit() else shown

    @property
    def aside(self) -> str:
        """What follows the value."""
        parts = self.parts()
        shapes = {"low": "[{low}, {high}]", "seed_sd": "±{seed_sd}", "published": "({published})"}
        return " ".join(shape.format_map(parts) for key, shape in shapes.items() if key in parts)

    def __str__(self) -> str:
        return f"{self.text} {self.aside}".strip()


Cell = str | Number | None  # text may have several lines


def plain(value: float | None, style: Style) -> Number | None:
    return None if value is None or math.isnan(value) else Number(value, style)


def measured(estimate: Estimate | None, style: Style, cautious: bool = False) -> Number | None:
    """With `cautious`, the spread over seeds goes into the interval, not beside it."""
    if estimate is None or math.isnan(estimate.value):
        return None
    interval = estimate.cautious_interval() if cautious else estimate.interval()
    spread = None if cautious or isinstance(estimate, Difference) else estimate.seed_sd
    return Number(estimate.value, style, interval, spread)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    finding: str = ""  # what it shows, in a sentence for the top of its page

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]
