"""MUC, B-cubed, CEAF-e and LEA for one document, as counts that add up over documents.

The first three follow the reference scorer (Pradhan et al. 2014), and LEA follows Moosavi and
Strube (2016). All depend only on the entities' sizes, and on the mentions that pairs share.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

MEASURES = ("muc", "b3", "ceafe", "lea")
_STEPS = 2**24
Entities = Sequence[Collection[Hashable]]  # no mention is in two of them


def counts(key: Entities, response: Entities) -> np.ndarray:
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
