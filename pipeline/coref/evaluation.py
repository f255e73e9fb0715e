"""The resolve stage: a resolver's scores on one split, beside those of matching strings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pipeline.base.files import require
from pipeline.config import ReportParams
from pipeline.coref.confidence import calibration_error, outcomes
from pipeline.coref.linking import Cluster, Links, link
from pipeline.coref.measures import counts
from pipeline.coref.resolver import Resolver
from pipeline.coref.summary import distinct_entities, flat_figures, score_table
from pipeline.corpus.stored import annotated_documents
from pipeline.text.document import Document

BASELINE = "string_match"


def stored_states(features: Path, number: int) -> Iterator[Tensor]:
    rows = np.load(require(features / f"{number}.npy"), mmap_mode="r")
    return (torch.tensor(rows[start : start + 4096]) for start in range(0, len(rows), 4096))


def linked(
    resolver: Resolver, split: dict[int, Document], features: Path
) -> list[tuple[Document, Links]]:
    return [(each, link(resolver, each, stored_states(features, n))) for n, each in split.items()]


def counted(document: Document, response: list[Cluster], singletons: bool) -> np.ndarray:
    key = distinct_entities(document.clusters(), singletons)
    return counts(key, distinct_entities(response, singletons))


def string_match(links: Links, document: Document) -> list[Cluster]:
    """The spans that the resolver takes for mentions, joined where their words are the same."""
    groups: dict[str, Cluster] = {}
    for (first, last), is_mention in zip(links.spans, links.is_mention, strict=True):
        if is_mention:
            words = " ".join(document.words[first : last + 1]).lower()
            groups.setdefault(words, []).append((first, last))
    return list(groups.values())


def evaluate_resolver(
    resolver: Resolver, name: str, corpus: Path, features: Path, split: str, report: ReportParams
) -> dict[str, dict[str, float]]:
    """Singletons count if the resolver's corpus has them."""
    each: dict[str, list[np.ndarray]] = {name: [], BASELINE: []}
    pairs = linked(resolver, annotated_documents(corpus, split), features)
    for document, links in pairs:
        for run, found in ((name, links.clusters()), (BASELINE, string_match(links, document))):
            each[run].append(counted(document, found, links.singletons))
    singletons = {"singletons": int(resolver.settings.singletons)}
    figures = {
        run: flat_figures(score_table(np.stack(found), report)) | singletons
        for run, found in each.items()
    }
    figures[name]["calibration_error"] = round(calibration_error(*outcomes(pairs)), 4)
    return figures
