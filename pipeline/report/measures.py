"""Every named figure of every run, with its uncertainty."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self

from pipeline.measures import named
from pipeline.measures import ratios as metrics
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.groups import repeated_names
from pipeline.measures.ratios import Ratio, TokenRows
from pipeline.measures.units import BITS, PERPLEXITY, LossUnit
from pipeline.report.results import Results, RunResult


class Measures:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.bootstrap = Bootstrap(results.gold["document"], results.params.report)
        names = repeated_names(results.corpus_table("tokens"), results.gold)
        self._named = {
            name: named.measure(run.scores, run.scale, names, self.bootstrap)
            for name, run in results.runs.items()
        }

    def __getitem__(self, run: str) -> dict[str, Estimate]:
        return self._named[run]

    def of(self, run: RunResult, ratio: Callable[[TokenRows], Ratio]) -> Estimate:
        return self.bootstrap.estimate([ratio(seed.rows) for seed in run.seeds])

    @cached_property
    def gold_length(self) -> Estimate:
        gold = self.results.gold
        return self.bootstrap.estimate([metrics.mean(gold["length"], metrics.starts_mention(gold))])

    def by_scale(self) -> dict[LossUnit, Self]:
        """The same figures, for each group of runs whose losses can be compared."""
        parts = {}
        for scale, results in self.results.by_scale().items():
            parts[scale] = copy(self)
            parts[scale].results = results
        return parts

    def summary(self) -> dict[str, dict[str, float]]:
        """reports/metrics.json. It has a key for every run, a twin too."""
        twins = self.results.twins
        return {
            run: named.summary(self._named[twins.get(run, run)]) for run in self.results.params.runs
        }

    def fair_summary(self) -> dict[str, float]:
        """reports/fair.json: each run's loss under `marginal` alone."""
        fair = {"": PERPLEXITY.name(), "_bits": BITS.name()}
        return {
            run + ending: figures[name]
            for run, figures in self.summary().items()
            for ending, name in fair.items()
            if name in figures
        }
