"""Plain text to words and sentences, split as the treebanks do. Words stay as they are written."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pipeline.text.spacing import BLANK_LINE, INVISIBLE, STRAIGHT_QUOTES
from pipeline.text.texts import WordStyle

_STRETCH = re.compile(r"[^\s\u200b\ufeff]+")
# What spaCy would leave inside a word: square brackets, dashes, runs of one mark, and "go?She".
_ALWAYS_APART = re.compile(
    r"([\[\]]|\u2014+|\u2015+|--+|^-(?=[A-Z][a-z']|I$)|[\u2039\u203a]|(?P<mark>[^\w\s])(?P=mark){3,}+)"
    r"|(?<=[?!])(?=[A-Z])"
    r"|(?<=[.,;:?!\"])[\u00b9\u00b2\u00b3\u2070-\u2079]+"
)
_AS_SPACY_KNOWS = STRAIGHT_QUOTES | dict.fromkeys(range(0xFB00, 0xFB07), ord("f"))  # ligatures
_LONGEST_FOR_SPACY = 200  # its time grows with the square of a stretch's length
_SPLIT_IN_TREEBANKS = frozenset(("cannot", "gonna", "gotta"))
_MORE_ABBREVIATIONS = re.findall(
    r"\S+",
    "Capt. Sgt. Lt. Col. Maj. Cpl. Pvt. Cmdr. Det. Insp. Supt. Pres. Hon. Fr. Sr. Mme. Mlle. "
    "Fig. Figs. Eq. Vol. vol. pp. cf. approx. ft. lbs. oz.",
)
# Unlike a title, these often close a sentence, and its full stop is then theirs.
_MAY_END_A_SENTENCE = re.compile(r"(?!e\.g|i\.e)([A-Za-z]\.){2,}|(etc|ft|lbs|oz|Inc|Ltd|Co|Jr)\.")
_INITIAL = re.compile(r"[A-Z]\.")
_SENTENCE_OPENER = re.compile(
    "I|You|He|She|It|We|They|My|Your|His|Her|Its|Our|Their|This|That|These|Those|There|A|An|The"
)
_CLOSING_QUOTES = frozenset("\"'\u201d\u2019\u00bb")


class Word(NamedTuple):
    text: str
    start: int  # offset in the text

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def touch(left: Word, right: Word) -> bool:
    return left.end == right.start


@cache
def _english(split_hyphens: bool) -> Callable[[str], Iterable[Any]]:
    """spaCy's English rules follow the treebanks: "do n't", "Mary 's". They need no download."""
    from spacy.lang.char_classes import HYPHENS
    from spacy.lang.en import English
    from spacy.util import compile_infix_regex

    nlp = English()
    tokenizer: Any = nlp.tokenizer
    if not split_hyphens:
        rules = [str(rule).replace(HYPHENS, "--|\u2014") for rule in nlp.Defaults.infixes or ()]
        tokenizer.infix_finditer = compile_infix_regex(rules).finditer

    def is_a_guess(form: str, parts: list[object]) -> bool:
        """It takes "wed" for "we'd", and the end of "(8)" or "(so):" for a face."""
        lacks_apostrophe = form.isalpha() and form.lower() not in _SPLIT_IN_TREEBANKS
        return (lacks_apostrophe and len(parts) > 1) or form in ("8)", "(8", "):", ");")

    known = tokenizer.rules.items()
    tokenizer.rules = {k: v for k, v in known if not is_a_guess(k, v)}
    tokenizer.add_special_case("I.", [{"ORTH": "I"}, {"ORTH": "."}])
    for form in _MORE_ABBREVIATIONS:
        tokenizer.add_special_case(form, [{"ORTH": form}])
    return tokenizer


@lru_cache(maxsize=1 << 16)
def _word_starts(stretch: str, split_hyphens: bool) -> list[int]:
    """Within a stretch between blanks. Accents, invisible marks and kinds of quote play no part."""
    seen = [i for i, c in enumerate(stretch) if c not in INVISIBLE and not unicodedata.combining(c)]
    plain = "".join(stretch[index] for index in seen).translate(_AS_SPACY_KNOWS)
    if plain.isascii() and plain.isupper() and "'" in plain[1:-2]:  # spaCy knows no "CAN'T."
        plain = plain.lower()
    apart = [] if "://" in plain else [match.span() for match in _ALWAYS_APART.finditer(plain)]
    starts = []
    for index, (start, stop) in enumerate(pairwise([0, *chain(*apart), len(plain)])):
        part = plain[start:stop].encode(errors="replace").decode()
        if index % 2:
            starts += [start] if part else []
        elif len(part) > _LONGEST_FOR_SPACY:
            starts += [start + match.start() for match in re.finditer(r"\w+|\W", part)]
        else:
            starts += [start + token.idx for token in _english(split_hyphens)(part)]
    return [0, *(seen[start] for start in starts[1:])] if stretch.strip(INVISIBLE) else []


def _words(text: str, start: int, stop: int, split_hyphens: bool) -> Iterator[Word]:
    for stretch in _STRETCH.finditer(text, start, stop):
        for first, end in pairwise([*_word_starts(stretch[0], split_hyphens), len(stretch[0])]):
            yield Word(sys.intern(stretch[0][first:end]), stretch.start() + first)


def _with_initials_settled(words: Iterable[Word]) -> Iterator[Word]:
    """The full stop is a word in "plan B. It failed", and part of one in "J. Marrow"."""
    before = None
    for word, following in pairwise(chain(words, [None])):
        assert word is not None
        ends = following is None or _SENTENCE_OPENER.fullmatch(following.text)
        if ends and _INITIAL.fullmatch(word.text) and not _INITIAL.fullmatch(before or ""):
            yield from (Word(word.text[0], word.start), Word(".", word.start + 1))
        else:
            yield word
        before = word.text


def _is_terminator(word: Word) -> bool:
    return word.text[0] in _terminators() and (len(word.text) == 1 or word.text[0] in "?!")


@cache
def _terminators() -> frozenset[str]:
    from spacy.pipeline import Sentencizer

    return frozenset(Sentencizer.default_punct_chars)


def _sentences(words: Iterable[Word]) -> Iterator[list[Word]]:
    """A sentence ends after a full stop or its like, and the marks that touch that."""
    sentence: list[Word] = []
    has_begun = has_ended = False
    for word in words:
        if sentence and _ends_without_a_full_stop(sentence[-1], word):
            has_ended = True
        elif word.text[0].isdigit() and [each.text for each in sentence[-2:]] == ["No", "."]:
            has_ended = False
        if has_ended and not (touch(sentence[-1], word) and _trails(sentence[-1], word)):
            has_ended = False
            # As in: "Stop!" she said.
            if not (sentence[-1].text in _CLOSING_QUOTES and word.text.islower()):
                yield sentence
                sentence, has_begun = [], False
        sentence.append(word)
        has_ended = has_ended or (has_begun and _is_terminator(word))
        has_begun = has_begun or any(map(str.isalnum, word.text))
    if sentence:
        yield sentence


def _ends_without_a_full_stop(last: Word, following: Word) -> bool:
    is_opener = following.text != "I" and _SENTENCE_OPENER.fullmatch(following.text)
    return bool(is_opener and _MAY_END_A_SENTENCE.fullmatch(last.text))


def _trails(before: Word, word: Word) -> bool:
    """Whether it is punctuation, or a footnote's number."""
    is_footnote = word.text.isdigit() and (before.text == "[" or not word.text.isdecimal())
    return is_footnote or not any(map(str.isalnum, word.text))


def paragraphs(text: str) -> Iterator[tuple[int, int]]:
    """The bounds of what stands between blank lines."""
    breaks = (match.start() for match in BLANK_LINE.finditer(text))
    return pairwise(chain([0], breaks, [len(text)]))


def sentences_of(text: str, vocabulary: WordStyle) -> Iterator[list[Word]]:
    """A blank line always ends a sentence; a single line break is a space."""
    for start, stop in paragraphs(text):
        words = _words(text, start, stop, vocabulary.splits_hyphens)
        yield from _sentences(_with_initials_settled(words))


def split_text(text: str, vocabulary: WordStyle) -> list[list[Word]]:
    return list(sentences_of(text, vocabulary))


def is_unfinished(last_sentence: list[Word], text: str) -> bool:
    """Whether the text stops with neither a full stop, or its like, nor a blank line."""
    is_ended = any(map(_is_terminator, last_sentence))
    return not is_ended and not BLANK_LINE.search(text, last_sentence[-1].start)


def lines_of(text: str) -> Iterator[list[Word]]:
    """Text that is already split: a sentence a line, with blanks between words."""
    for line in re.finditer(r"[^\r\n]+", text):
        found = _STRETCH.finditer(text, *line.span())
        if words := [Word(sys.intern(word[0]), word.start()) for word in found]:
            yield words
