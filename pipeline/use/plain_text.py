"""Plain text to sentences and words, split and spelled as a model's training corpus has them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pipeline.corpus.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Span

_PARAGRAPH = re.compile(r"\S(?:[^\n]++|\n(?![^\S\n]*+\n))*+")
_COMMON_TOKENS = 150  # a corpus that splits at hyphens has "-" among these
_OPENERS = frozenset("\"'([{\u201c\u2018\u00ab")
_CLOSING_QUOTES = frozenset("\"'\u201d\u2019\u00bb")
# Corpora spell these marks differently. Within a group, any known one will do.
_SPELLINGS = (
    ("\u201c", "``", '"'),
    ("\u201d", "''", '"'),
    ("(", "-LRB-"),
    (")", "-RRB-"),
    ("\u2014", "--"),
    ("\u2026", "..."),
)


class Word(NamedTuple):
    text: str
    start: int  # offset in the text


@cache
def _english(split_hyphens: bool) -> "Language":
    """spaCy's English rules follow the treebanks: "do n't", "Mary 's". They need no download."""
    import spacy
    from spacy.lang.char_classes import HYPHENS
    from spacy.util import compile_infix_regex

    nlp = spacy.blank("en")
    nlp.max_length = 2**31  # the limit guards a parser, and there is none here
    if not split_hyphens:
        rules = [str(rule).replace(HYPHENS, "--|\u2014") for rule in nlp.Defaults.infixes or ()]
        nlp.tokenizer.infix_finditer = compile_infix_regex(rules).finditer  # type: ignore[union-attr]
    nlp.add_pipe("sentencizer")
    return nlp


def split_text(text: str, vocabulary: Vocabulary) -> list[list[Word]]:
    """A blank line always ends a sentence; a single line break is a space."""
    nlp = _english("-" in vocabulary.tokens[:_COMMON_TOKENS])
    sentences: list[list[Word]] = []
    for paragraph in _PARAGRAPH.finditer(text):
        spans = nlp(paragraph[0]).sents
        sentences += _mended([_words(span, paragraph.start()) for span in spans])
    return sentences


def _words(span: "Span", offset: int) -> list[Word]:
    return [Word(token.text, offset + token.idx) for token in span if not token.is_space]


def _mended(sentences: list[list[Word]]) -> Iterator[list[Word]]:
    """The sentencizer ends a sentence after all punctuation, even the next one's opening quote."""
    current: list[Word] = []
    for sentence in filter(None, sentences):
        while current and _opens(current[-1], sentence[0]):
            sentence.insert(0, current.pop())
        # As in: "Stop!" she said.
        runs_on = current and current[-1].text in _CLOSING_QUOTES and sentence[0].text.islower()
        if current and not runs_on:
            yield current
            current = []
        current += sentence
    if current:
        yield current


def _opens(word: Word, following: Word) -> bool:
    return word.text in _OPENERS and word.start + len(word.text) == following.start


def split_lines(text: str) -> list[list[Word]]:
    """Text that is already split: a sentence a line, with blanks between words."""
    lines = (
        [Word(word[0], line.start() + word.start()) for word in re.finditer(r"[^ \t\r]+", line[0])]
        for line in re.finditer(r"[^\n]+", text)
    )
    return [line for line in lines if line]


def respell(words: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    """Swap a quote, bracket or apostrophe that the model does not know for one that it does."""
    spelled, quotes = [], 0
    for word, word_id in zip(words, vocabulary.encode(words), strict=True):
        quotes += word == '"'
        if word_id == UNKNOWN:
            mark = word if word != '"' else "\u201c" if quotes % 2 else "\u201d"
            options = [each for group in _SPELLINGS if mark in group for each in group]
            options += [re.sub("[\u2018\u2019]", "'", word), word.replace("'", "\u2019")]
            known = zip(options, vocabulary.encode(options) != UNKNOWN, strict=True)
            word = next((option for option, is_known in known if is_known), word)
        spelled.append(word)
    return spelled
