"""A text as a model's tokens, whichever tokeniser the model has."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from pipeline.corpus.tables import stored_texts
from pipeline.text.spacing import as_typed, usual_spacing, without_typesetting
from pipeline.text.texts import Text
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.encoding import EncodedDocument, encode_document, outline_of
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from pipeline.tokens.pieces import Pieces

# MERGED: Reading a user's typography as a model's training corpus spells it.
_OPENING_QUOTES, _CLOSING_QUOTES = ("\u201c", "``", '"'), ("\u201d", "''", '"')
_BEFORE_AN_OPENING_QUOTE = frozenset(("(", "[", "\u2014", "--"))
_SPELLINGS = (("(", "-LRB-"), (")", "-RRB-"), ("\u2014", "--"), ("\u2026", "..."))


def respell(
    words: Sequence[str], vocabulary: Vocabulary, space_after: Sequence[bool] | None = None
) -> list[str]:
    """Each word in that one of its spellings which the training corpus uses most."""
    spaces = usual_spacing(words, [0]) if space_after is None else space_after

    @cache
    def commonest(word: str, opens: bool) -> str:
        straight = as_typed(word)
        options = [straight, straight.replace("'", "\u2019"), word]
        if straight == '"':
            options = [*(_OPENING_QUOTES if opens else _CLOSING_QUOTES)]
        options += [each for group in _SPELLINGS if straight in group for each in group]
        ids = vocabulary.encode(options)  # by falling frequency
        return min(zip(ids == UNKNOWN, ids, options, strict=True))[2] if ids.any() else word

    return [
        word
        if word.isascii() and (word.isalnum() or word in ".,")  # these have one spelling
        else commonest(word, not i or spaces[i - 1] or words[i - 1] in _BEFORE_AN_OPENING_QUOTE)
        for i, word in enumerate(words)
    ]


def respell_for_pieces(
    words: Sequence[str], pieces: "Pieces", space_before: Sequence[bool]
) -> list[str]:
    """Return each word with straight or with curly marks, as the training corpus mostly has it.

    Pieces keep no counts. But a commoner spelling takes fewer pieces, which were merged earlier.
    """

    @cache
    def commonest(word: str, is_spaced: bool, opens: bool) -> str:
        straight = as_typed(word)
        curly = straight.replace('"', "\u201c" if opens else "\u201d")
        curly = "\u2018" if straight == "'" and opens else curly.replace("'", "\u2019")

        def rarity(spelling: str) -> tuple[int, int]:
            ids = pieces.encode([spelling], [is_spaced])
            return len(ids), int(ids.max())

        return straight if curly == straight else min(straight, curly, key=rarity)

    return [
        commonest(
            word, is_spaced, is_spaced or (i > 0 and words[i - 1] in _BEFORE_AN_OPENING_QUOTE)
        )
        for i, (word, is_spaced) in enumerate(zip(words, space_before, strict=True))
    ]


def encode_text(text: Text, number: int, tokeniser: Tokeniser) -> EncodedDocument:
    words, gaps = text.document.words, text.gaps()
    spans = [(mention.first, mention.last, mention.entity) for mention in text.kept]
    sentences = np.fromiter(text.document.sentence_numbers(), dtype=np.int32)
    mentions = np.array(spans, dtype=np.int32).reshape(-1, 3)
    if isinstance(tokeniser, AlignedTokens):
        return tokeniser.align(outline_of(number, sentences, mentions), text.plain_words(), gaps)
    ids = encode_words(words, gaps, tokeniser, text, starts_text=True)
    return encode_document(number, ids, sentences, mentions, tokeniser.roles)


def encode_words(
    words: Sequence[str],
    gaps: Sequence[str],
    tokeniser: Tokeniser,
    text: Text,
    starts_text: bool,
) -> np.ndarray:
    """Return the tokens of `words`, each after its gap, spelled as those of `text` are."""
    if isinstance(tokeniser, AlignedTokens):
        return tokeniser.split(
            list(map(as_typed, words)) if text.is_normalised else words, gaps
        ).ids
    space_before = [starts_text or bool(gaps[0]), *map(bool, gaps[1:])]
    # Typed text is respelled. A corpus is read as it is spelled, here as in training.
    is_typed = text.spans is not None
    if isinstance(tokeniser, Vocabulary):
        return tokeniser.encode(
            respell(["", *words], tokeniser, space_before)[1:] if is_typed else words
        )
    pieces = cast("Pieces", tokeniser)
    if is_typed and text.is_normalised:
        words = respell_for_pieces(words, pieces, space_before)
    elif is_typed:
        words = list(map(without_typesetting, words))
    return pieces.encode(words, space_before)


def load_split(corpus: Path, split: str, tokeniser: Tokeniser) -> list[EncodedDocument]:
    return [encode_text(text, number, tokeniser) for number, text in stored_texts(corpus, split)]
