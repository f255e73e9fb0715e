"""The table of `compare`, as metrics and for a terminal."""

import numpy as np
import pandas as pd

from pipeline.measures.comparison import COLUMNS
from pipeline.measures.named import DECIMALS
from pipeline.measures.units import BITS, PERPLEXITY


def flat_figures(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """For all documents, rounded as in reports/metrics.json. Other columns become suffixes."""
    figures: dict[str, dict[str, float]] = {}
    for row in table[table["genre"].isna()].to_dict("records"):
        for column in COLUMNS[3:]:
            if not np.isnan(row[column]):
                name = row["measure"] + ("" if column == "value" else f"_{column}")
                value = round(row[column], DECIMALS.get(row["measure"], 4))
                figures.setdefault(row["model"], {})[name] = value
    return figures


def for_terminal(table: pd.DataFrame) -> str:
    """The fair loss first, then the other measures, and last the fair loss in each genre."""
    fair = table["measure"].isin([PERPLEXITY.name(), BITS.name()])
    whole = table["genre"].isna()
    shown = pd.concat([table[whole & fair], table[whole & ~fair], table[~whole & fair]])
    headings = shown["measure"] + (" in " + shown["genre"].astype("string")).fillna("")
    lines, width = [], table["model"].str.len().max()
    for heading, own in shown[shown["measure"] != "documents"].groupby(headings, sort=False):
        lines.append(heading)
        for _, model, measure, *numbers in own.itertuples(index=False):
            places = 0 if measure == "vocabulary" else DECIMALS.get(measure, 3)
            value = _bracketed(numbers[:3], f".{places}f")
            difference = _bracketed(numbers[3:], f"+.{places}f")
            lines.append(f"  {model:<{width}}  {value:<26}{difference}".rstrip())
    return "\n".join(lines)


def _bracketed(numbers: list[float], style: str) -> str:
    value, low, high = numbers
    interval = "" if np.isnan(low) else f" [{low:{style}}, {high:{style}}]"
    return "" if np.isnan(value) else f"{value:{style}}{interval}"
