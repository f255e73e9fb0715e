"""The baseline for referents: a conditional logit on salience, with no language model.

P(e) is proportional to exp(weights . salience(e)), among the rows at a mention's place.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from pipeline.inference.scorer import answer_row
from pipeline.text.texts import Text
from pipeline.wordings.discourse import SALIENCE, Discourse


def salience_baseline(texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    """Return how well recency, frequency and the like (salience) alone predict each referent.

    Both arrays have an entry for each mention in each `text.kept`. The first says whether the true
    referent was the likeliest, and the second is its surprisal in bits. The texts are dealt into
    two folds, and each fold is predicted by weights fitted on the other. So the baseline knows the
    corpus's way of annotating. A single text's mentions are dealt instead.
    """
    tables, answers, folds = [], list[int](), list[int]()
    for number, text in enumerate(texts):
        discourse = Discourse(text)
        for mention in text.kept:
            discourse.read_to(mention.first)
            tables.append(discourse.salience(mention.first))
            answers.append(answer_row(list(discourse.rows), mention.entity))
            folds.append(number % 2 if len(texts) > 1 else len(folds) % 2)
    # The rows of all mentions stand end to end. The three other arrays are [mention].
    features = np.concatenate(tables)  # [row, SALIENCE]
    row_counts = np.array([len(table) for table in tables])
    first_rows = np.cumsum(row_counts) - row_counts
    true_rows = first_rows + answers

    def log_softmax(weights: np.ndarray) -> np.ndarray:
        """Return [row]: each row's log probability among the rows of its mention."""
        scores = (features @ weights.astype(np.float32)).astype(float)
        scores -= np.maximum.reduceat(scores, first_rows).repeat(row_counts)
        return scores - np.log(np.add.reduceat(np.exp(scores), first_rows)).repeat(row_counts)

    def loss_and_gradient(weights: np.ndarray, is_training: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the training mentions' loss under a standard normal prior, and its gradient."""
        log_probs, targets = log_softmax(weights), true_rows[is_training]
        loss = weights @ weights / 2 - log_probs[targets].sum()
        # The loss's derivative by a row's score is its probability, less 1 for a true referent.
        errors = np.exp(log_probs) * is_training.repeat(row_counts)
        errors[targets] -= 1
        return loss, weights + errors.astype(np.float32) @ features

    held_out = np.zeros(len(features))  # each row's log probability under the other fold's weights
    for fold in (0, 1):
        is_training = np.equal(folds, fold)
        start = np.zeros(len(SALIENCE))
        fitted = minimize(loss_and_gradient, start, (is_training,), "L-BFGS-B", jac=True, tol=1e-6)
        held_out += log_softmax(fitted.x) * ~is_training.repeat(row_counts)
    likeliest = [log_probs.argmax() for log_probs in np.split(held_out, first_rows[1:])]
    return np.equal(likeliest, answers), -held_out[true_rows] / np.log(2)
