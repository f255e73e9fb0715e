"""The paper's metrics, from one row per token. Training and the reports share them.

Each is a ratio of two sums over tokens, so that it can be summed by document and resampled.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.tokens.encoding import NONE

TokenRows = Mapping[str, np.ndarray]


class Ratio(NamedTuple):
    """sum(numerator) / sum(denominator) over tokens; exp of that for a perplexity."""

    numerator: np.ndarray
    denominator: np.ndarray
    is_perplexity: bool = False

    def value(self) -> float:
        sums = (np.sum(part, dtype=np.float64) for part in (self.numerator, self.denominator))
        return float(self.of_sums(*sums))

    def of_sums(self, numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
        """NaN where there is nothing to average."""
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            mean = np.divide(numerator, denominator)
            return np.exp(mean) if self.is_perplexity else mean


def mean(values: np.ndarray, among: np.ndarray) -> Ratio:
    return Ratio(np.where(among, values, 0), among)


def perplexity(losses: np.ndarray, among: np.ndarray | None = None) -> Ratio:
    among = np.ones(len(losses), dtype=bool) if among is None else among
    return mean(losses, among)._replace(is_perplexity=True)


def in_mention(rows: TokenRows) -> np.ndarray:
    return rows["referent"] != NONE


def starts_mention(rows: TokenRows) -> np.ndarray:
    return in_mention(rows) & (rows["offset"] == 0)


def yes_no_metrics(says: np.ndarray, gold: np.ndarray) -> dict[str, Ratio]:
    return {
        "precision": mean(gold, says),
        "recall": mean(says, gold),
        "f1": Ratio(2 * (says & gold), says.astype(int) + gold),
    }


def paper_metrics(rows: TokenRows) -> dict[str, Ratio]:
    """Those of Tables 1, 3 and 4 and section 5.3 that the rows have the columns for."""
    inside, first = in_mention(rows), starts_mention(rows)
    metrics = {
        "ppl_all": perplexity(rows["nll_gold"]),
        "ppl_entity": perplexity(rows["nll_gold"], inside),
        "ppl_other": perplexity(rows["nll_gold"], ~inside),
        "ppl_joint": perplexity(rows["nll_joint"]),
    }
    if "says_mention" not in rows:
        return metrics
    says, right = rows["says_mention"], rows["choice"] == rows["referent"]
    metrics |= yes_no_metrics(says, inside)
    metrics |= {"choice_accuracy": mean(right, inside), "choice_first": mean(right, first)}
    if "predicted_length" in rows:
        miss = np.abs(rows["predicted_length"] - rows["length"])
        metrics["length_accuracy"] = mean(miss == 0, first)
        metrics["length_error"] = mean(miss, first & (miss > 0))
        metrics["mean_length"] = mean(rows["predicted_length"], first)
    else:
        metrics["mean_length"] = Ratio(says, starts_run(rows))
    return metrics


def starts_run(rows: TokenRows) -> np.ndarray:
    """Where a run of "yes" begins: the mentions of a model that has no length variable."""
    says = rows["says_mention"]
    return says & ~(np.roll(says, 1) & (rows["token"] > 0))
