"""Reading the models and scores that earlier stages wrote, and making their scorecard."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import damaged, file_digest, read_json, require
from pipeline.base.validation import validate
from pipeline.config import Params, RunSettings
from pipeline.corpus.tables import read_table
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.groups import absences, repeated_names
from pipeline.measures.named import BITS, PERPLEXITY, SeedScores, has_labels, seed_sums
from pipeline.measures.ratios import Ratio, TokenRows
from pipeline.report import published
from pipeline.report.scorecard import PLAIN_KIND, RunRecord, Scorecard, ScoredText, SeedRecord


@dataclass(frozen=True)
class SeedResult:
    """One training seed of a run: its row per scored token, and its row per epoch."""

    seed: int
    scores: SeedScores
    history: pd.DataFrame
    best_epoch: int


@dataclass(frozen=True)
class RunResult:
    """A run's settings and the results of all its seeds, as its folders hold them."""

    name: str
    title: str
    parameters: int
    settings: dict[str, Any]
    seeds: list[SeedResult]
    baseline_kind: str  # the kind of model that this one is without its addition
    is_counted: bool  # It was fitted by counting, as an n-gram model is.
    has_entities: bool

    @property
    def model(self) -> dict[str, Any]:
        """Return the `model` section of the run's settings."""
        return self.settings["model"]

    @property
    def spells_words(self) -> bool:
        """Return whether the run has an open vocabulary of subword tokens, and so no <unk>."""
        return bool(self.model.get("pieces") or self.model.get("source"))


@dataclass(frozen=True)
class Results:
    """All runs of a project, token by token. Most tables need only their `card`."""

    params: Params
    project: Path
    corpus_folder: Path  # holds the tables of the scored corpus
    corpus: dict[str, Any]  # its about.json
    runs: dict[str, RunResult]
    identical_runs: dict[str, str] = field(default_factory=dict)

    @cached_property
    def card(self) -> Scorecard:
        """Return these runs' scorecard: their measures as sums per document, without any text."""
        return _scorecard(self)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """Return the bootstrap over the scored documents, with the same resamples as in `card`."""
        return Bootstrap(self.gold["document"], self.params.report)

    @property
    def gold(self) -> TokenRows:
        """Return the scored text's gold labels, as columns with an entry per token.

        They are the first run's scores, so only the columns about the text hold for all runs.
        """
        return next(iter(self.runs.values())).seeds[0].scores.rows

    @property
    def continuations(self) -> pd.DataFrame:
        """Return a row for each continuation that a model sampled for a passage of the corpus."""
        return read_table(self.project / layout.CONTINUATIONS).to_pandas()

    def scores(self, run: RunRecord) -> list[SeedScores]:
        """Return for each training seed the run's losses and predictions at every scored token."""
        return [seed.scores for seed in self.runs[run.name].seeds]

    def estimate(self, run: RunRecord, ratio_of: Callable[[TokenRows], Ratio]) -> Estimate:
        """Return a run's value of a further measure, with its bootstrap resamples for each seed.

        `ratio_of` turns one seed's scores per token into the measure's numerators and denominators.
        """
        return self.bootstrap.estimate([ratio_of(seed.rows) for seed in self.scores(run)])

    def corpus_table(self, name: str) -> pd.DataFrame:
        """Return the scored split's rows of the table "documents", "tokens" or "mentions"."""
        table = read_table(self.corpus_folder / f"{name}.parquet")
        is_scored = np.isin(table["document"].to_numpy(), self.gold["document"])
        return table.filter(is_scored).to_pandas()


def load_results(params: Params, project: Path = Path()) -> Results:
    """Return the results of the runs and seeds in `params`, on the project's own corpus."""
    about = read_json(project / layout.CORPUS / "about.json")
    results = _load(params, project, project, about)
    _check_same_text(results)
    return results


def load_results_on(params: Params, name: str, folder: Path) -> Results:
    """Return the project's runs with their scores on the test split of a further corpus.

    `name` is that corpus's key in the setting `test_corpora`, and `folder` holds it and the scores.
    """
    on_test = params.evaluate.model_copy(update={"split": "test"})
    about = {"name": name, "synthetic": False, "is_papers_corpus": False}
    return _load(params.model_copy(update={"evaluate": on_test}), Path(), folder, about)


def _load(params: Params, project: Path, scored: Path, about: dict[str, Any]) -> Results:
    """Return every run in `params` with its training history and its scores, read from disk.

    The models are in the folder `project`, and the corpus and the scores in the folder `scored`.
    `about` has facts about that corpus, such as its `name`.
    """
    runs = {name: _load_run(project, scored, name, params.seeds) for name in params.runs}
    identical = {
        name: run.settings["same_as"] for name, run in runs.items() if run.settings.get("same_as")
    }
    distinct = {name: run for name, run in runs.items() if name not in identical}
    distinct = _with_distinct_titles(distinct)
    return Results(params, project, scored / layout.CORPUS, about, distinct, identical)


def _load_run(project: Path, scored: Path, name: str, seeds: list[int]) -> RunResult:
    """Return one run, read from its model folder and its scores folder for each seed."""
    per_seed = []
    for seed in seeds:
        model_folder = project / layout.model_folder(name, seed)
        scores_folder = scored / layout.scores_folder(name, seed)
        about = _read_about(model_folder / "model.json")
        tokens = read_table(scores_folder / "tokens.parquet")
        scores = SeedScores(
            rows={column: tokens[column].to_numpy() for column in tokens.column_names},
            filter_runs=read_table(scores_folder / "filter.parquet").to_pandas(),
        )
        history = _read_history(model_folder / "history.csv", about["best_epoch"])
        per_seed.append(SeedResult(seed, scores, history, about["best_epoch"]))
    return RunResult(
        name=name,
        title=about["title"],
        parameters=about["parameters"],
        settings=about["run"],
        seeds=per_seed,
        # A model folder of format version 1 has neither `baseline` nor `is_counted`.
        baseline_kind=about.get("baseline", PLAIN_KIND),
        is_counted=about.get("is_counted", about["run"]["model"]["kind"] == "ngram"),
        # Scores on plain text hold no decisions, but the history does.
        has_entities="says_mention" in scores.rows or "dev_f1" in history,
    )


def _read_about(path: Path) -> dict[str, Any]:
    """Return a model.json as a dict: a trained model's title, size, best epoch, settings and more.

    Raise UserError if the file is damaged.
    """
    about = read_json(path)
    if not isinstance(about, dict) or not {"title", "parameters", "best_epoch"} <= about.keys():
        raise damaged(path, "it lacks the model's title, size or best epoch")
    validate(RunSettings, about.get("run"), str(path), "run.")
    return about


def _read_history(path: Path, best_epoch: int) -> pd.DataFrame:
    """Return a history.csv, with its row per epoch, or raise UserError if it is damaged."""
    try:
        history = pd.read_csv(require(path), dtype=float).astype({"epoch": int})
    except (ValueError, KeyError) as error:
        raise damaged(path, error) from None
    if len(history) < best_epoch or not {"train_ppl", "dev_ppl"} <= set(history):
        raise damaged(path, "it lacks epochs or columns")
    return history


def _with_distinct_titles(runs: dict[str, RunResult]) -> dict[str, RunResult]:
    """Return the runs, with a suffix on any display title that several of them share.

    The suffix is " by the text" for a model that follows the paper's text and not the authors'
    code. Titles that are still equal get the hidden size, as in "RNN-64", or else the run's name.
    """
    by_the_text = {name for name, run in runs.items() if published.is_by_the_text(run.model)}
    other_titles = {run.title for name, run in runs.items() if name not in by_the_text}
    titles = {name: run.title for name, run in runs.items()}
    for name in by_the_text:
        if titles[name] in other_titles:
            titles[name] += " by the text"
    counts = Counter(titles.values())
    sizes = Counter((title, runs[name].model["hidden"]) for name, title in titles.items())
    for name, title in titles.items():
        hidden = runs[name].model["hidden"]
        if sizes[title, hidden] > 1:
            titles[name] = f"{title} ({name})"
        elif counts[title] > 1:
            titles[name] = f"{title}-{hidden}"
    return {name: replace(run, title=titles[name]) for name, run in runs.items()}


def _check_same_text(results: Results) -> None:
    """Raise UserError unless every run scored the split's very tokens, as pairing requires."""
    documents = read_table(results.corpus_folder / "documents.parquet").to_pandas()
    scored = documents[documents["split"] == results.params.evaluate.split]
    expected = np.repeat(scored["document"].to_numpy(), scored["words"] + scored["sentences"])
    for run in results.runs.values():
        for seed in run.seeds:
            if not np.array_equal(seed.scores.rows["document"], expected):
                raise UserError(
                    f"{layout.scores_folder(run.name, seed.seed)} was scored on another corpus "
                    "or split. `dvc repro` brings it up to date."
                )


def _scorecard(results: Results) -> Scorecard:
    """Return all runs' measures as sums per document, with facts about the text but none of it."""
    gold, words, runs = results.gold, results.corpus_table("tokens"), results.runs.values()
    spans = {run.model["options"].get("span", 0) for run in runs} - {0}
    groups = absences(words, gold, spans)
    is_repeated_name = repeated_names(words, gold)
    closed = [run.seeds[0].scores.rows for run in runs if not run.spells_words]
    text = ScoredText(
        corpus=results.corpus["name"],
        split=results.params.evaluate.split,
        is_synthetic=results.corpus["synthetic"],
        is_papers_corpus=results.corpus["is_papers_corpus"],
        has_labels=has_labels(gold),
        tokens=np.unique(gold["document"], return_counts=True)[1].tolist(),
        unknown_rate=float(closed[0]["unknown"].mean()) if closed else 0.0,
        absences={label: int(mask.sum()) for label, mask in groups.items()},
    )
    vocabulary = results.project / layout.VOCABULARY
    return Scorecard(
        text=text,
        runs={run.name: _record(run, results, is_repeated_name, groups) for run in runs},
        identical_runs=results.identical_runs,
        vocabulary_size=len(read_json(vocabulary)["tokens"]),
        vocabulary_digest=file_digest(vocabulary),
        training_words=_training_words(results),
        mentions=results.params.mentions,
        report=results.params.report,
    )


def _record(
    run: RunResult, results: Results, is_repeated_name: np.ndarray, groups: dict[str, np.ndarray]
) -> RunRecord:
    """Return what a report needs of one run: its settings, and each seed's measures by document."""
    unit = BITS if run.spells_words else PERPLEXITY
    seeds = [
        SeedRecord(
            seed=seed.seed,
            best_epoch=seed.best_epoch,
            last_epoch=len(seed.history),
            dev_perplexity=float(seed.history["dev_ppl"].min()),
            sums=seed_sums(seed.scores, unit, is_repeated_name, groups),
        )
        for seed in run.seeds
    ]
    counterpart = _counterpart(run, list(results.runs.values()))
    return RunRecord(
        name=run.name,
        title=run.title,
        kind=run.model["kind"],
        hidden=run.model["hidden"],
        parameters=run.parameters,
        has_entities=run.has_entities,
        spells_words=run.spells_words,
        network_tokens=(run.model.get("source") or {}).get("output_digest"),
        has_papers_design=published.has_papers_design(run.model),
        paper_model=published.model_of(run.model),
        is_by_the_text=published.is_by_the_text(run.model),
        counterpart=counterpart.name if counterpart else None,
        patience=run.settings["train"]["patience"],
        seeds=seeds,
    )


def _counterpart(run: RunResult, runs: list[RunResult]) -> RunResult | None:
    """Return the run to compare `run` with, which lacks what it adds, or None if there is none.

    An addition is, for example, entities or a cache. Of the runs of the kind without it, the one
    with the most similar settings is taken. For a model that adds nothing, it is the smallest plain
    one, unless that is the run itself.
    """
    network = run.model.get("source")
    peers = [
        other
        for other in runs
        if other.spells_words == run.spells_words and other.model.get("source") == network
    ]
    if run.model["kind"] == run.baseline_kind:
        smallest = min(
            peers, key=lambda other: (other.model["kind"] != PLAIN_KIND, other.parameters)
        )
        return None if smallest is run else smallest

    def unlikeness(other: RunResult) -> tuple[float, ...]:
        """Return how `other` differs from the run, with what matters most first."""
        ours, theirs = run.model | run.settings["train"], other.model | other.settings["train"]
        return (
            ours.get("backbone") != theirs.get("backbone"),
            ours.get("pieces") != theirs.get("pieces"),
            bool(network) and ours["backbone_options"] != theirs["backbone_options"],
            abs(math.log(ours["hidden"] / theirs["hidden"])),
            sum(value != theirs.get(key) for key, value in ours.items()),
        )

    same_kind = [other for other in peers if other.model["kind"] == run.baseline_kind]
    return min(same_kind, key=unlikeness, default=None)


def _training_words(results: Results) -> int:
    """Return how many words the runs were trained on, in all their corpora.

    A share of a corpus counts as exactly that, though training rounds it up to whole documents.
    """
    params = results.params
    shares = {layout.CORPUS: params.train.corpus_share}
    for name, entry in params.corpora_for("pretrain", "train").items():
        shares[layout.CORPORA / name] = entry.share
    total = 0
    for folder, share in shares.items():
        documents = read_table(results.project / folder / "documents.parquet").to_pandas()
        total += round(share * documents.loc[documents["split"] == "train", "words"].sum())
    return total
