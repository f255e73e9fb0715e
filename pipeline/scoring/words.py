"""The rows that `score` gives: one per word, in bits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipeline.text.texts import Text, word_columns
from pipeline.tokens.to_words import ColumnArrays

_BITS_PER_NAT = 1 / math.log(2)


@dataclass(frozen=True)
class WordScores:
    """A row per word, with the figures from which sums of words get their standard errors."""

    table: pd.DataFrame
    # Each word's bits, as [word, 1 + runs]: the estimate, and then each run of the particle filter.
    runs: np.ndarray
    end_runs: np.ndarray  # The same for the sentence's end after each word.


def standard_error(runs: np.ndarray) -> np.ndarray | float:
    """Return the standard error of each row's mean over independent runs of the particle filter.

    `runs` has the pooled estimate in its first column, and one run's in each other. With fewer than
    two runs, the result is a single NaN.
    """
    count = runs.shape[1] - 1
    return runs[:, 1:].std(axis=1, ddof=1) / math.sqrt(count) if count > 1 else np.nan


def word_scores(texts: Sequence[Text], words: ColumnArrays, token_names: list[str]) -> WordScores:
    """Return a row per word of `texts` with its surprisal and the model's entropy, in bits.

    `words` holds the model's per-word columns, with losses in nats. `token_names` spells each token
    id, for the columns `top_1`, `top_2` and so on, which name the likeliest tokens. Beside the
    table, the result keeps the surprisals from each run of the particle filter.
    """
    runs, end_runs = words["nll"] * _BITS_PER_NAT, words["end_nll"] * _BITS_PER_NAT
    columns = {
        "unknown": words["unknown"],
        "surprisal": runs[:, 0],
        "end_surprisal": end_runs[:, 0],
        "p_mention": words["p_mention"],
        "p_mention_next": words["p_mention_next"],
        **_offsets(texts),
        "entropy": words["entropy"].astype(float) * _BITS_PER_NAT,
        "surprisal_se": standard_error(runs),
    }
    names = np.array(token_names, dtype=object)
    for rank, best in enumerate(words["top_tokens"].T):
        probability = words["top_probabilities"][:, rank].astype(float)
        columns[f"top_{rank + 1}"] = pd.Series(names[best], dtype=str).mask(np.isnan(probability))
        columns[f"top_{rank + 1}_probability"] = probability
    table = pd.DataFrame(word_columns(list(texts)) | columns, copy=False)
    sizes = [len(text.document.words) for text in texts]
    return WordScores(with_labelling(table, texts, sizes), runs, end_runs)


def with_labelling(table: pd.DataFrame, texts: Sequence[Text], sizes: list[int]) -> pd.DataFrame:
    """Return `table` with a column `model_labelled` if a resolver annotated any of `texts`.

    `sizes` says how many rows each text has. If no text is model-labelled, nothing is added.
    """
    marks = [text.document.model_labelled for text in texts]
    return table.assign(model_labelled=np.repeat(marks, sizes)) if any(marks) else table


def _offsets(texts: Sequence[Text]) -> dict[str, Any]:
    """Return the columns `start` and `end`, which hold each word's character offsets.

    They are empty for a corpus, which has words but no text that offsets could point into.
    """
    spans = np.concatenate(
        [
            np.full((len(text.document.words), 2), -1) if text.spans is None else text.spans
            for text in texts
        ]
    )
    return {
        name: pd.arrays.IntegerArray(column.astype(np.int64), column < 0)
        for name, column in zip(("start", "end"), spans.T, strict=True)
    }
