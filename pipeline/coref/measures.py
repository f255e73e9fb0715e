"""MUC, B-cubed, CEAF-e and LEA for one document, as counts that add up over documents.

The first three follow the reference scorer (Pradhan et al. 2014), and LEA follows Moosavi and
Strube (2016). All depend only on the entities' sizes, and on the mentions that pairs share.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from pipeline.config import ReportParams
from pipeline.measures.bootstrap import Bootstrap

MEASURES = ("muc", "b3", "ceafe", "lea")
_STEPS = 2**24
Clustering = Sequence[Collection[Hashable]]  # no mention is in two of them


def counts(key: Clustering, response: Clustering) -> np.ndarray:
    """[measure, (recall, precision), (numerator, denominator)]"""
    entity_of = {mention: index for index, entity in enumerate(response) for mention in entity}
    shared = Counter(
        (index, entity_of[mention])
        for index, entity in enumerate(key)
        for mention in entity
        if mention in entity_of
    )
    pairs = np.array(list(shared), dtype=int).reshape(-1, 2).T
    both = np.array(list(shared.values()), dtype=float)
    sizes = [np.array([len(entity) for entity in side], dtype=float) for side in (key, response)]
    paired = [side[index] for side, index in zip(sizes, pairs, strict=True)]
    similarity = 2 * both / (paired[0] + paired[1])
    aligned = similarity[best_pairs(pairs, similarity)].sum()

    def one_way(side: np.ndarray, own: np.ndarray, other: np.ndarray) -> list[tuple[float, float]]:
        # In LEA, a singleton has one link, to itself, which only another singleton has too.
        links_found = np.where(own > 1, both * (both - 1) / np.maximum(own - 1, 1), other == 1)
        return [
            ((both - 1).sum(), (side - 1).sum()),
            ((both**2 / own).sum(), side.sum()),
            (aligned, len(side)),
            (links_found.sum(), side.sum()),
        ]

    return np.stack([one_way(sizes[0], *paired), one_way(sizes[1], *paired[::-1])], axis=1)


def best_pairs(pairs: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    """Which of `pairs` [2, N] make the one-to-one matching with the highest total `similarity`.

    The problem stays sparse, so a novel needs no huge matrix even if all its entities connect.
    """
    if not len(similarity):
        return np.zeros(0, bool)
    rows, columns = (np.unique(side, return_inverse=True)[1].astype(np.int32) for side in pairs)
    # A spare column for each row leaves it unmatched. Whole costs keep rounding out of the search.
    spare = np.arange(rows.max() + 1, dtype=np.int32)
    gains = np.append(np.round(similarity / similarity.max() * _STEPS), np.zeros(len(spare)))
    places = np.append(rows, spare), np.append(columns, columns.max() + 1 + spare)
    _, chosen = min_weight_full_bipartite_matching(csr_array((_STEPS + 1 - gains, places)))
    return chosen[rows] == columns


def scores(summed: np.ndarray) -> np.ndarray:
    """From counts [..., measure, 2, 2] to [..., measure, (precision, recall, f1)]."""
    recall, precision = np.moveaxis(_ratio(summed[..., 0], summed[..., 1]), -1, 0)
    return np.stack([precision, recall, _ratio(2 * precision * recall, precision + recall)], -1)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)


# MERGED: From each document's counts to the figures of a corpus, with their intervals.
def distinct_entities(
    clusters: Iterable[Iterable[Sequence[int]]], singletons: bool
) -> list[list[tuple[int, ...]]]:
    """A span in two entities stays in the one that comes first."""
    owner: dict[tuple[int, ...], int] = {}
    own = [
        [span for span in map(tuple, cluster) if owner.setdefault(span, index) == index]
        for index, cluster in enumerate(clusters)
    ]
    return [entity for entity in own if len(entity) > (0 if singletons else 1)]


def conll(summed: np.ndarray) -> np.ndarray:
    """The mean F1 of MUC, B-cubed and CEAF-e, from counts [..., measure, 2, 2]."""
    return scores(summed)[..., :3, 2].mean(-1)


def score_table(each: np.ndarray, params: ReportParams) -> pd.DataFrame:
    """A row per measure, and one for the CoNLL mean. `f1_low` and `f1_high` bound F1's interval."""
    table = pd.DataFrame(scores(each.sum(0)), MEASURES, ["precision", "recall", "f1"])
    table.loc["conll", "f1"] = conll(each.sum(0))
    bootstrap = Bootstrap(np.arange(len(each)), params)
    sums = bootstrap.totals(each)
    samples = *scores(sums)[..., 2].T, conll(sums)
    table[["f1_low", "f1_high"]] = [bootstrap.stack([f1]).with_interval()[1:] for f1 in samples]
    return table.rename_axis("measure")


def flat_figures(table: pd.DataFrame) -> dict[str, float]:
    """`conll` and its interval first, then each measure's F1."""
    low, high = table.loc["conll", ["f1_low", "f1_high"]]
    figures = {"conll": table.loc["conll", "f1"], "conll_low": low, "conll_high": high}
    figures |= table["f1"].to_dict()
    return {name: round(float(value), 4) for name, value in figures.items() if pd.notna(value)}
