"""Reranking a resolver's best clusterings by an entity model, as in Ji et al. (2017)."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.terminal import progress
from pipeline.config import ReportParams
from pipeline.coref.annotator import Annotator
from pipeline.coref.evaluation import counts_against_annotation
from pipeline.coref.linking import with_clusters
from pipeline.coref.measures import conll_f1
from pipeline.corpus.tables import stored_texts
from pipeline.inference.gold import score_gold
from pipeline.inference.model_folder import TrainedModel
from pipeline.measures.bootstrap import Bootstrap
from pipeline.scoring.held_out import held_out
from pipeline.text.document import Document
from pipeline.text.rules import apply_rules
from pipeline.text.texts import Text
from pipeline.tokens.texts import encode_text

WEIGHTS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0)


class RankedClusterings(NamedTuple):
    """A document's clusterings, the resolver's best first."""

    resolver: np.ndarray  # log-probabilities
    model: np.ndarray  # likewise, of the words and the clustering together
    counts: np.ndarray  # against the gold annotation

    def chosen(self, weight: float) -> np.ndarray:
        return self.counts[np.argmax(self.resolver + weight * self.model)]


def rerank_corpus(
    annotator: Annotator,
    model: TrainedModel,
    corpus: Path,
    split: str,
    count: int,
    report: ReportParams,
) -> pd.DataFrame:
    texts = {name: dict(stored_texts(corpus, name)) for name in ("dev", split)}
    documents = {
        name: [text.document for text in held_out(own, [model.learned]).values()]
        for name, own in texts.items()
    }
    words = sum(len(document.words) for each in documents.values() for document in each)
    with progress(words, "Reranking") as bar:
        lists = {
            name: [_candidates(annotator, model, each, count, bar.update) for each in own]
            for name, own in documents.items()
        }
    return reranking_table(lists["dev"], lists[split], report)


def _candidates(
    annotator: Annotator,
    model: TrainedModel,
    document: Document,
    count: int,
    advance: Callable[[int], object],
) -> RankedClusterings:
    links = annotator.links(document, advance)
    scores, clusterings = zip(*links.alternatives(count), strict=True)
    versions = []
    for number, clusters in enumerate(clusterings):
        labelled = with_clusters(document, clusters)
        text = Text(number, labelled, apply_rules(labelled, model.run.mentions))
        versions.append(encode_text(text, number, model.vocabulary))
    network = model.model
    [first] = network.backbone.with_frozen_states(versions[:1])  # all have the same tokens
    rows = score_gold(network, [replace(v, frozen_states=first.frozen_states) for v in versions])
    counts = [
        counts_against_annotation(document, clusters, links.singletons) for clusters in clusterings
    ]
    joint = -np.bincount(rows["document"], rows["nll_joint"])
    return RankedClusterings(np.array(scores), joint, np.stack(counts))


def reranking_table(
    dev: list[RankedClusterings], scored: list[RankedClusterings], report: ReportParams
) -> pd.DataFrame:
    """The oracle takes each document's best clustering, by that document's own CoNLL F1."""
    weight = max(WEIGHTS, key=lambda w: conll_f1(np.sum([each.chosen(w) for each in dev], axis=0)))
    systems = {
        "resolver": np.stack([each.counts[0] for each in scored]),
        "reranked": np.stack([each.chosen(weight) for each in scored]),
        "oracle": np.stack([each.counts[conll_f1(each.counts).argmax()] for each in scored]),
    }
    paired = np.stack(list(systems.values()), axis=1)  # [document, system, ...]
    table = pd.DataFrame({"conll": conll_f1(paired.sum(0))}, pd.Index(systems, name="system"))
    table["change"] = table["conll"] - table["conll"].iloc[0]
    bootstrap = Bootstrap(np.arange(len(paired)), report)
    own = [bootstrap.stack([each]) for each in conll_f1(bootstrap.totals(paired)).T]
    table[["change_low", "change_high"]] = [(each - own[0]).with_interval()[1:] for each in own]
    return table.assign(weight=[0, weight, np.nan])
