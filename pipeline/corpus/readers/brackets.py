"""Pairing the brackets that open and close mentions, in CoNLL-2012 and in CoNLL-U.

`(3` stands on the first word of a mention of entity 3, and `3)` on its last word, which the
mention includes. `(3)` is a mention of one word. The entity's id is called its *label*.

A discontinuous mention is written in *parts*, whose labels are numbered: `(3[1/2])`, `(3[2/2])`.
In CoNLL-U, brackets may also stand on empty nodes, which are not words. A *node* is a word's
position, or for an empty node a fraction between two positions.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from pipeline.base.errors import quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.blocks import DocumentError, too_long_message
from pipeline.text.document import Mention

# This matches `(id`, `(id)` or `id)`, with or without a pipe before the next bracket.
_BRACKET = re.compile(r"(\(?)([^()|*]+)(\)?)\|?")
# In `3[1/2]`, this finds the entity's label and the part's number.
_PART = re.compile(r"([^\[]+)\[(\d{1,9})/\d{1,9}\]")
_REPAIR = "Repair the brackets on that line."


class _Opening(NamedTuple):
    """An opening bracket that has not been closed yet."""

    first: int  # The mention starts at this word.
    line: int
    continues: int | None  # This is the index of the discontinuous mention that it adds a part to.
    node: float
    head: int  # This is the head's rank among the mention's nodes, from 1, or 0 if not given.


class Brackets:
    """Collects one document's mentions from its brackets, which are read from left to right.

    Each label has a stack, so a closing bracket ends the latest open mention with its label.
    """

    def __init__(self, label_and_head: Callable[[str], tuple[str, int]] | None = None) -> None:
        """Start a document.

        A CoNLL-U bracket holds more than a label, as in `(e3-person-2`. For that format,
        `label_and_head` extracts the two, and the mentions also record their nodes.
        """
        self._label_and_head = label_and_head
        self._open_by_label: dict[str, list[_Opening]] = {}
        self._open_count = 0
        self._mentions: list[Mention] = []
        # For a label and a part's number, these are the indices of the mentions that await it.
        self._awaiting_part: dict[tuple[str, int], list[int]] = {}

    def read(self, cell: str, first: int, last: int, line: int, node: float = 0) -> None:
        """Record the mentions that a row's coreference `cell`, such as `(3`, opens or closes.

        Mentions that it opens start at word `first`, and those that it closes end at word `last`.
        On a word's row the two are equal. On the row of an empty node, such as a dropped pronoun,
        `last` is `first - 1`. `node` is a CoNLL-U row's position in the document, and `line` is for
        messages.
        """
        position = 0
        while position < len(cell):
            match = _BRACKET.match(cell, position)
            if match is None or not (match[1] or match[3]):
                raise DocumentError(
                    line,
                    f"{quoted(cell)} is not a coreference annotation such as (3, (3) or 3)",
                    "Check that the line is whole and that the file has a coreference column.",
                )
            position = match.end()
            opens, content, closes = match.groups()
            label, head = self._label_and_head(content) if self._label_and_head else (content, 0)
            if opens:
                self._open_mention(label, first, line, node, head)
            if closes:
                self._close_mention(label, last, line, node)

    def finish(self) -> list[Mention]:
        """Return all mentions that were read, or raise DocumentError if one is still open."""
        if self._open_count:
            line, label = self._earliest_open()
            cause = f"a mention of entity {quoted(label)} is opened and never closed"
            raise DocumentError(line, cause, _REPAIR)
        return self._mentions

    def _open_mention(self, label: str, first: int, line: int, node: float, head: int) -> None:
        """Record that a mention of the entity `label` starts at word `first`, and is still open."""
        continues = None
        if part := _PART.fullmatch(label):
            awaiting = self._awaiting_part.get((part[1], int(part[2])))
            if awaiting:
                continues = awaiting.pop()
        opening = _Opening(first, line, continues, node, head)
        self._open_by_label.setdefault(label, []).append(opening)
        self._open_count += 1
        if self._open_count > limits.MAX_OPEN_MENTIONS:
            cause = f"mentions are nested deeper than the limit of {limits.MAX_OPEN_MENTIONS:,}"
            raise DocumentError(line, cause, "Look for mentions that are never closed.")

    def _close_mention(self, label: str, last: int, line: int, node: float) -> None:
        """End the latest open mention of `label` at word `last`, and record it."""
        if not self._open_by_label.get(label):
            cause = f"a mention of entity {quoted(label)} is closed but was never opened"
            if self._open_count:
                _, open_label = self._earliest_open()
                cause += f" (entity {quoted(open_label)} is still open)"
            raise DocumentError(line, cause, _REPAIR)
        opening = self._open_by_label[label].pop()
        self._open_count -= 1
        node_spans = ((opening.node, node),) if self._label_and_head else ()
        mention = Mention(opening.first, last, label, False, node_spans, opening.head)
        if part := _PART.fullmatch(label):
            entity_label, part_number = part[1], int(part[2])
            mention = mention._replace(label=entity_label, discontinuous=True)
            index = self._add_part(mention, opening.continues)
            self._awaiting_part.setdefault((entity_label, part_number + 1), []).append(index)
        else:
            self._mentions.append(mention)
        if len(self._mentions) > limits.MAX_DOCUMENT_LINES:
            raise DocumentError(line, *too_long_message())

    def _add_part(self, part: Mention, index: int | None) -> int:
        """Add a part to the discontinuous mention at `index`, and return that mention's index.

        If `index` is None, the part starts a new mention. The mention's span runs from its first
        word to its last, over the gaps between its parts.
        """
        if index is None:
            self._mentions.append(part)
            return len(self._mentions) - 1
        earlier = self._mentions[index]
        # A part that is made of empty nodes has no words, so it moves neither end of the span.
        first = earlier.first if earlier.first <= earlier.last else part.first
        whole = part._replace(first=first) if part.first <= part.last else earlier
        self._mentions[index] = whole._replace(parts=earlier.parts + part.parts, head=earlier.head)
        return index

    def _earliest_open(self) -> tuple[int, str]:
        """Return the line and the label of the mention that has been open for longest."""
        return min((stack[0].line, label) for label, stack in self._open_by_label.items() if stack)
