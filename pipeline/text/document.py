"""A document as every reader returns it, before any mention rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from math import ceil, floor
from typing import NamedTuple

from pipeline.text.spacing import usual_spacing

SPLITS = ("train", "dev", "test")
ORIGIN = "model-labelled by an entitylm resolver"  # so that nobody takes it for people's work


class Mention(NamedTuple):
    """Words `first` to `last` of the document, both included.

    A mention made only of empty nodes has no words: its `last` is `first - 1`.
    """

    first: int
    last: int
    label: str  # the entity's id in the file, local to the document
    discontinuous: bool = False
    # From CoNLL-U alone: the first and last node of each part, and the head's rank among all nodes.
    # A word's node is its position, and an empty node is a fraction between two of those.
    parts: tuple[tuple[float, float], ...] = ()
    head: int = 0  # counts from 1; 0 where it is not given


class EmptyNode(NamedTuple):
    sentence: int
    dependencies: str  # the DEPS column


@dataclass
class Trees:
    """What CoNLL-U says beyond words and mentions."""

    sentence_ids: list[str | None] = field(default_factory=list)
    parents: list[int | None] = field(default_factory=list)  # per word; -1 for a root
    relations: list[str] = field(default_factory=list)
    empty_nodes: dict[float, EmptyNode] = field(default_factory=dict)


@dataclass
class Document:
    name: str | None  # None where the file declares none
    line: int  # where it starts in its file
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)  # part of speech per word; "" where unknown
    sentence_starts: list[int] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    genre: str | None = None
    has_coreference_layer: bool = True
    keeps_singletons: bool = field(default=False, kw_only=True)  # whatever the rules say
    space_after: list[bool] | None = None  # per word; None where the source does not say
    speakers: list[str | None] | None = None  # likewise
    model_labelled: bool = False  # its mentions are the work of one of our resolvers
    header: str | None = None  # what follows `#begin document`, by which scorers pair files
    trees: Trees | None = None
    # Of plain text: 1 for each word that starts a line, or 2 if a blank line stands before it
    line_breaks: dict[int, int] | None = None

    def spacing(self) -> list[bool]:
        """Whether a space follows each word: as in the source, else by rule."""
        return self.space_after or usual_spacing(self.words, self.sentence_starts)

    def gaps(self) -> list[str]:
        """What stands before each word."""
        return ["", *(" " * space for space in self.spacing()[:-1])]

    def sentence_numbers(self) -> Iterator[int]:
        """Each word's sentence, counted from 0."""
        bounds = enumerate(pairwise([*self.sentence_starts, len(self.words)]))
        return chain.from_iterable(repeat(number, end - start) for number, (start, end) in bounds)

    def clusters(self) -> list[list[list[int]]]:
        """The `[first, last]` spans of each entity, sorted."""
        spans: dict[str, list[list[int]]] = {}
        for first, last, label, *_ in sorted(self.mentions):
            if first <= last:
                spans.setdefault(label, []).append([first, last])
        return sorted(spans.values())


# MERGED: The nodes of a mention in CoNLL-U, and which of them is its head.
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
