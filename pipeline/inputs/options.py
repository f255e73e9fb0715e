"""The options that say what an input is. Every function that reads one takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

import pandas as pd

Columns = str | Sequence[str]


class InputKeywords(TypedDict, total=False):
    text_column: Columns
    item_column: Columns
    lines: bool
    tokenized: bool
    marked: bool
    plain: bool
    as_written: bool


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    text_column: Columns = ()
    item_column: Columns = ()
    lines: bool = False
    tokenized: bool = False
    marked: bool = False
    plain: bool = False
    as_written: bool = False
    has_score_options: bool = True  # whether advice may name --marked and --text-column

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
