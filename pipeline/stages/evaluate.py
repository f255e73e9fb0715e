"""The stage `evaluate`: scoring one seed of a run on the project's corpus."""

import logging
from pathlib import Path

from pipeline.base import layout
from pipeline.stages._ready import ready_scores, take_ready_result

log = logging.getLogger(__name__)


def run(name: str, seed: int) -> None:
    """Write the scores of the run `name` with this seed, unless `side-by-side` has made them."""
    folder = layout.model_folder(name, seed)
    if not take_ready_result(ready_scores(folder), out := layout.scores_folder(name, seed)):
        evaluate_seed(folder, out)


def evaluate_seed(folder: Path, out: Path) -> None:
    """Score the model in `folder` on the project's corpus, and write the scores to `out`."""
    from pipeline.corpus.tables import stored_texts
    from pipeline.inference.evaluate import evaluate_texts, perplexities, write_scores
    from pipeline.inference.mention_bit import control_losses
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.inference.runtime import tune_process
    from pipeline.stages._device import evaluation_device, threads_for
    from pipeline.stages._project import project_params
    from pipeline.tokens.words import Vocabulary

    trained, params = load_model_folder(folder, evaluation_device()), project_params().evaluate
    tune_process(params.threads or threads_for(trained.run.model, evaluation_device()))
    texts = dict(stored_texts(layout.CORPUS, params.split))
    scores = evaluate_texts(trained, texts, params, layout.STATES)
    if not trained.model.has_entities and isinstance(trained.vocabulary, Vocabulary):
        scores.rows["nll_mention_bit"] = control_losses(
            trained, texts, dict(stored_texts(layout.CORPUS, "train"))
        )
    write_scores(scores, out)
    log.info("%s on %s: %s", folder.name, params.split, perplexities(scores.rows))
