"""A document as every reader returns it, before any mention rule.

A word's *position* is its index in the whole document. CoNLL-U also has *empty nodes*, which stand
for words that are left out, such as a dropped subject. A *node* is a word or an empty node. It is
given as a number: a word's position, or a fraction between two positions for an empty node.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat
from math import ceil, floor
from typing import NamedTuple

from pipeline.text.spacing import usual_spacing

SPLITS = ("train", "dev", "test")
# Files with our own annotations carry this note, so that nobody takes them for people's work.
MODEL_LABELLED_NOTE = "model-labelled by an entitylm resolver"


class Mention(NamedTuple):
    """Words `first` to `last` of the document, both included.

    A mention made only of empty nodes has no words: its `last` is `first - 1`.
    """

    first: int
    last: int
    label: str  # the entity's id in the file, local to the document
    discontinuous: bool = False
    # Only CoNLL-U gives the last two fields.
    parts: tuple[tuple[float, float], ...] = ()  # the first and last node of each unbroken part
    head: int = 0  # which of its nodes is the head, counted from 1; 0 where that is not given


class EmptyNode(NamedTuple):
    """What is kept of an empty node of CoNLL-U."""

    sentence: int
    dependencies: str  # the DEPS column


@dataclass
class Trees:
    """The dependency trees of a CoNLL-U document, with its sentence ids and empty nodes."""

    sentence_ids: list[str | None] = field(default_factory=list)
    parents: list[int | None] = field(default_factory=list)  # per word; -1 for a root
    relations: list[str] = field(default_factory=list)  # each word's relation to its parent
    empty_nodes: dict[float, EmptyNode] = field(default_factory=dict)  # keyed by node


@dataclass
class Document:
    """The words, sentences and annotated mentions of one document."""

    name: str | None  # None where the file declares none
    line: int  # the line of its file on which it starts
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)  # part of speech per word; "" where unknown
    sentence_starts: list[int] = field(default_factory=list)  # each sentence's first position
    mentions: list[Mention] = field(default_factory=list)
    genre: str | None = None
    has_coreference_layer: bool = True  # False if its file does not annotate coreference at all
    # If True, entities with one mention stay even where the mention rules would drop them.
    keeps_singletons: bool = field(default=False, kw_only=True)
    space_after: list[bool] | None = None  # per word; None where the source does not say
    speakers: list[str | None] | None = None  # per word; None where the source does not say
    model_labelled: bool = False  # whether its mentions are the work of one of our resolvers
    header: str | None = None  # what follows `#begin document`, by which scorers pair files
    trees: Trees | None = None
    # Only plain text has these. Each position that starts a line maps to 1, or to 2 if a blank
    # line stands before it.
    line_breaks: dict[int, int] | None = None

    def spacing(self) -> list[bool]:
        """Return whether a space follows each word: as in the source, or else by rule."""
        if self.space_after:
            return self.space_after
        return usual_spacing(self.words, self.sentence_starts)

    def gaps(self) -> list[str]:
        """Return what stands before each word, which is " " or ""."""
        return ["", *(" " if has_space else "" for has_space in self.spacing()[:-1])]

    def sentence_numbers(self) -> Iterator[int]:
        """Return an iterator over the number of each word's sentence, counted from 0."""
        bounds = enumerate(pairwise([*self.sentence_starts, len(self.words)]))
        return chain.from_iterable(repeat(number, end - start) for number, (start, end) in bounds)

    def clusters(self) -> list[list[list[int]]]:
        """Return a list per entity of its mentions' `[first, last]` positions, all sorted.

        Mentions without words are left out.
        """
        spans: dict[str, list[list[int]]] = {}
        for mention in sorted(self.mentions):
            if mention.first <= mention.last:
                spans.setdefault(mention.label, []).append([mention.first, mention.last])
        return sorted(spans.values())


def nodes_of(mention: Mention, trees: Trees | None) -> list[float]:
    """Return the sorted positions in the document of a mention's words and empty nodes.

    An empty node, such as a dropped pronoun, has a fractional position. The gaps of a discontinuous
    mention are left out.
    """
    parts = mention.parts if mention.parts else [(mention.first, mention.last)]
    nodes: list[float] = []
    for first, last in parts:
        nodes += range(ceil(first), floor(last) + 1)
        if trees and mention.parts:
            nodes += [node for node in trees.empty_nodes if first <= node <= last]
    return sorted(nodes)


def head_of(mention: Mention, nodes: list[float], trees: Trees | None) -> float | None:
    """Return the position in the document of the mention's head, or None if that cannot be told.

    `nodes` are the positions of its words and empty nodes, from `nodes_of`. Where no head is
    annotated, it is the first word whose parent lies outside the mention. Punctuation is chosen
    only if there is no other.
    """
    if len(nodes) == 1:
        return nodes[0]
    if 0 < mention.head <= len(nodes):
        return nodes[mention.head - 1]
    words = [int(node) for node in nodes if node % 1 == 0]
    if trees is None or any(trees.parents[word] is None for word in words):
        return None
    inside = set(nodes)
    attached_outside = [word for word in words if trees.parents[word] not in inside]
    return min(attached_outside, key=lambda word: trees.relations[word] == "punct", default=None)
