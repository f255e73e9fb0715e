"""Which of a response's mentions stand for which of the key's, by CorefUD's rules.

Zeros are paired by their dependencies, then equal mentions, then mentions that share a head.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from pipeline.coref.measures import best_pairs
from pipeline.text.document import EmptyNode

_WEIGHT_OF_RELATIONS = 10  # against that of the parents alone


class Markable(NamedTuple):
    nodes: tuple[float, ...]
    head: float | None  # None where mentions match by their nodes alone
    zero: EmptyNode | None  # its head, if that is an empty node


def matched(key: Iterable[Markable], response: Iterable[Markable]) -> dict[Markable, Markable]:
    """The key's mention for each of the response's that has one."""
    ours, theirs = dict.fromkeys(key), dict.fromkeys(response)
    found: dict[Markable, Markable] = {}
    for group, similarity in (
        (lambda each: each.zero and each.zero.sentence, _shared_dependencies),
        (lambda each: (each.nodes, each.head), lambda *_: 1),
        (lambda each: each.head, lambda a, b: len({*a.nodes} & {*b.nodes}) / len(a.nodes)),
    ):
        for own, other in _paired(list(ours), list(theirs), group, similarity):
            found[other] = own
            del ours[own], theirs[other]
    return found


def _paired(
    key: list[Markable],
    response: list[Markable],
    group: Callable[[Markable], Hashable],
    similarity: Callable[[Markable, Markable], float],
) -> list[tuple[Markable, Markable]]:
    members = defaultdict(list)
    for index, each in enumerate(response):
        members[group(each)].append(index)
    members.pop(None, None)
    pairs = np.array([(i, j) for i, own in enumerate(key) for j in members[group(own)]], int)
    scores = np.array([similarity(key[i], response[j]) for i, j in pairs])
    pairs = pairs.reshape(-1, 2)[scores > 0]
    return [(key[i], response[j]) for i, j in pairs[best_pairs(pairs.T, scores[scores > 0])]]


def _shared_dependencies(*mentions: Markable) -> float:
    arcs = [set(each.zero.dependencies.split("|")) - {"_"} for each in mentions if each.zero]
    parents = [{arc.partition(":")[0] for arc in own} for own in arcs]
    return _WEIGHT_OF_RELATIONS * _f1(*arcs) + _f1(*parents)


def _f1(first: set[str], second: set[str]) -> float:
    return 2 * len(first & second) / max(1, len(first) + len(second))
