"""Which words are spoken, and in which turn of a dialogue, by the quotation marks alone."""

from collections.abc import Iterator

from pipeline.text.document import Document

_DOUBLE, _SINGLE = {"\u201c", "\u201d", '"', "``", "''"}, {"\u2018", "\u2019", "'", "`"}
_OPENING = {"\u201c", "\u2018", "``", "`"}


def turns(document: Document) -> Iterator[tuple[int, bool]]:
    """For each word, how many turns have begun, and whether it stands in quotation marks.

    Only the commoner kind of marks counts. Quotations in one sentence are one turn.
    """
    words, sentences = document.words, [*document.sentence_numbers(), -1]
    marks = max(_DOUBLE, _SINGLE, key=lambda kind: sum(word in kind for word in words))
    turn, is_quoted, closed_in = 0, False, -1
    for place, word in enumerate(words):
        if word in marks:
            sentence, before = sentences[place], words[place - 1] if place else ""
            is_first, is_last = (sentences[place + step] != sentence for step in (-1, 1))
            # As in "the boys' hats" and "goin' home"
            is_apostrophe = marks is _SINGLE and before.endswith(("s", "in")) and not is_last
            may_open = word in ('"', "'") and not (is_last or is_apostrophe)
            if word in _OPENING or (may_open and (is_first or not is_quoted)):
                turn += not is_quoted and sentence != closed_in
                is_quoted = True
            elif is_quoted and not is_apostrophe:
                is_quoted, closed_in = False, sentence
        yield turn, is_quoted
