"""The frame of measures, which the default report, the studies, `compare` and the tasks all fill.

The frame is a list of `Measured` runs. Together they give an estimate for each condition, corpus,
run and measure. `comparable` is the one place that decides which two may be set against each
other, `measure_table` turns a frame into plain numbers, and `flat_figures` those into metrics.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import BITS, PER_TOKEN, REPEATED_NAMES

VALUE = ["value", "low", "high"]
DIFFERENCE = ["difference", "difference_low", "difference_high"]
# What each column of numbers adds to a measure's name in a metrics file
_SUFFIXES = {
    "value": "",
    "low": "_low",
    "high": "_high",
    "baseline_value": "_baseline",
    **{column: f"_{column}" for column in DIFFERENCE},
}
_DEFAULT_DECIMALS = 4


class Basis(NamedTuple):
    """What a run's figures rest on. Each field is equal for two runs that share that thing."""

    text: Hashable = None  # the scored documents and their resamples
    vocabulary: Hashable = None  # which words are <unk>; None for a model that spells all words
    network_tokens: Hashable = None  # the tokens of its pretrained network, if it has one
    labels: Hashable = None  # the rules that chose the gold mentions


@dataclass(frozen=True)
class Measured:
    """The estimates of one run, in one condition of a study, on one corpus or part of one."""

    run: str
    estimates: dict[str, Estimate]  # by the name of the measure
    basis: Basis = field(default_factory=Basis)
    condition: str = ""
    corpus: str | None = None

    def minus(self, other: "Measured", measure: str) -> Estimate | None:
        """Return this run's `measure` minus `other`'s, paired by seed and bootstrap resample.

        The result is None if either lacks the measure, or if it means different things for the two.
        """
        if not comparable(self, other, measure):
            return None
        return self.estimates[measure] - other.estimates[measure]

    def over(self, other: "Measured", measure: str) -> Estimate | None:
        """Return this run's `measure` divided by `other`'s, paired by seed and bootstrap resample.

        The result is None if either lacks the measure, or if it means different things for the two.
        """
        if not comparable(self, other, measure):
            return None
        return self.estimates[measure] / other.estimates[measure]


def comparable(one: Measured, other: Measured, measure: str) -> bool:
    """Return whether both runs have `measure`, and it means the same thing for both.

    That takes the same scored text and, where the measure depends on them, the same vocabulary,
    subword tokens and rules for gold mentions.
    """
    if measure not in one.estimates or measure not in other.estimates:
        return False
    if one.basis.text != other.basis.text:
        return False
    if measure == PER_TOKEN:
        return one.basis.network_tokens == other.basis.network_tokens
    # A smaller vocabulary lowers the loss, since <unk> is easy to predict.
    is_loss = measure.startswith(("ppl_", "bits_"))
    if is_loss and one.basis.vocabulary != other.basis.vocabulary:
        return False
    needs_no_labels = measure in ("ppl_marginal", BITS.name(), REPEATED_NAMES)
    return needs_no_labels or one.basis.labels == other.basis.labels


def measure_table(
    frame: Iterable[Measured],
    against: Callable[[Measured, str], Measured | None] | None = None,
    cautious: bool = False,
) -> pd.DataFrame:
    """Return a row per run and measure, with its value, its interval and a paired difference.

    The columns are `condition`, `corpus`, `run`, `measure`, `value`, `low`, `high`, `difference`,
    `difference_low` and `difference_high`. `against(run, measure)` gives the run to subtract. Where
    there is none, or it is not comparable, the difference is NaN. With `cautious`, intervals
    include the spread over seeds.
    """
    rows = []
    for measured in frame:
        for measure, estimate in measured.estimates.items():
            other = against(measured, measure) if against else None
            difference = measured.minus(other, measure) if other else None
            rows.append(
                [
                    *(measured.condition, measured.corpus, measured.run, measure),
                    *estimate.with_interval(cautious),
                    *(difference.with_interval() if difference else [math.nan] * len(DIFFERENCE)),
                ]
            )
    columns = ["condition", "corpus", "run", "measure", *VALUE, *DIFFERENCE]
    return pd.DataFrame(rows, columns=columns)


def flat_figures(
    table: pd.DataFrame, decimals: Mapping[str, int] | None = None
) -> dict[str, float]:
    """Return one run's results as `{name: number}` for a metrics file, given a row per measure.

    A value has its measure's name, and the other numbers add a suffix such as `_low`. Numbers are
    rounded to the measure's `decimals`, or else to four. Those that are not finite are left out.
    """
    figures = {}
    for row in table.to_dict("records"):
        places = (decimals or {}).get(row["measure"], _DEFAULT_DECIMALS)
        for column, suffix in _SUFFIXES.items():
            if math.isfinite(row.get(column, math.nan)):
                figures[row["measure"] + suffix] = round(float(row[column]), places)
    return figures


def figures_by_run(
    table: pd.DataFrame, decimals: Mapping[str, int] | None = None
) -> dict[str, dict[str, float]]:
    """Return rounded results as `{run: {name: number}}`, given a row per run and measure.

    A value has its measure's name, and the other numbers add a suffix, as in `f1_low`.
    """
    return {run: flat_figures(rows, decimals) for run, rows in table.groupby("run", sort=False)}
