"""From a string, plain or with marks, to a `Text`, and from words back to a string with marks.

*Marks* are numbered brackets around mentions, as in `[Mary]1 fed [the cat]2`. Mentions with the
same number are of one entity. A backslash before a bracket makes it an ordinary character.
"""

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

ASKED = "?"  # in place of an entity's number, as in `[she]?`, it asks whom the mention means
# A mark is an escaped character (group 1), a "[", or a "]" with its number or "?" (group 2).
_MARK = re.compile(r"\\([\[\]\\])|\[|\](\?|[0-9]{0,9})")
_HOW_TO_MARK = "Write a mention as [the cat]2, and a plain bracket as \\[ or \\]."

# The dots or the line that stand at a prompt's end for what a participant is to write
_BLANK_TO_FILL = re.compile(
    r"""
    (?: [_\u2026] | \.\s?\. | [-\u2013\u2014]{2} )  # which no ordinary ending starts with
    [\s._\u2026\u2013\u2014-]* $
    """,
    re.VERBOSE,
)
# In "John. ..." the first dot is a full stop. In "because. . ." it is one of the three.
_FULL_STOP_AND_DOTS = re.compile(r"\.\s(?:\.\s?){3}")
_LONGEST_BLANK = 500  # only this many characters at a prompt's end are searched


class MarkedSpan(NamedTuple):
    """A mention in brackets, as the slice `start:stop` of the text without its marks."""

    start: int
    stop: int
    entity: int | None  # None where it has a "?" in place of a number


class Token(NamedTuple):
    """A word with its sentence and its entity, as `format_marks` needs them."""

    word: str
    sentence: int
    entity: int | None  # None outside mentions
    starts_mention: bool


def plain_text(
    name: str | int, text: str, style: WordStyle, tokenized: bool, *, as_written: bool = False
) -> Text:
    """Return a string as a `Text` of words and sentences, without mentions.

    If it is `tokenized`, each line is a sentence and only blanks part its words. A model will
    read a space or a paragraph break for each run of blanks, and straight quotes for curly ones.
    With `as_written` it reads the characters as they are.
    """
    document = Document(None, 1)
    offsets = array("i")  # the start and the end of each word, in turn
    sentence: list[Word] = []
    for sentence in lines_of(text) if tokenized else sentences_of(text, style):
        document.sentence_starts.append(len(document.words))
        document.words += [word.text for word in sentence]
        offsets.extend(offset for word in sentence for offset in (word.start, word.end))
    words, spans = document.words, np.array(offsets).reshape(-1, 2)
    document.tags = [""] * len(words)
    result = Text(name, document, mentions=None, spans=spans, is_normalised=not as_written)
    if tokenized:
        return result
    if not words:
        return replace(result, blanks=[])

    between_words = zip(chain([0], spans[:, 1]), spans[:, 0], strict=False)
    blanks = [text[end:start] for end, start in between_words]  # what stands before each word
    document.line_breaks = {
        place: 2 if BLANK_LINE.search(blank) else 1
        for place, blank in enumerate(blanks)
        if place and blank not in ("", " ") and (LINE_END.search(blank) or "\u2029" in blank)
    }
    if not as_written:
        blanks = ["", *map(without_layout, words, blanks[1:], words[1:])]
    document.space_after = [*map(bool, blanks[1:]), True]
    return replace(result, breaks_off=is_unfinished(sentence, text), blanks=blanks)


def marked_text(
    name: str | int,
    marked: str,
    style: WordStyle,
    tokenized: bool,
    what: str,
    *,
    as_written: bool = False,
) -> Text:
    """Return a string such as `[Mary]1 fed [her]1 cat` as a `Text` with those mentions, all kept.

    Raise UserError for faulty brackets. Its message calls the string `what`, as in "item 3". The
    other arguments are those of `plain_text`.
    """
    plain, marks = parse_marks(marked, what)
    text = plain_text(name, plain, style, tokenized, as_written=as_written)
    assert text.spans is not None
    mentions = _mentions_of_marks(text.document.words, text.spans, marks, what)
    text.document.mentions = [
        Mention(mention.first, mention.last, mention.label) for mention in mentions
    ]
    # The words' spans must point into `marked`. A word's end is found from its last character,
    # so that it takes in no mark that follows it.
    first_and_last_characters = text.spans - [0, 1]
    spans = _offsets_in_marked(marked)[first_and_last_characters] + [0, 1]
    return replace(text, mentions=mentions, spans=spans)


def looks_marked(text: str) -> bool:
    """Return whether `text` has something like `[the cat]2`. A citation like `[12]3` is none."""
    return bool(re.search(r"\[(?![\d\W]*\])[^\[\]]{1,200}\][0-9]", text))


def parse_marks(marked: str, what: str = "the prompt") -> tuple[str, list[MarkedSpan]]:
    """Return a text such as `[Mary]1 left` without its brackets and numbers, and its mentions.

    Each is (start, stop, entity) in characters of the returned text, with the entity None for a
    "?". They are in text order, outer before inner. Raise UserError for faulty marks. Its message
    calls the text `what`.
    """
    text, spans, position = "", [], 0
    # For each open bracket: its offset in `text`, and how a message says where it is
    unclosed: list[tuple[int, str]] = []
    for mark in _MARK.finditer(marked):
        escaped, number = mark[1], mark[2]
        text += marked[position : mark.start()]
        position = mark.end()
        location = f"at character {mark.start() + 1} of {what}"
        if escaped:
            text += escaped
        elif mark[0] == "[":
            unclosed.append((len(text), location))
        else:
            has_words = bool(unclosed and text[unclosed[-1][0] :].strip())
            if not has_words or not number:
                raise UserError(
                    f"{quoted(mark[0])} {location} needs a [, words and a number. {_HOW_TO_MARK}"
                )
            start, _ = unclosed.pop()
            spans.append(MarkedSpan(start, len(text), None if number == ASKED else int(number)))
    if unclosed:
        _, location = unclosed[-1]
        raise UserError(f"The mention that opens {location} is never closed. {_HOW_TO_MARK}")
    spans.sort(key=lambda span: (span.start, -span.stop))
    return text + marked[position:], spans


def _offsets_in_marked(marked: str) -> np.ndarray:
    """Return the offset in `marked` of each character that remains when `[a]1` becomes `a`."""
    is_text = np.ones(len(marked), dtype=bool)
    for mark in _MARK.finditer(marked):
        if mark[1]:  # of an escaped character, only the backslash goes
            is_text[mark.start()] = False
        else:
            is_text[mark.start() : mark.end()] = False
    return np.flatnonzero(is_text)


def _mentions_of_marks(
    words: list[str], spans: np.ndarray, marks: list[MarkedSpan], what: str
) -> list[RuledMention]:
    """Return a mention for each bracketed character span in `marks`, of all words that it touches.

    `spans` has each word's start and end in characters. A mention with a "?" for its number gets
    the entity -1. Raise UserError if a mention has no words, or if two that do not nest share a
    word.
    """
    mentions: list[RuledMention] = []
    # A stack of the mentions that may enclose the next: each one's end offset and last word
    enclosing: list[tuple[int, int]] = []
    word_starts, word_ends = np.ascontiguousarray(spans.T, dtype=np.int64)
    for start, stop, entity in marks:
        first = int(word_ends.searchsorted(start, "right"))
        last = int(word_starts.searchsorted(stop)) - 1
        if first > last:
            raise UserError(f"The mention after word {first} of {what} has no words.")
        while enclosing and enclosing[-1][0] <= start:
            _, last_of_ended = enclosing.pop()
            if first <= last_of_ended:
                raise UserError(f"Two mentions of {what} share the word {words[first]!r}.")
        enclosing.append((stop, last))
        number, label = (-1, ASKED) if entity is None else (entity, str(entity))
        mentions.append(RuledMention(number, label, first, last, False, None))
    return mentions


def format_marks(tokens: Iterable[Token], gaps: Sequence[str] = ()) -> str:
    """Return the words as one string, with their mentions in numbered brackets.

    `gaps` has what stands before each word, of which the first is ignored. Without it, words get
    spaces between them, and each sentence gets a line.
    """
    pieces: list[str] = []
    previous = None
    for number, token in enumerate(tokens):
        if previous is not None:
            if previous.entity is not None and (token.starts_mention or token.entity is None):
                pieces.append(f"]{previous.entity}")
            if gaps:
                pieces.append(gaps[number])
            else:
                pieces.append(" " if token.sentence == previous.sentence else "\n")
        if token.starts_mention:
            pieces.append("[")
        pieces.append(re.sub(r"[\[\]\\]", r"\\\g<0>", token.word))  # escapes its own brackets
        previous = token
    if previous is not None and previous.entity is not None:
        pieces.append(f"]{previous.entity}")
    return "".join(pieces)


def without_blank(prompt: str) -> str:
    """Return `prompt` without the dots or the line at its end, as in "Mary left because ___"."""
    blank = _BLANK_TO_FILL.search(prompt, max(0, len(prompt) - _LONGEST_BLANK))
    if not blank:
        return prompt
    end = blank.start()
    if end and not prompt[end - 1].isspace() and _FULL_STOP_AND_DOTS.match(prompt, end):
        end += 1  # the full stop stays
    return prompt[:end].rstrip()
