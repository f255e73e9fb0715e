"""The yes/no decision as a probability: precision against recall, and calibration.

Arrays over resamples have the split as it is in row 0.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.ratios import TokenRows, in_mention

_THRESHOLDS = 1000  # fixed, so that counts add up over documents


def scopes(rows: TokenRows) -> dict[str, np.ndarray]:
    """Which tokens are judged: all, or those where a mention could only be starting.

    The second is chosen by the token before. Leaving out the later tokens of mentions would
    choose by the outcome, and make a calibrated model look overconfident.
    """
    follows_mention = np.roll(in_mention(rows), 1) & (rows["token"] > 0)
    return {"all": np.ones_like(follows_mention), "first": ~follows_mention}


@dataclass(frozen=True)
class MentionForecast:
    precision: np.ndarray  # [1 + resample, threshold], from the strictest threshold down
    recall: np.ndarray
    tokens: np.ndarray  # [1 + resample, bin]
    expected: np.ndarray  # summed p(mention) per bin
    observed: np.ndarray  # mention tokens per bin

    def average_precision(self) -> np.ndarray:
        gains = np.diff(self.recall, prepend=0, axis=1)
        return (gains * np.nan_to_num(self.precision)).sum(axis=1)

    def calibration_error(self) -> np.ndarray:
        """The token-weighted mean gap between forecast and outcome over the bins."""
        with np.errstate(invalid="ignore"):
            return np.abs(self.expected - self.observed).sum(axis=1) / self.tokens.sum(axis=1)


def _bin_of(probability: np.ndarray, bins: int) -> np.ndarray:
    return np.minimum((probability.astype(np.float64) * bins).astype(int), bins - 1)


def forecast(
    rows: TokenRows, among: np.ndarray, bootstrap: Bootstrap, bins: int
) -> MentionForecast:
    probability, positive = rows["p_mention"], in_mention(rows) & among
    strictness = _THRESHOLDS - 1 - _bin_of(probability, _THRESHOLDS)
    hits = bootstrap.sums(positive, strictness, _THRESHOLDS).cumsum(axis=1)
    calls = bootstrap.sums(among, strictness, _THRESHOLDS).cumsum(axis=1)
    bin_of = _bin_of(probability, bins)
    with np.errstate(invalid="ignore"):
        return MentionForecast(
            precision=hits / calls,
            recall=hits / hits[:, -1:],
            tokens=bootstrap.sums(among, bin_of, bins),
            expected=bootstrap.sums(probability * among, bin_of, bins),
            observed=bootstrap.sums(positive, bin_of, bins),
        )
