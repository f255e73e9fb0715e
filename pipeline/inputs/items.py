"""Items: texts that each start afresh, made of the cells of a table or of lines."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.inputs.options import InputOptions
from pipeline.inputs.row_order import found_positions, named_positions, position_columns
from pipeline.inputs.tables import find_column, listed
from pipeline.text.spacing import UNSPACED_SCRIPT, is_unspaced
from pipeline.text.texts import Text

log = logging.getLogger(__name__)

_CLOSES_UP = re.compile(r"[.,;:!?)%\u2019\u201d]+(?!\w)|(['\u2019](s|d|m|ll|re|ve)|n['\u2019]t)\b")
_OPENING_MARKS = frozenset("($\u00a3\u20ac\u2018\u201c")


@dataclass(frozen=True)
class Items:
    """A region is a cell of text, or a chunk of one. An item is its regions, joined by spaces."""

    regions: pd.DataFrame  # `document`, `row`, `region` and `text`, item by item
    region_of_word: np.ndarray  # for the words of all items
    others: pd.DataFrame  # the user's other columns, by `row`, which a word's readers share
    cells: pd.DataFrame | None  # a table's text cells, laid out as `regions`; None for lines

    @property
    def has_named_regions(self) -> bool:
        return bool(self.regions["region"].ne("").any())


def split_table(table: pd.DataFrame, how: InputOptions) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The regions, and the other columns. Items are numbered from 1."""
    if repeated := list(table.columns[table.columns.duplicated()]):
        raise UserError(f"The table has more than one column {listed(repeated)}. Rename one.")
    named = [name for name in table.index.names if name is not None and name not in table]
    table = (table.reset_index(named) if named else table).reset_index(drop=True)
    texts = [find_column(table, name) for name in how.text_columns]
    keys = [find_column(table, name) for name in how.item_columns]
    if len({*texts, *keys}) < len(texts) + len(keys):
        raise UserError("A column is named twice among the text columns and the item columns.")
    for key in keys:
        if (is_blank := _as_text(table[key]).str.strip().eq("")).any():
            row = is_blank.argmax() + 1
            raise UserError(f"Row {row} below the header names no item in {quoted(key)}.")
    cells = np.column_stack([_as_text(table[name]) for name in texts])
    item = table.groupby(keys, sort=False, observed=True).ngroup() if keys else table.index
    rows = pd.DataFrame({"item": item, "text": [" ".join(" ".join(row).split()) for row in cells]})
    rows["position"] = _positions(rows, table.drop(columns=[*texts, *keys]), table, how)
    first = rows.reset_index().groupby(["item", "position"])["index"]
    read = first.first().to_numpy(dtype=int)
    regions = pd.DataFrame(
        {
            "document": np.repeat(np.asarray(item)[read] + 1, len(texts)),
            "row": np.repeat(read, len(texts)),
            "region": list(map(str, texts)) * len(read),
            "text": cells[read].ravel(),
        }
    )
    return regions, table.drop(columns=texts).set_axis(first.transform("first").to_numpy())


def _positions(
    rows: pd.DataFrame, others: pd.DataFrame, table: pd.DataFrame, how: InputOptions
) -> pd.Series | pd.Index:
    if how.order_column is not None:
        return named_positions(rows, table[find_column(table, how.order_column)])
    if how.plain or len(rows) < 2:
        return rows.index
    if how.item_columns:
        return found_positions(rows, others)
    if (named := position_columns(others)) and not rows["text"].str.contains(" ").any():
        raise UserError(
            f"The table has a word a row, numbered in {quoted(named[0])}. Name the column whose "
            "rows belong together in --item-column. --plain scores each row by itself."
        )
    return rows.index


def _as_text(column: pd.Series) -> pd.Series:
    if not all(map(pd.api.types.is_scalar, column)):
        raise UserError(f"The column {quoted(column.name)} holds lists or the like, not text.")
    return column.astype(object).where(column.notna(), "").astype(str)


def regions_of_lines(lines: Sequence[str], skip_blank: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The regions, and no other columns. An item's number is its line's."""
    rows = [i for i, line in enumerate(lines) if line.strip() or not skip_blank]
    regions = {"document": np.add(rows, 1), "row": rows, "region": ""}
    texts = pd.Series([lines[row] for row in rows], dtype=str)  # also where there are none
    return pd.DataFrame(regions | {"text": texts}), pd.DataFrame(index=rows)


def read_items(
    regions: pd.DataFrame, read: Callable[[int, str], Text]
) -> tuple[list[Text], np.ndarray]:
    """The items that have words, with offsets into each word's own cell; and each word's region."""
    cells, numbers = regions["text"].tolist(), regions["document"].to_numpy()
    places_in_cells = np.asarray(regions.get("start", np.zeros(len(regions), dtype=int)))
    texts, region_of_word, empty = [], [np.empty(0, dtype=int)], []
    for first, size in zip(
        *np.unique(numbers, return_index=True, return_counts=True)[1:], strict=True
    ):
        own = cells[first : first + size]
        text = read(int(numbers[first]), " ".join(own).rstrip())
        if text.spans is None or not len(text.spans):
            empty.append(text.name)
            continue
        starts = np.cumsum([0, *(len(cell) + 1 for cell in own)])
        region = starts.searchsorted(text.spans[:, 0], "right") - 1
        _space_regions(text, own, region)
        shifts = places_in_cells[first + region] - starts[region]
        texts.append(replace(text, spans=text.spans + shifts[:, None]))
        region_of_word.append(first + region)
    if empty and texts:
        log.warning("%d item(s) have no words, such as item %s.", len(empty), empty[0])
    return texts, np.concatenate(region_of_word)


def _space_regions(text: Text, cells: list[str], region: np.ndarray) -> None:
    """A space joins two cells, unless punctuation at the edge of one belongs to the other."""
    words, spaces, blanks = text.document.words, text.document.space_after, text.blanks
    if spaces is None or blanks is None:
        return
    blanks[0] = ""  # the blanks around a cell are no part of its item
    if len(cells) == 1:
        return
    in_quotes = np.cumsum([word == '"' for word in words]) % 2 == 1
    has_spaces = sum(bool(UNSPACED_SCRIPT.match(word)) for word in words) < len(words) / 2
    for word in np.flatnonzero(np.diff(region)) + 1:
        before, cell = cells[region[word - 1]].split()[-1], cells[region[word]].lstrip()
        opens = before in _OPENING_MARKS or (before == '"' and in_quotes[word - 1])
        closes = _CLOSES_UP.match(cell) or (re.match(r'"(?!\w)', cell) and in_quotes[word - 1])
        in_script = is_unspaced(before, cell, all if has_spaces else any)
        spaces[word - 1] = not (opens or closes or in_script)
        blanks[word] = " " * spaces[word - 1]


def with_own_columns(rows: pd.DataFrame, items: Items, region: np.ndarray) -> pd.DataFrame:
    """`rows` after the user's columns. Where a name is taken, ours gives way.

    A word that the table has once per reader gets its rows back, an item's readers one by one.
    """
    theirs = pd.DataFrame({"row": items.others.index}).reset_index(names="theirs")
    ours = items.regions.iloc[region].reset_index(drop=True).reset_index(names="ours")
    pairs = ours.merge(theirs.assign(reader=theirs.groupby("row").cumcount()), on="row")
    pairs = pairs.sort_values(["document", "reader", "ours"])
    others = items.others.iloc[pairs["theirs"]].reset_index(drop=True)
    rows = rows.iloc[pairs["ours"]]
    renamed = {}
    for name in rows.columns.intersection(others.columns):
        renamed[name] = f"scored_{name}"
        while renamed[name] in others:
            renamed[name] += "_"
        log.warning("The table has a column %r of its own, so ours is %r.", name, renamed[name])
    return pd.concat([others, rows.rename(columns=renamed).reset_index(drop=True)], axis=1)
