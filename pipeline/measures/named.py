"""Every named measure of a model, from its rows.

A new measure is a ratio in `_ratios`, and a line in `DECIMALS` if metrics.json is to have it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.measures import ratios
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.ratios import Ratio, TokenRows
from pipeline.measures.units import BITS, PROTOCOLS, LossUnit

Measures = dict[str, Estimate]

REPEATED_NAMES = "bits_per_repeated_name"  # under `marginal`, in an open vocabulary
PER_TOKEN = "ppl_per_token"  # under `marginal`, over the tokens of a pretrained network
YES_NO = "precision", "recall", "f1"
ALL_TOKENS, AT_DECISIONS = "_all_tokens", "_at_decisions"  # endings for each way to count these
DECIMALS = {
    **dict.fromkeys(("ppl_all", "ppl_entity", "ppl_other"), 2),
    "ppl_ratio": 3,
    **dict.fromkeys(("ppl_greedy", "ppl_joint", "ppl_marginal", PER_TOKEN), 2),
    **dict.fromkeys((*reversed(BITS.names), REPEATED_NAMES), 3),
    **dict.fromkeys((*YES_NO, "choice_accuracy", "choice_first"), 3),
    **dict.fromkeys((name + ALL_TOKENS for name in YES_NO), 3),
    "mean_length": 2,
    "length_accuracy": 3,
    "length_error": 2,
}


class SeedScores(NamedTuple):
    """Of one training seed: the columns of tokens.parquet, and filter.parquet."""

    rows: TokenRows
    filter_runs: pd.DataFrame


def has_labels(rows: TokenRows) -> bool:
    """Plain text has only `marginal`."""
    return "nll_gold" in rows


def perplexity_name(protocol: str, part: str = "all") -> str:
    """`part` is all, entity, other, ratio, with_starts or ratio_with_starts."""
    if protocol == "gold":
        return f"ppl_{part}"
    return f"ppl_{protocol}" if part == "all" else f"ppl_{protocol}_{part}"


def measure(
    seeds: Sequence[SeedScores], unit: LossUnit, repeated_names: np.ndarray, bootstrap: Bootstrap
) -> Measures:
    """Each measure that the rows have the columns for. `repeated_names` is a mask of the rows."""
    per_seed = [_ratios(seed.rows, unit, repeated_names) for seed in seeds]
    named = {name: bootstrap.estimate([each[name] for each in per_seed]) for name in per_seed[0]}
    for protocol in ("gold", "greedy", "marginal") if "ppl_entity" in named else ():
        entity = named[perplexity_name(protocol, "entity")]
        for whole, ratio in ("all", "ratio"), ("with_starts", "ratio_with_starts"):
            named[perplexity_name(protocol, ratio)] = (
                named[perplexity_name(protocol, whole)] / entity
            )
    if "f1" in named:
        counted = ALL_TOKENS if bootstrap.params.mentions_counted_at == "tokens" else AT_DECISIONS
        named |= {name: named[name + counted] for name in YES_NO}
    if len(seeds[0].filter_runs) and len(ladder := by_particles(seeds, unit)["loss"]) > 1:
        # What the last step in particles gained stands in for what more of them would.
        gain = max(0.0, ladder.iloc[-2] - ladder.iloc[-1])
        named[unit.name()] = replace(named[unit.name()], may_be_high_by=gain)
    return named


def _ratios(rows: TokenRows, unit: LossUnit, repeated_names: np.ndarray) -> dict[str, Ratio]:
    found = ratios.paper_metrics(rows) if has_labels(rows) else {}
    if "f1" in found:
        found |= {name + ALL_TOKENS: found[name] for name in YES_NO} | _at_decisions(rows)
    if unit == BITS:
        decisions = {name: ratio for name, ratio in found.items() if not ratio.is_perplexity}
        return _bits(rows, repeated_names) | decisions
    found["ppl_marginal"] = ratios.perplexity(rows["nll_marginal"])
    for protocol in ("gold", "greedy", "marginal") if has_labels(rows) else ():
        losses, inside = rows[f"nll_{protocol}"], ratios.in_mention(rows)
        for part, among in (("all", None), ("entity", inside), ("other", ~inside)):
            found[perplexity_name(protocol, part)] = ratios.perplexity(losses, among)
        # A start token that always follows a sentence's end is counted, and costs nothing.
        with_starts = Ratio(losses, 1 + rows["is_end"], is_perplexity=True)
        found[perplexity_name(protocol, "with_starts")] = with_starts
    return found


def _at_decisions(rows: TokenRows) -> dict[str, Ratio]:
    """The authors' count. A model with a length variable decides nothing inside a mention."""
    decides = rows["offset"] == 0 if "predicted_length" in rows else True
    found = ratios.yes_no_metrics(rows["says_mention"] & decides, ratios.in_mention(rows) & decides)
    return {name + AT_DECISIONS: ratio for name, ratio in found.items()}


def _bits(rows: TokenRows, repeated_names: np.ndarray) -> dict[str, Ratio]:
    """Sentence ends are paid for, but are no words."""
    protocols = PROTOCOLS if has_labels(rows) else ("marginal",)
    bits = {protocol: rows[f"nll_{protocol}"] / math.log(2) for protocol in protocols}
    found = {BITS.name(protocol): Ratio(bits[protocol], ~rows["is_end"]) for protocol in bits}
    if repeated_names.any():
        found[REPEATED_NAMES] = ratios.mean(bits["marginal"], repeated_names)
    if "pieces" in rows:
        found[PER_TOKEN] = Ratio(rows["nll_marginal"], rows["pieces"], is_perplexity=True)
    return found


def by_particles(seeds: Sequence[SeedScores], unit: LossUnit) -> pd.DataFrame:
    """By particles: the first filter seed's `loss` and `ess`, and the `sd` over filter seeds.

    Each is a mean over training seeds.
    """
    per_seed = []
    for seed in seeds:
        sums = seed.filter_runs.groupby(["particles", "filter_seed"], sort=False).sum()
        in_bits = sums["nll"] / math.log(2) / (~seed.rows["is_end"]).sum()
        in_unit = in_bits if unit == BITS else np.exp(sums["nll"] / sums["tokens"])
        losses = in_unit.groupby("particles")
        effective = (sums["effective_particles"] / sums["tokens"]).groupby("particles")
        columns = {"loss": losses.first(), "sd": losses.std(), "ess": effective.first()}
        per_seed.append(pd.DataFrame(columns))
    return pd.concat(per_seed).groupby("particles").mean()


def summary(measures: Measures) -> dict[str, float]:
    """A run's entry in metrics.json. A mean over nothing, such as precision with no "yes", is 0."""
    return {
        name: round(float(np.nan_to_num(measures[name].value)), decimals)
        for name, decimals in DECIMALS.items()
        if name in measures
    }
