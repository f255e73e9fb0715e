"""The resolve stage: a resolver's scores on one split, beside those of matching strings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pipeline.base.files import require
from pipeline.config import ReportParams
from pipeline.coref.confidence import calibration_error, entity_outcomes, outcomes
from pipeline.coref.findings import findings_of
from pipeline.coref.linking import Cluster, Links, Offer, link, read_offers
from pipeline.coref.measures import counts
from pipeline.coref.resolver import Resolver
from pipeline.coref.summary import distinct_entities, flat_figures, score_table
from pipeline.corpus.stored import annotated_documents
from pipeline.text.document import Document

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
