"""Items: texts that each start afresh, made of the cells of a table or of lines."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.errors import UserError, quoted
from pipeline.use.item_tables import find_column, listed
from pipeline.use.texts import Text

log = logging.getLogger(__name__)

_CLOSES_UP = re.compile(r"[.,;:!?)\u201d]+(?!\w)|(['\u2019](s|d|m|ll|re|ve)|n['\u2019]t)\b")


@dataclass(frozen=True)
class Items:
    """A region is one cell of text. An item is its regions in order, with spaces between."""

    regions: pd.DataFrame  # `document`, `row`, `region` and `text`, item by item
    region_of_word: np.ndarray  # for the words of all items
    others: pd.DataFrame  # the user's other columns, by `row`
    has_columns: bool  # whether the regions have names


def split_table(
    table: pd.DataFrame, text_columns: Sequence[str], item_columns: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The regions, and the other columns. Items are numbered from 1."""
    if repeated := list(table.columns[table.columns.duplicated()]):
        raise UserError(f"The table has more than one column {listed(repeated)}. Rename one.")
    table = table.reset_index(drop=not any(table.index.names))
    texts = [find_column(table, name) for name in text_columns]
    keys = [find_column(table, name) for name in item_columns]
    if len({*texts, *keys}) < len(texts) + len(keys):
        raise UserError("A column is named twice among the text columns and the item columns.")
    for key in keys:
        if (is_blank := _as_text(table[key]).str.strip().eq("")).any():
            row = is_blank.argmax() + 1
            raise UserError(f"Row {row} below the header names no item in {quoted(key)}.")
    item = table.groupby(keys, sort=False, observed=True).ngroup() if keys else table.index
    regions = pd.DataFrame(
        {
            "document": np.repeat(np.asarray(item) + 1, len(texts)),
            "row": np.repeat(table.index, len(texts)),
            "region": list(map(str, texts)) * len(table),
            "text": np.column_stack([_as_text(table[name]) for name in texts]).ravel(),
        }
    )
    regions = regions.sort_values("document", kind="stable", ignore_index=True)
    return regions, table.drop(columns=texts)


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").astype(str)


def regions_of_lines(lines: Sequence[str], skip_blank: bool) -> pd.DataFrame:
    """An item's number is its line's."""
    rows = [i for i, line in enumerate(lines) if line.strip() or not skip_blank]
    texts = [lines[row] for row in rows]
    return pd.DataFrame({"document": np.add(rows, 1), "row": rows, "region": "", "text": texts})


def read_items(
    regions: pd.DataFrame, read: Callable[[int, str], Text]
) -> tuple[list[Text], np.ndarray]:
    """The items that have words, with offsets into each word's own region; and those regions."""
    cells, numbers = regions["text"].tolist(), regions["document"].to_numpy()
    texts, region_of_word, empty = [], [np.empty(0, dtype=int)], []
    for first, size in zip(
        *np.unique(numbers, return_index=True, return_counts=True)[1:], strict=True
    ):
        own = cells[first : first + size]
        text = read(int(numbers[first]), " ".join(own))
        if text.spans is None or not len(text.spans):
            empty.append(text.name)
            continue
        starts = np.cumsum([0, *(len(cell) + 1 for cell in own)])
        region = starts.searchsorted(text.spans[:, 0], "right") - 1
        if (spaces := text.document.space_after) and text.blanks:
            text.blanks[0] = ""  # the blanks around a cell are no part of its item
            for word in np.flatnonzero(np.diff(region)) + 1:
                spaces[word - 1] = not _CLOSES_UP.match(own[region[word]].lstrip())
                text.blanks[word] = " " * spaces[word - 1]
        texts.append(replace(text, spans=text.spans - starts[region, None]))
        region_of_word.append(first + region)
    if empty and texts:
        log.warning("%d item(s) have no words, such as item %s.", len(empty), empty[0])
    return texts, np.concatenate(region_of_word)


def with_own_columns(rows: pd.DataFrame, items: Items, region: np.ndarray) -> pd.DataFrame:
    """`rows` after the user's columns. Where a name is taken, ours gives way."""
    others = items.others.iloc[items.regions["row"].to_numpy()[region]].reset_index(drop=True)
    renamed = {}
    for name in rows.columns.intersection(others.columns):
        renamed[name] = f"scored_{name}"
        while renamed[name] in others:
            renamed[name] += "_"
        log.warning("The table has a column %r of its own, so ours is %r.", name, renamed[name])
    return pd.concat([others, rows.rename(columns=renamed).reset_index(drop=True)], axis=1)
