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
    from pipeline.corpus.tables import stored_texts
    from pipeline.inference.evaluate import perplexities, write_scores
    from pipeline.inference.runtime import tune_process
    from pipeline.stages._device import evaluation_device, threads_for
    from pipeline.stages._models import open_model

    model = open_model(folder)
    settings = model.scorer.trained.run.model
    tune_process(model.params.threads or threads_for(settings, evaluation_device()))
    scores = model.evaluate(dict(stored_texts(layout.CORPUS, model.params.split)), layout.STATES)
    write_scores(scores, out)
    log.info("%s on %s: %s", folder.name, model.params.split, perplexities(scores.rows))
