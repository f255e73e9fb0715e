"""Tables of reading times: Natural Stories' (Futrell et al. 2021), or a user's own."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import limits
from pipeline.inputs.tables import columns_if_table, find_column, read_table
from pipeline.inputs.tables.rows import name_key
from pipeline.tasks._task import Data

DATA = Data(
    "naturalstories",
    "https://github.com/languageMIT/naturalstories",
    "4700daad696e942f5aba23c957a7423d0de66612",
    [
        "freqs/freqs-1.tsv",
        "naturalstories_RTS/all_stories.tok",
        "naturalstories_RTS/processed_wordinfo.tsv",
    ],
    "26876664910dc1856bf85b62a25a3243507488e425f2e0cecd942f13422b00ca",
)
_WANTED = ("item", "zone", "word", "RT")
_NO_TIME = ("", "na", "nan", "n/a")


def _tsv(path: Path, **options: object) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, **options)


def natural_stories() -> pd.DataFrame:
    """A row per word, in order: item, zone, word, time and frequency."""
    counts, words, times = (DATA.fetch() / name for name in DATA.files)
    table = _tsv(words).merge(_tsv(times)[["item", "zone", "meanItemRT"]], how="left")
    frequency = _tsv(counts, header=None, index_col=0)[3]
    keys = table["item"].astype(str) + "." + table["zone"].astype(str) + ".word"
    table["frequency"] = pd.to_numeric(keys.map(frequency), errors="coerce").fillna(0)
    return table.rename(columns={"meanItemRT": "time"}).sort_values(
        ["item", "zone"], ignore_index=True
    )


def own_times(path: Path) -> pd.DataFrame:
    """The same from a table with a row per word, or per word and reader."""
    table = _read(path)
    columns = {
        name.lower(): table[find_column(table, name)].astype(str).str.strip() for name in _WANTED
    }
    rows = pd.DataFrame(columns).rename(columns={"rt": "time"})
    has_frequency = "frequency" in map(name_key, table.columns)
    rows["frequency"] = table[find_column(table, "frequency")].astype(str) if has_frequency else "0"
    for name in ("zone", "time", "frequency"):
        rows[name] = _numbers(path, name, rows[name])
    words = rows.groupby(["item", "zone"], as_index=False).agg(
        word=("word", "first"),
        spellings=("word", "nunique"),
        time=("time", "mean"),
        frequency=("frequency", "first"),
    )
    for item, zone, word, spellings, *_ in words.itertuples(index=False):
        if spellings > 1 or len(word.split()) != 1:
            cause = f"zone {zone:g} of item {quoted(item)} is not one word: it has {quoted(word)}"
            raise InputError(path, None, cause, "Give each version of a text an item of its own.")
    if len(gaps := words[words.groupby("item")["zone"].diff() > 1]):
        cause = (
            f"item {quoted(gaps['item'].iloc[0])} lacks the zone before {gaps['zone'].iloc[0]:g}"
        )
        raise InputError(path, None, cause, "Keep each word's row, and leave its RT empty.")
    return words if has_frequency else words.assign(frequency=_looked_up(path, words["word"]))


def _read(path: Path) -> pd.DataFrame:
    is_text = path.suffix.lower() not in (".parquet", ".xlsx")
    if path.is_file() and is_text and path.stat().st_size > limits.MAX_TEXT_CHARACTERS:
        header = columns_if_table(path) or ()  # a row per reader: too large for `read_table`
        used = [each for each in header if name_key(each) in map(name_key, (*_WANTED, "frequency"))]
        try:
            options = {"usecols": used, "dtype": str, "na_filter": False}
            return pd.read_csv(path, sep=None, engine="python", **options)
        except (ValueError, csv.Error) as error:
            way_out = "Save a table of this size in UTF-8, with its header in the first row."
            raise InputError(path, None, f"it cannot be read ({error})", way_out) from None
    return read_table(path, _WANTED)


def _numbers(path: Path, name: str, cells: pd.Series) -> pd.Series:
    # 1,350 alone could be either, but 312,5 in the same column settles it.
    if cells.str.fullmatch(r"\d+,(\d\d?|\d{4,})").any() and not cells.str.contains(r"\.").any():
        cells = cells.str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    is_absent = cells.isna() | cells.str.lower().isin((*_NO_TIME, "<na>"))
    is_wrong = ~(np.isfinite(numbers) & (numbers >= 0)) & ~(is_absent & (name == "time"))
    if is_wrong.any():
        cause = f"the {name} {quoted(cells[is_wrong].iloc[0])} is not a number of 0 or more"
        raise InputError(path, None, cause, "Write numbers as in 312.5, without a unit.")
    return numbers


def _looked_up(path: Path, words: pd.Series) -> pd.Series:
    known = natural_stories().groupby("word")["frequency"].first()
    if (found := words.map(known)).notna().mean() < 0.99:
        cause = "the table has no column `frequency`, and its text is not Natural Stories'"
        raise InputError(path, None, cause, "Add each word's count in a large corpus.")
    return found.fillna(0)
