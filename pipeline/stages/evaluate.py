"""Score RUN with SEED under the four protocols."""

import logging

from pipeline.base import layout
from pipeline.corpus.stored import stored_texts
from pipeline.inference.evaluate import perplexities, write_scores
from pipeline.stages._models import project_model

log = logging.getLogger(__name__)


def run(name: str, seed: int) -> None:
    model = project_model(name, seed)
    scores = model.evaluate(dict(stored_texts(layout.CORPUS, model.params.split)), layout.STATES)
    write_scores(scores, layout.scores_folder(name, seed))
    log.info("%s-%d on %s: %s", name, seed, model.params.split, perplexities(scores.rows))
