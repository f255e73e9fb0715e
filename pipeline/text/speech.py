"""Finding where people speak: in quotation marks, after a dash, in a letter, or in a script.

- A speech is what one speaker says without a break. `"Come," said Ann, "and see."` has two.
- A tag is the narration that says who speaks, as "said Ann" does there.
- A script is a play or a transcript, in which a label such as "ANN." names each speaker.
- A mark is a quotation mark.
- A position is the index of a word in the document, where punctuation counts as words. A range
  from `first` to `last` includes both ends, and one from `start` to `stop` leaves `stop` out.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from pipeline.text.document import Document
from pipeline.text.forms import is_content
from pipeline.text.layout import is_division, paragraph_starts

SPEECH_VERBS = frozenset(
    """said says say asked asks replied replies answered answers cried cries exclaimed remarked
    continued continues rejoined inquired enquired observed added adds whispered whispers returned
    thought called shouted shouts muttered murmured repeated responded interposed interrupted began
    demanded explained declared retorted resumed pursued suggested urged protested insisted agreed
    admitted announced assented begged pleaded screamed yelled roared growled snapped gasped sighed
    stammered faltered sobbed groaned ejaculated concluded commented confessed echoed objected
    persisted queried spoke quoth told tells mused reflected ventured""".split()  # noqa: SIM905
)
DASHES = frozenset(("\u2014", "\u2015", "\u2013", "--", "-"))
_MARKS_BY_KIND = {
    "double": ('"', "\u201c", "\u201d", "\u201e", "``", "''"),
    "single": ("'", "\u2018", "\u2019", "\u201a", "`"),
    "angle": ("\u00ab", "\u00bb", "\u2039", "\u203a"),
}
_KIND_OF_MARK = {mark: kind for kind, marks in _MARKS_BY_KIND.items() for mark in marks}
MARKS = frozenset(_KIND_OF_MARK)

WordRange = tuple[int, int]  # the positions of a first and a last word
_Paragraph = tuple[int, int]  # its start and its stop


class Speech(NamedTuple):
    """What one speaker says without a break. Its words include any quotation marks."""

    first: int
    last: int
    goes_on: bool = False  # whether it continues the speech before it, in a new paragraph
    label: WordRange | None = None  # the speaker's name in a script, or a letter's signature
    inner: tuple[WordRange, ...] = ()  # the quotations and stage directions inside it


def speeches(document: Document) -> list[Speech]:
    """Return the word spans of the document's direct speech, in order and without overlap.

    Each span (a speech) is what one speaker says without a break. A document is taken to have one
    way of showing speech. That is speakers' names before the lines if it is a script, and otherwise
    dashes or quotation marks, whichever give more speeches.
    """
    starts = paragraph_starts(document)
    paragraphs = list(pairwise([*(starts or ()), len(document.words)]))
    quotations = _Quotations(document, starts)
    if scripted := list(_script_speeches(document, paragraphs)):
        return [
            speech._replace(inner=speech.inner + quotations.between(speech.first, speech.last + 1))
            for speech in scripted
        ]
    quoted = quotations.spoken()
    dashed = list(_speeches_after_dashes(document.words, paragraphs))
    if len(dashed) > len(quoted):
        return [speech._replace(inner=quotations.inside(speech)) for speech in dashed]
    return sorted([*quoted, *_letter_paragraphs(document.words, paragraphs, quoted)])


# Speech in quotation marks

_ALWAYS_OPENING = ("\u201e", "\u201a", "``", "`")
_MOSTLY_OPENING = ("\u201c", "\u2018", "\u00ab")
_MOSTLY_CLOSING = ("\u201d", "\u2019", "\u00bb", "''")
# A mark that is not listed here is closed by its like.
_CLOSING_MARK = {
    "\u201c": "\u201d",
    "\u2018": "\u2019",
    "\u00ab": "\u00bb",
    "\u00bb": "\u00ab",
    "``": "''",
    "`": "'",
    "\u201e": "\u201c",
}
_LEADS_INTO_A_QUOTATION = DASHES | {",", ":", ";", "(", "_"}
# An apostrophe often follows these endings, as in "the boys' hats", "goin'" and "o' mine".
_ENDINGS_BEFORE_AN_APOSTROPHE = ("s", "in", "an", "o", "th", "wi")
_MAX_QUOTED_PHRASE_WORDS = 8  # A longer quotation is taken for speech, and not a title or a term.
# A quotation may stay open for this many words after its paragraph, as it does over verse.
_MAX_UNMARKED_WORDS = 400
_TAG_VERB_REACH = 3  # A tag's verb is looked for among this many words after the quotation.


class _Quotations:
    """Pairs a document's quotation marks. A mark of one kind never closes one of another."""

    def __init__(self, document: Document, paragraphs: Sequence[int] | None) -> None:
        """Take the position at which each paragraph starts, or None if there is no layout."""
        self._words = document.words
        self._space_after = document.spacing()
        self._sentence_starts = set(document.sentence_starts)
        self._has_layout = paragraphs is not None
        self._paragraph_starts = set(paragraphs or ())

    def spoken(self) -> list[Speech]:
        """Return the word spans of the document's outermost quotations that someone speaks.

        Those that only quote a term or a title are left out.
        """
        return [
            quotation._replace(inner=self.inside(quotation))
            for quotation in self._outermost(0, len(self._words))
            if self._is_spoken(quotation)
        ]

    def inside(self, speech: Speech) -> tuple[WordRange, ...]:
        """Return the word range of each quotation inside a speech that a mark or a dash opens."""
        opening = self._words[speech.first]
        is_closed = self._words[speech.last] == _CLOSING_MARK.get(opening, opening)
        return self.between(speech.first + 1, speech.last if is_closed else speech.last + 1)

    def between(self, start: int, stop: int) -> tuple[WordRange, ...]:
        """Return the first and last position of each outermost quotation from `start` to `stop`."""
        return tuple((inner.first, inner.last) for inner in self._outermost(start, stop))

    def _outermost(self, start: int, stop: int) -> Iterator[Speech]:
        """Yield each quotation from `start` to `stop` that lies in no other one there."""
        position, goes_on = start, False
        while position < stop:
            if self._words[position] in MARKS and (goes_on or self._opens(position, stop)):
                last, is_left_open = self._find_end(position, stop)
                if last is not None:
                    yield Speech(position, last, goes_on)
                    position = last
                goes_on = is_left_open
            position += 1

    def _direction(self, position: int) -> int:
        """Return 1 if the quotation mark at `position` seems to open, -1 if to close, or else 0."""
        mark = self._words[position]
        if mark in _ALWAYS_OPENING or position in self._paragraph_starts or position == 0:
            return 1
        # An opening mark has a space only before it, and a closing one only after it. But a corpus
        # may lack its spaces, so there the mark's shape and its place in the sentence must tell.
        if self._has_layout and self._space_after[position - 1] != self._space_after[position]:
            return 1 if self._space_after[position - 1] else -1
        if mark in _MOSTLY_OPENING:
            return 1
        if mark in _MOSTLY_CLOSING:
            return -1
        starts_a_sentence = position in self._sentence_starts
        ends_a_sentence = position + 1 in self._sentence_starts
        if self._has_layout or starts_a_sentence == ends_a_sentence:
            return 0
        return 1 if starts_a_sentence else -1

    def _opens(self, position: int, stop: int) -> bool:
        """Return whether the mark at `position` opens a quotation, in words that end at `stop`."""
        if position + 1 >= stop or self._direction(position) < 0:
            return False
        if _KIND_OF_MARK[self._words[position]] != "single":
            return True
        # A single mark needs more evidence, as it may be the apostrophe of "'twas" or "boys'".
        if self._words[position] == "\u2019":
            return False
        if self._has_layout and self._direction(position) > 0:
            return True
        return (
            position == 0
            or position in self._sentence_starts
            or self._words[position - 1] in _LEADS_INTO_A_QUOTATION
        )

    def _find_end(self, first: int, stop: int) -> tuple[int | None, bool]:
        """Return where the quotation that opens at `first` ends, and whether the next continues it.

        The end is the position of its last word, or None if the mark was only an apostrophe. A
        quotation that is never closed ends with its paragraph.
        """
        words, kind = self._words, _KIND_OF_MARK[self._words[first]]
        reopening_positions = self._paragraph_starts if self._has_layout else self._sentence_starts
        paragraph_end = None
        doubtful_end = None  # the first mark that may close it, but may also be an apostrophe
        for position in range(first + 1, stop):
            if paragraph_end is None and position in self._paragraph_starts:
                paragraph_end = position - 1
            if paragraph_end is not None and position - paragraph_end > _MAX_UNMARKED_WORDS:
                break
            if _KIND_OF_MARK.get(words[position]) != kind:
                continue
            previous_word = words[position - 1]
            if self._direction(position) > 0:
                if position in reopening_positions and doubtful_end is None:
                    # By custom, a long speech opens each paragraph with a mark, and closes only
                    # its last.
                    return position - 1, previous_word not in MARKS
                # Another quotation opens, unless this is the apostrophe of a word like "'twas".
                if kind != "single" or doubtful_end is not None or paragraph_end is not None:
                    paragraph_end = paragraph_end or position - 1
                    break
            elif (
                kind == "single"
                and previous_word[-1].isalnum()
                and previous_word.endswith(_ENDINGS_BEFORE_AN_APOSTROPHE)
            ):
                doubtful_end = doubtful_end or position
            else:
                return position, False
        if kind == "single" and (doubtful_end is not None or words[first + 1].islower()):
            return doubtful_end, False
        return paragraph_end or stop - 1, False

    def _is_spoken(self, quotation: Speech) -> bool:
        """Return whether `quotation` is speech, unlike that in `We stayed at the "Crown" inn.`"""
        words, first, last = self._words, quotation.first, quotation.last
        word_count = last - first - 1  # between its marks
        if word_count < 1:
            return False
        previous_word = words[first - 1] if first else ""
        is_set_off = (
            first in self._sentence_starts
            or previous_word in _LEADS_INTO_A_QUOTATION
            or previous_word in SPEECH_VERBS
            or previous_word in ".?!"  # As a test for a substring, this also holds for "" and "?!".
        )
        sounds_spoken = words[last - 1] in ("?", "!") or words[first + 1] == "I"
        has_a_tag = not SPEECH_VERBS.isdisjoint(words[last + 1 : last + 1 + _TAG_VERB_REACH])
        return is_set_off or sounds_spoken or has_a_tag or word_count > _MAX_QUOTED_PHRASE_WORDS


# Speech after a dash

_MAX_NAME_WORDS = 4  # of the name in a tag, a signature or a label
# These speech verbs are far commoner inside a speech, as in "I say", than as its tag.
_DOUBTFUL_TAG_VERBS = {"say", "told", "thought", "called", "spoke"}
_ENDS_A_SPEECH = DASHES | {",", "?", "!"}
_ENDS_A_TAG = DASHES | {".", "?", "!"}


def _speeches_after_dashes(
    words: Sequence[str], paragraphs: Sequence[_Paragraph]
) -> Iterator[Speech]:
    """Yield the spans of direct speech in paragraphs that open with a dash, without speech tags.

    "-- Come in, said Nora. It is cold." has the speeches "-- Come in," and "It is cold."
    """
    for start, stop in paragraphs:
        if stop - start < 3 or words[start] not in DASHES or not words[start + 1][0].isupper():
            continue
        is_a_list_item = words[start] == "-" and words[stop - 1][-1].isalnum()
        if is_a_list_item:
            continue
        first, position = start, start + 1
        while position < stop:
            if words[position - 1] in _ENDS_A_SPEECH and _opens_with_a_tag(words[position:stop]):
                yield Speech(first, position - 1)
                tag_ends = (end for end in range(position, stop) if words[end] in _ENDS_A_TAG)
                first = position = next(tag_ends, stop) + 1
            position += 1
        if any(word[0].isalnum() for word in words[first:stop]):
            yield Speech(first, stop - 1)


def _opens_with_a_tag(words: Sequence[str]) -> bool:
    """Return whether `words` begin as "said Nora", "Nora said" and "she said" do."""
    for word in words[:_MAX_NAME_WORDS]:
        is_part_of_the_subject = word.istitle() or word in ("he", "she")
        if not is_part_of_the_subject:
            return word in SPEECH_VERBS and word not in _DOUBTFUL_TAG_VERBS
    return False


# Letters that stand without quotation marks

_MAX_GREETING_WORDS = 10  # of "My dear Ann," at a letter's start, or "Yours ever, Tom." at its end
_ENDS_A_GREETING = DASHES | {",", ":", "!"}


def _letter_paragraphs(
    words: Sequence[str], paragraphs: Sequence[_Paragraph], quoted: Sequence[Speech]
) -> Iterator[Speech]:
    """Yield the word span of each paragraph of a letter in the text, from "Dear" to its signature.

    Each counts as direct speech, and a letter's first has the signature's span as its `label`. A
    letter that overlaps one of the `quoted` spans of speech is left out, since it tells of a
    conversation and so is a narration of its own.
    """
    greeting_index = None  # of the paragraph that opens the letter which is being read
    for index, (start, stop) in enumerate(paragraphs):
        opening = [word.lower() for word in words[start : min(stop, start + _MAX_GREETING_WORDS)]]
        after_my = opening[1:] if opening[:1] == ["my"] else opening
        if after_my[:1] in (["dear"], ["dearest"]):
            greeting_index = None if _ENDS_A_GREETING.isdisjoint(opening) else index
        elif greeting_index is not None and (signature := _signature(words, start, stop)):
            letter_start, greeting_stop = paragraphs[greeting_index]
            if not any(letter_start <= speech.last and speech.first < stop for speech in quoted):
                yield Speech(letter_start, greeting_stop - 1, label=signature)
                for later_start, later_stop in paragraphs[greeting_index + 1 : index + 1]:
                    yield Speech(later_start, later_stop - 1, goes_on=True)
            greeting_index = None


def _signature(words: Sequence[str], start: int, stop: int) -> WordRange | None:
    """Return the first and last word position of the name that signs a letter, or else None.

    `words[start:stop]` is the paragraph to judge, such as "Yours ever, Ann." or "Ann".
    """
    last = stop - 2 if words[stop - 1] == "." else stop - 1
    first = last + 1
    while first > start and words[first - 1][0].isupper() and is_content(words[first - 1]):
        first -= 1
    is_set_off = first == start or (words[first - 1] == "," and stop - start <= _MAX_GREETING_WORDS)
    return (first, last) if is_set_off and 0 <= last - first < _MAX_NAME_WORDS else None


# Plays and transcripts

_MIN_LABELLED_SHARE = 0.35  # At least this share of a script's paragraphs have labels.
_MAX_SPEECHES_WITHOUT_REPEATS = 4  # In a script with more speeches, someone speaks twice.
_ABBREVIATED_TITLES = ("MR", "MRS", "MS", "DR", "ST")


class _SpeakerLabel(NamedTuple):
    """The label that opens a paragraph, such as "NORA (smiling)."."""

    name: WordRange
    stop: int  # the position after its punctuation, where the speech begins


def _script_speeches(document: Document, paragraphs: Sequence[_Paragraph]) -> Iterator[Speech]:
    """Yield the word span of each spoken paragraph of a play or transcript, and else nothing.

    The first span after a speaker's name, such as "NORA:", has that name's span as its `label`.
    """
    words, labels = document.words, _script_labels(document, paragraphs)
    has_speaker = False
    unused_name = None  # of the latest label, until a speech has taken it
    for start, stop in paragraphs:
        if start in labels:
            unused_name, first = labels[start]
            has_speaker = True
            if first < stop:
                directions = _stage_directions(words, first, stop)
                yield Speech(first, stop - 1, label=unused_name, inner=directions)
                unused_name = None
        elif words[start] in ("(", "[", "_"):
            continue  # After a stage direction, the same speaker may go on.
        elif words[start] == "*" or is_division(" ".join(words[start:stop])):
            has_speaker = False
        elif has_speaker:
            # The speech stands below its label, or has several paragraphs.
            directions = _stage_directions(words, start, stop)
            goes_on = unused_name is None
            yield Speech(start, stop - 1, goes_on, label=unused_name, inner=directions)
            unused_name = None


def _script_labels(
    document: Document, paragraphs: Sequence[_Paragraph]
) -> dict[int, _SpeakerLabel]:
    """Return the speaker labels, such as "NORA:", by the position of their paragraph's first word.

    The result is empty if the text is not a play or a transcript.
    """
    words = document.words
    possible, names = {}, {}
    for start, stop in paragraphs:
        if label := _label_at(document, start, stop):
            first, last = label.name
            possible[start] = label
            names[start] = " ".join(words[first : last + 1]).casefold()
    uses = Counter(names.values())
    # A word with a full stop, such as "Nonsense.", may be a short sentence. So a label must come
    # back, be in capitals, or end with a colon.
    labels = {
        start: label
        for start, label in possible.items()
        if uses[names[start]] > 1 or words[label.name[0]].isupper() or words[label.stop - 1] == ":"
    }
    speakers = {names[start] for start in labels}
    if len(speakers) < 2 or len(labels) < _MIN_LABELLED_SHARE * len(paragraphs):
        return {}
    # Where no name comes back, the text is more likely a form, a glossary or a row of titles.
    if len(labels) == len(speakers):
        stop_of = dict(paragraphs)
        are_headings = all(label.stop == stop_of[start] for start, label in labels.items())
        if are_headings or len(labels) > _MAX_SPEECHES_WITHOUT_REPEATS:
            return {}
    return labels


def _label_at(document: Document, start: int, stop: int) -> _SpeakerLabel | None:
    """Return the speaker label, such as "NORA:", that seems to open this paragraph, or None.

    It has the name's first and last position, and the position after the whole label.
    """
    words, line_breaks = document.words, document.line_breaks or {}
    first = start + 1 if words[start] in ("_", "*") else start
    position = _end_of_label_name(document, first, stop)
    name = words[first:position]
    if not name or is_division(" ".join(name)) or (len(name) == 1 and not is_content(name[0])):
        return None
    name_range = first, position - 1
    is_a_line_in_capitals = (position in line_breaks or position == stop) and (
        " ".join(name).isupper()
    )
    # A word such as "NORA." may have kept its full stop. A mere initial does not count.
    has_its_full_stop = name[-1].endswith(".") and name[-1].isupper() and len(name[-1]) > 2
    if is_a_line_in_capitals or has_its_full_stop:
        return _SpeakerLabel(name_range, position)
    if _word_or_empty(words, position) in ("_", "*"):
        position += 1
    if _word_or_empty(words, position) in ("(", "["):  # as in "NORA (smiling)." or "Lena [00:12]:"
        bracket_ends = (end + 1 for end in range(position, stop) if words[end] in (")", "]"))
        position = next(bracket_ends, stop)
    if _word_or_empty(words, position) in (".", ":"):
        return _SpeakerLabel(name_range, position + 1)
    return None


def _end_of_label_name(document: Document, first: int, stop: int) -> int:
    """Return the position after a name such as "MRS. HALE" or "Guard 2" that begins at `first`."""
    words, line_breaks = document.words, document.line_breaks or {}
    position = first
    while position < stop:
        word = words[position]
        if not (word[0].isupper() or (position > first and word.isdigit())):
            break
        position += 1
        if position in line_breaks or position - first == _MAX_NAME_WORDS:
            break
        if word.upper() in _ABBREVIATED_TITLES and _word_or_empty(words, position) == ".":
            position += 1
    return position


def _word_or_empty(words: Sequence[str], position: int) -> str:
    """Return the word at `position`, or "" if that lies past the end."""
    return words[position] if position < len(words) else ""


def _stage_directions(words: Sequence[str], start: int, stop: int) -> tuple[WordRange, ...]:
    """Return the (opening, closing) positions of each (...) or [...] in `words[start:stop]`."""
    directions, opening = [], None
    for position in range(start, stop):
        if words[position] in ("(", "["):
            opening = position
        elif words[position] in (")", "]") and opening is not None:
            directions.append((opening, position))
            opening = None
    return tuple(directions)
