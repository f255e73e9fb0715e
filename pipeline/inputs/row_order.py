"""The order of an item's rows, and which of them are the same word again, for another reader."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted

_NAMES_A_POSITION = re.compile(
    r"(?i)zone|pos(ition)?|ia.?id|(w|word|token|region).?(pos(ition)?|num(ber)?|n[or]|idx|index|order)"
)
_WAY_OUT = "Name the column that numbers an item's rows in --order-column"
_OR_PLAIN = "--plain reads the rows as they stand."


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
            f"{numbers[row]:g}. Add the column that tells its versions apart to --item-column."
        )
    return numbers


def found_positions(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """The same by a column with a usual name, or by the rows' order if that is beyond doubt."""
    items, faults = rows["item"], []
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
        faults.append(f"{quoted(name)} skips a number, so words may be missing. {_WAY_OUT}.")
    if faults:
        raise UserError(f"{faults[0]} {_OR_PLAIN}")
    in_order = rows.groupby("item").cumcount()
    if _repeated_share(rows, in_order) >= 1 / 3:
        raise UserError(
            f"An item's words repeat, as with a row per word and reader. {_WAY_OUT}, or add the "
            f"reader or condition to --item-column. {_OR_PLAIN}"
        )
    for name in others if in_order.max() > 1 else ():
        numbers = _numbers(others[name])
        counts_up = (numbers.sort_values().groupby(items).diff()[lambda d: d.notna()] == 1).all()
        if numbers.notna().all() and counts_up and (numbers.groupby(items).diff() < 0).any():
            raise UserError(
                f"The rows are not in the order of {quoted(name)}. {_WAY_OUT}. {_OR_PLAIN}"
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
