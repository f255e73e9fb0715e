"""Reranking a resolver's best clusterings by an entity model, as in Ji et al. (2017).

A *clustering* is one way to group a document's mentions into entities. Its combined score is

    log P_resolver(clustering) + weight * log P_model(words, clustering)
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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

# The development split chooses the entity model's weight from these.
_WEIGHTS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0)


class RankedClusterings(NamedTuple):
    """The scores of a document's clusterings. Each array starts with the resolver's best one."""

    resolver: np.ndarray  # The resolver's log-probability of each clustering.
    model: np.ndarray  # The entity model's log-probability of the words and each clustering.
    counts: np.ndarray  # [clustering, 4, 2, 2]: the `measure_counts` against the annotation.

    def chosen(self, weight: float) -> np.ndarray:
        """Return the coreference metrics' counts for the clustering that wins the reranking.

        The winner has the highest resolver's log probability plus `weight` times the entity
        model's. The counts are the numerators and denominators of each metric's recall and
        precision against the annotation, from which CoNLL F1 is computed.
        """
        return self.counts[np.argmax(self.resolver + weight * self.model)]


def rerank_corpus(
    annotator: Annotator,
    model: TrainedModel,
    corpus: Path,
    split: str,
    count: int,
    report: ReportParams,
) -> pd.DataFrame:
    """Return the CoNLL F1 on `split` before and after `model` reranks the resolver's clusterings.

    It chooses among the `count` best of each document. The rows are "resolver", "reranked" and
    "oracle" (the best possible choice). Documents that the model was trained on are left out.
    """
    texts = {name: dict(stored_texts(corpus, name)) for name in ("dev", split)}
    splits = {
        name: [text.document for text in held_out(split_texts, [model.learned]).values()]
        for name, split_texts in texts.items()
    }
    word_count = sum(len(document.words) for documents in splits.values() for document in documents)
    with progress(word_count, "Reranking") as bar:
        ranked = {
            name: [
                _score_clusterings(annotator, model, document, count, bar.update)
                for document in documents
            ]
            for name, documents in splits.items()
        }
    return reranking_table(ranked["dev"], ranked[split], report)


def _score_clusterings(
    annotator: Annotator,
    model: TrainedModel,
    document: Document,
    count: int,
    advance: Callable[[int], object],
) -> RankedClusterings:
    """Return the log probabilities of the resolver's `count` best clusterings of `document`.

    Each is scored by the resolver and by `model`, and has its counts for CoNLL F1 against the
    annotation. `advance` moves the progress bar on by a number of words.
    """
    links = annotator.links(document, advance)
    resolver_scores, clusterings = zip(*links.alternatives(count), strict=True)
    versions = []
    for number, clusters in enumerate(clusterings):
        labelled = with_clusters(document, clusters)
        text = Text(number, labelled, apply_rules(labelled, model.run.mentions))
        versions.append(encode_text(text, number, model.vocabulary))
    network = model.model
    # All versions have the same tokens, so a frozen backbone need only read the first.
    [first] = network.backbone.with_frozen_states(versions[:1])
    versions = [replace(version, frozen_states=first.frozen_states) for version in versions]
    rows = score_gold(network, versions)
    counts = [
        counts_against_annotation(document, clusters, links.singletons) for clusters in clusterings
    ]
    model_scores = -np.bincount(rows["document"], rows["nll_joint"])
    return RankedClusterings(np.array(resolver_scores), model_scores, np.stack(counts))


def reranking_table(
    dev: list[RankedClusterings], scored: list[RankedClusterings], report: ReportParams
) -> pd.DataFrame:
    """Return the CoNLL F1 on `scored` in three rows: "resolver", "reranked" and "oracle".

    Reranking adds an entity model's log probability of each clustering to the resolver's, times the
    `weight` that does best on `dev`. The oracle takes each document's best clustering, by that
    document's own CoNLL F1. `change` is the gain over the resolver, and `change_low` and
    `change_high` are the ends of its bootstrap interval.
    """

    def dev_f1(weight: float) -> Any:
        return conll_f1(np.sum([document.chosen(weight) for document in dev], axis=0))

    weight = max(_WEIGHTS, key=dev_f1)
    systems = {
        "resolver": np.stack([document.counts[0] for document in scored]),
        "reranked": np.stack([document.chosen(weight) for document in scored]),
        "oracle": np.stack(
            [document.counts[conll_f1(document.counts).argmax()] for document in scored]
        ),
    }
    paired = np.stack(list(systems.values()), axis=1)  # [document, system, ...]
    table = pd.DataFrame({"conll": conll_f1(paired.sum(0))}, pd.Index(systems, name="system"))
    table["change"] = table["conll"] - table["conll"].iloc[0]
    # All systems share each resample of the documents, so their differences are paired.
    bootstrap = Bootstrap(np.arange(len(paired)), report)
    estimates = [bootstrap.stack([f1]) for f1 in conll_f1(bootstrap.totals(paired)).T]
    table[["change_low", "change_high"]] = [
        (estimate - estimates[0]).with_interval()[1:] for estimate in estimates
    ]
    return table.assign(weight=[0, weight, np.nan])
