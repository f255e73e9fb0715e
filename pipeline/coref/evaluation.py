"""The resolve stage: a resolver's scores on one split, beside those of matching strings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import log_expit
from torch import Tensor

from pipeline.base.files import require
from pipeline.config import ReportParams
from pipeline.coref.findings import Findings, findings_of
from pipeline.coref.linking import Cluster, Links, Offer, link, log_odds, read_offers
from pipeline.coref.measures import counts, distinct_entities, flat_figures, score_table
from pipeline.coref.resolver import Resolver
from pipeline.corpus.tables import annotated_documents
from pipeline.text.document import Document

# MERGED: Making a resolver's confidence fit how often it is right. Its own probabilities are too bold.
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


BASELINE = "string_match"


def stored_states(features: Path, number: int) -> Iterator[Tensor]:
    rows = np.load(require(features / f"{number}.npy"), mmap_mode="r")
    return (torch.tensor(rows[start : start + 4096]) for start in range(0, len(rows), 4096))


def offered(
    resolver: Resolver, split: dict[int, Document], features: Path
) -> list[tuple[Document, list[Offer]]]:
    """Return each document of `split` with the resolver's offers for it."""
    return [
        (document, read_offers(resolver, document, stored_states(features, number)))
        for number, document in split.items()
    ]


def linked(
    resolver: Resolver, split: dict[int, Document], features: Path
) -> list[tuple[Document, Links]]:
    """Return each document of `split` with the resolver's own links."""
    pairs = offered(resolver, split, features)
    return [(document, link(resolver.settings, document, offers)) for document, offers in pairs]


def counted(document: Document, response: list[Cluster], singletons: bool) -> np.ndarray:
    key = distinct_entities(document.clusters(), singletons)
    return counts(key, distinct_entities(response, singletons))


def string_match(offers: Sequence[Offer], document: Document) -> list[Cluster]:
    """Return the spans that the resolver takes for mentions, joined where their words are alike."""
    groups: dict[str, Cluster] = {}
    for first, last in (offer.span for offer in offers if offer.p_mention > 0.5):
        words = " ".join(document.words[first : last + 1]).lower()
        groups.setdefault(words, []).append((first, last))
    return list(groups.values())


def evaluate_resolver(
    resolver: Resolver, name: str, corpus: Path, features: Path, split: str, report: ReportParams
) -> dict[str, dict[str, float]]:
    """Return the figures of `resolver` and of the baseline. Singletons count if it finds them."""
    settings, each = resolver.settings, {name: list[np.ndarray](), BASELINE: []}
    pairs = offered(resolver, annotated_documents(corpus, split), features)
    found = [(document, findings_of(settings, document, offers)) for document, offers in pairs]
    for (document, offers), (_, findings) in zip(pairs, found, strict=True):
        for run, clusters in (
            (name, findings.clusters),
            (BASELINE, string_match(offers, document)),
        ):
            each[run].append(counted(document, clusters, settings.singletons))
    singletons = {"singletons": int(settings.singletons)}
    figures = {
        run: flat_figures(score_table(np.stack(own), report)) | singletons
        for run, own in each.items()
    }
    if settings.reads_books:
        judged = entity_outcomes(found)
        confidence, is_right = judged["confidence"].to_numpy(), judged["is_right"].to_numpy()
    else:
        confidence, is_right = outcomes((doc, link(settings, doc, offers)) for doc, offers in pairs)
    figures[name]["calibration_error"] = round(calibration_error(confidence, is_right), 4)
    return figures
