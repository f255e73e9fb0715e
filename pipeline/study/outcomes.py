"""What a finished condition measured, read from DVC's cache."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dvc.api import DVCFileSystem

from pipeline import layout
from pipeline.config import MentionParams, Params
from pipeline.errors import UserError
from pipeline.files import file_digest
from pipeline.report.bootstrap import Estimate
from pipeline.report.figures.style import look
from pipeline.report.measures import Measures
from pipeline.report.notes import uncertainty_note
from pipeline.report.results import load_results
from pipeline.report.scales import CLOSED, Scale
from pipeline.report.table import Table
from pipeline.report.verdicts import verdicts_table
from pipeline.study.experiments import Experiment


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
    scale: Scale = CLOSED
    baseline: str | None = None  # the run of its condition that lacks its addition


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
    verdicts: Table
    vocabulary: ClosedVocabulary | None = None  # if any run has whole words


def load_outcome(experiment: Experiment, params: Params) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        _copy_outputs(experiment, params, Path(scratch))
        return _outcome(experiment, params, Path(scratch))


def _outcome(experiment: Experiment, params: Params, project: Path) -> Outcome:
    results = load_results(params, project)
    measures = Measures(results)
    runs = {
        name: RunOutcome(
            title=run.title,
            parameters=run.parameters,
            has_entities=run.has_entities,
            mentions=params.mentions,
            best_epochs=[seed.best_epoch for seed in run.seeds],
            dev_perplexity=sum(s.history["dev_ppl"].min() for s in run.seeds) / len(run.seeds),
            figures=measures[name],
            look=look(results, run),
            scale=run.scale,
            baseline=base.name if (base := results.baseline_of(run)) else None,
        )
        for name, run in results.runs.items()
    }
    note, verdicts = uncertainty_note(results), verdicts_table(measures)
    vocabulary = None
    if closed := results.by_scale().get(CLOSED):
        unknown, digest = closed.gold["unknown"].mean(), file_digest(project / layout.VOCABULARY)
        vocabulary = ClosedVocabulary(closed.vocabulary_size, unknown, digest)
    summary = measures.summary()
    return Outcome(experiment, results.setting, note, runs, summary, verdicts, vocabulary)


def _copy_outputs(experiment: Experiment, params: Params, project: Path) -> None:
    paths = [layout.VOCABULARY, layout.CORPUS / "about.json"]
    paths += [layout.CORPUS / "documents.parquet", layout.CORPUS / "tokens.parquet"]
    for run in params.runs:
        for seed in params.seeds:
            model, scores = layout.model_folder(run, seed), layout.scores_folder(run, seed)
            paths += [model / "model.json", model / "history.csv"]
            paths += [scores / "tokens.parquet", scores / "filter.parquet"]
    files = DVCFileSystem(rev=experiment.revision)
    try:
        for path in paths:
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_bytes(files.read_bytes(path.as_posix()))
    except FileNotFoundError:
        raise UserError(
            f"DVC's cache no longer has {path} of the experiment {experiment.name}. After "
            f"`dvc exp remove {experiment.name}`, the study runs it again."
        ) from None
    finally:
        files.close()
