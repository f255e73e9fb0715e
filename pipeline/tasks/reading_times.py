"""How much surprisal adds to length and frequency in predicting reading times."""

import csv
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold

from pipeline.base.errors import InputError, UserError, option, quoted
from pipeline.coref.annotator import Annotator
from pipeline.inputs.reading import Input
from pipeline.inputs.tables import find_column, name_key, read_table
from pipeline.project import defaults
from pipeline.scoring.annotation import resolved
from pipeline.scoring.units import rows_by_unit
from pipeline.tasks._task import CannotDoError, Data, Figure, Options, Subject
from pipeline.text.raw import plain_text
from pipeline.text.texts import Text, WordStyle

# MERGED: Tables of reading times: Natural Stories' (Futrell et al. 2021), or a user's own.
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
_USUAL_NAMES = {
    "item": "item",
    "zone": "zone",
    "word": "word",
    "time": "RT",
    "frequency": "frequency",
}
_MISSING = ("", "na", "nan", "n/a", "<na>", "#n/a", ".")
_SHORTEST, _LONGEST = 100, 3000  # milliseconds: the bounds of Futrell et al., among many others
_HIGHEST_LOG, _HIGHEST_ROUNDED_LOG = 30, 10  # in a large corpus, "the" is counted far more often

log = logging.getLogger(__name__)
# What a study's page calls the measures
LABELS = {
    "gain": "gain from words, in millinats",
    "referent_gain": "gain from referents, in millinats",
}


def _tsv(path: Path, **options: object) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, **options)


def natural_stories() -> pd.DataFrame:
    """A row per word, in order: item, zone, word, time and log_frequency."""
    counts, words, times = (DATA.fetch() / name for name in DATA.files)
    table = _tsv(words).merge(_tsv(times)[["item", "zone", "meanItemRT"]], how="left")
    table = table.sort_values(["item", "zone"], ignore_index=True)
    frequency = _tsv(counts, header=None, index_col=0)[3]
    keys = table["item"].astype(str) + "." + table["zone"].astype(str) + ".word"
    return table.assign(
        time=table.groupby("item")["meanItemRT"].shift(1),  # the file has each one word early
        log_frequency=np.log1p(pd.to_numeric(keys.map(frequency), errors="coerce").fillna(0)),
    )


def own_times(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """The same from a table with a row per word, or per word and reader."""
    rows = _read(path, columns)
    rows["time"] = _trimmed(path, rows["time"])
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
    if words["frequency"].isna().all():
        return words.assign(log_frequency=_looked_up(path, words["word"]))
    if missing := words["frequency"].isna().sum():
        log.warning("Left out %d word(s) without a frequency, and the two after each.", missing)
    return words.assign(log_frequency=_as_log(words["frequency"]))


def _read(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    if wrong := columns.keys() - {f"{role}_column" for role in _USUAL_NAMES}:
        raise UserError(f"The task does not take the option `{min(wrong)}`.")
    names = {role: columns.get(f"{role}_column", name) for role, name in _USUAL_NAMES.items()}
    frequency = names.pop("frequency")
    table = read_table(path, list(names.values()), only=[frequency])
    if "frequency_column" in columns or frequency in map(name_key, table.columns):
        names["frequency"] = frequency
    cells = {role: table[find_column(table, name)] for role, name in names.items()}
    rows = pd.DataFrame(cells).reindex(columns=list(_USUAL_NAMES)).astype("string").fillna("")
    rows = rows.apply(lambda column: column.str.strip())
    return rows.assign(**{n: _numbers(path, n, rows[n]) for n in ("zone", "time", "frequency")})


def _numbers(path: Path, name: str, cells: pd.Series) -> pd.Series:
    is_missing = cells.str.lower().isin(_MISSING) & (name != "zone")
    plain = cells[~is_missing].str.replace(
        r"(?<=\d)[\s\u00a0\u202f'\u2019](?=\d{3})", "", regex=True
    )
    for mark in ",.":
        if _marks_thousands(plain, mark, name):
            plain = plain.str.replace(mark, "")
    numbers = pd.to_numeric(plain.str.replace(",", "."), errors="coerce").astype(float)
    if (is_wrong := ~np.isfinite(numbers)).any():
        cause = f"the {name} {quoted(cells[is_wrong.idxmax()])} is not a number"
        raise InputError(path, None, cause, "Write numbers as in 312.5, without a unit.")
    return numbers.reindex(cells.index)


def _marks_thousands(cells: pd.Series, mark: str, name: str) -> bool:
    """1,350 alone could be either, so the whole column settles it."""
    marked = cells[cells.str.contains(mark, regex=False)]
    grouped = rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d+)?"
    if marked.empty or not marked.str.fullmatch(grouped).all():
        return False
    if (marked.str.count("[,.]") > 1).any():
        return True
    if name == "time":  # as a decimal it would be no reading time
        return bool(marked.str.replace(",", ".").astype(float).median() < _SHORTEST)
    return len(marked) < len(cells)


def _trimmed(path: Path, times: pd.Series) -> pd.Series:
    """Each reader's time counts by itself, so that one pause does not spoil a word's mean."""
    kept = times.where(times.between(_SHORTEST, _LONGEST))
    trimmed, bounds = times.count() - kept.count(), f"{_SHORTEST} to {_LONGEST:,} ms"
    if kept.count() < times.ne(0).where(times.notna()).sum() / 2:  # 0 is a word that was skipped
        cause = f"{trimmed:,} of {times.count():,} times lie outside {bounds}"
        raise InputError(path, None, cause, "Give each word's raw time in milliseconds.")
    if trimmed:
        log.warning("Trimmed %d of %d times, which lie outside %s.", trimmed, times.count(), bounds)
    return kept


def _as_log(frequencies: pd.Series) -> pd.Series:
    """From counts, rates or logarithms. A regression cares for neither base nor unit."""
    is_whole, highest = (frequencies.dropna() % 1 == 0).all(), frequencies.max()
    is_small = highest <= _HIGHEST_ROUNDED_LOG if is_whole else 1 < highest <= _HIGHEST_LOG
    if is_small or frequencies.min() < 0:
        return frequencies
    return np.log(frequencies + (1 if is_whole else frequencies[frequencies > 0].min()))


def _looked_up(path: Path, words: pd.Series) -> pd.Series:
    known = natural_stories().groupby("word")["log_frequency"].first()
    if (found := words.map(known)).notna().mean() < 0.99:
        cause = "the table has no frequencies, and its text is not Natural Stories'"
        way_out = "Add a column `frequency`."
        remedies = {"frequency_column": "names a column that has another name"}
        raise InputError(path, None, cause, way_out, remedies)
    return found.fillna(0)


OPTIONS = ("times", "resolver", "columns")
_SPILL_OVER = 2  # earlier words whose predictors count too
_FOLDS, _FEWEST_ITEMS = 10, 3
_MILLINATS = 1000


def run(model: Subject, options: Options) -> Iterator[Figure]:
    if options.columns and not options.times:
        raise UserError(
            f"The options that name columns are for a table of your own: give {option('times')}."
        )
    words = own_times(options.times, options.columns) if options.times else natural_stories()
    items = options.some(list(words["item"].unique()))
    if len(items) < _FEWEST_ITEMS:
        raise CannotDoError(f"Cross-validation needs {_FEWEST_ITEMS} texts, and has {len(items)}.")
    words = words[words["item"].isin(items)].reset_index(drop=True)
    written = list(words.groupby("item", sort=False)["word"].agg(" ".join))
    texts = _texts(written, model.vocabulary)
    scored = rows_by_unit(Input(texts), "space", model.score(texts, defaults.REPEATS), None)
    plain = pd.DataFrame({"length": words["word"].str.len(), "log": words["log_frequency"]})
    with_words = plain.assign(
        surprisal=scored["surprisal"], unknown=scored["unknown"].astype(float)
    )
    steps = {"gain": (plain, with_words, "length and frequency alone")}
    if options.resolver and model.referents:
        resolver = Annotator(options.resolver, model.scorer.device)
        labelled = resolved(resolver, _texts(written, resolver), texts, model.rules)
        referents = _referent_surprisal(model.score_mentions(labelled), scored)
        with_starts = with_words.assign(starts=referents.notna().astype(float))
        with_referents = with_starts.assign(referent=referents.fillna(0))
        steps["referent_gain"] = with_starts, with_referents, "word surprisal and mention starts"

    sample = options.resampled_by(words["item"])
    for name, (fewer, more, baseline) in steps.items():
        designs = [_with_spill_over(each, words["item"]) for each in (fewer, more)]
        times = words["time"].where(designs[1].notna().all(axis=1))
        before, after = (_log_likelihoods(each, times, words["item"]) for each in designs)
        gain = _MILLINATS * (after - before)
        yield Figure(name, sample.mean(gain), baseline, sample.mean(0 * gain))


def _texts(written: list[str], style: WordStyle) -> list[Text]:
    return [plain_text(number, each, style, False) for number, each in enumerate(written)]


def _referent_surprisal(mentions: pd.DataFrame, scored: pd.DataFrame) -> pd.Series:
    """At the word in which a mention starts, and NaN elsewhere."""
    # The rows of `scored` are stretches between blanks, each of some of the model's words.
    ends = scored["words"].cumsum()
    offsets = (ends - scored["words"]).groupby(scored["document"]).first()
    rows = ends.searchsorted(mentions["document"].map(offsets) + mentions["first"], "right")
    bits = -np.log2(mentions["probability"].clip(lower=1e-12))
    return bits.groupby(rows).sum().reindex(scored.index)


def _with_spill_over(predictors: pd.DataFrame, items: pd.Series) -> pd.DataFrame:
    shifted = (predictors.groupby(items).shift(back) for back in range(_SPILL_OVER + 1))
    return pd.concat(shifted, axis=1)


def _log_likelihoods(design: pd.DataFrame, times: pd.Series, items: pd.Series) -> np.ndarray:
    """Of each time, by a linear model that was fitted to other texts. NaN where there is none."""
    found, rows = np.full(len(times), np.nan), np.flatnonzero(times.notna())
    x, y, groups = design.to_numpy()[rows], times.to_numpy()[rows], items.to_numpy()[rows]
    if (folds := min(_FOLDS, len(set(groups)))) < _FEWEST_ITEMS:
        raise CannotDoError(f"Fewer than {_FEWEST_ITEMS} texts have times past their first words.")
    for fitted, held_out in GroupKFold(folds).split(x, y, groups):
        fit = LinearRegression().fit(x[fitted], y[fitted])
        spread = (y[fitted] - fit.predict(x[fitted])).std()
        found[rows[held_out]] = norm.logpdf(y[held_out], fit.predict(x[held_out]), spread)
    return found
