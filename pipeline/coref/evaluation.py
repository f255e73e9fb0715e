"""Judging a resolver on a split of a corpus: its scores, and how well its confidence fits.

The stage `resolve` reports both, beside the scores of a baseline that only matches strings.
Training uses the same functions on the development split.

`features` is always the folder in which the stage `encode` stored the encoder's states. Offers and
links are explained in linking.py.
"""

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
from pipeline.coref.measures import distinct_entities, f1_estimates, measure_counts
from pipeline.coref.resolver import Resolver
from pipeline.corpus.tables import annotated_documents
from pipeline.measures.bootstrap import Estimate
from pipeline.measures.frame import Measured, measure_table
from pipeline.text.document import Document

DocumentsByNumber = dict[int, Document]  # The keys are the documents' numbers in their corpus.

_BASELINE_NAME = "string_match"
_WORDS_PER_CHUNK = 4096  # Stored states are read from disk in chunks of this many words.
_CONFIDENCE_BINS = 10


def evaluate_resolver(
    resolver: Resolver, name: str, corpus: Path, features: Path, split: str, report: ReportParams
) -> pd.DataFrame:
    """Return the coreference scores on `split` of the resolver and of a string-matching baseline.

    The table has a row per system and `measure`. The column `run` names the system, as `name` or
    "string_match". Both have the CoNLL F1 with its interval, and the F1 of MUC, B-cubed, CEAF-e and
    LEA, all from 0 to 1. Their `singletons` is 1 if entities with one mention count, as they do if
    the resolver finds them. The resolver also has a `calibration_error`.
    """
    settings = resolver.settings
    with_offers = offers_by_document(resolver, annotated_documents(corpus, split), features)
    with_findings = []
    counts_by_system: dict[str, list[np.ndarray]] = {name: [], _BASELINE_NAME: []}
    for document, offers in with_offers:
        findings = findings_of(settings, document, offers)
        with_findings.append((document, findings))
        baseline = _string_match_clusters(offers, document)
        counts_by_system[name].append(
            counts_against_annotation(document, findings.clusters, settings.singletons)
        )
        counts_by_system[_BASELINE_NAME].append(
            counts_against_annotation(document, baseline, settings.singletons)
        )

    frame = {}
    for system, document_counts in counts_by_system.items():
        f1 = f1_estimates(np.stack(document_counts), report)
        estimates = {"conll": f1.pop("conll")}
        estimates |= {measure: Estimate.exact(estimate.value) for measure, estimate in f1.items()}
        frame[system] = Measured(
            system, estimates | {"singletons": Estimate.exact(settings.singletons)}
        )

    if settings.reads_books:
        mentions = entity_outcomes(with_findings)
        confidence, is_right = mentions["confidence"].to_numpy(), mentions["is_right"].to_numpy()
    else:
        confidence, is_right = link_outcomes(
            (document, link(settings, document, offers)) for document, offers in with_offers
        )
    error = calibration_error(confidence, is_right)
    frame[name].estimates["calibration_error"] = Estimate.exact(error)
    return measure_table(frame.values())


def stored_states(features: Path, number: int) -> Iterator[Tensor]:
    """Yield the encoder's word vectors for the document `number`, in chunks [words, width].

    They are read from the folder `features`, in which the stage `encode` stored them.
    """
    states = np.load(require(features / f"{number}.npy"), mmap_mode="r")
    starts = range(0, len(states), _WORDS_PER_CHUNK)
    return (torch.tensor(states[start : start + _WORDS_PER_CHUNK]) for start in starts)


def offers_by_document(
    resolver: Resolver, split: DocumentsByNumber, features: Path
) -> list[tuple[Document, list[Offer]]]:
    """Return each document of `split` with its spans' mention and antecedent probabilities.

    `features` is the folder of the encoder's stored word vectors.
    """
    return [
        (document, read_offers(resolver, document, stored_states(features, number)))
        for number, document in split.items()
    ]


def links_by_document(
    resolver: Resolver, split: DocumentsByNumber, features: Path
) -> list[tuple[Document, Links]]:
    """Return each document of `split` with the antecedent that is chosen for each of its spans.

    `features` is the folder of the encoder's stored word vectors.
    """
    return [
        (document, link(resolver.settings, document, offers))
        for document, offers in offers_by_document(resolver, split, features)
    ]


def counts_against_annotation(
    document: Document, response: list[Cluster], singletons: bool
) -> np.ndarray:
    """Return the counts that score the predicted clusters `response` against the annotated ones.

    The axes are [(MUC, B-cubed, CEAF-e, LEA), (recall, precision), (numerator, denominator)].
    Entities with one mention are dropped on both sides, unless `singletons` is true.
    """
    key = distinct_entities(document.clusters(), singletons)
    return measure_counts(key, distinct_entities(response, singletons))


def _string_match_clusters(offers: Sequence[Offer], document: Document) -> list[Cluster]:
    """Return a baseline's entities, which group the mentions that have the same words in any case.

    The mentions are the spans in `offers` whose probability of being one is over 0.5. Each is given
    as the positions of its first and last word.
    """
    clusters: dict[str, Cluster] = {}
    for offer in offers:
        if offer.p_mention > 0.5:
            first, last = offer.span
            wording = " ".join(document.words[first : last + 1]).lower()
            clusters.setdefault(wording, []).append((first, last))
    return list(clusters.values())


# The network's own probabilities are too bold. The rest of this file measures how often it is
# right, and fits its confidence to that.


def link_outcomes(documents: Iterable[tuple[Document, Links]]) -> tuple[np.ndarray, np.ndarray]:
    """Return each found mention's confidence, and 1 or 0 for whether its antecedent is right.

    Both arrays are [mentions]. An antecedent is right if it is in the mention's annotated entity.
    Having none is right for the first mention of an annotated entity.
    """
    rows = []
    for document, links in documents:
        first_mention_of = _first_mentions(document)
        mentions = {span for cluster in links.clusters() for span in cluster}
        for span, antecedent, confidence in zip(
            links.spans, links.antecedent, links.confidence, strict=True
        ):
            if span not in mentions:
                continue
            # This is where the span's annotated entity must begin, if the link is right.
            implied = span if antecedent < 0 else first_mention_of.get(links.spans[antecedent])
            is_right = span in first_mention_of and first_mention_of[span] == implied
            rows.append((confidence, is_right))
    table = np.reshape(rows, (-1, 2))
    return table[:, 0], table[:, 1]


def entity_outcomes(documents: Iterable[tuple[Document, Findings]]) -> pd.DataFrame:
    """Return a row per found mention, with its `basis`, its `confidence` and whether it `is_right`.

    The basis is what the mention was decided on, such as "name". A mention is right if it belongs
    to the annotated entity that is the commonest in its cluster.
    """
    rows = []
    for document, findings in documents:
        entity_of = _first_mentions(document)
        for cluster, bases, confidences in zip(
            findings.clusters, findings.bases, findings.confidence, strict=True
        ):
            votes = Counter(entity_of[span] for span in cluster if span in entity_of)
            commonest = max(votes, key=votes.__getitem__, default=None)
            for span, basis, confidence in zip(cluster, bases, confidences, strict=True):
                is_right = span in entity_of and entity_of[span] == commonest
                rows.append((basis, confidence, is_right))
    return pd.DataFrame(rows, columns=["basis", "confidence", "is_right"])


def _first_mentions(document: Document) -> dict[tuple[int, int], tuple[int, ...]]:
    """Return a map from each annotated mention's span to the span of its entity's first mention."""
    return {
        (first, last): tuple(cluster[0])
        for cluster in document.clusters()
        for first, last in cluster
    }


def platt_scaling(confidence: np.ndarray, is_right: np.ndarray) -> list[float]:
    """Return the [slope, intercept] with which the log odds of `confidence` predict `is_right`.

    Both arguments have an entry per decision. The fit is a logistic regression.
    """
    odds = log_odds(confidence)
    signs = 2 * is_right - 1

    def loss(line: np.ndarray) -> float:
        # A weak prior, that nothing needs to change, keeps the line finite if all are right.
        penalty = np.square(line - [1, 0]).sum()
        return penalty - log_expit(signs * (line[0] * odds + line[1])).sum()

    return minimize(loss, [1, 0]).x.round(3).tolist()


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """Return the expected calibration error, between 0 and 1.

    That is the gap between the mean confidence and the share that is right, in each of ten bins of
    confidence, averaged with the bins' sizes as weights.
    """
    bins = (confidence * _CONFIDENCE_BINS).astype(int).clip(max=_CONFIDENCE_BINS - 1)
    summed_gaps = np.bincount(bins, confidence - is_right)
    return float(np.abs(summed_gaps).sum() / max(len(bins), 1))
