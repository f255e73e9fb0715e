"""Reading what the earlier stages wrote, for the runs and seeds in params.yaml."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import damaged, read_json, require
from pipeline.base.validation import validate
from pipeline.config import Params, RunSettings
from pipeline.corpus.tables import read_table
from pipeline.measures.named import SeedScores
from pipeline.measures.ratios import TokenRows
from pipeline.measures.units import BITS, PERPLEXITY, LossUnit
from pipeline.report import published

_PLAIN_KIND = "rnn"


@dataclass(frozen=True)
class SeedResult:
    seed: int
    rows: TokenRows
    filter_runs: pd.DataFrame
    history: pd.DataFrame
    best_epoch: int


@dataclass(frozen=True)
class RunResult:
    name: str
    title: str
    parameters: int
    settings: dict[str, Any]
    seeds: list[SeedResult]
    baseline_kind: str = _PLAIN_KIND  # this model without its addition
    is_counted: bool = False

    @property
    def scale(self) -> LossUnit:
        return BITS if self.settings["model"].get("pieces") or self.network else PERPLEXITY

    @property
    def scores(self) -> list[SeedScores]:
        return [SeedScores(seed.rows, seed.filter_runs) for seed in self.seeds]

    @property
    def network(self) -> dict[str, Any] | None:
        """The pretrained network that it is on."""
        return self.settings["model"].get("source")

    @property
    def kind(self) -> str:
        return self.settings["model"]["kind"]

    @property
    def paper_model(self) -> str | None:
        return published.model_of(self.settings["model"])

    @property
    def is_by_the_text(self) -> bool:
        """Whether it is one of the paper's entity models, without the authors' definitions."""
        return published.is_by_the_text(self.settings["model"])

    @property
    def has_entities(self) -> bool:
        return "says_mention" in self.seeds[0].rows

    @property
    def has_lengths(self) -> bool:
        return "predicted_length" in self.seeds[0].rows


@dataclass(frozen=True)
class Results:
    params: Params
    corpus: dict[str, Any]  # about.json
    project: Path
    vocabulary_size: int
    runs: dict[str, RunResult]
    all_runs: dict[str, RunResult] | None = None  # if `runs` is a part of them
    twins: dict[str, str] = field(default_factory=dict)  # runs left out, and the run that each is

    @property
    def corpus_folder(self) -> Path:
        return self.project / layout.CORPUS

    @property
    def continuations(self) -> pd.DataFrame:
        return read_table(self.project / layout.CONTINUATIONS).to_pandas()

    @property
    def gold(self) -> TokenRows:
        """For the columns that describe the text and its annotation, which all runs share."""
        return next(iter(self.runs.values())).seeds[0].rows

    def paper_runs(self, by_the_text: bool) -> dict[str, RunResult]:
        """For each of the paper's models, the first run that is one, under these definitions."""
        return {
            run.paper_model: run
            for run in reversed(self.runs.values())
            if run.paper_model and (run.is_by_the_text == by_the_text or not run.has_entities)
        }

    @property
    def entity_runs(self) -> list[RunResult]:
        return [run for run in self.runs.values() if run.has_entities]

    def by_scale(self) -> dict[LossUnit, "Results"]:
        """The runs whose losses can be compared with each other."""
        groups = {
            scale: {name: run for name, run in self.runs.items() if run.scale == scale}
            for scale in (PERPLEXITY, BITS)
        }
        return {
            scale: replace(self, runs=runs, all_runs=self.all_runs or self.runs)
            for scale, runs in groups.items()
            if runs
        }

    @property
    def scale(self) -> LossUnit:
        """Of one part of `by_scale`."""
        (scale,) = self.by_scale()
        return scale

    def baseline_of(self, run: RunResult) -> RunResult | None:
        """The run that shows what `run`'s addition gains: of its baseline kind, and most like it.

        For a plain model that is the smallest plain one, if that is another.
        """

        def unlikeness(other: RunResult) -> tuple[float, ...]:
            ours, theirs = ({**r.settings["model"], **r.settings["train"]} for r in (run, other))
            return (
                ours.get("backbone") != theirs.get("backbone"),
                ours.get("pieces") != theirs.get("pieces"),
                bool(run.network) and ours["backbone_options"] != theirs["backbone_options"],
                abs(math.log(ours["hidden"] / theirs["hidden"])),
                sum(value != theirs.get(key) for key, value in ours.items()),
            )

        alike = self.by_scale()[run.scale].runs.items()
        peers = replace(self, runs={name: r for name, r in alike if r.network == run.network})
        if run.kind == run.baseline_kind:
            return None if peers.reference is run else peers.reference
        same_kind = [other for other in peers.runs.values() if other.kind == run.baseline_kind]
        return min(same_kind, key=unlikeness, default=None)

    @property
    def reference(self) -> RunResult:
        """What a figure sets all runs against: the smallest plain model, else the smallest."""
        return min(self.runs.values(), key=lambda run: (run.kind != _PLAIN_KIND, run.parameters))

    def corpus_table(self, name: str) -> pd.DataFrame:
        """The rows of documents, tokens or mentions that belong to the scored split."""
        table = read_table(self.corpus_folder / f"{name}.parquet")
        scored = np.isin(table["document"].to_numpy(), self.gold["document"])
        return table.filter(scored).to_pandas()

    @property
    def corpus_label(self) -> str:
        return self.corpus["name"] + (" (synthetic)" if self.corpus["synthetic"] else "")

    @property
    def setting(self) -> str:
        """What was scored, for captions."""
        return f"{self.corpus_label}, {self.params.evaluate.split} split"


def load_results(params: Params, project: Path = Path()) -> Results:
    runs = {name: _load_run(project, name, params.seeds) for name in params.runs}
    twins = {name: same for name, run in runs.items() if (same := run.settings.get("same_as"))}
    runs = _with_distinct_titles({name: run for name, run in runs.items() if name not in twins})
    corpus = project / layout.CORPUS
    vocabulary = read_json(project / layout.VOCABULARY)["tokens"]
    about = read_json(corpus / "about.json")
    results = Results(params, about, project, len(vocabulary), runs, twins=twins)
    _check_same_text(results)
    return results


def _with_distinct_titles(runs: dict[str, RunResult]) -> dict[str, RunResult]:
    others = {run.title for run in runs.values() if not run.is_by_the_text}
    titles = {
        name: run.title + " by the text" * (run.is_by_the_text and run.title in others)
        for name, run in runs.items()
    }
    counts = Counter(titles.values())
    return {
        name: replace(runs[name], title=title + f" ({name})" * (counts[title] > 1))
        for name, title in titles.items()
    }


def _load_run(project: Path, name: str, seeds: list[int]) -> RunResult:
    per_seed = []
    for seed in seeds:
        model = project / layout.model_folder(name, seed)
        scores = project / layout.scores_folder(name, seed)
        about, tokens = _read_about(model / "model.json"), read_table(scores / "tokens.parquet")
        per_seed.append(
            SeedResult(
                seed=seed,
                rows={column: tokens[column].to_numpy() for column in tokens.column_names},
                filter_runs=read_table(scores / "filter.parquet").to_pandas(),
                history=_read_history(model / "history.csv", about["best_epoch"]),
                best_epoch=about["best_epoch"],
            )
        )
    baseline = about.get("baseline", _PLAIN_KIND)  # format 1 has neither of these
    is_counted = about.get("is_counted", about["run"]["model"]["kind"] == "ngram")
    return RunResult(
        name, about["title"], about["parameters"], about["run"], per_seed, baseline, is_counted
    )


def _read_about(path: Path) -> dict[str, Any]:
    about = read_json(path)
    if not isinstance(about, dict) or not {"title", "parameters", "best_epoch"} <= about.keys():
        raise damaged(path, "it lacks the model's title, size or best epoch")
    validate(RunSettings, about.get("run"), str(path), "run.")
    return about


def _read_history(path: Path, best_epoch: int) -> pd.DataFrame:
    try:
        history = pd.read_csv(require(path), dtype=float).astype({"epoch": int})
    except (ValueError, KeyError) as error:
        raise damaged(path, error) from None
    if len(history) < best_epoch or not {"train_ppl", "dev_ppl"} <= set(history):
        raise damaged(path, "it lacks epochs or columns")
    return history


def _check_same_text(results: Results) -> None:
    """Paired statistics are wrong unless every run scored the split's very tokens."""
    documents = read_table(results.corpus_folder / "documents.parquet").to_pandas()
    scored = documents[documents["split"] == results.params.evaluate.split]
    expected = np.repeat(scored["document"].to_numpy(), scored["words"] + scored["sentences"])
    for run in results.runs.values():
        for seed in run.seeds:
            if not np.array_equal(seed.rows["document"], expected):
                raise UserError(
                    f"{layout.scores_folder(run.name, seed.seed)} was scored on another corpus "
                    "or split. `dvc repro` brings it up to date."
                )
