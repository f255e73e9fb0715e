"""The table that `compare` returns, as a metrics file and as text for a terminal."""

import numpy as np
import pandas as pd

from pipeline.measures.frame import figures_by_run
from pipeline.measures.named import BITS, DECIMALS, PERPLEXITY


def figures_by_model(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Return a comparison of models on one text as `{model: {measure: number}}`.

    `table` comes from `compare`, with a row per genre, model and measure. Only the rows for the
    whole text are kept. Intervals and differences add a suffix such as `_low`. Rounding is as in
    reports/metrics.json.
    """
    return figures_by_run(table[table["genre"].isna()].rename(columns={"model": "run"}), DECIMALS)


def for_terminal(table: pd.DataFrame) -> str:
    """Return a comparison of models as text, with a heading per measure and a line per model.

    `table` comes from `compare`. A line has the value and any difference to the first comparable
    model, with intervals. The loss without gold labels comes first, then the other measures, then
    that loss by genre.
    """
    is_fair = table["measure"].isin([PERPLEXITY.name(), BITS.name()])
    is_whole = table["genre"].isna()
    shown = pd.concat(
        [table[is_whole & is_fair], table[is_whole & ~is_fair], table[~is_whole & is_fair]]
    )
    headings = shown["measure"] + (" in " + shown["genre"].astype("string")).fillna("")
    lines, width = [], table["model"].str.len().max()
    for heading, rows in shown[shown["measure"] != "documents"].groupby(headings, sort=False):
        lines.append(heading)
        for _, model, measure, *numbers in rows.itertuples(index=False):
            places = 0 if measure == "vocabulary" else DECIMALS.get(measure, 3)
            value = _with_brackets(numbers[:3], f".{places}f")
            difference = _with_brackets(numbers[3:], f"+.{places}f")
            lines.append(f"  {model:<{width}}  {value:<26}{difference}".rstrip())
    return "\n".join(lines)


def _with_brackets(numbers: list[float], style: str) -> str:
    """Return a value and its interval's ends as "1.0 [0.5, 1.5]", leaving out what is NaN."""
    value, low, high = numbers
    interval = "" if np.isnan(low) else f" [{low:{style}}, {high:{style}}]"
    return "" if np.isnan(value) else f"{value:{style}}{interval}"
