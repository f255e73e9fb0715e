"""The yes/no decision judged as a probability: precision against recall, and calibration.

Arrays over resamples have the split as it is in row 0.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.ratios import TokenRows, follows, in_mention

_THRESHOLDS = 1000  # They are fixed and evenly spaced, so that counts add up over documents.


@dataclass(frozen=True)
class MentionForecast:
    """How a model's p(mention) fares at each threshold, and in each bin of probability."""

    precision: np.ndarray  # [1 + resample, threshold], from the strictest threshold down
    recall: np.ndarray
    tokens: np.ndarray  # [1 + resample, bin]: how many tokens got a probability in the bin
    expected: np.ndarray  # the sum of those tokens' probabilities
    observed: np.ndarray  # how many of those tokens are in a mention

    def average_precision(self) -> np.ndarray:
        """Return the area under the curve of precision against recall, for tokens in mentions.

        The shape is [1 + resample]: the text as it is, then each bootstrap resample.
        """
        recall_steps = np.diff(self.recall, prepend=0, axis=1)
        return (recall_steps * np.nan_to_num(self.precision)).sum(axis=1)

    def calibration_error(self) -> np.ndarray:
        """Return the mean gap between predicted p(mention) and the true share, over bins of it.

        Each bin counts by its number of tokens. The shape is [1 + resample]: the text as it is,
        then each bootstrap resample.
        """
        with np.errstate(invalid="ignore"):
            return np.abs(self.expected - self.observed).sum(axis=1) / self.tokens.sum(axis=1)


def scopes(rows: TokenRows) -> dict[str, np.ndarray]:
    """Return two masks of tokens: "all", and "first" for those that follow no mention's token.

    At those, a mention could only start. Leaving out the later tokens of mentions instead would
    choose by the outcome, and make a calibrated model look overconfident.
    """
    follows_mention = follows(in_mention(rows), rows)
    return {"all": np.ones_like(follows_mention), "first": ~follows_mention}


def forecast(
    rows: TokenRows, among: np.ndarray, bootstrap: Bootstrap, bins: int
) -> MentionForecast:
    """Return how well the model's p(token is in a mention) does on the tokens in the mask `among`.

    The result has precision and recall at each threshold, and the expected and true numbers of
    mention tokens in each of `bins` ranges of probability, all for each bootstrap resample.
    """
    probability, is_positive = rows["p_mention"], in_mention(rows) & among
    # A token is called a mention from this threshold on, counting from the strictest.
    first_threshold = _THRESHOLDS - 1 - _bin_of(probability, _THRESHOLDS)
    hits = bootstrap.sums(is_positive, first_threshold, _THRESHOLDS).cumsum(axis=1)
    calls = bootstrap.sums(among, first_threshold, _THRESHOLDS).cumsum(axis=1)
    calibration_bin = _bin_of(probability, bins)
    with np.errstate(invalid="ignore"):
        return MentionForecast(
            precision=hits / calls,
            recall=hits / hits[:, -1:],
            tokens=bootstrap.sums(among, calibration_bin, bins),
            expected=bootstrap.sums(probability * among, calibration_bin, bins),
            observed=bootstrap.sums(is_positive, calibration_bin, bins),
        )


def _bin_of(probability: np.ndarray, bins: int) -> np.ndarray:
    """Return the number of each probability's bin, among `bins` of equal width from 0 to 1."""
    return np.minimum((probability.astype(np.float64) * bins).astype(int), bins - 1)
