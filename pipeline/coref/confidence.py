"""Making a resolver's confidence fit how often it is right. Its own probabilities are too bold."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_expit

from pipeline.coref.findings import Findings
from pipeline.coref.linking import Links, log_odds
from pipeline.text.document import Document

_BINS = 10


def outcomes(found: Iterable[tuple[Document, Links]]) -> tuple[np.ndarray, np.ndarray]:
    """Each mention's confidence, and whether it rightly starts or joins an annotated entity."""
    rows = []
    for document, links in found:
        first_of = {(a, b): tuple(own[0]) for own in document.clusters() for a, b in own}
        kept = {span for cluster in links.clusters() for span in cluster}
        for span, place, sure in zip(links.spans, links.antecedent, links.confidence, strict=True):
            if span in kept:
                wanted = span if place < 0 else first_of.get(links.spans[place])
                rows.append((sure, span in first_of and first_of[span] == wanted))
    confidence, is_right = np.reshape(rows, (-1, 2)).T
    return confidence, is_right


def entity_outcomes(found: Iterable[tuple[Document, Findings]]) -> pd.DataFrame:
    """Return each mention's `basis` and `confidence`, and whether it `is_right`.

    It is right if it means the annotated entity that most mentions of its own entity mean.
    """
    rows = []
    for document, findings in found:
        meant = {(a, b): tuple(own[0]) for own in document.clusters() for a, b in own}
        for cluster, bases, sure in zip(
            findings.clusters, findings.bases, findings.confidence, strict=True
        ):
            counts = Counter(meant[span] for span in cluster if span in meant)
            usual = max(counts, key=counts.__getitem__, default=None)
            for span, basis, confidence in zip(cluster, bases, sure, strict=True):
                rows.append((basis, confidence, span in meant and meant[span] == usual))
    return pd.DataFrame(rows, columns=["basis", "confidence", "is_right"])


def platt_scaling(confidence: np.ndarray, is_right: np.ndarray) -> list[float]:
    """A slope and an intercept for the log odds. A weak prior keeps them finite."""
    odds, signs = log_odds(confidence), 2 * is_right - 1

    def loss(line: np.ndarray) -> float:
        return np.square(line - [1, 0]).sum() - log_expit(signs * (line[0] * odds + line[1])).sum()

    return minimize(loss, [1, 0]).x.round(3).tolist()


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    bins = (confidence * _BINS).astype(int).clip(max=_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / max(len(bins), 1))
