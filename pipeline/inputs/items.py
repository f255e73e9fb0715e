"""Items: texts that each start afresh, made of the cells of a table or of lines."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, called, option, quoted
from pipeline.inputs.options import InputOptions
from pipeline.inputs.tables import find_column, listed
from pipeline.text.spacing import UNSPACED_SCRIPT, is_unspaced
from pipeline.text.texts import Text

# MERGED: The order of an item's rows, and which of them are the same word again, for another
# reader.
_NAMES_A_POSITION = re.compile(
    r"(?i)zone|pos(ition)?|ia.?id|(w|word|token|region).?(pos(ition)?|num(ber)?|n[or]|idx|index|order)"
)
_OR_PLAIN = {"plain": "reads the rows as they stand"}


def _numbers(column: pd.Series) -> pd.Series:
    """NaN where a cell is no number."""
    return pd.to_numeric(column.astype(str).str.strip(), errors="coerce").astype(float)


def position_columns(others: pd.DataFrame) -> list[Any]:
    """The columns of numbers that have a usual name for a word's position, such as `zone`."""
    named = [name for name in others if _NAMES_A_POSITION.fullmatch(str(name).strip())]
    return [name for name in named if _numbers(others[name]).notna().all()]


def named_positions(rows: pd.DataFrame, column: pd.Series) -> pd.Series:
    """Each row's position by the user's column. `rows` has each one's `item` and `text`."""
    if (is_wrong := (numbers := _numbers(column)).isna()).any():
        row = is_wrong.argmax() + 1
        raise UserError(f"Row {row} below the header has no number in {quoted(column.name)}.")
    if (clashes := rows.groupby(["item", numbers])["text"].transform("nunique") > 1).any():
        row = clashes.argmax()
        raise UserError(
            f"The item of row {row + 1} has different texts where {quoted(column.name)} is "
            f"{numbers[row]:g}. Add the column that tells its versions apart to "
            f"{option('item_column')}."
        )
    return numbers


def found_positions(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """The same by a column with a usual name, or by the rows' order if that is beyond doubt."""
    items, faults = rows["item"], []
    way_out = f"Name the column that numbers an item's rows in {option('order_column')}"
    # A column that never changes within an item is something else, such as a condition.
    for name in position_columns(others):
        if others[name].groupby(items).nunique().max() == 1:
            continue
        try:
            numbers = named_positions(rows, others[name])
        except UserError as error:
            faults.append(str(error))
            continue
        if not (numbers.sort_values().groupby(items).diff() > 1).any():
            return numbers
        faults.append(f"{quoted(name)} skips a number, so words may be missing. {way_out}.")
    if faults:
        raise UserError(faults[0], _OR_PLAIN)
    in_order = rows.groupby("item").cumcount()
    if _repeated_share(rows, in_order) >= 1 / 3:
        raise UserError(
            f"An item's words repeat, as with a row per word and reader. {way_out}, or add the "
            f"reader or condition to {option('item_column')}.",
            _OR_PLAIN,
        )
    for name in others if in_order.max() > 1 else ():
        numbers = _numbers(others[name])
        counts_up = (numbers.sort_values().groupby(items).diff()[lambda d: d.notna()] == 1).all()
        if numbers.notna().all() and counts_up and (numbers.groupby(items).diff() < 0).any():
            raise UserError(
                f"The rows are not in the order of {quoted(name)}. {way_out}.", _OR_PLAIN
            )
    return in_order


def _repeated_share(rows: pd.DataFrame, position: pd.Series) -> float:
    """Of rows that repeat the row before, or start three rows that their item already had."""
    rows = rows.assign(position=position).sort_values(["item", "position"], ignore_index=True)
    size = rows.groupby("item")["item"].transform("size")
    first, text = rows.index - rows["position"], rows["text"].to_numpy()
    after = {step: text[first + (rows["position"] + step) % size] for step in (0, 1, 2)}
    again = pd.DataFrame(after | {3: rows["item"]}).duplicated()
    return float(np.mean(again | ((text == np.roll(text, 1)) & (rows["position"] > 0))))


# MERGED: Items whose chunks are marked for self-paced reading, as PCIbex and its like have them.
# MERGED: `The baker*thanked*the driver` divides the chunks by a mark. `The_baker thanked
# the_driver` joins
# MERGED: the words of each chunk instead, and blanks divide them.
JOINER = "_"
_RARE_IN_PROSE = "*_|"
_ALSO_IN_PROSE = "/#~^@+"
_WORD_END = r"(?:[^\W_]|[.,;:?!)\"'\u201d\u2019])"
_WORD_START = r"[\[(\"'\u201c\u2018]*[^\W\d_]"


def split_chunks(cells: pd.DataFrame, mark: str) -> pd.DataFrame:
    """Return a region for each chunk of each cell, with the `start` of the chunk in its cell.

    A region is named by its number, after its column's name if there are several columns.
    """
    if not cells["text"].str.contains(mark, regex=False).any():
        raise UserError(f"No item has the mark {quoted(mark)} that {option('chunk_mark')} names.")
    divider = r"\s" if mark == JOINER else re.escape(mark)
    has_columns, regions = cells["region"].nunique() > 1, []
    for document, row, column, cell in cells[["document", "row", "region", "text"]].to_numpy():
        parts = re.finditer(f"(?s)(?:(?!{divider}).)+|{divider}", cell)
        chunks = [each for each in parts if not re.fullmatch(rf"{divider}|\s+", each[0])]
        # A cell without words keeps a region, as it does in a table without chunks.
        for number, chunk in enumerate(chunks or [None], 1):
            text, start = (chunk[0], chunk.start()) if chunk else ("", 0)
            text = re.sub(r"(?<=[^\s_])_(?=[^\s_])", " ", text)
            name = f"{column} {number}" if has_columns else str(number)
            regions.append(
                (document, row, name, text.strip(), start + len(text) - len(text.lstrip()))
            )
    return pd.DataFrame(regions, columns=["document", "row", "region", "text", "start"])


def refuse_chunk_marks(regions: pd.DataFrame, named: str | None) -> None:
    """Raise UserError if a mark stands between words too often to be part of the language."""
    for mark in _RARE_IN_PROSE + _ALSO_IN_PROSE:
        if not regions["text"].str.contains(mark, regex=False).any():
            continue
        sign = re.escape(mark)
        between_words = re.compile(f"{_WORD_END} ?{sign} ?(?={_WORD_START})")
        counts = regions["text"].map(
            lambda text, pattern=between_words: 0 if "://" in text else len(pattern.findall(text))
        )
        by_item = counts.groupby(regions["document"]).sum()
        if mark in _RARE_IN_PROSE:
            is_marked = (by_item > 1).any() or (by_item > 0).mean() >= 0.5
        else:  # "and/or" is language
            is_marked = (by_item > 1).mean() >= 0.5
        if is_marked:
            way_out = f"Give {option('chunk_mark', mark)} to make the chunks regions"
            if named:
                way_out = "Take it out"
            raise UserError(
                f"There is a {mark} between words, as in {called(int(by_item.idxmax()))}, which "
                f"looks like the mark of chunks. {way_out}, or give {option('plain', True)} "
                "to score it as text."
            )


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
            f"rows belong together in {option('item_column')}.",
            {"plain": "scores each row by itself"},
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
