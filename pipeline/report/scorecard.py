"""A scorecard: all that was measured for a project's runs on one corpus, without any of its text.

It holds sums per document, from which every estimate and interval can be made again. The default
report and the studies both read scorecards. A study keeps them in git, so that it can go on from
another clone, and so that its page can be written again without training.
"""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from pipeline.base.errors import UserError
from pipeline.base.files import atomic_file, damaged
from pipeline.config import MentionParams, ReportParams
from pipeline.measures import named
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.frame import Basis, Measured
from pipeline.measures.named import BITS, PERPLEXITY, LossUnit, SeedSums
from pipeline.report import published

PLAIN_KIND = "rnn"


@dataclass(frozen=True)
class SeedRecord:
    """How one training seed of a run went, and what it scored."""

    seed: int
    best_epoch: int
    last_epoch: int
    dev_perplexity: float  # under `gold`, at the best epoch
    sums: SeedSums


@dataclass(frozen=True)
class RunRecord:
    """What a report needs to know about one run."""

    name: str
    title: str
    kind: str
    hidden: int
    parameters: int
    has_entities: bool
    spells_words: bool  # It has pieces or a pretrained network, and so no <unk>.
    network_tokens: str | None  # a digest that is equal for runs on the same pretrained network
    has_papers_design: bool
    paper_model: str | None  # the key in published.MODELS of the model that this run is
    is_by_the_text: bool
    counterpart: str | None  # the run that is most like this one, but lacks what this one adds
    patience: int
    seeds: list[SeedRecord]

    @property
    def unit(self) -> LossUnit:
        """Return the unit of its loss: perplexity, or bits per word for an open vocabulary."""
        return BITS if self.spells_words else PERPLEXITY

    @property
    def was_cut_short(self) -> bool:
        """Return whether a seed stopped before the paper's epochs, and not for lack of progress."""
        model = published.MODELS.get(self.paper_model or self.kind)
        if model is None or not self.has_papers_design:
            return False
        return any(
            seed.last_epoch < model.epochs and seed.last_epoch - seed.best_epoch < self.patience
            for seed in self.seeds
        )

    @property
    def was_still_improving(self) -> bool:
        """Return whether, for most seeds, the last epoch of training was also the best."""
        improving = sum(seed.best_epoch == seed.last_epoch for seed in self.seeds)
        return 2 * improving > len(self.seeds)


@dataclass(frozen=True)
class ScoredText:
    """The text that all runs of a scorecard were scored on."""

    corpus: str
    split: str
    is_synthetic: bool
    is_papers_corpus: bool
    has_labels: bool
    tokens: list[int]  # how many each document has
    unknown_rate: float  # the share of tokens that the closed vocabulary reads as <unk>
    absences: dict[str, int]  # how many words each of measures.groups.absences has


@dataclass(frozen=True)
class Scorecard:
    """The runs of one project or condition, on one text. `card[run]` gives a run's estimates."""

    text: ScoredText
    runs: dict[str, RunRecord]
    identical_runs: dict[str, str]  # each run that was left out, with the run that it equals
    vocabulary_size: int  # of the closed vocabulary
    vocabulary_digest: str
    training_words: int
    mentions: MentionParams
    report: ReportParams
    condition: str = ""  # its name in a study

    @cached_property
    def frame(self) -> dict[str, Measured]:
        """Return every run's measures with their bootstrap resamples, by the run's name.

        Each entry also records its text, vocabulary and mention rules, which decide what it can be
        compared with.
        """
        bootstrap = Bootstrap(np.arange(len(self.text.tokens)), self.report)
        text = (self.setting, *self.text.tokens, *self.seeds, self.report.model_dump_json())
        frame = {}
        for name, run in self.runs.items():
            vocabulary = None if run.spells_words else self.vocabulary_digest
            basis = Basis(text, vocabulary, run.network_tokens, self.mentions.model_dump_json())
            estimates = named.estimates_from([seed.sums for seed in run.seeds], run.unit, bootstrap)
            frame[name] = Measured(name, estimates, basis, self.condition, self.setting)
        return frame

    def __getitem__(self, run: str) -> dict[str, Estimate]:
        return self.frame[run].estimates

    @property
    def seeds(self) -> list[int]:
        """Return the training seeds, which all runs share."""
        return [record.seed for record in next(iter(self.runs.values())).seeds]

    @property
    def corpus_label(self) -> str:
        """Return the corpus's name for a title, which says so if the corpus is synthetic."""
        return f"{self.text.corpus} (synthetic)" if self.text.is_synthetic else self.text.corpus

    @property
    def setting(self) -> str:
        """Return what was scored, for a caption, as in "OntoGUM, test split"."""
        return f"{self.corpus_label}, {self.text.split} split"

    @property
    def entity_runs(self) -> list[RunRecord]:
        """Return the runs whose models predict mentions and their entities."""
        return [run for run in self.runs.values() if run.has_entities]

    @property
    def units(self) -> list[LossUnit]:
        """Return the units of loss that at least one run has, with perplexity first."""
        return [unit for unit in (PERPLEXITY, BITS) if self.runs_in(unit)]

    def runs_in(self, unit: LossUnit) -> list[RunRecord]:
        """Return the runs whose loss is given in `unit`, and so can stand in one table."""
        return [run for run in self.runs.values() if run.unit == unit]

    def reference(self, unit: LossUnit) -> RunRecord:
        """Return the run that all others in `unit` are set against: the smallest plain LSTM.

        If there is no plain LSTM, it is the smallest run.
        """
        return min(self.runs_in(unit), key=lambda run: (run.kind != PLAIN_KIND, run.parameters))

    def paper_runs(self, by_the_text: bool = False) -> dict[str, RunRecord]:
        """Return the first run that is each of the paper's models, by a key such as "yanglm".

        The entity models are those that follow the authors' code or, with `by_the_text`, those that
        follow the paper's text.
        """
        runs: dict[str, RunRecord] = {}
        for run in self.runs.values():
            if run.paper_model and (run.is_by_the_text == by_the_text or not run.has_entities):
                runs.setdefault(run.paper_model, run)
        return runs

    def metrics(self) -> dict[str, dict[str, float]]:
        """Return each run's results as `{run: {measure: rounded value}}`.

        A run whose settings repeat another's has an entry too, with that run's values.
        """
        measured_as = {name: name for name in self.runs} | self.identical_runs
        return {name: named.summary(self[run]) for name, run in measured_as.items()}


_ADAPTER = TypeAdapter(Scorecard)


def save_scorecard(card: Scorecard, path: Path) -> None:
    """Write the scorecard as compressed JSON, with no timestamp, so that its bytes repeat."""
    with atomic_file(path) as draft:
        draft.write_bytes(gzip.compress(_ADAPTER.dump_json(card), mtime=0))


def load_scorecard(path: Path) -> Scorecard:
    """Return the scorecard that `save_scorecard` wrote."""
    try:
        return _ADAPTER.validate_json(gzip.decompress(path.read_bytes()))
    except (ValueError, EOFError, gzip.BadGzipFile):
        raise damaged(path, "it is no scorecard") from None


def with_all_seeds(cards: Sequence[Scorecard]) -> Scorecard:
    """Return one scorecard with the seeds of all `cards`, which measured the same runs."""
    first = cards[0]
    if any(
        (card.text, card.vocabulary_digest) != (first.text, first.vocabulary_digest)
        for card in cards
    ):
        raise UserError(f"The seeds of {first.condition} differ in their text or their vocabulary.")
    runs = {
        name: replace(run, seeds=[seed for card in cards for seed in card.runs[name].seeds])
        for name, run in first.runs.items()
    }
    return replace(first, runs=runs)
