"""The paper's metrics, computed from a table with one row per token.

Each metric is a ratio of two sums over tokens. It can therefore be summed document by document,
which is what the bootstrap resamples. Training and the reports share these definitions.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.tokens.encoding import NONE

# The columns of tokens.parquet by name. Each has an entry per word and per sentence end.
TokenRows = Mapping[str, np.ndarray]


class Ratio(NamedTuple):
    """A metric that is sum(numerator) / sum(denominator), or exp of that for a perplexity."""

    numerator: np.ndarray
    denominator: np.ndarray
    is_perplexity: bool = False

    def value(self) -> float:
        """Return the metric over all rows, or NaN if the denominator sums to zero."""
        numerator = np.sum(self.numerator, dtype=np.float64)
        denominator = np.sum(self.denominator, dtype=np.float64)
        return float(self.of_sums(numerator, denominator))

    def of_sums(self, numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
        """Return `numerator / denominator`, or exp of that for a perplexity. 0 / 0 gives NaN."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            quotient = np.divide(numerator, denominator)
            return np.exp(quotient) if self.is_perplexity else quotient


def mean(values: np.ndarray, among: np.ndarray) -> Ratio:
    """Return the mean of `values` over the rows where the mask `among` is true, as a Ratio."""
    return Ratio(np.where(among, values, 0), among)


def perplexity(losses: np.ndarray, among: np.ndarray | None = None) -> Ratio:
    """Return the perplexity of `losses` in nats as a Ratio, over the mask `among` or all rows."""
    if among is None:
        among = np.ones(len(losses), dtype=bool)
    return mean(losses, among)._replace(is_perplexity=True)


def in_mention(rows: TokenRows) -> np.ndarray:
    """Return a mask of the tokens that lie inside a gold mention."""
    return rows["referent"] != NONE


def starts_mention(rows: TokenRows) -> np.ndarray:
    """Return a mask of the tokens that are the first of a gold mention."""
    return in_mention(rows) & (rows["offset"] == 0)


def follows(mask: np.ndarray, rows: TokenRows) -> np.ndarray:
    """Return a mask of the tokens whose previous token, in the same document, is in `mask`."""
    return np.roll(mask, 1) & (rows["token"] > 0)


def starts_run(rows: TokenRows) -> np.ndarray:
    """Return a mask of the tokens at which the model begins a stretch of "yes, a mention".

    Those stretches are the mentions of a model that does not predict lengths.
    """
    says_yes = rows["says_mention"]
    return says_yes & ~follows(says_yes, rows)


def yes_no_metrics(says_yes: np.ndarray, gold: np.ndarray) -> dict[str, Ratio]:
    """Return `precision`, `recall` and `f1` of the mask `says_yes` against the mask `gold`."""
    return {
        "precision": mean(gold, says_yes),
        "recall": mean(says_yes, gold),
        # F1 = 2 TP / (predicted positives + gold positives)
        "f1": Ratio(2 * (says_yes & gold), says_yes.astype(int) + gold),
    }


def paper_metrics(rows: TokenRows) -> dict[str, Ratio]:
    """Return by name the paper's metrics: perplexities, and how well mentions are predicted.

    The latter are precision, recall and F1 of "this token is in a mention", the accuracy of the
    chosen entity, and mention lengths (Tables 3 and 4, and section 5.3). A model without entities
    gets only the perplexities.
    """
    inside, first = in_mention(rows), starts_mention(rows)
    metrics = {
        "ppl_all": perplexity(rows["nll_gold"]),
        "ppl_entity": perplexity(rows["nll_gold"], inside),
        "ppl_other": perplexity(rows["nll_gold"], ~inside),
        "ppl_joint": perplexity(rows["nll_joint"]),
    }
    if "says_mention" not in rows:
        return metrics
    says_yes, is_right = rows["says_mention"], rows["choice"] == rows["referent"]
    metrics |= yes_no_metrics(says_yes, inside)
    metrics |= {"choice_accuracy": mean(is_right, inside), "choice_first": mean(is_right, first)}
    if "predicted_length" in rows:
        error = np.abs(rows["predicted_length"] - rows["length"])
        metrics["length_accuracy"] = mean(error == 0, first)
        metrics["length_error"] = mean(error, first & (error > 0))
        metrics["mean_length"] = mean(rows["predicted_length"], first)
    else:
        metrics["mean_length"] = Ratio(says_yes, starts_run(rows))
    return metrics
