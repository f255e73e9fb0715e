"""What a finished condition measured, read from DVC's cache."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from dvc.api import DVCFileSystem

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import file_digest
from pipeline.config import MentionParams, Params
from pipeline.corpus.tables import read_table
from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import has_labels
from pipeline.measures.ratios import Ratio, TokenRows, perplexity
from pipeline.measures.units import PERPLEXITY, LossUnit
from pipeline.models.core.kinds import model_class
from pipeline.report.figures.style import look
from pipeline.report.measures import Measures
from pipeline.report.notes import uncertainty_note
from pipeline.report.overview import overview_tables
from pipeline.report.results import Results, load_results
from pipeline.report.table import Table
from pipeline.report.verdicts import claim_tables
from pipeline.study.experiments import Experiment
from pipeline.study.returns import Returns, returns_in


@dataclass(frozen=True)
class RunOutcome:
    title: str
    parameters: int
    has_entities: bool
    mentions: MentionParams
    best_epochs: list[int]
    dev_perplexity: float  # under `gold` at the best epoch, as the mean over seeds
    figures: dict[str, Estimate]
    look: dict[str, Any]
    scale: LossUnit = PERPLEXITY
    baseline: str | None = None  # the run of its condition that lacks its addition
    by_distance: dict[str, Estimate] = field(default_factory=dict)  # `marginal` perplexity


class ClosedVocabulary(NamedTuple):
    size: int
    unknown_rate: float
    digest: str


@dataclass(frozen=True)
class Outcome:
    """Without the per-token rows, so that a large grid fits in memory."""

    experiment: Experiment
    setting: str
    note: str
    runs: dict[str, RunOutcome]
    summary: dict[str, dict[str, float]]
    tables: dict[str, Table]  # the overview and the claims of its own report
    vocabulary: ClosedVocabulary | None = None  # if any run has whole words
    training_words: int = 0
    returns: Returns | None = None
    elsewhere: dict[str, "Outcome"] = field(default_factory=dict)  # on each of `test_corpora`


def load_outcome(experiment: Experiment, params: Params) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch, closing(_Outputs(experiment)) as outputs:
        project = Path(scratch)
        outputs.copy(_about_training(params), project)
        outputs.copy(_about_testing(params), project)
        results = load_results(params, project)
        own = replace(_outcome(experiment, results), training_words=_training_words(results))
        on_test = params.evaluate.model_copy(update={"split": "test"})
        for name in params.test_corpora:
            outputs.copy(_about_testing(params), project, inside=layout.TESTED / name)
            results = load_results(params.model_copy(update={"evaluate": on_test}), project)
            results.corpus.update(name=name, synthetic=False)
            own.elsewhere[name] = _outcome(experiment, results)
        return own


def _outcome(experiment: Experiment, results: Results) -> Outcome:
    measures, (returns, groups) = Measures(results), returns_in(results)
    runs = {
        name: RunOutcome(
            title=run.title,
            parameters=run.parameters,
            has_entities=model_class(run.kind).has_entities,
            mentions=results.params.mentions,
            best_epochs=[seed.best_epoch for seed in run.seeds],
            dev_perplexity=sum(s.history["dev_ppl"].min() for s in run.seeds) / len(run.seeds),
            figures=measures[name],
            look=look(results, run),
            scale=run.scale,
            baseline=base.name if (base := results.baseline_of(run)) else None,
            by_distance={
                label: measures.of(run, partial(_marginal, among=mask))
                for label, mask in groups.items()
            },
        )
        for name, run in results.runs.items()
    }
    vocabulary = None
    if closed := results.by_scale().get(PERPLEXITY):
        digest = file_digest(results.project / layout.VOCABULARY)
        vocabulary = ClosedVocabulary(closed.vocabulary_size, closed.gold["unknown"].mean(), digest)
    own = [*overview_tables(measures), *claim_tables(measures)] if has_labels(results.gold) else []
    return Outcome(
        experiment,
        results.setting,
        uncertainty_note(results),
        runs,
        measures.summary(),
        {table.name: table for table in own if table.rows},
        vocabulary,
        returns=returns,
    )


def _marginal(rows: TokenRows, among: np.ndarray) -> Ratio:
    return perplexity(rows["nll_marginal"], among)


def _training_words(results: Results) -> int:
    """A share counts as exactly that, though training rounds it up to whole documents."""
    params = results.params
    shares = {layout.CORPUS: params.train.corpus_share} | {
        layout.CORPORA / name: entry.share
        for name, entry in params.corpora_for("pretrain", "train").items()
    }
    total = 0
    for folder, share in shares.items():
        documents = read_table(results.project / folder / "documents.parquet").to_pandas()
        total += round(share * documents.loc[documents["split"] == "train", "words"].sum())
    return total


def _about_training(params: Params) -> Iterator[Path]:
    yield from (layout.VOCABULARY, layout.CORPUS / "about.json")
    for name in params.corpora_for("pretrain", "train"):
        yield layout.CORPORA / name / "documents.parquet"
    for run, seed in product(params.runs, params.seeds):
        yield from (layout.model_folder(run, seed) / f for f in ("model.json", "history.csv"))


def _about_testing(params: Params) -> Iterator[Path]:
    yield from (layout.CORPUS / "documents.parquet", layout.CORPUS / "tokens.parquet")
    for run, seed in product(params.runs, params.seeds):
        yield from (layout.scores_folder(run, seed) / f"{n}.parquet" for n in ("tokens", "filter"))


class _Outputs:
    def __init__(self, experiment: Experiment) -> None:
        self._name, self._files = experiment.name, DVCFileSystem(rev=experiment.revision)
        self.close = self._files.close

    def copy(self, paths: Iterable[Path], project: Path, inside: Path = Path()) -> None:
        for path in paths:
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                (project / path).write_bytes(self._files.read_bytes((inside / path).as_posix()))
            except FileNotFoundError:
                raise UserError(
                    f"DVC's cache no longer has {inside / path} of the experiment {self._name}. "
                    f"After `dvc exp remove {self._name}`, the study runs it again."
                ) from None
