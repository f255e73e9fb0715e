"""Mentions in numbered brackets: `[Mary]1 fed [the cat]2`. A backslash makes a bracket plain."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import UserError, quoted

_MARK = re.compile(r"\\([\[\]\\])|\[|\]([0-9]{0,9})")
_HOW = "Write a mention as [the cat]2, and a plain bracket as \\[ or \\]."


class Span(NamedTuple):
    start: int  # characters of the unmarked text
    stop: int
    entity: int


class Token(NamedTuple):
    word: str
    sentence: int
    entity: int | None
    starts_mention: bool


def looks_marked(text: str) -> bool:
    return bool(re.search(r"\[(?![\d\W]*\])[^\[\]]{1,200}\][0-9]", text))


def parse_marks(marked: str, what: str = "the prompt") -> tuple[str, list[Span]]:
    """The text without its marks, and the mentions. Messages call the text `what`."""
    text, spans, start, position = "", [], None, 0
    for mark in _MARK.finditer(marked):
        text += marked[position : mark.start()] + (mark[1] or "")
        position = mark.end()
        place = f"at character {mark.start() + 1} of {what}"
        if mark[0] == "[":
            if start is not None:
                raise UserError(f"A mention opens inside another {place}; they cannot nest. {_HOW}")
            start = len(text)
        elif not mark[1]:
            if start is None or not mark[2] or not text[start:].strip():
                raise UserError(f"{quoted(mark[0])} {place} needs a [, words and a number. {_HOW}")
            spans.append(Span(start, len(text), int(mark[2])))
            start = None
    if start is not None:
        raise UserError(f"The last mention of {what} is never closed. {_HOW}")
    return text + marked[position:], spans


def places_in_marked(marked: str) -> np.ndarray:
    """Where in `marked` each character of the text without marks stands."""
    stays = np.ones(len(marked), dtype=bool)
    for mark in _MARK.finditer(marked):
        stays[mark.start() : mark.end() - bool(mark[1])] = False
    return np.flatnonzero(stays)


def format_marks(tokens: Iterable[Token]) -> str:
    """A line per sentence."""
    pieces: list[str] = []
    previous = None
    for token in tokens:
        if previous is not None:
            if previous.entity is not None and (token.starts_mention or token.entity is None):
                pieces.append(f"]{previous.entity}")
            pieces.append(" " if token.sentence == previous.sentence else "\n")
        pieces += ["[" if token.starts_mention else "", re.sub(r"[\[\]\\]", r"\\\g<0>", token.word)]
        previous = token
    if previous is not None and previous.entity is not None:
        pieces.append(f"]{previous.entity}")
    return "".join(pieces)
