"""Plain text to words and sentences, split as the treebanks do. Words stay as they are written.

A *stretch* is a run of characters between blanks, such as `didn't,`. Each is split into words by
itself, mostly by spaCy's English rules. A *terminator* is a mark that ends a sentence.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pipeline.text.spacing import BLANK_LINE, INVISIBLE, STRAIGHT_QUOTES
from pipeline.text.texts import WordStyle

_STRETCH = re.compile(r"[^\s\u200b\ufeff]+")
# spaCy would leave these inside a word: square brackets, dashes and runs of one mark, the
# boundary in "go?She", and a footnote's raised number after punctuation.
_ALWAYS_APART = re.compile(
    r"([\[\]]|\u2014+|\u2015+|--+|^-(?=[A-Z][a-z']|I$)|[\u2039\u203a]|(?P<mark>[^\w\s])(?P=mark){3,}+)"
    r"|(?<=[?!])(?=[A-Z])"
    r"|(?<=[.,;:?!\"])[\u00b9\u00b2\u00b3\u2070-\u2079]+"
)
# spaCy is shown straight quotes, and an "f" for each ligature, which keeps the offsets right.
_AS_SPACY_KNOWS = STRAIGHT_QUOTES | dict.fromkeys(range(0xFB00, 0xFB07), ord("f"))
_LONGEST_FOR_SPACY = 200  # in characters; spaCy's time grows with the square of a stretch's length
# Treebanks split these words although they have no apostrophe.
_SPLIT_IN_TREEBANKS = frozenset(("cannot", "gonna", "gotta"))
# These keep their full stops, like the abbreviations that spaCy knows.
_MORE_ABBREVIATIONS = re.findall(
    r"\S+",
    "Capt. Sgt. Lt. Col. Maj. Cpl. Pvt. Cmdr. Det. Insp. Supt. Pres. Hon. Fr. Sr. Mme. Mlle. "
    "Fig. Figs. Eq. Vol. vol. pp. cf. approx. ft. lbs. oz.",
)
# spaCy only ever takes the final mark off such a stretch, unless it is one of `_NOT_SIMPLE`. Its
# own abbreviations all have a capital or fewer than three letters.
_SIMPLE_STRETCH = re.compile(r"([A-Za-z]+)[,;?!]?|([a-z]{3,})\.")
_NOT_SIMPLE = _SPLIT_IN_TREEBANKS | {form.removesuffix(".").lower() for form in _MORE_ABBREVIATIONS}
# Unlike a title, these abbreviations often close a sentence, which then shares their full stop.
_MAY_END_A_SENTENCE = re.compile(r"(?!e\.g|i\.e)([A-Za-z]\.){2,}|(etc|ft|lbs|oz|Inc|Ltd|Co|Jr)\.")
_INITIAL = re.compile(r"[A-Z]\.")
# After an initial or an abbreviation, one of these words shows that a new sentence has begun.
_SENTENCE_OPENER = re.compile(
    "I|You|He|She|It|We|They|My|Your|His|Her|Its|Our|Their|This|That|These|Those|There|A|An|The"
)
_CLOSING_QUOTES = frozenset("\"'\u201d\u2019\u00bb")


class Word(NamedTuple):
    """A word as it is written, and where it stands in its text."""

    text: str
    start: int  # the offset of its first character

    @property
    def end(self) -> int:
        """Return the offset just after the word's last character."""
        return self.start + len(self.text)


def sentences_of(text: str, style: WordStyle) -> Iterator[list[Word]]:
    """Yield each sentence of `text` as a list of its words.

    A blank line always ends a sentence, and a single line break counts as a space.
    """
    for start, stop in paragraphs(text):
        words = _words(text, start, stop, style.splits_hyphens)
        yield from _sentences(_with_final_initials_split(words))


def split_text(text: str, style: WordStyle) -> list[list[Word]]:
    """Return all the sentences of `text`, each as a list of its words."""
    return list(sentences_of(text, style))


def lines_of(text: str) -> Iterator[list[Word]]:
    """Yield the whitespace-separated words of each non-blank line, with their offsets in `text`."""
    for line in re.finditer(r"[^\r\n]+", text):
        stretches = _STRETCH.finditer(text, *line.span())
        words = [Word(sys.intern(stretch[0]), stretch.start()) for stretch in stretches]
        if words:
            yield words


def paragraphs(text: str) -> Iterator[tuple[int, int]]:
    """Return an iterator over the (start, stop) offsets of the text's paragraphs.

    They cover the whole text, so each but the first starts with the blank line before it.
    """
    breaks = (match.start() for match in BLANK_LINE.finditer(text))
    return pairwise(chain([0], breaks, [len(text)]))


def is_unfinished(last_sentence: list[Word], text: str) -> bool:
    """Return whether `text` stops in mid-sentence, with no final mark and no blank line."""
    has_terminator = any(map(_is_terminator, last_sentence))
    return not has_terminator and not BLANK_LINE.search(text, last_sentence[-1].start)


# From characters to words


def _words(text: str, start: int, stop: int, split_hyphens: bool) -> Iterator[Word]:
    """Yield the words of `text[start:stop]`, with their offsets in the whole text."""
    for match in _STRETCH.finditer(text, start, stop):
        stretch = match[0]
        for first, end in pairwise([*_word_starts(stretch, split_hyphens), len(stretch)]):
            yield Word(sys.intern(stretch[first:end]), match.start() + first)


@lru_cache(maxsize=1 << 16)
def _word_starts(stretch: str, split_hyphens: bool) -> list[int]:
    """Return the offset of each word in `stretch`, which is a run of characters without blanks.

    Combining accents, invisible marks and the kind of a quotation mark play no part.
    """
    # Most stretches need no spaCy, and a short text of only those is spared its slow import.
    if simple := _SIMPLE_STRETCH.fullmatch(stretch):
        letters = simple[1] or simple[2]
        if letters.lower() not in _NOT_SIMPLE:
            return [0] if letters == stretch else [0, len(letters)]
    if not stretch.strip(INVISIBLE):
        return []
    visible = [
        offset
        for offset, character in enumerate(stretch)
        if character not in INVISIBLE and not unicodedata.combining(character)
    ]
    plain = "".join(stretch[offset] for offset in visible).translate(_AS_SPACY_KNOWS)
    if plain.isascii() and plain.isupper() and "'" in plain[1:-2]:  # spaCy knows no "CAN'T."
        plain = plain.lower()
    is_url = "://" in plain
    apart = [] if is_url else [match.span() for match in _ALWAYS_APART.finditer(plain)]

    # The parts alternate between text for spaCy and a match that is a word by itself.
    starts = []
    for index, (start, stop) in enumerate(pairwise([0, *chain(*apart), len(plain)])):
        part = plain[start:stop].encode(errors="replace").decode()  # a lone surrogate becomes "?"
        if index % 2:
            if part:
                starts.append(start)
        elif len(part) > _LONGEST_FOR_SPACY:
            starts += [start + match.start() for match in re.finditer(r"\w+|\W", part)]
        else:
            starts += [start + token.idx for token in _english_tokenizer(split_hyphens)(part)]
    return [0, *(visible[start] for start in starts[1:])]


@cache
def _english_tokenizer(split_hyphens: bool) -> Callable[[str], Iterable[Any]]:
    """Return spaCy's rule-based English tokenizer, with our changes to its special cases.

    Its rules follow the treebanks, as in "do n't" and "Mary 's", and need no download.
    """
    from spacy.lang.char_classes import HYPHENS
    from spacy.lang.en import English
    from spacy.tokenizer import Tokenizer  # type: ignore[import-not-found]  # It has no stubs.
    from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex
    from spacy.vocab import Vocab

    english = English.Defaults
    infixes = list(english.infixes or ())
    if not split_hyphens:  # then only dashes part the letters on either side of them
        infixes = [str(rule).replace(HYPHENS, "--|\u2014") for rule in infixes]
    special_cases: dict[str, Any] = {
        form: parts
        for form, parts in english.tokenizer_exceptions.items()
        if not _is_a_guess(form, parts)
    }
    special_cases["I."] = [{"ORTH": "I"}, {"ORTH": "."}]
    special_cases |= {form: [{"ORTH": form}] for form in _MORE_ABBREVIATIONS}
    # It is built in one step, since spaCy reads all its special cases again after each change.
    return Tokenizer(
        Vocab(),
        special_cases,
        prefix_search=compile_prefix_regex(english.prefixes or ()).search,
        suffix_search=compile_suffix_regex(english.suffixes or ()).search,
        infix_finditer=compile_infix_regex(infixes).finditer,
        token_match=english.token_match,
        url_match=english.url_match,
    )


def _is_a_guess(form: str, parts: Sized) -> bool:
    """Return whether spaCy's special case that splits `form` into `parts` may misread a text.

    It takes "wed" for "we'd", and the end of "(8)" or "(so):" for an emoticon.
    """
    lacks_apostrophe = form.isalpha() and form.lower() not in _SPLIT_IN_TREEBANKS
    return (lacks_apostrophe and len(parts) > 1) or form in ("8)", "(8", "):", ");")


def _with_final_initials_split(words: Iterable[Word]) -> Iterator[Word]:
    """Yield the words, with the full stop split off a single capital that ends a sentence.

    The full stop becomes a word in "plan B. It failed", and stays part of one in "J. Marrow".
    """
    previous = ""
    for word, following in pairwise(chain(words, [None])):
        assert word is not None
        may_be_final = following is None or _SENTENCE_OPENER.fullmatch(following.text)
        if may_be_final and _INITIAL.fullmatch(word.text) and not _INITIAL.fullmatch(previous):
            yield Word(word.text[0], word.start)
            yield Word(".", word.start + 1)
        else:
            yield word
        previous = word.text


# From words to sentences


def _sentences(words: Iterable[Word]) -> Iterator[list[Word]]:
    """Yield the words of one paragraph, grouped into sentences.

    A sentence ends after a full stop or its like, and after the marks that touch that.
    """
    sentence: list[Word] = []
    has_begun = False  # whether it has a letter or a digit, without which no mark can end it
    has_ended = False  # whether it has had its terminator, so that only marks may still join it
    for word in words:
        if sentence and _ends_with_abbreviation(sentence[-1], word):
            has_ended = True
        elif word.text[0].isdigit() and [last.text for last in sentence[-2:]] == ["No", "."]:
            has_ended = False  # as in "No. 5"
        if has_ended and not _trails(sentence[-1], word):
            has_ended = False
            # A sentence goes on after a quotation, as in: "Stop!" she said.
            goes_on = sentence[-1].text in _CLOSING_QUOTES and word.text.islower()
            if not goes_on:
                yield sentence
                sentence, has_begun = [], False
        sentence.append(word)
        if has_begun and _is_terminator(word):
            has_ended = True
        if not has_begun:
            has_begun = any(map(str.isalnum, word.text))
    if sentence:
        yield sentence


def _is_terminator(word: Word) -> bool:
    """Return whether `word` is a mark that ends a sentence. "?!" is one, and "..." is not."""
    first = word.text[0]
    if first in "?!":
        return True
    if len(word.text) > 1:
        return False
    return first == "." if first.isascii() else first in _terminators()


@cache
def _terminators() -> frozenset[str]:
    """Return the characters that end a sentence in any script, as spaCy lists them."""
    from spacy.pipeline import Sentencizer

    return frozenset(Sentencizer.default_punct_chars)


def _ends_with_abbreviation(last: Word, following: Word) -> bool:
    """Return whether `last` is an abbreviation that ends its sentence, as in "etc. The"."""
    # "I" has its capital anywhere, so it shows nothing.
    opens_sentence = following.text != "I" and _SENTENCE_OPENER.fullmatch(following.text)
    return bool(opens_sentence and _MAY_END_A_SENTENCE.fullmatch(last.text))


def _trails(before: Word, word: Word) -> bool:
    """Return whether `word` touches `before`, and is punctuation or a footnote's number."""
    if before.end != word.start:
        return False
    # A raised digit is a digit to Python, but not a decimal one.
    is_footnote = word.text.isdigit() and (before.text == "[" or not word.text.isdecimal())
    return is_footnote or not any(map(str.isalnum, word.text))
