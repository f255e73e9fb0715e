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
# A frame is a sentence up to its pronoun. Its three groups fill the slots that are named below.
_FRAME = re.compile(r"(The \S+) (.+) (the \S+) because")
_SLOTS = ["subject", "phrase", "object"]
# No pronoun tells these apart. Each pair comes in both orders, so a name's frequency cancels out.
_NAMES = [("John", "David"), ("Michael", "James"), ("Mary", "Susan"), ("Sarah", "Linda")]
# A study's page calls the measures by these labels.
LABELS = {
    "pronoun_correlation": "correlation with people, by the pronoun",
    "referent_correlation": "correlation with people, by the referent",
    "same_gender_correlation": "correlation with people, for one gender",
}


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield Spearman correlations, over verbs, between the model's bias and that of people.

    A verb's bias is how far the subject is expected, and not the object, after "The man admired the
    woman because". The model's is measured by the pronoun that it expects and, if it predicts
    referents, by the referent.
    """
    rows = pd.read_csv(DATA.fetch() / "stimuli/IC_mismatch.csv")
    chosen_verbs = options.some(list(rows["verb"].unique()))
    rows = rows[rows["verb"].isin(chosen_verbs)].reset_index()
    parts = rows["sent"].str.rpartition(" ")
    beginnings, pronouns = parts[0], parts[2]
    pairs = list(zip(beginnings, " " + pronouns, strict=True))
    model.require_known(
        [plain_text(0, sentence, model.vocabulary, False) for sentence in rows["sent"]]
    )
    # Each sentence comes with either pronoun and in either order, so gender cancels out.
    sign = 2 * rows["isHigh"] - 1  # It is 1 if the pronoun fits the subject, and -1 if not.
    towards_subject = score_endings(model, pairs)["log_probability"] * sign
    model_biases = {"pronoun": towards_subject.groupby(rows["verb"]).mean()}
    if model.referents:
        frames = beginnings.drop_duplicates().str.extract(_FRAME).set_axis(_SLOTS, axis=1)
        model_biases["referent"] = _subject_odds(model, frames.join(rows["verb"]))
        verbs = frames.join(rows["verb"]).drop_duplicates("verb")[["phrase", "verb"]]
        names = pd.DataFrame(
            [*_NAMES, *(pair[::-1] for pair in _NAMES)], columns=["subject", "object"]
        )
        if not model.is_closed:  # A closed vocabulary would not know the names.
            model_biases["same_gender"] = _subject_odds(model, verbs.merge(names, "cross"))

    human = rows.groupby("verb")["bias"].first()
    bootstrap = options.resampled_by(range(len(human)))
    lengths = np.stack([human.index.str.len(), human.to_numpy()])
    baseline = bootstrap.statistic(partial(_spearman, lengths))
    for name, model_bias in model_biases.items():
        pair = np.stack([model_bias.to_numpy(), human.to_numpy()])
        correlation = bootstrap.statistic(partial(_spearman, pair))
        yield Figure(f"{name}_correlation", correlation, "the verb's length", baseline)


def _subject_odds(model: Subject, frames: pd.DataFrame) -> pd.Series:
    """Return each verb's mean log odds that the subject is mentioned next, and not the object.

    Each row of `frames` makes a prompt "SUBJECT PHRASE OBJECT because" from its columns `subject`,
    `phrase` and `object`, as in "The man admired the woman because". The odds are of the model's
    next referent. The result is indexed by the column `verb`.
    """
    prompts = ("[{}]1 {} [{}]2 because".format(*slots) for slots in frames[_SLOTS].to_numpy())
    texts = [marked_text(0, prompt, model.vocabulary, False, prompt) for prompt in prompts]
    referents = model.referents_after(texts)
    of_subject = referents["probability"][referents["entity"] == "1"].to_numpy()
    of_object = referents["probability"][referents["entity"] == "2"].to_numpy()
    log_odds = pd.Series(np.log(of_subject) - np.log(of_object), frames.index)
    return log_odds.groupby(frames["verb"]).mean()


def _spearman(pair: np.ndarray, verbs: np.ndarray) -> float:
    """Return Spearman's correlation between the two rows of `pair`, over the columns `verbs`.

    It is 0 if a row is constant, as for a model that treats all verbs alike.
    """
    ranks = rankdata(pair[:, verbs], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if ranks.std(1).all() else 0
