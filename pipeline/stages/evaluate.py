"""Score RUN with SEED under the four protocols."""

import logging
from pathlib import Path

from pipeline.base import layout
from pipeline.stages._ready import ready_scores, take

log = logging.getLogger(__name__)


def run(name: str, seed: int) -> None:
    folder = layout.model_folder(name, seed)
    if not take(ready_scores(folder), out := layout.scores_folder(name, seed)):
        evaluate_seed(folder, out)


def evaluate_seed(folder: Path, out: Path) -> None:
    """Score the model in `folder` on the project's corpus, and write the scores to `out`."""
    from pipeline.corpus.tables import stored_texts
    from pipeline.inference.evaluate import evaluate_texts, perplexities, write_scores
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.inference.runtime import tune_process
    from pipeline.stages._device import evaluation_device, threads_for
    from pipeline.stages._project import project_params

    trained, params = load_model_folder(folder, evaluation_device()), project_params().evaluate
    tune_process(params.threads or threads_for(trained.run.model, evaluation_device()))
    texts = dict(stored_texts(layout.CORPUS, params.split))
    scores = evaluate_texts(trained, texts, params, layout.STATES)
    write_scores(scores, out)
    log.info("%s on %s: %s", folder.name, params.split, perplexities(scores.rows))
