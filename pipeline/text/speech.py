"""Where people speak: in quotation marks, after a dash, after their name, or in a letter."""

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
_KINDS = {
    "double": ('"', "\u201c", "\u201d", "\u201e", "``", "''"),
    "single": ("'", "\u2018", "\u2019", "\u201a", "`"),
    "angle": ("\u00ab", "\u00bb", "\u2039", "\u203a"),
}
_KIND_OF = {mark: kind for kind, marks in _KINDS.items() for mark in marks}
MARKS = frozenset(_KIND_OF)
_ALWAYS_OPEN = ("\u201e", "\u201a", "``", "`")
_MOSTLY_OPEN, _MOSTLY_CLOSE = ("\u201c", "\u2018", "\u00ab"), ("\u201d", "\u2019", "\u00bb", "''")
_LEADS_IN = DASHES | {",", ":", ";", "(", "_"}
_LONGEST_QUOTED_PHRASE = 8  # words, as of a title or a term, that are quoted and not spoken
_LONGEST_UNMARKED_RUN = 400  # words of verse or the like, over which a quotation may stay open
_LONGEST_LABEL = 4
_LONGEST_GREETING = 10  # words, of a letter's first line and of its last
_MOST_SINGLE_SPEECHES = 4  # of a script in which nobody speaks twice
_SCRIPT = 0.35  # in a play or a transcript, at least this share of the paragraphs have labels

WordRange = tuple[int, int]


class Speech(NamedTuple):
    """What one speaker says without a break. Its words include any quotation marks."""

    first: int
    last: int
    goes_on: bool = False  # it continues the speech before it, in a new paragraph
    label: WordRange | None = None  # the speaker's name before it, in a play or a transcript
    inner: tuple[WordRange, ...] = ()  # quotations and stage directions inside it


def speeches(document: Document) -> list[Speech]:
    """Return the document's speeches in their order. No two of them overlap."""
    starts = paragraph_starts(document)
    paragraphs = list(pairwise([*(starts or ()), len(document.words)]))
    quotations = _Quotations(document, starts)
    if labelled := list(_labelled(document, paragraphs)):
        return [each._replace(inner=each.inner + quotations.inside(each)) for each in labelled]
    quoted = quotations.spoken()
    dashed = list(_after_dashes(document.words, paragraphs))
    if len(dashed) > len(quoted):
        return [each._replace(inner=quotations.inside(each)) for each in dashed]
    return sorted([*quoted, *_letters(document.words, paragraphs, quoted)])


class _Quotations:
    """Pairs quotation marks up. A mark of one kind does not close a quotation of another."""

    def __init__(self, document: Document, paragraphs: Sequence[int] | None) -> None:
        self._words, self._spaces = document.words, document.spacing()
        self._sentences = set(document.sentence_starts)
        self._has_layout = paragraphs is not None
        self._paragraphs = set(paragraphs or ())

    def spoken(self) -> list[Speech]:
        """Return the outermost quotations, apart from quoted words and titles."""
        found = (each for each in self._within(0, len(self._words)) if self._is_spoken(each))
        return [each._replace(inner=self.inside(each)) for each in found]

    def inside(self, speech: Speech) -> tuple[WordRange, ...]:
        """Return the quotations inside `speech`."""
        start = speech.first + (not speech.label)
        stop = speech.last + (self._words[speech.last] != _closer(self._words[speech.first]))
        return tuple((each.first, each.last) for each in self._within(start, stop))

    def _within(self, start: int, stop: int) -> Iterator[Speech]:
        place, goes_on = start, False
        while place < stop:
            if self._words[place] in MARKS and (goes_on or self._opens(place, stop)):
                last, is_open = self._end(place, stop)
                if last is not None:
                    yield Speech(place, last, goes_on)
                    place = last
                goes_on = is_open
            place += 1

    def _leaning(self, place: int) -> int:
        """Return 1 if the mark looks like an opening one, -1 for a closing one, and else 0."""
        mark = self._words[place]
        if mark in _ALWAYS_OPEN or place in self._paragraphs or not place:
            return 1
        if not self._has_layout:  # a corpus may lack its spaces, so the mark itself must tell
            is_first, is_last = (place + step in self._sentences for step in (0, 1))
            return (mark in _MOSTLY_OPEN) - (mark in _MOSTLY_CLOSE) or is_first - is_last
        by_spaces = self._spaces[place - 1] - self._spaces[place]
        return by_spaces or (mark in _MOSTLY_OPEN) - (mark in _MOSTLY_CLOSE)

    def _opens(self, place: int, stop: int) -> bool:
        if place + 1 >= stop or self._leaning(place) < 0:
            return False
        if _KIND_OF[self._words[place]] != "single":
            return True
        # An apostrophe may open or end a word, as in "'twas" and "the boys' hats".
        if self._words[place] == "\u2019":
            return False
        if self._has_layout and self._leaning(place) > 0:
            return True
        return not place or place in self._sentences or self._words[place - 1] in _LEADS_IN

    def _end(self, first: int, stop: int) -> tuple[int | None, bool]:
        """Return the last word of the quotation that opens at `first`, and whether it goes on."""
        words, kind = self._words, _KIND_OF[self._words[first]]
        paragraph_end = doubtful = None
        for place in range(first + 1, stop):
            if paragraph_end is None and place in self._paragraphs:
                paragraph_end = place - 1
            if paragraph_end is not None and place - paragraph_end > _LONGEST_UNMARKED_RUN:
                break
            if _KIND_OF.get(words[place]) != kind:
                continue
            if self._leaning(place) > 0:
                starts_anew = self._paragraphs if self._has_layout else self._sentences
                if place in starts_anew and doubtful is None:
                    return place - 1, self._is_left_open(place)
                if kind != "single" or doubtful is not None or paragraph_end is not None:
                    paragraph_end = paragraph_end or place - 1
                    break
            elif kind == "single" and words[place - 1][-1].isalnum():
                doubtful = doubtful or place  # it closes, unless a surer mark follows
                if not words[place - 1].endswith(("s", "in", "an", "o", "th", "wi")):
                    return place, False
            else:
                return place, False
        if kind == "single" and (doubtful is not None or words[first + 1].islower()):
            return doubtful, False
        return paragraph_end or stop - 1, False

    def _is_left_open(self, reopening: int) -> bool:
        """Return whether the mark at `reopening` carries a speech on, as custom has it."""
        return self._words[reopening - 1] not in MARKS

    def _is_spoken(self, speech: Speech) -> bool:
        first, last = speech.first, speech.last
        if last - first < 2:
            return False
        before = self._words[first - 1] if first else ""
        is_set_off = first in self._sentences or before in _LEADS_IN or before in SPEECH_VERBS
        has_stop = self._words[last - 1] in ("?", "!") or self._words[first + 1] == "I"
        is_followed_by_a_tag = set(self._words[last + 1 : last + 4]) & SPEECH_VERBS
        is_long = last - first - 1 > _LONGEST_QUOTED_PHRASE
        return bool(is_set_off or has_stop or is_long or is_followed_by_a_tag or before in ".?!")


def _closer(opener: str) -> str:
    """Return the mark that usually closes `opener`."""
    closers = {"\u201c": "\u201d", "\u2018": "\u2019", "\u00ab": "\u00bb", "\u00bb": "\u00ab"}
    return (closers | {"``": "''", "`": "'", "\u201e": "\u201c"}).get(opener, opener)


def _letters(
    words: Sequence[str], paragraphs: Sequence[WordRange], quoted: Sequence[Speech]
) -> Iterator[Speech]:
    """Yield the paragraphs of each letter that stands without marks, from "Dear" to a signature."""
    opening = None
    for number, (start, stop) in enumerate(paragraphs):
        own = [word.lower() for word in words[start : min(stop, start + _LONGEST_GREETING)]]
        if own[:1] in (["dear"], ["dearest"]) or own[:2] in (["my", "dear"], ["my", "dearest"]):
            is_greeting = (DASHES | {",", ":", "!"}) & set(own)
            opening = number if is_greeting else None
        elif opening is not None and (signature := _signature(words, start, stop)):
            first, letter = paragraphs[opening][0], paragraphs[opening : number + 1]
            # A letter that tells of a conversation is a narration of its own.
            if not any(first <= each.last and each.first < stop for each in quoted):
                yield Speech(first, letter[0][1] - 1, label=signature)
                yield from (Speech(start, stop - 1, goes_on=True) for start, stop in letter[1:])
            opening = None


def _signature(words: Sequence[str], start: int, stop: int) -> WordRange | None:
    """Return the name that ends a paragraph such as "Yours ever, Ann.", or is all of it."""
    last = stop - 1 - (words[stop - 1] == ".")
    first = last + 1
    while first > start and words[first - 1][0].isupper() and is_content(words[first - 1]):
        first -= 1
    is_set_off = first == start or (words[first - 1] == "," and stop - start <= _LONGEST_GREETING)
    return (first, last) if is_set_off and 0 <= last - first < _LONGEST_LABEL else None


def _after_dashes(words: Sequence[str], paragraphs: Sequence[WordRange]) -> Iterator[Speech]:
    """Yield the paragraphs that open with a dash, without their tags such as "said Nora"."""
    for start, stop in paragraphs:
        if stop - start < 3 or words[start] not in DASHES or not words[start + 1][0].isupper():
            continue
        if words[start] == "-" and words[stop - 1][-1].isalnum():  # an item of a list
            continue
        first = place = start
        while (place := place + 1) < stop:
            if words[place - 1] in {",", "?", "!", *DASHES} and _is_tag(words[place:stop]):
                yield Speech(first, place - 1)
                ends = (n for n in range(place, stop) if words[n] in {".", "?", "!", *DASHES})
                first = place = next(ends, stop) + 1
        if any(word[0].isalnum() for word in words[first:stop]):
            yield Speech(first, stop - 1)


def _is_tag(words: Sequence[str]) -> bool:
    subject = 0
    while subject < len(words) and (words[subject].istitle() or words[subject] in ("he", "she")):
        subject += 1
    verb = words[subject] if subject < min(len(words), _LONGEST_LABEL) else ""
    # "I say" and "tell" are far commoner inside a speech than as its tag.
    return verb in SPEECH_VERBS - {"say", "told", "thought", "called", "spoke"}


def _labelled(document: Document, paragraphs: Sequence[WordRange]) -> Iterator[Speech]:
    """Yield the speeches of a play or a transcript. Any other text has none."""
    words = document.words
    labels = {start: _label_at(document, start, stop) for start, stop in paragraphs}
    names = {start: _folded(words, found[0]) for start, found in labels.items() if found}
    uses = Counter(names.values())

    def is_sure(start: int) -> bool:
        """A word with a full stop may be a short sentence, unless it keeps coming back."""
        (first, _), after = labels[start] or ((0, 0), 0)
        return uses[names[start]] > 1 or words[first].isupper() or words[after - 1] == ":"

    sure = {start for start in names if is_sure(start)}
    speakers = {names[start] for start in sure}
    if len(speakers) < 2 or len(sure) < _SCRIPT * len(paragraphs):
        return
    ends = dict(paragraphs)
    are_headings = all((labels[start] or (None, 0))[1] == ends[start] for start in sure)
    if len(sure) == len(speakers) and (are_headings or len(sure) > _MOST_SINGLE_SPEECHES):
        return  # no name comes back, as in a form, a glossary or a row of titles
    has_speaker, label = False, None
    for start, stop in paragraphs:
        if start in sure and (found := labels[start]):
            (label, first), has_speaker = found, True
            if first < stop:
                yield Speech(first, stop - 1, False, label, _directions(words, first, stop))
                label = None
        elif words[start] in ("(", "[", "_", "*") or is_division(" ".join(words[start:stop])):
            has_speaker &= words[start] in ("(", "[", "_")
        elif has_speaker:  # the speech stands below its label, or has several paragraphs
            yield Speech(start, stop - 1, not label, label, _directions(words, start, stop))
            label = None


def _folded(words: Sequence[str], span: WordRange) -> str:
    return " ".join(words[span[0] : span[1] + 1]).casefold()


def _label_at(document: Document, start: int, stop: int) -> tuple[WordRange, int] | None:
    """Return the name that opens a paragraph as a label does, and the place of what follows."""
    words, breaks = document.words, document.line_breaks or {}
    first = start + (words[start] in ("_", "*"))
    place = first
    while place < stop and (
        words[place][0].isupper() or (place > first and words[place].isdigit())
    ):
        place += 1
        if place in breaks or place - first == _LONGEST_LABEL:
            break
        is_title = words[place - 1].upper() in ("MR", "MRS", "MS", "DR", "ST")
        place += is_title and words[place : place + 1] == ["."]
    name = words[first:place]
    if not name or is_division(" ".join(name)) or not (is_content(name[0]) or name[1:]):
        return None
    label = first, place - 1
    is_alone = (place in breaks or place == stop) and " ".join(name).isupper()
    if is_alone or (name[-1].endswith(".") and name[-1].isupper() and len(name[-1]) > 2):
        return label, place
    place += words[place : place + 1] in (["_"], ["*"])
    if words[place : place + 1] in (["("], ["["]):  # as in "NORA (smiling)." and "Lena [00:12]:"
        place = next((n + 1 for n in range(place, stop) if words[n] in (")", "]")), stop)
    return (label, place + 1) if words[place : place + 1] in (["."], [":"]) else None


def _directions(words: Sequence[str], start: int, stop: int) -> tuple[WordRange, ...]:
    """Return what stands in square or round brackets."""
    found, opened = [], None
    for place in range(start, stop):
        if words[place] in ("(", "["):
            opened = place
        elif words[place] in (")", "]") and opened is not None:
            found.append((opened, place))
            opened = None
    return tuple(found)
