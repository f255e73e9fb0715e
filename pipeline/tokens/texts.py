"""A text as a model's tokens, whichever tokeniser the model has."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from pipeline.corpus.stored import stored_texts
from pipeline.text.texts import Text
from pipeline.text.typography import as_typed, without_typesetting
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.encoding import EncodedDocument, encode_document, outline_of
from pipeline.tokens.spelling import respell, respell_for_pieces
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary

if TYPE_CHECKING:
    from pipeline.tokens.pieces import Pieces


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
