"""Uncertainty: a bootstrap over documents, and the spread over training seeds.

A *resample* draws as many documents as the split has, with replacement. A measure is computed on
the split as it is and on every resample. All measures of one text use the same resamples, so the
difference between two estimates is paired.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from pipeline.config import ReportParams
from pipeline.measures.ratios import Ratio

# With two documents, an interval would only run from the one to the other.
_FEWEST_DOCUMENTS = 3


@dataclass(frozen=True)
class Estimate:
    """A measure's value for each training seed, on the split as it is and on each resample."""

    values: np.ndarray  # [seed, 1 + resample], with the split as it is in column 0
    confidence: float  # the share of resamples that an interval covers, such as 0.95
    may_be_high_by: float = 0  # a known bias, such as that of a filter with few particles
    may_be_low_by: float = 0

    @classmethod
    def exact(cls, value: float) -> Self:
        """Return an estimate of something that was counted, and so has no interval."""
        return cls(np.array([[value, math.nan]]), confidence=1)

    def __sub__(self, other: "Estimate") -> "Difference":
        """Return the paired difference, seed by seed and resample by resample."""
        return Difference(
            self.values - other.values,
            self.confidence,
            self.may_be_high_by + other.may_be_low_by,
            self.may_be_low_by + other.may_be_high_by,
        )

    def __truediv__(self, other: Self) -> Self:
        """Return the paired ratio, which keeps no record of known biases."""
        return type(self)(self.values / other.values, self.confidence)

    @property
    def value(self) -> float:
        """Return the mean over seeds, or NaN if there was nothing to measure."""
        return float(_mean_over_seeds(self.values[:, 0]))

    @property
    def _value_per_seed(self) -> np.ndarray:
        """Return the measure's value on the whole text for each training seed, leaving out NaN."""
        return self.values[~np.isnan(self.values[:, 0]), 0]

    @property
    def seed_sd(self) -> float | None:
        """Return the standard deviation over seeds, or None if there are fewer than two."""
        values = self._value_per_seed
        return float(values.std(ddof=1)) if len(values) > 1 else None

    def interval(self) -> tuple[float, float] | None:
        """Return the ends of the percentile interval over documents, for the mean over seeds.

        The result is None if there are too few documents for an interval.
        """
        samples = _mean_over_seeds(self.values[:, 1:])
        if np.isnan(samples).all():
            return None
        tail = (1 - self.confidence) / 2
        low, high = np.nanquantile(samples, [tail, 1 - tail])
        return float(low), float(high)

    def cautious_interval(self) -> tuple[float, float] | None:
        """Return the two ends of a confidence interval that allows for the luck of training.

        It is the bootstrap interval over documents, widened by the spread over training seeds and
        by any known bias, such as that of too few particles. The result is None if there are too
        few documents for an interval.
        """
        interval = Estimate.interval(self)
        if interval is None:
            return None
        low, high = interval
        if (spread := self.seed_sd) is not None:
            # The choice of documents and the luck of training are independent sources of error.
            # So the half-width of the t interval over seeds is added in quadrature.
            seeds = len(self._value_per_seed)
            margin = special.stdtrit(seeds - 1, (1 + self.confidence) / 2) * spread / seeds**0.5
            low = self.value - math.hypot(self.value - low, margin)
            high = self.value + math.hypot(high - self.value, margin)
        return low - self.may_be_high_by, high + self.may_be_low_by

    def with_interval(self, cautious: bool = False) -> tuple[float, float, float]:
        """Return the value and the low and high ends of its interval, which are NaN if it has none.

        With `cautious`, the interval is widened by the spread over seeds and by any known bias.
        """
        interval = self.cautious_interval() if cautious else self.interval()
        return self.value, *(interval or (math.nan, math.nan))


class Difference(Estimate):
    """A paired difference. Its only interval is the cautious one, so no two tables disagree."""

    def interval(self) -> tuple[float, float] | None:
        """Return the bootstrap interval, widened by the spread over seeds and by any known bias.

        The result is None if there are too few documents for an interval.
        """
        return self.cautious_interval()


def _mean_over_seeds(values: np.ndarray) -> np.ndarray:
    """Return the mean along the first axis, leaving out NaN. It is NaN where all values are."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


class Bootstrap:
    """The resamples of one text. `document_of_token` says which document each row belongs to."""

    def __init__(self, document_of_token: np.ndarray, params: ReportParams) -> None:
        _, self._document = np.unique(document_of_token, return_inverse=True)
        self._count, self.params = self._document.max() + 1, params
        equal_chances = np.full(self._count, 1 / self._count)
        generator = np.random.default_rng(params.seed)
        draws = generator.multinomial(self._count, equal_chances, params.resamples)
        # [1 + resample, document]: how often each document is counted
        self._weights = np.vstack([np.ones(self._count), draws])

    def estimate(self, per_seed: Sequence[Ratio]) -> Estimate:
        """Return a metric's value on the text and on each resample of its documents, for each seed.

        `per_seed` has, for each training seed, the metric's numerator and denominator in every row.
        """
        return self.stack([self._resampled(ratio) for ratio in per_seed])

    def statistic(self, of_rows: Callable[[np.ndarray], float]) -> Estimate:
        """Return the estimate of something that is no ratio of sums, such as a correlation.

        `of_rows` is called with the numbers of the rows of each resample.
        """
        rows = np.arange(len(self._document))
        samples = (np.repeat(rows, counts[self._document]) for counts in self._weights.astype(int))
        return self.stack([np.array(list(map(of_rows, samples)))])

    def stack(self, per_seed: Sequence[np.ndarray]) -> Estimate:
        """Return an Estimate that holds values which are already computed, an array per seed.

        Each array is [1 + resample]: the value on the text as it is, then on each resample.
        """
        values = np.stack(per_seed)
        if self._count < _FEWEST_DOCUMENTS:
            values[:, 1:] = np.nan
        return Estimate(values, self.params.confidence)

    def sums(self, values: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
        """Return the sum of `values` in each of `size` bins, where `bins` has each value's bin.

        The shape is [1 + resample, bin]: the text as it is, then each resample of its documents.
        """
        by_document = np.bincount(self._document * size + bins, values, self._count * size)
        return self._weights @ by_document.reshape(self._count, size)

    def totals(self, by_document: np.ndarray) -> np.ndarray:
        """Return the sum of counts [document, ...] over the documents that each resample draws.

        The shape is [1 + resample, ...], and the first entry counts every document once.
        """
        return np.tensordot(self._weights, by_document, 1)

    def _resampled(self, ratio: Ratio) -> np.ndarray:
        """Return the metric `ratio` on the whole text, and then on each bootstrap resample of it.

        The result is a vector. Its resamples are NaN if too few documents count towards the metric.
        """
        numerators = np.bincount(self._document, ratio.numerator, self._count)
        denominators = np.bincount(self._document, ratio.denominator, self._count)
        values = ratio.of_sums(self._weights @ numerators, self._weights @ denominators)
        if np.count_nonzero(denominators) < _FEWEST_DOCUMENTS:
            values[1:] = np.nan
        return values
