"""Mentions in numbered brackets: `[Mary]1 fed [the cat]2`. A backslash makes a bracket plain."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import UserError, quoted

ASKED = "?"  # in place of a number: `next` is to say whom this wording means
_MARK = re.compile(r"\\([\[\]\\])|\[|\](\?|[0-9]{0,9})")
_HOW = "Write a mention as [the cat]2, and a plain bracket as \\[ or \\]."


class Span(NamedTuple):
    start: int  # characters of the unmarked text
    stop: int
    entity: int | None  # None for ASKED


class Token(NamedTuple):
    word: str
    sentence: int
    entity: int | None
    starts_mention: bool


def looks_marked(text: str) -> bool:
    return bool(re.search(r"\[(?![\d\W]*\])[^\[\]]{1,200}\][0-9]", text))


def parse_marks(marked: str, what: str = "the prompt") -> tuple[str, list[Span]]:
    """The text without its marks, and the mentions, outer ones first. Messages call it `what`."""
    text, spans, position = "", [], 0
    unclosed: list[tuple[int, str]] = []
    for mark in _MARK.finditer(marked):
        text += marked[position : mark.start()] + (mark[1] or "")
        position = mark.end()
        place = f"at character {mark.start() + 1} of {what}"
        if mark[0] == "[":
            unclosed.append((len(text), place))
        elif not mark[1]:
            if not unclosed or not mark[2] or not text[unclosed[-1][0] :].strip():
                raise UserError(f"{quoted(mark[0])} {place} needs a [, words and a number. {_HOW}")
            entity = None if mark[2] == ASKED else int(mark[2])
            spans.append(Span(unclosed.pop()[0], len(text), entity))
    if unclosed:
        raise UserError(f"The mention that opens {unclosed[-1][1]} is never closed. {_HOW}")
    spans.sort(key=lambda span: (span.start, -span.stop))
    return text + marked[position:], spans


def places_in_marked(marked: str) -> np.ndarray:
    """Where in `marked` each character of the text without marks stands."""
    stays = np.ones(len(marked), dtype=bool)
    for mark in _MARK.finditer(marked):
        stays[mark.start() : mark.end() - bool(mark[1])] = False
    return np.flatnonzero(stays)


def format_marks(tokens: Iterable[Token], gaps: Sequence[str] = ()) -> str:
    """With its gap before each token; without `gaps`, a line per sentence."""
    pieces: list[str] = []
    previous = None
    for number, token in enumerate(tokens):
        if previous is not None:
            if previous.entity is not None and (token.starts_mention or token.entity is None):
                pieces.append(f"]{previous.entity}")
            blank = " " if token.sentence == previous.sentence else "\n"
            pieces.append(gaps[number] if gaps else blank)
        pieces += ["[" if token.starts_mention else "", re.sub(r"[\[\]\\]", r"\\\g<0>", token.word)]
        previous = token
    if previous is not None and previous.entity is not None:
        pieces.append(f"]{previous.entity}")
    return "".join(pieces)
