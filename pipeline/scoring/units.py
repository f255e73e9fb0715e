"""Summing the scores of words into the units that join to a user's data.

A *unit* is what one row covers: a "word", a stretch between blanks ("space"), or a "region",
which is one cell of text in the user's table of items.
"""

from typing import Literal

import numpy as np
import pandas as pd

from pipeline.inputs.items import with_user_columns
from pipeline.inputs.reading import Input
from pipeline.scoring.words import WordScores, standard_error
from pipeline.text.texts import Text

Unit = Literal["word", "space", "region"]
# A unit of several words takes these columns from its last word.
_FROM_THE_LAST_WORD = ["end_surprisal", "p_mention_next", "end"]


def rows_by_unit(
    source: Input,
    unit: Unit,
    scores: WordScores,
    against: WordScores | None,
    is_masked: bool = False,
) -> pd.DataFrame:
    """Return the words' surprisals in `scores`, summed into a row per `unit` of `source`.

    A unit is a "word", a stretch between blanks ("space"), or a cell of text in the user's table
    ("region"). Such a table's columns are added. `against` is another model's scores of the very
    same words, and adds `against_surprisal` and `difference`. If `is_masked`, the surprisals are
    named `pseudo_surprisal`.
    """
    rows, regions = _unit_rows(scores, source, unit)
    if against:
        other, _ = _unit_rows(against, source, unit)
        unknown = (rows["unknown"] | other["unknown"]).fillna(False).astype(bool)
        rows["against_surprisal"] = other["surprisal"]
        rows["difference"] = (rows["surprisal"] - other["surprisal"]).mask(unknown)
    if is_masked:  # The other name keeps anyone from taking it for a surprisal.
        names = {"surprisal": "pseudo_surprisal", "against_surprisal": "against_pseudo_surprisal"}
        rows = rows.rename(columns=names)
    if source.items is None:
        return rows
    if source.items.has_named_regions:
        rows.insert(1, "region", source.items.regions["region"].to_numpy()[regions])
    return with_user_columns(rows, source.items, regions)


def _unit_rows(scores: WordScores, source: Input, unit: Unit) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the words' scores merged into a row per `unit`, and the index of each row's region.

    A unit is a word, a stretch between blanks or a region, which is a cell of text in the user's
    table. Without a table, every index is 0.
    """
    items = source.items
    regions = items.region_of_word if items else np.zeros(len(scores.table), dtype=int)
    if unit == "word":
        return scores.table, regions

    # A unit never runs on into another text or another region.
    starts_unit = (scores.table["position"] == 0).to_numpy() | (np.diff(regions, prepend=-1) != 0)
    space_after = np.concatenate([_spaces_as_written(text) for text in source.texts])
    if unit == "space":
        starts_unit |= np.roll(space_after, 1)
    rows = _merged(scores, np.flatnonzero(starts_unit), space_after)
    regions = regions[starts_unit]
    if items and unit == "region":
        # A cell without words gets a row too, so these columns must be able to be empty.
        rows = rows.astype({"sentence": "Int64", "unknown": "boolean", "words": "Int64"})
        all_regions = np.arange(len(items.regions))
        rows = rows.set_index(regions).reindex(all_regions)
        regions = all_regions
        rows = rows.assign(
            document=items.regions["document"],
            word=items.regions["text"],
            words=rows["words"].fillna(0),
        )
    rows["position"] = rows.groupby("document", sort=False).cumcount()
    return rows, regions


def _spaces_as_written(text: Text) -> np.ndarray:
    """Return, for each word, whether a blank follows it in the user's input."""
    is_split_by_blanks = text.spans is not None and text.document.space_after is None
    return np.array(text.document.spacing()) | is_split_by_blanks


def _merged(scores: WordScores, firsts: np.ndarray, space_after: np.ndarray) -> pd.DataFrame:
    """Return the table of word scores with each group of consecutive words merged into one row.

    `firsts` has the index of each group's first word, and `space_after` says which words a blank
    follows. A group's surprisal is the sum over its words and any sentence ends between them.
    Predictions, such as the entropy, are those at its first word.
    """
    words, stops = scores.table, np.append(firsts[1:], len(scores.table))
    inner_ends = np.nan_to_num(scores.end_runs)
    inner_ends[stops - 1] = 0  # A sentence end after the last word stays in `end_surprisal`.
    runs = np.add.reduceat(scores.runs + inner_ends, firsts)
    spelled = [
        f"{word} " if has_space else word
        for word, has_space in zip(words["word"], space_after.tolist(), strict=True)
    ]
    rows = words.iloc[firsts].reset_index(drop=True)
    rows[_FROM_THE_LAST_WORD] = words[_FROM_THE_LAST_WORD].iloc[stops - 1].reset_index(drop=True)
    return rows.assign(
        word=[
            "".join(spelled[first:stop]).rstrip(" ")
            for first, stop in zip(firsts, stops, strict=True)
        ],
        unknown=np.logical_or.reduceat(words["unknown"].to_numpy(), firsts),
        surprisal=runs[:, 0],
        surprisal_se=standard_error(runs),
        words=stops - firsts,
    )
