"""The baseline for referents: a conditional logit on salience, with no language model."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from pipeline.inference.scorer import answer_row
from pipeline.text.texts import Text
from pipeline.wordings.discourse import SALIENCE, Discourse


def by_salience(texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    """For each kept mention: whether its referent was the likeliest, and its bits.

    Every other text is predicted by weights that were fitted on the rest; of one text, every other
    mention. So the baseline knows the corpus's way of annotating.
    """
    tables, answers, folds = [], list[int](), list[int]()
    for number, text in enumerate(texts):
        discourse = Discourse(text)
        for mention in text.kept:
            discourse.read_to(mention.first)
            tables.append(discourse.salience(mention.first))
            answers.append(answer_row(list(discourse.rows), mention.entity))
            folds.append((number if len(texts) > 1 else len(folds)) % 2)
    sizes, rows = np.array(list(map(len, tables))), np.concatenate(tables)
    firsts = np.cumsum(sizes) - sizes

    def log_probs(weights: np.ndarray) -> np.ndarray:
        scores = (rows @ weights.astype(np.float32)).astype(float)
        scores -= np.maximum.reduceat(scores, firsts).repeat(sizes)
        return scores - np.log(np.add.reduceat(np.exp(scores), firsts)).repeat(sizes)

    def loss(weights: np.ndarray, is_fitted: np.ndarray) -> tuple[float, np.ndarray]:
        found, right = log_probs(weights), (firsts + answers)[is_fitted]
        errors = np.exp(found) * is_fitted.repeat(sizes)
        errors[right] -= 1
        return weights @ weights / 2 - found[right].sum(), weights + errors.astype(
            np.float32
        ) @ rows

    found = np.zeros(len(rows))
    for is_fitted in (np.equal(folds, 0), np.equal(folds, 1)):
        start = np.zeros(len(SALIENCE))
        weights = minimize(loss, start, (is_fitted,), "L-BFGS-B", jac=True, tol=1e-6).x
        found += log_probs(weights) * ~is_fitted.repeat(sizes)
    likeliest = [each.argmax() for each in np.split(found, firsts[1:])]
    return np.equal(likeliest, answers), -found[firsts + answers] / np.log(2)
