"""The order in which an epoch reads its documents."""

import heapq
from collections.abc import Sequence
from itertools import accumulate

import numpy as np


def shuffled_order(
    sizes: Sequence[int], lanes: int, window: int, generator: np.random.Generator
) -> list[int]:
    """A random order of the documents in which all lanes run dry at about the same step.

    After a plain shuffle an epoch ends with many updates on one or two documents, just before
    the model is scored.
    """
    steps = [-(-size // window) for size in sizes]
    shares: list[tuple[int, int, list[int]]] = [(0, lane, []) for lane in range(lanes)]
    for index in sorted(generator.permutation(len(sizes)).tolist(), key=lambda i: -steps[i]):
        load, lane, share = shares[0]  # the longest document goes to the emptiest lane
        share.append(index)
        heapq.heapreplace(shares, (load + steps[index], lane, share))
    starts = []
    for _, lane, share in shares:
        generator.shuffle(share)
        times = accumulate((steps[index] for index in share), initial=0)
        starts += [(time, lane, index) for time, index in zip(times, share, strict=False)]
    return [index for _, _, index in sorted(starts)]
