"""From a string, plain or with marks, to a `Text`."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import UserError, quoted
from pipeline.text.document import Document, Mention
from pipeline.text.rules import RuledMention
from pipeline.text.spacing import BLANK_LINE, LINE_END, without_layout
from pipeline.text.splitting import Word, is_unfinished, lines_of, sentences_of
from pipeline.text.texts import Text, WordStyle

# MERGED: Mentions in numbered brackets: `[Mary]1 fed [the cat]2`. A backslash makes a bracket plain.
ASKED = "?"  # in place of a number: `next` is to say whom this wording means
_MARK = re.compile(r"\\([\[\]\\])|\[|\](\?|[0-9]{0,9})")
_HOW = "Write a mention as [the cat]2, and a plain bracket as \\[ or \\]."


class MarkedSpan(NamedTuple):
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


def parse_marks(marked: str, what: str = "the prompt") -> tuple[str, list[MarkedSpan]]:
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
            spans.append(MarkedSpan(unclosed.pop()[0], len(text), entity))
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


# MERGED: The dots or the line that stand at a prompt's end for what a participant is to write.
_BLANK = re.compile(
    r"""
    (?: [_\u2026] | \.\s?\. | [-\u2013\u2014]{2} )  # which no ordinary ending starts with
    [\s._\u2026\u2013\u2014-]* $
    """,
    re.VERBOSE,
)
# In "John. ..." the first dot is a full stop. In "because. . ." it is one of the three.
_AFTER_A_FULL_STOP = re.compile(r"\.\s(?:\.\s?){3}")
_LONGEST = 500  # characters at the end that are searched


def without_blank(prompt: str) -> str:
    """Return `prompt` without the dots or the line at its end, if it has any."""
    blank = _BLANK.search(prompt, max(0, len(prompt) - _LONGEST))
    if not blank:
        return prompt
    end = blank.start()
    if end and not prompt[end - 1].isspace() and _AFTER_A_FULL_STOP.match(prompt, end):
        end += 1
    return prompt[:end].rstrip()


def plain_text(
    name: str | int, text: str, style: WordStyle, tokenized: bool, *, as_written: bool = False
) -> Text:
    """Its words, with a space or a paragraph break for each run of blanks, unless `as_written`."""
    document, bounds = Document(None, 1), array("i")
    sentence: list[Word] = []
    for sentence in lines_of(text) if tokenized else sentences_of(text, style):
        document.sentence_starts.append(len(document.words))
        document.words += [word.text for word in sentence]
        bounds.extend(bound for word in sentence for bound in (word.start, word.end))
    words, spans = document.words, np.array(bounds).reshape(-1, 2)
    document.tags = [""] * len(words)
    if tokenized or not words:
        return Text(name, document, None, False, spans, None if tokenized else [], not as_written)
    between = zip(chain([0], spans[:, 1]), spans[:, 0], strict=False)
    blanks = [text[end:start] for end, start in between]
    document.line_breaks = {
        place: 2 if BLANK_LINE.search(blank) else 1
        for place, blank in enumerate(blanks)
        if place and blank not in ("", " ") and (LINE_END.search(blank) or "\u2029" in blank)
    }
    if not as_written:
        blanks = ["", *map(without_layout, words, blanks[1:], words[1:])]
    document.space_after = [*map(bool, blanks[1:]), True]
    return Text(name, document, None, is_unfinished(sentence, text), spans, blanks, not as_written)


def marked_text(
    name: str | int,
    marked: str,
    style: WordStyle,
    tokenized: bool,
    what: str,
    *,
    as_written: bool = False,
) -> Text:
    """With every mention that `marked` has in brackets. Messages call it `what`."""
    plain, marks = parse_marks(marked, what)
    text = plain_text(name, plain, style, tokenized, as_written=as_written)
    assert text.spans is not None
    mentions = _mentions(text.document.words, text.spans, marks, what)
    text.document.mentions = [Mention(each.first, each.last, each.label) for each in mentions]
    last_characters = text.spans - [0, 1]
    return replace(
        text, mentions=mentions, spans=places_in_marked(marked)[last_characters] + [0, 1]
    )


def _mentions(
    words: list[str], spans: np.ndarray, marks: list[MarkedSpan], what: str
) -> list[RuledMention]:
    mentions: list[RuledMention] = []
    around: list[tuple[int, int]] = []  # the last character and word of those that may be open
    starts, ends = np.ascontiguousarray(spans.T, dtype=np.int64)
    for start, stop, entity in marks:
        first, last = int(ends.searchsorted(start, "right")), int(starts.searchsorted(stop)) - 1
        if first > last:
            raise UserError(f"The mention after word {first} of {what} has no words.")
        while around and around[-1][0] <= start:
            if first <= around.pop()[1]:
                raise UserError(f"Two mentions of {what} share the word {words[first]!r}.")
        around.append((stop, last))
        number, label = (-1, ASKED) if entity is None else (entity, str(entity))
        mentions.append(RuledMention(number, label, first, last, False, None))
    return mentions
