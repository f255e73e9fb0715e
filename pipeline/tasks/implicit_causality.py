"""Implicit causality: whom people expect after "The man admired the woman because".

The sentences are Davis and van Schijndel's (2020), and the human biases of their 246 verbs are
those of Ferstl, Garnham and Manouilidou (2011). A bias above zero favours the subject.
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from pipeline.tasks._task import Data, Figure, Options, Subject, score_endings
from pipeline.text.raw import marked_text, plain_text

DATA = Data(
    "implicit-causality",
    "https://github.com/forrestdavis/ImplicitCausality",
    "bb85268f9f724e5bd4f38eaf32d6d137e4819dc8",
    ["stimuli/IC_mismatch.csv"],
    "c203d1d3952dff76eed1e506c3099669255e52b489da7027d24d69676ae283e6",
)
_FRAME = re.compile(r"(The \S+) (.+) (the \S+) because")
_SLOTS = ["subject", "phrase", "object"]
# No pronoun tells these apart. Each pair comes in both orders, so a name's frequency cancels out.
_NAMES = [("John", "David"), ("Michael", "James"), ("Mary", "Susan"), ("Sarah", "Linda")]
# What a study's page calls the measures
LABELS = {
    "pronoun_correlation": "correlation with people, by the pronoun",
    "referent_correlation": "correlation with people, by the referent",
    "same_gender_correlation": "correlation with people, for one gender",
}


def run(model: Subject, options: Options) -> Iterator[Figure]:
    rows = pd.read_csv(DATA.fetch() / "stimuli/IC_mismatch.csv")
    rows = rows[rows["verb"].isin(options.some(list(rows["verb"].unique())))].reset_index()
    parts = rows["sent"].str.rpartition(" ")
    pairs = list(zip(parts[0], " " + parts[2], strict=True))
    model.require_known([plain_text(0, each, model.vocabulary, False) for each in rows["sent"]])
    # Each sentence comes with either pronoun and in either order, so gender cancels out.
    towards_subject = score_endings(model, pairs)["log_probability"] * (2 * rows["isHigh"] - 1)
    leanings = {"pronoun": towards_subject.groupby(rows["verb"]).mean()}
    if model.referents:
        frames = parts[0].drop_duplicates().str.extract(_FRAME).set_axis(_SLOTS, axis=1)
        leanings["referent"] = _subject_odds(model, frames.join(rows["verb"]))
        verbs = frames.join(rows["verb"]).drop_duplicates("verb")[["phrase", "verb"]]
        names = pd.DataFrame([*_NAMES, *(pair[::-1] for pair in _NAMES)], columns=_SLOTS[::2])
        if not model.is_closed:  # which would not know the names
            leanings["same_gender"] = _subject_odds(model, verbs.merge(names, "cross"))

    human = rows.groupby("verb")["bias"].first()
    sample = options.resampled_by(range(len(human)))
    lengths = np.stack([human.index.str.len(), human.to_numpy()])
    baseline = sample.statistic(partial(_spearman, lengths))
    for name, leaning in leanings.items():
        pair = np.stack([leaning.to_numpy(), human.to_numpy()])
        correlation = sample.statistic(partial(_spearman, pair))
        yield Figure(f"{name}_correlation", correlation, "the verb's length", baseline)


def _subject_odds(model: Subject, frames: pd.DataFrame) -> pd.Series:
    """By verb, the mean log odds that the subject is mentioned next, and not the object."""
    marked = ("[{}]1 {} [{}]2 because".format(*each) for each in frames[_SLOTS].to_numpy())
    texts = [marked_text(0, each, model.vocabulary, False, each) for each in marked]
    found = model.referents_after(texts)
    subject, other = (found["probability"][found["entity"] == n].to_numpy() for n in "12")
    return pd.Series(np.log(subject) - np.log(other), frames.index).groupby(frames["verb"]).mean()


def _spearman(pair: np.ndarray, verbs: np.ndarray) -> float:
    """0 for a model that treats all verbs alike."""
    ranks = rankdata(pair[:, verbs], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if ranks.std(1).all() else 0
