"""MUC, B-cubed, CEAF-e and LEA for one document, as counts that add up over documents.

The first three follow the reference scorer (Pradhan et al. 2014), and LEA follows Moosavi and
Strube (2016). All depend only on the entities' sizes, and on the mentions that pairs share.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

MEASURES = ("muc", "b3", "ceafe", "lea")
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
    aligned = _best_alignment(pairs, 2 * both / (paired[0] + paired[1]))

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


def _best_alignment(pairs: np.ndarray, similarity: np.ndarray) -> float:
    """Entities that share nothing are solved apart, so that a novel needs no huge matrix."""
    if not len(similarity):
        return 0
    nodes = 2 * pairs + [[0], [1]]
    graph = coo_array((similarity, tuple(nodes)), shape=(nodes.max() + 1,) * 2)
    group = connected_components(graph, directed=False)[1][nodes[0]]
    order, total = group.argsort(), 0.0
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        places = tuple(np.unique(side[members], return_inverse=True)[1] for side in pairs)
        matrix = coo_array((similarity[members], places)).toarray()
        total += matrix[linear_sum_assignment(matrix, maximize=True)].sum()
    return total


def scores(summed: np.ndarray) -> np.ndarray:
    """From counts [..., measure, 2, 2] to [..., measure, (precision, recall, f1)]."""
    recall, precision = np.moveaxis(_ratio(summed[..., 0], summed[..., 1]), -1, 0)
    return np.stack([precision, recall, _ratio(2 * precision * recall, precision + recall)], -1)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.inf)
