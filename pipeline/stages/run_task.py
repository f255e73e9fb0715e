"""Each run's figures on the task NAME, as means over its seeds and against its baseline."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.config import Params
from pipeline.corpus.parse import read_part
from pipeline.report.results import load_results
from pipeline.scoring.predictor import Predictor
from pipeline.scoring.wordings import refitted, with_wordings
from pipeline.stages._device import evaluation_device
from pipeline.stages._models import project_model
from pipeline.stages._project import entry_of, project_params
from pipeline.tasks._running import (
    as_table,
    figures_of,
    find_task,
    flat,
    flat_figures,
    with_interval,
)
from pipeline.tasks._task import CannotDoError, Figure, Options
from pipeline.text.texts import Text

log = logging.getLogger(__name__)


def run(name: str) -> None:
    params = project_params()
    entry = entry_of(params.tasks, name, "tasks")
    options = Options(
        params, entry.limit, resolver=Path(entry.resolver) if entry.resolver else None
    )
    find_task(name, options)
    found: dict[str, dict[str, Figure]] = {}
    training = _training_texts(params, entry.fit_documents) if entry.fit_documents else []
    with _sharing(params):
        for run in params.runs:
            models = (task_model(run, seed, training) for seed in params.seeds)
            log.info("%s: %s", name, run)
            try:
                found[run] = _over_seeds([figures_of(name, each, options) for each in models])
            except CannotDoError as reason:
                log.info("%s", reason)
    for network in entry.networks:
        log.info("%s: %s", name, network)
        model = _for_task(_network_model(network), training)
        found[network] = _over_seeds([figures_of(name, model, options)])
    results = load_results(params)
    metrics = {}
    for run, own in found.items():
        baseline = results.baseline_of(results.runs[run]) if run in params.runs else None
        differences = _differences(own, found.get(baseline.name, {}) if baseline else {})
        metrics[run] = flat_figures(as_table(own.values())) | differences
    write_json(layout.task_report(name), metrics)


def task_model(run: str, seed: int, training: list[Text]) -> Predictor:
    predictor = Predictor.of_run(project_model(run, seed), project_params().evaluate)
    return _for_task(predictor, training)


def _network_model(name: str) -> Predictor:
    from pipeline.backbones._network import PretrainedOptions
    from pipeline.inference.causal_scorer import CausalScorer
    from pipeline.inference.pretrained import Pretrained

    options = PretrainedOptions(context=None, stride=None, precision="float32")
    return Predictor(CausalScorer(Pretrained(name, evaluation_device(), options)))


def _for_task(model: Predictor, training: list[Text]) -> Predictor:
    """Return the model under the project's mention rules, so that all answer the same questions."""
    model = with_wordings(replace(model, rules=project_params().mentions))
    return refitted(model, training) if training else model


def _training_texts(params: Params, count: int) -> list[Text]:
    texts = read_part(Path(params.corpus.source), "train", params.corpus, params.mentions)
    return Options(params, count).some(list(texts.values()))


def _sharing(params: Params) -> AbstractContextManager[None]:
    if not params.pretrained:  # which alone needs transformers
        return nullcontext()
    from pipeline.inference.pretrained import sharing_readings

    return sharing_readings()


def _over_seeds(per_seed: list[list[Figure]]) -> dict[str, Figure]:
    merged = {}
    for same in zip(*per_seed, strict=True):
        values = np.concatenate([each.estimate.values for each in same])
        merged[same[0].name] = same[0]._replace(estimate=replace(same[0].estimate, values=values))
    return merged


def _differences(own: Mapping[str, Figure], baseline: Mapping[str, Figure]) -> dict[str, float]:
    gaps = {name: own[name].estimate - baseline[name].estimate for name in own if name in baseline}
    parts = (flat(f"{name}_difference", with_interval(gap)) for name, gap in gaps.items())
    return {key: value for part in parts for key, value in part.items()}
