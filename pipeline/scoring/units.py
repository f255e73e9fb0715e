"""From a row per word to the rows that join to a user's data."""

from typing import Literal

import numpy as np
import pandas as pd

from pipeline.inputs.items import with_own_columns
from pipeline.inputs.reading import Input
from pipeline.scoring.words import WordScores, standard_error
from pipeline.text.texts import Text

Unit = Literal["word", "space", "region"]
_FROM_THE_LAST_WORD = ["end_surprisal", "p_mention_next", "end"]


def rows_by_unit(
    given: Input,
    unit: Unit,
    scores: WordScores,
    against: WordScores | None,
    is_masked: bool = False,
) -> pd.DataFrame:
    """`against` is another model's scores of the very same words."""
    rows, region = _unit_rows(scores, given, unit)
    if against:
        other, _ = _unit_rows(against, given, unit)
        unknown = (rows["unknown"] | other["unknown"]).fillna(False).astype(bool)
        rows["against_surprisal"] = other["surprisal"]
        rows["difference"] = (rows["surprisal"] - other["surprisal"]).mask(unknown)
    if is_masked:  # under another name, so that nobody takes it for a surprisal
        names = {"surprisal": "pseudo_surprisal", "against_surprisal": "against_pseudo_surprisal"}
        rows = rows.rename(columns=names)
    if given.items is None:
        return rows
    if given.items.has_named_regions:
        rows.insert(1, "region", given.items.regions["region"].to_numpy()[region])
    return with_own_columns(rows, given.items, region)


def _unit_rows(scores: WordScores, given: Input, unit: Unit) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows, and the region of each."""
    items = given.items
    region = items.region_of_word if items else np.zeros(len(scores.table), dtype=int)
    rows = scores.table
    if unit != "word":
        starts = (rows["position"] == 0).to_numpy() | (np.diff(region, prepend=-1) != 0)
        spaces = np.concatenate([_spaces_as_written(text) for text in given.texts])
        if unit == "space":
            starts |= np.roll(spaces, 1)
        rows, region = _merged(scores, np.flatnonzero(starts), spaces), region[starts]
        if items and unit == "region":  # a cell without words has a row too
            rows = rows.astype({"sentence": "Int64", "unknown": "boolean", "words": "Int64"})
            rows = rows.set_index(region).reindex(region := np.arange(len(items.regions)))
            rows = rows.assign(
                document=items.regions["document"],
                word=items.regions["text"],
                words=rows["words"].fillna(0),
            )
        rows["position"] = rows.groupby("document", sort=False).cumcount()
    return rows, region


def _spaces_as_written(text: Text) -> np.ndarray:
    is_split_by_blanks = text.spans is not None and text.document.space_after is None
    return np.array(text.document.spacing()) | is_split_by_blanks


def _merged(scores: WordScores, firsts: np.ndarray, spaces: np.ndarray) -> pd.DataFrame:
    """A sentence end inside a unit is part of its surprisal. Forecasts are its first word's."""
    words, stops = scores.table, np.append(firsts[1:], len(scores.table))
    inner_ends = np.nan_to_num(scores.end_runs)
    inner_ends[stops - 1] = 0
    runs = np.add.reduceat(scores.runs + inner_ends, firsts)
    spelled = [
        word + " " * space for word, space in zip(words["word"], spaces.tolist(), strict=True)
    ]
    rows = words.iloc[firsts].reset_index(drop=True)
    rows[_FROM_THE_LAST_WORD] = words[_FROM_THE_LAST_WORD].iloc[stops - 1].reset_index(drop=True)
    return rows.assign(
        word=["".join(spelled[a:b]).rstrip(" ") for a, b in zip(firsts, stops, strict=True)],
        unknown=np.logical_or.reduceat(words["unknown"].to_numpy(), firsts),
        surprisal=runs[:, 0],
        surprisal_se=standard_error(runs),
        words=stops - firsts,
    )
