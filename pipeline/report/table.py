"""A table as data. Its numbers become text only when formats.py writes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.measures.bootstrap import Difference, Estimate


class Style(NamedTuple):
    """How a number is written."""

    decimals: int
    factor: float = 1  # 100 turns a share into a percentage.
    signed: bool = False  # A number above zero gets a plus sign.

    def show(self, value: float) -> str:
        """Return the value as text, with this style's decimals, scale and sign."""
        sign = "+" if self.signed else ""
        return f"{value * self.factor:{sign}.{self.decimals}f}"


WHOLE, TWO_PLACES, PERCENT = Style(0), Style(2), Style(1, 100)


@dataclass(frozen=True)
class Number:
    """A cell that holds a figure, with its uncertainty and the style to write it in."""

    value: float
    style: Style | None = None  # None writes it as Python does.
    interval: tuple[float, float] | None = None
    seed_sd: float | None = None
    published: "Number | None" = None  # the paper's figure, which stands beside ours

    def parts(self) -> dict[str, str]:
        """Return the cell's numbers as text by name, as in {"value": "80.1", "seed_sd": "0.3"}.

        Besides `value`, it may have `low` and `high` (the interval's ends), `seed_sd` (the standard
        deviation over training seeds) and `published` (the paper's value).
        """
        if not self.style:
            return {"value": str(self.value)}
        parts = {"value": self.style.show(self.value)}
        if self.interval:
            parts["low"], parts["high"] = map(self.style.show, self.interval)
        if self.seed_sd is not None:
            parts["seed_sd"] = self.style._replace(signed=False).show(self.seed_sd)
        if self.published:
            parts["published"] = self.published.text
        return parts

    @property
    def text(self) -> str:
        """Return the value alone as text, with commas in a large count."""
        shown = self.parts()["value"]
        return f"{int(shown):,}" if shown.isdigit() else shown

    @property
    def asides(self) -> list[str]:
        """Return the texts that follow the value, such as "[74.0, 86.8]", "±0.3" and "(121)"."""
        parts = self.parts()
        shapes = {"low": "[{low}, {high}]", "seed_sd": "±{seed_sd}", "published": "({published})"}
        return [shape.format_map(parts) for key, shape in shapes.items() if key in parts]

    def __str__(self) -> str:
        return " ".join([self.text, *self.asides])


Cell = str | Number | None  # Text may have several lines, and None is an empty cell.


@dataclass(frozen=True)
class Table:
    """A titled grid of cells, with the notes that a reader needs."""

    name: str  # names its files
    title: str
    columns: list[str]
    rows: Sequence[Sequence[Cell]]
    notes: list[str] = field(default_factory=list)
    finding: str = ""  # what it shows, in a sentence for the top of its page

    def is_numeric(self, column: int) -> bool:
        """Return whether the column with this index holds no text, and so is aligned right."""
        return not any(isinstance(row[column], str) for row in self.rows)


def number_cell(value: float | None, style: Style) -> Number | None:
    """Return a cell with a bare number, or an empty cell if the value is None or NaN."""
    return None if value is None or math.isnan(value) else Number(value, style)


def estimate_cell(estimate: Estimate | None, style: Style, cautious: bool = False) -> Number | None:
    """Return a cell with an estimate's value and uncertainty, or an empty one if it has no value.

    With `cautious`, and for any difference, the spread over seeds widens the interval. Otherwise it
    stands beside it.
    """
    if estimate is None or math.isnan(estimate.value):
        return None
    if cautious or isinstance(estimate, Difference):
        return Number(estimate.value, style, estimate.cautious_interval())
    return Number(estimate.value, style, estimate.interval(), estimate.seed_sd)
