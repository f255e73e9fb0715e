"""How much surprisal adds to length and frequency in predicting reading times."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold

from pipeline.base.errors import UserError
from pipeline.coref.annotator import Annotator
from pipeline.inputs.reading import Input
from pipeline.project import defaults
from pipeline.scoring.annotation import resolved
from pipeline.scoring.units import rows_by_unit
from pipeline.tasks._task import CannotDoError, Figure, Options, Subject
from pipeline.tasks._times import natural_stories, own_times
from pipeline.text.raw import plain_text
from pipeline.text.texts import Text, WordStyle

OPTIONS = ("times", "resolver", "columns")
_SPILL_OVER = 2  # earlier words whose predictors count too
_FOLDS, _FEWEST_ITEMS = 10, 3
_MILLINATS = 1000


def run(model: Subject, options: Options) -> Iterator[Figure]:
    if options.columns and not options.times:
        raise UserError("The options that name columns are for a table of your own: give --times.")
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
