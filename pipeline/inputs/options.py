"""The options that say what an input is. Every function that reads one takes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

import pandas as pd

from pipeline.base.errors import UserError, quoted

Columns = str | Sequence[str]


class InputKeywords(TypedDict, total=False):
    text_column: Columns
    item_column: Columns
    order_column: str | None
    sheet: str | None
    chunk_mark: str | None
    encoding: str | None
    lines: bool
    tokenized: bool
    marked: bool
    plain: bool
    as_written: bool


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    text_column: Columns = ()
    item_column: Columns = ()
    order_column: str | None = None
    sheet: str | None = None
    chunk_mark: str | None = None
    encoding: str | None = None
    lines: bool = False
    tokenized: bool = False
    marked: bool = False
    plain: bool = False
    as_written: bool = False
    is_prompt: bool = False  # whether dots or a line at its end stand for the blank
    has_score_options: bool = True  # whether advice may name --marked and the like
    is_book: bool = False  # for `annotate`, which leaves Project Gutenberg's wrapper out

    def __post_init__(self) -> None:
        if (self.item_columns or self.sheet) and not self.text_columns:
            raise UserError("--item-column and --sheet need --text-column.")
        if self.order_column is not None and not self.item_columns:
            raise UserError("--order-column needs --item-column.")
        if self.lines and self.text_columns:
            raise UserError("Give --lines for a text file or --text-column for a table, not both.")
        if self.chunk_mark is not None and not re.fullmatch(r"_|[^\w\s\[\]]+", self.chunk_mark):
            raise UserError(f"--chunk-mark takes a sign such as *, not {quoted(self.chunk_mark)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(f"{quoted(self.encoding)} is no encoding, such as cp1250.") from None

    @property
    def text_columns(self) -> list[str]:
        return _names(self.text_column)

    @property
    def item_columns(self) -> list[str]:
        return _names(self.item_column)


def _names(columns: Columns) -> list[str]:
    """A DataFrame's column may have any label."""
    if pd.api.types.is_list_like(columns):
        return list(columns)
    return [] if columns is None else [cast(str, columns)]
