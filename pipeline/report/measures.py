"""Every named figure of every run, with its uncertainty."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pipeline.measures import ratios as metrics
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.ratios import Ratio, Rows
from pipeline.report.groups import repeated_names
from pipeline.report.results import Results, RunResult, has_labels
from pipeline.report.scales import OPEN, PER_TOKEN, PROTOCOLS, REPEATED_NAMES, Scale

# The names of reports/metrics.json, with their decimals.
SUMMARY = {
    **dict.fromkeys(("ppl_all", "ppl_entity", "ppl_other"), 2),
    "ppl_ratio": 3,
    **dict.fromkeys(("ppl_greedy", "ppl_joint", "ppl_marginal", PER_TOKEN), 2),
    **dict.fromkeys((*reversed(OPEN.names), REPEATED_NAMES), 3),
    **dict.fromkeys(("precision", "recall", "f1", "choice_accuracy", "choice_first"), 3),
    "mean_length": 2,
    "length_accuracy": 3,
    "length_error": 2,
}


def perplexity_name(protocol: str, part: str = "all") -> str:
    """`part` is all, entity, other or ratio."""
    if protocol == "gold":
        return f"ppl_{part}"
    return f"ppl_{protocol}" if part == "all" else f"ppl_{protocol}_{part}"


def _ratios(rows: Rows) -> dict[str, Ratio]:
    if not has_labels(rows):
        return {perplexity_name("marginal"): metrics.perplexity(rows["nll_marginal"])}
    ratios, inside = metrics.paper_metrics(rows), metrics.in_mention(rows)
    for protocol in ("greedy", "marginal"):
        for part, among in (("all", None), ("entity", inside), ("other", ~inside)):
            ratios[perplexity_name(protocol, part)] = metrics.perplexity(
                rows[f"nll_{protocol}"], among
            )
    return ratios


def _ratios_in_bits(rows: Rows, repeated_names: np.ndarray) -> dict[str, Ratio]:
    """Sentence ends are paid for, but are no words."""
    protocols = PROTOCOLS if has_labels(rows) else ("marginal",)
    bits = {protocol: rows[f"nll_{protocol}"] / math.log(2) for protocol in protocols}
    ratios = {OPEN.name(protocol): Ratio(bits[protocol], ~rows["is_end"]) for protocol in bits}
    if repeated_names.any():
        ratios[REPEATED_NAMES] = metrics.mean(bits["marginal"], repeated_names)
    decisions = metrics.paper_metrics(rows).items() if has_labels(rows) else ()
    if "pieces" in rows:
        ratios[PER_TOKEN] = Ratio(rows["nll_marginal"], rows["pieces"], is_perplexity=True)
    return ratios | {name: ratio for name, ratio in decisions if not ratio.is_perplexity}


def by_particles(run: RunResult) -> pd.DataFrame:
    """By particles: the first filter seed's figures, and the spread over filter seeds.

    Each is a mean over training seeds. `ppl` is the loss on the run's own scale.
    """
    per_seed = []
    for seed in run.seeds:
        sums = seed.filter_runs.groupby(["particles", "filter_seed"], sort=False).sum()
        in_bits = sums["nll"] / math.log(2) / (~seed.rows["is_end"]).sum()
        losses = in_bits if run.scale == OPEN else np.exp(sums["nll"] / sums["tokens"])
        perplexities = losses.groupby("particles")
        effective = (sums["effective_particles"] / sums["tokens"]).groupby("particles")
        columns = {"ppl": perplexities.first(), "sd": perplexities.std(), "ess": effective.first()}
        per_seed.append(pd.DataFrame(columns))
    return pd.concat(per_seed).groupby("particles").mean()


class Measures:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.bootstrap = Bootstrap(results.gold["document"], results.params.report)
        self._named = {name: self._measure(run) for name, run in results.runs.items()}

    def __getitem__(self, run: str) -> dict[str, Estimate]:
        return self._named[run]

    def of(self, run: RunResult, ratio: Callable[[Rows], Ratio]) -> Estimate:
        return self.bootstrap.estimate([ratio(seed.rows) for seed in run.seeds])

    @cached_property
    def gold_length(self) -> Estimate:
        gold = self.results.gold
        return self.bootstrap.estimate([metrics.mean(gold["length"], metrics.starts_mention(gold))])

    def _measure(self, run: RunResult) -> dict[str, Estimate]:
        per_seed = [
            _ratios_in_bits(seed.rows, self._repeated_names)
            if run.scale == OPEN
            else _ratios(seed.rows)
            for seed in run.seeds
        ]
        named = {
            name: self.bootstrap.estimate([each[name] for each in per_seed]) for name in per_seed[0]
        }
        for protocol in ("gold", "greedy", "marginal") if "ppl_entity" in named else ():
            whole, entity = (named[perplexity_name(protocol, part)] for part in ("all", "entity"))
            named[perplexity_name(protocol, "ratio")] = whole / entity
        if len(run.seeds[0].filter_runs) and len(ladder := by_particles(run)["ppl"]) > 1:
            # What the last step in particles gained stands in for what more of them would.
            gain, name = max(0.0, ladder.iloc[-2] - ladder.iloc[-1]), run.scale.name("marginal")
            named[name] = replace(named[name], may_be_high_by=gain)
        return named

    @cached_property
    def _repeated_names(self) -> np.ndarray:
        return repeated_names(self.results)

    def by_scale(self) -> dict[Scale, Self]:
        """The same figures, for each group of runs whose losses can be compared."""
        parts = {}
        for scale, results in self.results.by_scale().items():
            parts[scale] = copy(self)
            parts[scale].results = results
        return parts

    def summary(self) -> dict[str, dict[str, float]]:
        """reports/metrics.json. A mean over nothing, such as precision without a "yes", is 0."""
        return {
            run: {
                name: round(float(np.nan_to_num(named[name].value)), decimals)
                for name, decimals in SUMMARY.items()
                if name in named
            }
            for run, named in self._named.items()
        }

    def fair_summary(self) -> dict[str, float]:
        """reports/fair.json: each run's loss under `marginal` alone, so that it fits a terminal."""
        summary = self.summary()
        return {
            name + "_bits" * (run.scale == OPEN): summary[name][run.scale.name("marginal")]
            for name, run in self.results.runs.items()
        }
