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
    """A figure as it is shown."""

    value: str
    low: str = ""
    high: str = ""
    seed_sd: str = ""

    @property
    def grouped(self) -> str:
        """The value, with commas in a large count."""
        return f"{int(self.value):,}" if self.value.isdigit() else self.value

    @property
    def uncertainty(self) -> str:
        interval = f"[{self.low}, {self.high}]" if self.low else ""
        return f"{interval} ±{self.seed_sd}".strip() if self.seed_sd else interval

    def __str__(self) -> str:
        return f"{self.grouped} {self.uncertainty}".strip()


Cell = str | Number | None  # text may have several lines


def plain(value: float | None, style: Style) -> Number | None:
    return None if value is None or math.isnan(value) else Number(style.show(value))


def measured(estimate: Estimate | None, style: Style, cautious: bool = False) -> Number | None:
    """With `cautious`, the spread over seeds goes into the interval, not beside it."""
    if estimate is None or math.isnan(estimate.value):
        return None
    interval = estimate.cautious_interval() if cautious else estimate.interval()
    low, high = map(style.show, interval) if interval else ("", "")
    spread = None if cautious or isinstance(estimate, Difference) else estimate.seed_sd
    shown_spread = "" if spread is None else style._replace(signed=False).show(spread)
    return Number(style.show(estimate.value), low, high, shown_spread)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    def is_numeric(self, column: int) -> bool:
        return not any(isinstance(row[column], str) for row in self.rows)
