"""Uncertainty: a bootstrap over documents, and the spread over training seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from pipeline.config import ReportParams
from pipeline.measures.ratios import Ratio

_FEWEST_DOCUMENTS = 3  # with two, an interval would only run from the one to the other


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)


@dataclass(frozen=True)
class Estimate:
    """A figure per seed. All estimates share their resamples, so a difference is paired."""

    values: np.ndarray  # [seed, 1 + resample]; column 0 is the split as it is
    confidence: float
    may_be_high_by: float = 0  # a known bias, such as that of too few particles
    may_be_low_by: float = 0

    def __sub__(self, other: "Estimate") -> "Difference":
        return Difference(
            self.values - other.values,
            self.confidence,
            self.may_be_high_by + other.may_be_low_by,
            self.may_be_low_by + other.may_be_high_by,
        )

    def __truediv__(self, other: Self) -> Self:
        return type(self)(self.values / other.values, self.confidence)

    @property
    def value(self) -> float:
        """The mean over seeds; NaN where there is nothing to measure."""
        return float(_mean_of_defined(self.values[:, 0]))

    @property
    def _per_seed(self) -> np.ndarray:
        return self.values[~np.isnan(self.values[:, 0]), 0]

    @property
    def seed_sd(self) -> float | None:
        return float(self._per_seed.std(ddof=1)) if len(self._per_seed) > 1 else None

    def interval(self) -> tuple[float, float] | None:
        """The percentile interval over documents of the mean over seeds."""
        samples = _mean_of_defined(self.values[:, 1:])
        if np.isnan(samples).all():
            return None
        tail = (1 - self.confidence) / 2
        low, high = np.nanquantile(samples, [tail, 1 - tail])
        return float(low), float(high)

    def with_interval(self) -> tuple[float, float, float]:
        """The value and its interval's ends, which are NaN if it has none."""
        return self.value, *(self.interval() or (math.nan, math.nan))

    def cautious_interval(self) -> tuple[float, float] | None:
        """`interval`, widened in quadrature by the t interval over seeds, and by any known bias."""
        if (interval := Estimate.interval(self)) is None:
            return None
        low, high = interval
        if (spread := self.seed_sd) is not None:
            seeds = len(self._per_seed)
            margin = special.stdtrit(seeds - 1, (1 + self.confidence) / 2) * spread / seeds**0.5
            low = self.value - math.hypot(self.value - low, margin)
            high = self.value + math.hypot(high - self.value, margin)
        return low - self.may_be_high_by, high + self.may_be_low_by


class Difference(Estimate):
    """It has one interval, the cautious one, so that no two tables or figures can disagree."""

    def interval(self) -> tuple[float, float] | None:
        return self.cautious_interval()


class Bootstrap:
    def __init__(self, document_of_token: np.ndarray, params: ReportParams) -> None:
        _, self._document = np.unique(document_of_token, return_inverse=True)
        self._count, self.params = self._document.max() + 1, params
        even = np.full(self._count, 1 / self._count)
        draws = np.random.default_rng(params.seed).multinomial(self._count, even, params.resamples)
        self._weights = np.vstack([np.ones(self._count), draws])

    def sums(self, values: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
        """[1 + resample, size]: the sum of the tokens' `values` in each of their `bins`."""
        by_document = np.bincount(self._document * size + bins, values, self._count * size)
        return self._weights @ by_document.reshape(self._count, size)

    def totals(self, by_document: np.ndarray) -> np.ndarray:
        """[1 + resample, ...]: the sums of counts [document, ...]."""
        return np.tensordot(self._weights, by_document, 1)

    def estimate(self, per_seed: Sequence[Ratio]) -> Estimate:
        return self.stack([self._resampled(ratio) for ratio in per_seed])

    def statistic(self, of_rows: Callable[[np.ndarray], float]) -> Estimate:
        """For what is no ratio of sums. `of_rows` is given the rows of each resample."""
        rows, counts = np.arange(len(self._document)), self._weights.astype(int)
        samples = (np.repeat(rows, each[self._document]) for each in counts)
        return self.stack([np.array(list(map(of_rows, samples)))])

    def _resampled(self, ratio: Ratio) -> np.ndarray:
        parts = (ratio.numerator, ratio.denominator)
        above, below = (np.bincount(self._document, part, self._count) for part in parts)
        values = ratio.of_sums(self._weights @ above, self._weights @ below)
        if np.count_nonzero(below) < _FEWEST_DOCUMENTS:
            values[1:] = np.nan
        return values

    def stack(self, per_seed: Sequence[np.ndarray]) -> Estimate:
        values = np.stack(per_seed)
        if self._count < _FEWEST_DOCUMENTS:
            values[:, 1:] = np.nan
        return Estimate(values, self.params.confidence)
