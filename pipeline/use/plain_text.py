"""Plain text to sentences and words, split and spelled as a model's training corpus has them."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Span

_PARAGRAPH = re.compile(r"\S(?:[^\n]++|\n(?![^\S\n]*+\n))*+")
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
    nlp.tokenizer.add_special_case("I.", [{"ORTH": "I"}, {"ORTH": "."}])  # type: ignore[union-attr]
    nlp.add_pipe("sentencizer")
    return nlp


def split_text(text: str, vocabulary: Tokeniser) -> list[list[Word]]:
    """A blank line always ends a sentence; a single line break is a space."""
    nlp = _english(vocabulary.splits_hyphens)
    terminators = set(nlp.get_pipe("sentencizer").punct_chars)  # type: ignore[attr-defined]
    sentences: list[list[Word]] = []
    for paragraph in _PARAGRAPH.finditer(text):
        spans = nlp(paragraph[0]).sents
        sentences += _mended([_words(span, paragraph.start()) for span in spans], terminators)
    return sentences


def is_unfinished(last_sentence: list[Word], text: str) -> bool:
    """Whether the text stops with neither a full stop, or its like, nor a blank line."""
    from spacy.pipeline import Sentencizer

    rest = text[last_sentence[-1].start :]
    is_ended = any(word.text in Sentencizer.default_punct_chars for word in last_sentence)
    return not is_ended and rest.count("\n") < 2


def _words(span: "Span", offset: int) -> list[Word]:
    return [Word(token.text, offset + token.idx) for token in span if not token.is_space]


def _mended(sentences: list[list[Word]], terminators: set[str]) -> Iterator[list[Word]]:
    """The sentencizer ends a sentence after all punctuation, even a dash that opens the next."""
    opening: list[Word] = []
    for sentence, following in pairwise([*filter(None, sentences), []]):
        end = next(
            (i + 1 for i, word in enumerate(sentence) if word.text in terminators), len(sentence)
        )
        while end < len(sentence) and touch(sentence[end - 1], sentence[end]):
            end += 1
        # As in: "Stop!" she said.
        if (
            sentence[-1].text in _CLOSING_QUOTES
            and end == len(sentence)
            and following
            and following[0].text.islower()
        ):
            opening += sentence
        else:
            yield opening + sentence[:end]
            opening = sentence[end:]
    if opening:
        yield opening


def touch(left: Word, right: Word) -> bool:
    return left.start + len(left.text) == right.start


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
