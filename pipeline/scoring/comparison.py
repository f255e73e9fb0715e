"""The report's measures for any trained models on any corpus, each against the first."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import atomic_folder
from pipeline.config import EvaluateParams, MentionParams, Params, SourcePart, stored_split
from pipeline.corpus.fetch import check_place
from pipeline.corpus.overlap import Split, refuse_shared_passage
from pipeline.inference.evaluate import score_protocols, score_unlabelled, write_scores
from pipeline.inference.model_folder import TrainedModel, load_model_folder
from pipeline.inputs.entries import holds_prose, write_tables
from pipeline.measures.bootstrap import Estimate
from pipeline.report.measures import SUMMARY, Measures
from pipeline.report.results import Results, RunResult, SeedResult
from pipeline.report.scales import CLOSED, OPEN, PER_TOKEN
from pipeline.tokens.encoding import load_split
from pipeline.tokens.words import Vocabulary

log = logging.getLogger(__name__)

Models = Mapping[str, TrainedModel]
COLUMNS = ["genre", "model", "measure", "value", "low", "high"]
COLUMNS += ["difference", "difference_low", "difference_high"]
_LOSSES = ("ppl_", "bits_")


def compare_runs(name: str, params: Params, device: torch.device) -> pd.DataFrame:
    """The project's runs, as means over its seeds, on the entry `name` of `test_corpora`."""
    entry = params.test_corpora[name]
    check_place(Path(entry.source), f"test_corpora.{name}.source")
    seeds = {
        run: [load_model_folder(layout.model_folder(run, seed), device) for seed in params.seeds]
        for run in params.runs
    }

    def plainest_first(run: str) -> tuple[bool, int, str]:  # DVC is blind to the order of `runs`
        model = seeds[run][0].model
        return model.settings.kind != "rnn", model.parameter_count(), run

    seeds = {run: seeds[run] for run in sorted(seeds, key=plainest_first)}
    learned = [Split(layout.CORPUS, "train", "the train split")] + [
        Split(layout.CORPORA / key, stored_split(each.role), f"corpora.{key}")
        for key, each in params.corpora_for("pretrain", "train", "dev").items()
    ]
    with atomic_folder(layout.TESTED / name) as draft:
        return _compare(seeds, entry, params, learned, draft)


def compare_models(
    seeds: Mapping[str, Sequence[TrainedModel]], entry: SourcePart, params: Params
) -> pd.DataFrame:
    """A row per model and measure: for all documents, where `genre` is empty, and per genre."""
    with tempfile.TemporaryDirectory() as scratch:
        return _compare(seeds, entry, params, (), Path(scratch), keeps_scores=False)


def _compare(
    seeds: Mapping[str, Sequence[TrainedModel]],
    entry: SourcePart,
    params: Params,
    learned: Sequence[Split],
    folder: Path,
    keeps_scores: bool = True,
) -> pd.DataFrame:
    """`folder` gets the corpus and the scores, laid out as a project's are."""
    models = {name: each[0] for name, each in seeds.items()}
    params = params.model_copy(update={"mentions": _shared_rules(models, params.mentions)})
    (corpus := folder / layout.CORPUS).mkdir(parents=True)
    style = next(iter(models.values())).vocabulary
    log.info("%s", write_tables(entry, "test", style, params, corpus).description)
    for training in learned:
        refuse_shared_passage(training, Split(corpus, "test", entry.source))
    scorer = score_unlabelled if holds_prose(Path(entry.source)) else score_protocols
    score = partial(scorer, params=_fewest_filter_runs(params.evaluate))
    runs = {name: _scored(name, each, corpus, score) for name, each in seeds.items()}
    for name, run in runs.items() if keeps_scores else ():
        for seed, each in zip(params.seeds, run.seeds, strict=True):
            out = folder / layout.scores_folder(name, seed)
            write_scores(each.rows, each.filter_runs.to_dict("list"), out)
    results = Results(params, {}, folder, 0, runs)
    genres = results.corpus_table("documents").groupby("genre")["document"]
    parts = {None: results} | {genre: results.of_documents(own) for genre, own in genres}
    rows = [(genre, *row) for genre, part in parts.items() for row in _rows(Measures(part), models)]
    (first, *others) = models
    for name in others:
        if not _has_same_scale(models[name], models[first]):
            log.warning(
                "%s and %s differ in vocabulary, so their losses are not paired.", name, first
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def _shared_rules(models: Models, default: MentionParams) -> MentionParams:
    """A model without entities scores the same under any."""
    rules = {name: each.run.mentions for name, each in models.items() if each.model.uses_mentions()}
    first = next(iter(rules), None)
    if first is None:
        return default
    if other := next((name for name in rules if rules[name] != rules[first]), None):
        raise UserError(
            f"{first} and {other} were trained under different `mentions` settings, so their "
            "labels differ. Compare each with a plain model."
        )
    return rules[first]


def _fewest_filter_runs(params: EvaluateParams) -> EvaluateParams:
    """The reported one, and the one that bounds its bias."""
    fewer = sorted(count for count in params.fewer_particles if count < params.particles)
    return params.model_copy(
        update={"filter_seeds": params.filter_seeds[:1], "fewer_particles": fewer[-1:]}
    )


def _scored(
    name: str, seeds: Sequence[TrainedModel], corpus: Path, score: Callable[..., Any]
) -> RunResult:
    log.info("Scoring %s", name)
    scored = []
    for seed, each in enumerate(seeds):
        documents = each.model.backbone.with_readings(load_split(corpus, "test", each.vocabulary))
        rows, filter_runs = score(each.model, documents)
        scored.append(SeedResult(seed, rows, pd.DataFrame(filter_runs), pd.DataFrame(), 0))
    first = seeds[0]
    return RunResult(name, name, first.model.parameter_count(), first.run.model_dump(), scored)


def _has_same_scale(one: TrainedModel, other: TrainedModel) -> bool:
    """Two closed vocabularies must read the same words as <unk>. Open ones spell them all."""

    def known(trained: TrainedModel) -> object:
        words = trained.vocabulary
        if not isinstance(words, Vocabulary):
            return None
        return set(words.tokens), words.lowercase, words.fold_numbers

    return known(one) == known(other)


def _is_comparable(measure: str, one: TrainedModel, other: TrainedModel) -> bool:
    if measure == PER_TOKEN:
        sources = one.run.model.source, other.run.model.source
        return len({source and source.output_digest for source in sources}) == 1
    return not measure.startswith(_LOSSES) or _has_same_scale(one, other)


def _with_interval(estimate: Estimate | None) -> tuple[float, float, float]:
    if estimate is None:
        return np.nan, np.nan, np.nan
    return estimate.value, *(estimate.interval() or (np.nan, np.nan))


def _rows(measures: Measures, models: Models) -> Iterator[tuple[object, ...]]:
    """Each figure is set against that of the first model with a comparable one."""
    for name, trained in models.items():
        rows, nothing = measures.results.runs[name].seeds[0].rows, _with_interval(None)
        counts = {
            "documents": len(np.unique(rows["document"])),
            "vocabulary": len(trained.vocabulary),
            "unknown_rate": rows["unknown"].mean(),
        }
        yield from ((name, key, float(n), *nothing[1:], *nothing) for key, n in counts.items())
        for measure in filter(measures[name].__contains__, SUMMARY):
            peers = (each for each in models if measure in measures[each])
            first = next(each for each in peers if _is_comparable(measure, trained, models[each]))
            own = measures[name][measure]
            difference = None if first == name else own - measures[first][measure]
            yield name, measure, *_with_interval(own), *_with_interval(difference)


def flat_figures(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """For all documents, rounded as in reports/metrics.json. Other columns become suffixes."""
    figures: dict[str, dict[str, float]] = {}
    for row in table[table["genre"].isna()].to_dict("records"):
        for column in COLUMNS[3:]:
            if not np.isnan(row[column]):
                name = row["measure"] + ("" if column == "value" else f"_{column}")
                value = round(row[column], SUMMARY.get(row["measure"], 4))
                figures.setdefault(row["model"], {})[name] = value
    return figures


def for_terminal(table: pd.DataFrame) -> str:
    """The fair loss first, then the other measures, and last the fair loss in each genre."""
    fair = table["measure"].isin([CLOSED.name("marginal"), OPEN.name("marginal")])
    whole = table["genre"].isna()
    shown = pd.concat([table[whole & fair], table[whole & ~fair], table[~whole & fair]])
    headings = shown["measure"] + (" in " + shown["genre"].astype("string")).fillna("")
    lines, width = [], table["model"].str.len().max()
    for heading, own in shown[shown["measure"] != "documents"].groupby(headings, sort=False):
        lines.append(heading)
        for _, model, measure, *numbers in own.itertuples(index=False):
            places = 0 if measure == "vocabulary" else SUMMARY.get(measure, 3)
            value = _bracketed(numbers[:3], f".{places}f")
            difference = _bracketed(numbers[3:], f"+.{places}f")
            lines.append(f"  {model:<{width}}  {value:<26}{difference}".rstrip())
    return "\n".join(lines)


def _bracketed(numbers: list[float], style: str) -> str:
    value, low, high = numbers
    interval = "" if np.isnan(low) else f" [{low:{style}}, {high:{style}}]"
    return "" if np.isnan(value) else f"{value:{style}}{interval}"
