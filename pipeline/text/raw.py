"""From a string, plain or with marks, to a `Text`."""

from array import array
from dataclasses import replace
from itertools import chain

import numpy as np

from pipeline.base.errors import UserError
from pipeline.text.document import Document, Mention
from pipeline.text.marks import ASKED, Span, parse_marks, places_in_marked
from pipeline.text.rules import RuledMention
from pipeline.text.spacing import BLANK_LINE, LINE_END, without_layout
from pipeline.text.splitting import Word, is_unfinished, lines_of, sentences_of
from pipeline.text.texts import Text, WordStyle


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
    words: list[str], spans: np.ndarray, marks: list[Span], what: str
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
