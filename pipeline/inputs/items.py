"""Making items from the cells of a table or from lines, and joining results to the user's table.

An *item* is a short text that is scored by itself. It is made of *regions*, joined by spaces. A
region is a line, a cell of text, or a *chunk*: a part of a line or cell that a sign marks off. A
table may spread an item over several rows, each with a *position*. Rows with the same item and
position hold the same words for different *readers*, and are scored only once.

A frame of regions has a row per region, item by item, with these columns:

    document: The item's number, from 1.
    row: The row of the table, or the line, that the region is from, counted from 0.
    region: The name of its column or the number of its chunk. It is "" for a whole line.
    text: The region's text.
    start: The offset of a chunk in its cell. Only chunks have this column.
"""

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

log = logging.getLogger(__name__)

_NAMES_A_POSITION = re.compile(
    r"(?i)zone|pos(ition)?|ia.?id|(w|word|token|region).?(pos(ition)?|num(ber)?|n[or]|idx|index|order)"
)
_PLAIN_REMEDY = {"plain": "reads the rows as they stand"}

# Software for self-paced reading, such as PCIbex, marks chunks in two ways. A mark may divide them,
# as in `The baker*thanked*the driver`. Or `_` joins the words of each and blanks divide them, as in
# `The_baker thanked the_driver`.
_JOINER = "_"
_MARKS_RARE_IN_PROSE = "*_|"
_MARKS_ALSO_IN_PROSE = "/#~^@+"
_WORD_END = r"(?:[^\W_]|[.,;:?!)\"'\u201d\u2019])"
_WORD_START = r"[\[(\"'\u201c\u2018]*[^\W\d_]"

# No space comes before closing punctuation or a clitic such as "n't", nor after an opening mark.
_CLOSES_UP = re.compile(r"[.,;:!?)%\u2019\u201d]+(?!\w)|(['\u2019](s|d|m|ll|re|ve)|n['\u2019]t)\b")
_OPENING_MARKS = frozenset("($\u00a3\u20ac\u2018\u201c")


@dataclass(frozen=True)
class Items:
    """The layout of an input's items, by which results are put back beside the user's rows."""

    regions: pd.DataFrame  # This has a row per region, as the module's docstring describes.
    region_of_word: np.ndarray  # For each word of all items, this is its row in `regions`.
    others: pd.DataFrame  # The user's other columns are indexed by `row`, which readers share.
    cells: pd.DataFrame | None  # A table's whole text cells, laid out as `regions`; None for lines.

    @property
    def has_named_regions(self) -> bool:
        """Return whether the input's texts came in named parts (regions), and not as whole lines.

        Such a part is a table's cell, or a chunk between marks such as the * in "Mary * left".
        """
        return bool(self.regions["region"].ne("").any())


# From lines and tables to regions


def regions_of_lines(lines: Sequence[str], skip_blank: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a frame with a row per line of text, and a frame with those rows and no columns.

    Each line is a text to score by itself (an item) that has one part (a region). The columns are
    `document` (the line's number from 1, counting skipped lines), `row` (the same from 0), `region`
    ("") and `text`. The second frame stands in for a table's other columns.
    """
    rows = [row for row, line in enumerate(lines) if line.strip() or not skip_blank]
    texts = pd.Series([lines[row] for row in rows], dtype=str)  # An empty list needs the dtype.
    regions = pd.DataFrame({"document": np.add(rows, 1), "row": rows, "region": "", "text": texts})
    return regions, pd.DataFrame(index=rows)


def split_table(table: pd.DataFrame, options: InputOptions) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a frame with a row per text cell of a user's table, and a frame of its other columns.

    The first has `document` (the number, from 1, of the text or item that the cell is part of),
    `row` (in the table), `region` (the column's name) and `text`. Of rows with the same item and
    position, as for several participants, it has only the first. The second frame keeps all rows,
    each indexed by that first `row`.
    """
    if repeated := list(table.columns[table.columns.duplicated()]):
        raise UserError(f"The table has more than one column {listed(repeated)}. Rename one.")
    index_names = [name for name in table.index.names if name is not None and name not in table]
    if index_names:
        table = table.reset_index(index_names)
    table = table.reset_index(drop=True)
    text_columns = [find_column(table, name) for name in options.text_columns]
    item_columns = [find_column(table, name) for name in options.item_columns]
    named_columns = [*text_columns, *item_columns]
    if len(set(named_columns)) < len(named_columns):
        raise UserError("A column is named twice among the text columns and the item columns.")
    for name in item_columns:
        is_blank = _as_text(table[name]).str.strip().eq("")
        if is_blank.any():
            row = is_blank.argmax() + 1
            raise UserError(f"Row {row} below the header names no item in {quoted(name)}.")

    cells = np.column_stack([_as_text(table[name]) for name in text_columns])
    if item_columns:
        item = table.groupby(item_columns, sort=False, observed=True).ngroup()
    else:
        item = table.index
    rows = pd.DataFrame({"item": item, "text": [" ".join(" ".join(row).split()) for row in cells]})
    rows["position"] = _positions(rows, table.drop(columns=named_columns), table, options)

    # Of the rows that the readers of one word have, only the first is read.
    rows_of_position = rows.reset_index().groupby(["item", "position"])["index"]
    rows_to_read = rows_of_position.first().to_numpy(dtype=int)
    regions = pd.DataFrame(
        {
            "document": np.repeat(np.asarray(item)[rows_to_read] + 1, len(text_columns)),
            "row": np.repeat(rows_to_read, len(text_columns)),
            "region": list(map(str, text_columns)) * len(rows_to_read),
            "text": cells[rows_to_read].ravel(),
        }
    )
    others = table.drop(columns=text_columns)
    return regions, others.set_axis(rows_of_position.transform("first").to_numpy())


def _as_text(column: pd.Series) -> pd.Series:
    """Return a column's cells as strings, with "" for missing values."""
    if not all(map(pd.api.types.is_scalar, column)):
        raise UserError(f"The column {quoted(column.name)} holds lists or the like, not text.")
    return column.astype(object).where(column.notna(), "").astype(str)


# The order of an item's rows. Here `rows` has the `item` and the `text` of each row of the table,
# and `others` has the columns that are neither text columns nor item columns.


def _positions(
    rows: pd.DataFrame, others: pd.DataFrame, table: pd.DataFrame, options: InputOptions
) -> pd.Series | pd.Index:
    """Return a number for each row of a table that orders it within its text (its item).

    Rows that hold the same word for different participants share a number. Raise UserError if the
    table has a word in each row, but no item column is named.
    """
    if options.order_column is not None:
        return _positions_in_column(rows, table[find_column(table, options.order_column)])
    if options.plain or len(rows) < 2:
        return rows.index
    if options.item_columns:
        return _inferred_positions(rows, others)
    candidates = _position_columns(others)
    if candidates and not rows["text"].str.contains(" ").any():
        raise UserError(
            f"The table has a word a row, numbered in {quoted(candidates[0])}. Name the column "
            f"whose rows belong together in {option('item_column')}.",
            {"plain": "scores each row by itself"},
        )
    return rows.index


def _positions_in_column(rows: pd.DataFrame, column: pd.Series) -> pd.Series:
    """Return `column` as numbers, which order a table's rows within each text (item) they form.

    `rows` has the columns `item` and `text`. Raise UserError if a cell is no number, or if one
    position of an item has different texts.
    """
    numbers = _numbers(column)
    if numbers.isna().any():
        row = numbers.isna().argmax() + 1
        raise UserError(f"Row {row} below the header has no number in {quoted(column.name)}.")
    clashes = rows.groupby(["item", numbers])["text"].transform("nunique") > 1
    if clashes.any():
        row = clashes.argmax()
        raise UserError(
            f"The item of row {row + 1} has different texts where {quoted(column.name)} is "
            f"{numbers[row]:g}. Add the column that tells its versions apart to "
            f"{option('item_column')}."
        )
    return numbers


def _inferred_positions(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """Return a number for each row of a table that orders it within its text (its item).

    This serves where the user has named no order column. The number comes from a column of `others`
    with a usual name such as `zone`, or else from the order of the rows. Raise UserError if that
    would be in doubt.
    """
    items, faults = rows["item"], []
    way_out = f"Name the column that numbers an item's rows in {option('order_column')}"
    for name in _position_columns(others):
        # A column that never changes within an item is something else, such as a condition.
        if others[name].groupby(items).nunique().max() == 1:
            continue
        try:
            numbers = _positions_in_column(rows, others[name])
        except UserError as error:
            faults.append(str(error))
            continue
        if not (numbers.sort_values().groupby(items).diff() > 1).any():
            return numbers
        faults.append(f"{quoted(name)} skips a number, so words may be missing. {way_out}.")
    if faults:
        raise UserError(faults[0], _PLAIN_REMEDY)

    row_order = rows.groupby("item").cumcount()
    if _repeated_share(rows, row_order) >= 1 / 3:
        raise UserError(
            f"An item's words repeat, as with a row per word and reader. {way_out}, or add the "
            f"reader or condition to {option('item_column')}.",
            _PLAIN_REMEDY,
        )
    if row_order.max() > 1:
        # A column of any name that numbers each item's rows in another order shows a shuffle.
        for name in others:
            numbers = _numbers(others[name])
            is_consecutive = (numbers.sort_values().groupby(items).diff().dropna() == 1).all()
            goes_back = (numbers.groupby(items).diff() < 0).any()
            if numbers.notna().all() and is_consecutive and goes_back:
                raise UserError(
                    f"The rows are not in the order of {quoted(name)}. {way_out}.", _PLAIN_REMEDY
                )
    return row_order


def _position_columns(others: pd.DataFrame) -> list[Any]:
    """Return the numeric columns whose names, such as `zone`, suggest a word's place in a text."""
    candidates = [name for name in others if _NAMES_A_POSITION.fullmatch(str(name).strip())]
    return [name for name in candidates if _numbers(others[name]).notna().all()]


def _numbers(column: pd.Series) -> pd.Series:
    """Return a column as floats, with NaN where a cell is no number."""
    return pd.to_numeric(column.astype(str).str.strip(), errors="coerce").astype(float)


def _repeated_share(rows: pd.DataFrame, position: pd.Series) -> float:
    """Return the share of a table's rows, from 0 to 1, that repeat earlier words of the same text.

    Rows with the same `item` make up one text. A row counts if it equals the row before, or starts
    three rows that its item already had. `position` numbers each item's rows from 0.
    """
    rows = rows.assign(position=position).sort_values(["item", "position"], ignore_index=True)
    item_size = rows.groupby("item")["item"].transform("size")
    item_start, text = rows.index - rows["position"], rows["text"].to_numpy()
    # Three rows that start near an item's end wrap around to its start.
    triples = {step: text[item_start + (rows["position"] + step) % item_size] for step in (0, 1, 2)}
    repeats_triple = pd.DataFrame(triples | {3: rows["item"]}).duplicated()
    repeats_previous = (text == np.roll(text, 1)) & (rows["position"] > 0)
    return float(np.mean(repeats_triple | repeats_previous))


# Chunks


def split_chunks(cells: pd.DataFrame, mark: str) -> pd.DataFrame:
    """Return a frame with a row for each chunk into which `mark` divides the texts of `cells`.

    It has the cell's `document` and `row`, the chunk's `text`, its `start` offset in the cell, and
    its name as `region`: its number, after its column's name if there are several columns. If
    `mark` is "_", blanks divide the chunks and "_" joins the words of each.
    """
    if not cells["text"].str.contains(mark, regex=False).any():
        raise UserError(f"No item has the mark {quoted(mark)} that {option('chunk_mark')} names.")
    divider = r"\s" if mark == _JOINER else re.escape(mark)
    has_several_columns = cells["region"].nunique() > 1
    regions = []
    for document, row, column, cell in cells[["document", "row", "region", "text"]].to_numpy():
        parts = re.finditer(f"(?s)(?:(?!{divider}).)+|{divider}", cell)
        chunks = [
            (part[0], part.start())
            for part in parts
            if not re.fullmatch(rf"{divider}|\s+", part[0])
        ]
        if not chunks:  # A cell without words keeps a region, as in a table without chunks.
            chunks = [("", 0)]
        for number, (chunk, start) in enumerate(chunks, 1):
            text = re.sub(r"(?<=[^\s_])_(?=[^\s_])", " ", chunk)
            name = f"{column} {number}" if has_several_columns else str(number)
            leading_blanks = len(text) - len(text.lstrip())
            regions.append((document, row, name, text.strip(), start + leading_blanks))
    return pd.DataFrame(regions, columns=["document", "row", "region", "text", "start"])


def refuse_chunk_marks(regions: pd.DataFrame, chunk_mark: str | None) -> None:
    """Raise UserError if a sign such as * or / stands between words too often to be language.

    It then probably divides chunks for self-paced reading. `regions` has the strings to check in
    its column `text`, and `chunk_mark` is the sign at which they were already divided, if any.
    """
    for mark in _MARKS_RARE_IN_PROSE + _MARKS_ALSO_IN_PROSE:
        if not regions["text"].str.contains(mark, regex=False).any():
            continue
        between_words = re.compile(f"{_WORD_END} ?{re.escape(mark)} ?(?={_WORD_START})")
        # The slashes of a web address divide no chunks.
        counts = regions["text"].map(
            lambda text, pattern=between_words: 0 if "://" in text else len(pattern.findall(text))
        )
        by_item = counts.groupby(regions["document"]).sum()
        if mark in _MARKS_RARE_IN_PROSE:
            is_marked = (by_item > 1).any() or (by_item > 0).mean() >= 0.5
        else:  # One such mark in an item may be language, as in "and/or".
            is_marked = (by_item > 1).mean() >= 0.5
        if is_marked:
            if chunk_mark:
                way_out = "Take it out"
            else:
                way_out = f"Give {option('chunk_mark', mark)} to make the chunks regions"
            raise UserError(
                f"There is a {mark} between words, as in {called(int(by_item.idxmax()))}, which "
                f"looks like the mark of chunks. {way_out}, or give {option('plain', True)} "
                "to score it as text."
            )


# From regions to texts, and from results back to the user's table


def read_items(
    regions: pd.DataFrame, make_text: Callable[[int, str], Text]
) -> tuple[list[Text], np.ndarray]:
    """Return the texts made by joining the rows of `regions`, and the row that each word is from.

    A row is a line, a cell or a chunk. Those with the same `document` number make one text (an
    item), which is left out if it has no words. `make_text` is called with an item's number and
    string. In the result, a word's span is an offset into its own cell.
    """
    region_texts, item_numbers = regions["text"].tolist(), regions["document"].to_numpy()
    starts_in_cell = np.asarray(regions.get("start", np.zeros(len(regions), dtype=int)))
    texts, region_of_word, empty_items = [], [np.empty(0, dtype=int)], []
    _, first_regions, region_counts = np.unique(item_numbers, return_index=True, return_counts=True)
    for first, count in zip(first_regions, region_counts, strict=True):
        item_regions = region_texts[first : first + count]
        text = make_text(int(item_numbers[first]), " ".join(item_regions).rstrip())
        if text.spans is None or not len(text.spans):
            empty_items.append(text.name)
            continue
        starts_in_item = np.cumsum([0, *(len(part) + 1 for part in item_regions)])
        region = starts_in_item.searchsorted(text.spans[:, 0], "right") - 1
        _space_regions(text, item_regions, region)
        shifts = starts_in_cell[first + region] - starts_in_item[region]
        texts.append(replace(text, spans=text.spans + shifts[:, None]))
        region_of_word.append(first + region)
    if empty_items and texts:
        log.warning("%d item(s) have no words, such as item %s.", len(empty_items), empty_items[0])
    return texts, np.concatenate(region_of_word)


def _space_regions(text: Text, regions: list[str], region_of_word: np.ndarray) -> None:
    """Set, in place, the blanks that a model reads between a text's cells or chunks (`regions`).

    A space joins two regions, unless punctuation at the edge of one belongs to the other, or the
    script has no spaces.
    """
    words, space_after, blanks = text.document.words, text.document.space_after, text.blanks
    if space_after is None or blanks is None:
        return
    blanks[0] = ""  # The blanks around a cell are no part of its item.
    if len(regions) == 1:
        return
    # A straight quote opens if it is the first, third and so on, and otherwise it closes.
    in_quotes = np.cumsum([word == '"' for word in words]) % 2 == 1
    has_spaces = sum(bool(UNSPACED_SCRIPT.match(word)) for word in words) < len(words) / 2
    for word in np.flatnonzero(np.diff(region_of_word)) + 1:  # Each of these starts a region.
        before = regions[region_of_word[word - 1]].split()[-1]
        after = regions[region_of_word[word]].lstrip()
        opens = before in _OPENING_MARKS or (before == '"' and in_quotes[word - 1])
        closes = _CLOSES_UP.match(after) or (re.match(r'"(?!\w)', after) and in_quotes[word - 1])
        in_unspaced_script = is_unspaced(before, after, all if has_spaces else any)
        space_after[word - 1] = not (opens or closes or in_unspaced_script)
        blanks[word] = " " if space_after[word - 1] else ""


def with_user_columns(rows: pd.DataFrame, items: Items, region: np.ndarray) -> pd.DataFrame:
    """Return the result `rows` with the other columns of the user's table in front.

    `region` has, for each result, the row in `items.regions` of the line, cell or chunk that it is
    about. A result is repeated for each of the user's rows with those words, as for several
    participants, and a text's participants come one after another. If the user's table has a column
    with the name of one of ours, ours gets the prefix `scored_`.
    """
    user_rows = pd.DataFrame({"row": items.others.index}).reset_index(names="user_row")
    user_rows = user_rows.assign(reader=user_rows.groupby("row").cumcount())
    result_rows = items.regions.iloc[region].reset_index(drop=True).reset_index(names="result_row")
    pairs = result_rows.merge(user_rows, on="row").sort_values(["document", "reader", "result_row"])
    others = items.others.iloc[pairs["user_row"]].reset_index(drop=True)
    rows = rows.iloc[pairs["result_row"]]
    renamed = {}
    for name in rows.columns.intersection(others.columns):
        renamed[name] = f"scored_{name}"
        while renamed[name] in others:
            renamed[name] += "_"
        log.warning("The table has a column %r of its own, so ours is %r.", name, renamed[name])
    return pd.concat([others, rows.rename(columns=renamed).reset_index(drop=True)], axis=1)
