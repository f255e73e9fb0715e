"""How much surprisal adds to length and frequency in predicting reading times.

The times are those of Natural Stories (Futrell et al. 2021), or come from a user's table. In both,
an *item* is a text, and a *zone* is the position of a word in it. The *gain* of some predictors is
how much they raise the log likelihood of a word's time on held-out texts, in millinats.
"""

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
from pipeline.inputs.tables import find_column, name_key, read_user_table
from pipeline.project import defaults
from pipeline.scoring.annotation import with_resolved_mentions
from pipeline.scoring.units import rows_by_unit
from pipeline.tasks._task import CannotDoError, Data, Figure, Options, Subject
from pipeline.text.raw import plain_text
from pipeline.text.texts import Text, WordStyle

log = logging.getLogger(__name__)

OPTIONS = ("times", "resolver", "columns")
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
# Each column of a user's table has this name, unless an option such as `time_column` gives another.
_USUAL_NAMES = {
    "item": "item",
    "zone": "zone",
    "word": "word",
    "time": "RT",
    "frequency": "frequency",
}
_MISSING = ("", "na", "nan", "n/a", "<na>", "#n/a", ".")
# Times outside these bounds, in milliseconds, are trimmed. Futrell et al. use the same bounds.
_SHORTEST, _LONGEST = 100, 3000
# Frequencies up to these may be logarithms. In a large corpus, "the" is counted far more often.
_HIGHEST_LOG, _HIGHEST_ROUNDED_LOG = 30, 10
_SPILL_OVER = 2  # The predictors of this many earlier words also count towards a word's time.
_FOLDS, _FEWEST_ITEMS = 10, 3
_MILLINATS_PER_NAT = 1000
# A study's page calls the measures by these labels.
LABELS = {
    "gain": "gain from words, in millinats",
    "referent_gain": "gain from referents, in millinats",
}


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield how much the model's surprisal improves a regression that predicts reading times.

    The gain is in held-out log likelihood, in millinats per word, over word length and frequency.
    With a resolver, a second figure is the further gain from the surprisal of referents.
    """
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
    without_model = pd.DataFrame({"length": words["word"].str.len(), "log": words["log_frequency"]})
    with_words = without_model.assign(
        surprisal=scored["surprisal"], unknown=scored["unknown"].astype(float)
    )
    # Each comparison has the baseline's predictors, those with more added, and the baseline's name.
    comparisons = {"gain": (without_model, with_words, "length and frequency alone")}
    if options.resolver and model.referents:
        resolver = Annotator(options.resolver, model.scorer.device)
        labelled = with_resolved_mentions(resolver, _texts(written, resolver), texts, model.rules)
        referents = _referent_surprisal(model.score_mentions(labelled), scored)
        with_starts = with_words.assign(starts=referents.notna().astype(float))
        with_referents = with_starts.assign(referent=referents.fillna(0))
        comparisons["referent_gain"] = (
            with_starts,
            with_referents,
            "word surprisal and mention starts",
        )

    bootstrap = options.resampled_by(words["item"])
    for name, (fewer, more, baseline) in comparisons.items():
        designs = [_with_spill_over(predictors, words["item"]) for predictors in (fewer, more)]
        # Both regressions get the same words: those for which no predictor is missing.
        times = words["time"].where(designs[1].notna().all(axis=1))
        before, after = (_log_likelihoods(design, times, words["item"]) for design in designs)
        gain = _MILLINATS_PER_NAT * (after - before)
        yield Figure(name, bootstrap.mean(gain), baseline, bootstrap.mean(0 * gain))


def _texts(written: list[str], style: WordStyle) -> list[Text]:
    """Return each string as a text without mentions, named by its index."""
    return [plain_text(number, string, style, False) for number, string in enumerate(written)]


def _referent_surprisal(mentions: pd.DataFrame, scored: pd.DataFrame) -> pd.Series:
    """Return for each word in `scored` the surprisal of the entities whose mentions start in it.

    The value is a sum in bits, and is NaN where no mention starts.
    """
    # The rows of `scored` are stretches between blanks, each of some of the model's words.
    ends = scored["words"].cumsum()
    offsets = (ends - scored["words"]).groupby(scored["document"]).first()
    rows = ends.searchsorted(mentions["document"].map(offsets) + mentions["first"], "right")
    bits = -np.log2(mentions["probability"].clip(lower=1e-12))
    return bits.groupby(rows).sum().reindex(scored.index)


def _with_spill_over(predictors: pd.DataFrame, items: pd.Series) -> pd.DataFrame:
    """Return the predictors of each word beside those of the two words before it in its text.

    `items` names each word's text. The added columns are NaN where it has no such earlier word.
    """
    shifted = (predictors.groupby(items).shift(back) for back in range(_SPILL_OVER + 1))
    return pd.concat(shifted, axis=1)


def _log_likelihoods(design: pd.DataFrame, times: pd.Series, items: pd.Series) -> np.ndarray:
    """Return each reading time's log density in nats, under a linear fit to the other texts.

    `design` has a row of predictors for each time, and `items` names its text. The result is NaN
    where the time is.
    """
    log_likelihoods, rows = np.full(len(times), np.nan), np.flatnonzero(times.notna())
    x, y, groups = design.to_numpy()[rows], times.to_numpy()[rows], items.to_numpy()[rows]
    if (folds := min(_FOLDS, len(set(groups)))) < _FEWEST_ITEMS:
        raise CannotDoError(f"Fewer than {_FEWEST_ITEMS} texts have times past their first words.")
    for training, held_out in GroupKFold(folds).split(x, y, groups):
        fit = LinearRegression().fit(x[training], y[training])
        residual_std = (y[training] - fit.predict(x[training])).std()
        log_likelihoods[rows[held_out]] = norm.logpdf(
            y[held_out], fit.predict(x[held_out]), residual_std
        )
    return log_likelihoods


# Tables of reading times


def _tsv(path: Path, **options: object) -> pd.DataFrame:
    """Return the table in a tab-separated file, in which quotes and words such as "NA" are text."""
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False, **options)


def natural_stories() -> pd.DataFrame:
    """Return a row per word of the Natural Stories corpus of reading times, in reading order.

    The columns include `item` (the story), `zone` (the word's position in it), `word`, the mean
    `time` in ms, and `log_frequency`.
    """
    counts, words, times = (DATA.fetch() / name for name in DATA.files)
    table = _tsv(words).merge(_tsv(times)[["item", "zone", "meanItemRT"]], how="left")
    table = table.sort_values(["item", "zone"], ignore_index=True)
    frequency = _tsv(counts, header=None, index_col=0)[3]
    keys = table["item"].astype(str) + "." + table["zone"].astype(str) + ".word"
    return table.assign(
        time=table.groupby("item")["meanItemRT"].shift(1),  # The file has each one word early.
        log_frequency=np.log1p(pd.to_numeric(keys.map(frequency), errors="coerce").fillna(0)),
    )


def own_times(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Return a row per word of a user's table of reading times, averaged over any readers.

    The columns include `item` (the text), `zone` (the word's position in it), `word`, the mean
    `time` in ms, and `log_frequency`. `columns` says what the table calls them, as in
    {"time_column": "RT"}.
    """
    rows = _read_times(path, columns)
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
    gaps = words[words.groupby("item")["zone"].diff() > 1]
    if len(gaps):
        cause = (
            f"item {quoted(gaps['item'].iloc[0])} lacks the zone before {gaps['zone'].iloc[0]:g}"
        )
        raise InputError(path, None, cause, "Keep each word's row, and leave its RT empty.")
    if words["frequency"].isna().all():
        return words.assign(log_frequency=_natural_stories_frequencies(path, words["word"]))
    if missing := words["frequency"].isna().sum():
        log.warning("Left out %d word(s) without a frequency, and the two after each.", missing)
    return words.assign(log_frequency=_as_log(words["frequency"]))


def _read_times(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """Return a user's table of reading times, as `item`, `zone`, `word`, `time` and `frequency`.

    `item`, which names the text, and `word` are strings. The others are floats, and `zone` is the
    word's position in its text. A missing time or frequency is NaN.
    """
    if unknown_options := columns.keys() - {f"{role}_column" for role in _USUAL_NAMES}:
        raise UserError(f"The task does not take the option `{min(unknown_options)}`.")
    names = {role: columns.get(f"{role}_column", name) for role, name in _USUAL_NAMES.items()}
    frequency = names.pop("frequency")
    table = read_user_table(path, list(names.values()), only=[frequency])
    if "frequency_column" in columns or frequency in map(name_key, table.columns):
        names["frequency"] = frequency
    cells = {role: table[find_column(table, name)] for role, name in names.items()}
    rows = pd.DataFrame(cells).reindex(columns=list(_USUAL_NAMES)).astype("string").fillna("")
    rows = rows.apply(lambda column: column.str.strip())
    return rows.assign(
        **{role: _numbers(path, role, rows[role]) for role in ("zone", "time", "frequency")}
    )


def _numbers(path: Path, name: str, cells: pd.Series) -> pd.Series:
    """Return the strings of the column `name` as floats, with NaN for missing values.

    Decimal commas and separators of thousands are understood. Raise InputError if a cell is no
    number, or if a zone is missing.
    """
    is_missing = cells.str.lower().isin(_MISSING) & (name != "zone")
    # A space or an apostrophe may separate thousands, as in 1 350 and 1'350.
    digits = cells[~is_missing].str.replace(
        r"(?<=\d)[\s\u00a0\u202f'\u2019](?=\d{3})", "", regex=True
    )
    for mark in ",.":
        if _marks_thousands(digits, mark, name):
            digits = digits.str.replace(mark, "")
    numbers = pd.to_numeric(digits.str.replace(",", "."), errors="coerce").astype(float)
    if (is_wrong := ~np.isfinite(numbers)).any():
        cause = f"the {name} {quoted(cells[is_wrong.idxmax()])} is not a number"
        raise InputError(path, None, cause, "Write numbers as in 312.5, without a unit.")
    return numbers.reindex(cells.index)


def _marks_thousands(cells: pd.Series, mark: str, name: str) -> bool:
    """Return whether `mark` separates thousands in the column `name`, and is no decimal mark.

    A number such as 1,350 alone could be either, so the whole column settles it.
    """
    marked = cells[cells.str.contains(mark, regex=False)]
    grouped = rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\d]\d+)?"
    if marked.empty or not marked.str.fullmatch(grouped).all():
        return False
    if (marked.str.count("[,.]") > 1).any():
        return True
    if name == "time":  # Read as decimals, these would be too short for reading times.
        return bool(marked.str.replace(",", ".").astype(float).median() < _SHORTEST)
    return len(marked) < len(cells)  # Numbers below 1,000 have no such mark.


def _trimmed(path: Path, times: pd.Series) -> pd.Series:
    """Return the times, with NaN for those outside 100 to 3,000 ms.

    Each reader's time is judged by itself, so that one pause does not spoil a word's mean. Raise
    InputError if most are outside, as when the unit is not milliseconds.
    """
    kept = times.where(times.between(_SHORTEST, _LONGEST))
    trimmed, bounds = times.count() - kept.count(), f"{_SHORTEST} to {_LONGEST:,} ms"
    words_read = times.ne(0).where(times.notna()).sum()  # A time of 0 is a word that was skipped.
    if kept.count() < words_read / 2:
        cause = f"{trimmed:,} of {times.count():,} times lie outside {bounds}"
        raise InputError(path, None, cause, "Give each word's raw time in milliseconds.")
    if trimmed:
        log.warning("Trimmed %d of %d times, which lie outside %s.", trimmed, times.count(), bounds)
    return kept


def _as_log(frequencies: pd.Series) -> pd.Series:
    """Return log frequencies, from a column of counts, of rates, or of logarithms already.

    The range of the values tells which it is. A regression cares for neither base nor unit.
    """
    is_whole, highest = (frequencies.dropna() % 1 == 0).all(), frequencies.max()
    is_logarithm = highest <= _HIGHEST_ROUNDED_LOG if is_whole else 1 < highest <= _HIGHEST_LOG
    if is_logarithm or frequencies.min() < 0:
        return frequencies
    smoothing = 1 if is_whole else frequencies[frequencies > 0].min()  # This avoids log(0).
    return np.log(frequencies + smoothing)


def _natural_stories_frequencies(path: Path, words: pd.Series) -> pd.Series:
    """Return each word's log frequency from Natural Stories' data, or 0 if it is not there.

    Raise InputError if over 1% of the words are not, since the text is then another one.
    """
    known = natural_stories().groupby("word")["log_frequency"].first()
    log_frequencies = words.map(known)
    if log_frequencies.notna().mean() < 0.99:
        cause = "the table has no frequencies, and its text is not Natural Stories'"
        way_out = "Add a column `frequency`."
        remedies = {"frequency_column": "names a column that has another name"}
        raise InputError(path, None, cause, way_out, remedies)
    return log_frequencies.fillna(0)
