"""The nodes of a mention in CoNLL-U, and which of them is its head."""

from math import ceil, floor

from pipeline.text.document import Mention, Trees


def nodes_of(mention: Mention, trees: Trees | None) -> list[float]:
    """Its words and empty nodes in order, without the gaps between its parts."""
    parts = mention.parts or [(mention.first, mention.last)]
    empty = trees.empty_nodes if trees and mention.parts else ()
    words = [word for first, last in parts for word in range(ceil(first), floor(last) + 1)]
    return sorted([*words, *(node for node in empty for a, b in parts if a <= node <= b)])


def head_of(mention: Mention, nodes: list[float], trees: Trees | None) -> float | None:
    """The head as annotated, or else the first word whose parent lies outside the mention."""
    if len(nodes) == 1 or 0 < mention.head <= len(nodes):
        return nodes[mention.head - 1 if len(nodes) > 1 else 0]
    words, inside = [int(node) for node in nodes if node % 1 == 0], set(nodes)
    if trees is None or any(trees.parents[word] is None for word in words):
        return None
    tops = [word for word in words if trees.parents[word] not in inside]
    return min(tops, key=lambda word: trees.relations[word] == "punct", default=None)
