"""The stage that sets the task NAME for every run, and compares each with its baseline."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.base import layout
from pipeline.base.files import write_json, write_text
from pipeline.config import Params
from pipeline.corpus.parse import read_part
from pipeline.measures.frame import figures_by_run
from pipeline.report.results import load_results
from pipeline.scoring.predictor import Predictor
from pipeline.scoring.wordings import with_refitted_weights, with_wordings
from pipeline.stages._device import evaluation_device
from pipeline.stages._models import project_model
from pipeline.stages._project import entry_of, project_params
from pipeline.tasks._running import figure_table, figures_of, find_task, label_of
from pipeline.tasks._task import CannotDoError, Figure, Options
from pipeline.text.texts import Text

log = logging.getLogger(__name__)


def run(name: str) -> None:
    """Evaluate every run on the task `name`, and write a table and a report of means over seeds.

    A run that cannot do the task is left out, and the log says why.
    """
    params = project_params()
    entry = entry_of(params.tasks, name, "tasks")
    options = Options(
        params, entry.limit, resolver=Path(entry.resolver) if entry.resolver else None
    )
    task = find_task(name, options)
    figures: dict[str, list[Figure]] = {}
    training = _training_texts(params, entry.fit_documents) if entry.fit_documents else []
    with _sharing_frozen_states(params):
        for run in params.runs:
            models = (task_model(run, seed, training) for seed in params.seeds)
            log.info("%s: %s", name, run)
            try:
                figures[run] = _over_seeds([figures_of(name, model, options) for model in models])
            except CannotDoError as reason:
                log.info("%s", reason)
    for network in entry.networks:
        log.info("%s: %s", name, network)
        figures[network] = figures_of(name, _for_task(_network_model(network), training), options)

    scorecard = load_results(params).card
    # A run that is identical to another has no record of its own, and takes that one's.
    records = scorecard.runs | {
        run: scorecard.runs[original] for run, original in scorecard.identical_runs.items()
    }
    table = figure_table(figures, {run: record.counterpart for run, record in records.items()})
    # A network's title is its name without the owner and the revision.
    titles = {network: network.partition("@")[0].rpartition("/")[2] for network in entry.networks}
    table["title"] = table["run"].map(
        titles | {run: record.title for run, record in records.items()}
    )
    table["label"] = [label_of(task, measure) for measure in table["measure"]]
    write_text(layout.task_table(name), table.to_csv(index=False))
    write_json(layout.task_report(name), figures_by_run(table))


def task_model(run: str, seed: int, training: list[Text]) -> Predictor:
    """Return the model that `run` trained with `seed`, ready for an evaluation task.

    If there are `training` texts, the weights by which a pretrained network predicts referents are
    fitted to them.
    """
    predictor = Predictor.of_run(project_model(run, seed), project_params().evaluate)
    return _for_task(predictor, training)


def _network_model(name: str) -> Predictor:
    """Return the Hugging Face model `name` as it was published, in float32."""
    from pipeline.backbones._network import PretrainedOptions
    from pipeline.inference.causal_scorer import CausalScorer
    from pipeline.inference.pretrained import Pretrained

    options = PretrainedOptions(context=None, stride=None, precision="float32")
    return Predictor(CausalScorer(Pretrained(name, evaluation_device(), options)))


def _for_task(model: Predictor, training: list[Text]) -> Predictor:
    """Return a copy of `model` for an evaluation task, with params.yaml's `mentions` settings.

    So all models in a task keep and drop the same annotated mentions. A pretrained network is also
    made to predict referents, by weights that are fitted to the `training` texts if there are any.
    """
    model = with_wordings(replace(model, rules=project_params().mentions))
    return with_refitted_weights(model, training) if training else model


def _training_texts(params: Params, count: int) -> list[Text]:
    """Return at most `count` evenly spaced texts of the corpus's training split."""
    texts = read_part(Path(params.corpus.source), "train", params.corpus, params.mentions)
    return Options(params, count).some(list(texts.values()))


def _sharing_frozen_states(params: Params) -> AbstractContextManager[None]:
    """Return a context in which runs on one frozen network have it read each text only once."""
    if not params.pretrained:  # Only a pretrained network needs transformers to be imported.
        return nullcontext()
    from pipeline.inference.pretrained import sharing_frozen_states

    return sharing_frozen_states()


def _over_seeds(per_seed: list[list[Figure]]) -> list[Figure]:
    """Return a task's results, such as accuracies, each merged to hold the values of all seeds.

    `per_seed` has a list of results (figures) per training seed, all in the same order.
    """
    merged = []
    for of_all_seeds in zip(*per_seed, strict=True):
        values = np.concatenate([figure.estimate.values for figure in of_all_seeds])
        first = of_all_seeds[0]
        merged.append(first._replace(estimate=replace(first.estimate, values=values)))
    return merged
