"""Pairing the brackets that open and close mentions, for both column formats."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pipeline.base.errors import quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.blocks import DocumentError, too_long
from pipeline.text.document import Mention

# `(id`, `(id)` or `id)`, with or without a pipe before the next.
_BRACKET = re.compile(r"(\(?)([^()|*]+)(\)?)\|?")
_PART = re.compile(r"([^\[]+)\[(\d{1,9})/\d{1,9}\]")
_REPAIR = "Repair the brackets on that line."


class _Opening(NamedTuple):
    first: int
    line: int
    earlier: int | None  # the discontinuous mention that it goes on with
    node: float
    head: int


class Brackets:
    """Reads one document's brackets left to right, with a stack per entity id."""

    def __init__(self, fields: Callable[[str], tuple[str, int]] | None = None) -> None:
        """`fields` gives the label and the head in a bracket that holds more than a label."""
        self._fields = fields
        self._open: dict[str, list[_Opening]] = {}
        self._open_count = 0
        self._mentions: list[Mention] = []
        self._waiting: dict[tuple[str, int], list[int]] = {}  # (label, part): into _mentions

    def read(self, cell: str, first: int, last: int, line: int, node: float = 0) -> None:
        """Mentions that `cell` opens start at word `first`; those it closes end at `last`."""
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
            label, head = self._fields(match[2]) if self._fields else (match[2], 0)
            if match[1]:
                self._push(label, first, line, node, head)
            if match[3]:
                self._pop(label, last, line, node)

    def _push(self, label: str, first: int, line: int, node: float, head: int) -> None:
        part = _PART.fullmatch(label)
        waiting = self._waiting.get((part[1], int(part[2]))) if part else None
        opening = _Opening(first, line, waiting.pop() if waiting else None, node, head)
        self._open.setdefault(label, []).append(opening)
        self._open_count += 1
        if self._open_count > limits.MAX_OPEN_MENTIONS:
            cause = f"mentions are nested deeper than the limit of {limits.MAX_OPEN_MENTIONS:,}"
            raise DocumentError(line, cause, "Look for mentions that are never closed.")

    def _pop(self, label: str, last: int, line: int, node: float) -> None:
        if not self._open.get(label):
            cause = f"a mention of entity {quoted(label)} is closed but was never opened"
            if self._open_count:
                cause += f" (entity {quoted(self._earliest_open()[1])} is still open)"
            raise DocumentError(line, cause, _REPAIR)
        first, _, earlier, start, head = self._open[label].pop()
        mention = Mention(first, last, label, False, ((start, node),) if self._fields else (), head)
        self._open_count -= 1
        if part := _PART.fullmatch(label):
            index = self._add_part(mention._replace(label=part[1], discontinuous=True), earlier)
            self._waiting.setdefault((part[1], int(part[2]) + 1), []).append(index)
        else:
            self._mentions.append(mention)
        if len(self._mentions) > limits.MAX_DOCUMENT_LINES:
            raise DocumentError(line, *too_long())

    def _add_part(self, part: Mention, index: int | None) -> int:
        """A discontinuous mention runs from its first word to its last."""
        if index is None:
            self._mentions.append(part)
            return len(self._mentions) - 1
        earlier = self._mentions[index]
        first = earlier.first if earlier.first <= earlier.last else part.first
        whole = part._replace(first=first) if part.first <= part.last else earlier
        self._mentions[index] = whole._replace(parts=earlier.parts + part.parts, head=earlier.head)
        return index

    def _earliest_open(self) -> tuple[int, str]:
        return min((stack[0].line, label) for label, stack in self._open.items() if stack)

    def finish(self) -> list[Mention]:
        if self._open_count:
            line, label = self._earliest_open()
            cause = f"a mention of entity {quoted(label)} is opened and never closed"
            raise DocumentError(line, cause, _REPAIR)
        return self._mentions
