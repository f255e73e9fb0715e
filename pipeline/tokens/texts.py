"""A text as a model's tokens, whichever tokeniser the model has.

A user may type quotes, dashes and brackets differently from the model's training corpus. So typed
text is first *respelled*: each such mark is written as the training corpus mostly writes it. A
*gap* is the white space that stands before a word, and may be empty.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from pipeline.corpus.tables import stored_texts
from pipeline.text.spacing import as_typed, usual_spacing, without_typesetting
from pipeline.text.texts import Text
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.encoding import EncodedDocument, encode_document, word_level_document
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from pipeline.tokens.pieces import Pieces

# The ways to write a double quote: curly, as in the Penn Treebank, and straight.
_OPENING_QUOTES = ("\u201c", "``", '"')
_CLOSING_QUOTES = ("\u201d", "''", '"')
# A quote opens a quotation if it follows a space, or one of these words.
_BEFORE_AN_OPENING_QUOTE = frozenset(("(", "[", "\u2014", "--"))
# Each group holds the ways to write one bracket, the dash or the ellipsis.
_EQUIVALENT_SPELLINGS = (("(", "-LRB-"), (")", "-RRB-"), ("\u2014", "--"), ("\u2026", "..."))


def load_split(corpus: Path, split: str, tokeniser: Tokeniser) -> list[EncodedDocument]:
    """Return the documents of one split of the corpus in the folder `corpus`, as token ids."""
    return [encode_text(text, number, tokeniser) for number, text in stored_texts(corpus, split)]


def encode_text(text: Text, number: int, tokeniser: Tokeniser) -> EncodedDocument:
    """Return the text as token ids, with the mentions in `text.kept` as spans of those tokens.

    `number` becomes the document's number.
    """
    words, gaps = text.document.words, text.gaps()
    sentences = np.fromiter(text.document.sentence_numbers(), dtype=np.int32)
    spans = [(mention.first, mention.last, mention.entity) for mention in text.kept]
    mentions = np.array(spans, dtype=np.int32).reshape(-1, 3)
    if isinstance(tokeniser, AlignedTokens):
        word_level = word_level_document(number, sentences, mentions)
        return tokeniser.align(word_level, text.plain_words(), gaps)
    ids = encode_words(words, gaps, tokeniser, text, starts_text=True)
    return encode_document(number, ids, sentences, mentions, tokeniser.roles)


def encode_words(
    words: Sequence[str],
    gaps: Sequence[str],
    tokeniser: Tokeniser,
    text: Text,
    starts_text: bool,
) -> np.ndarray:
    """Return the token ids of `words`, each after its white space in `gaps`, without sentence ends.

    The words are part of `text` or continue it, and are treated as its words are. So if a user
    typed `text`, their quotes, dashes and brackets may be rewritten to suit the model.
    `starts_text` says whether the first of them is the text's first word.
    """
    if isinstance(tokeniser, AlignedTokens):
        if text.is_normalised:
            words = list(map(as_typed, words))
        return tokeniser.split(words, gaps).ids

    # As in training, a text's first word is read as if a space preceded it.
    space_before = [starts_text or bool(gaps[0]), *map(bool, gaps[1:])]
    # Typed text is respelled. A corpus is read as it is spelled, here as in training.
    is_typed = text.spans is not None
    if isinstance(tokeniser, Vocabulary):
        if is_typed:
            # `respell` wants the spaces after words. An empty word in front makes ours into those.
            words = respell(["", *words], tokeniser, space_before)[1:]
        return tokeniser.encode(words)

    pieces = cast("Pieces", tokeniser)
    if is_typed and text.is_normalised:
        words = _respell_for_pieces(words, pieces, space_before)
    elif is_typed:
        words = list(map(without_typesetting, words))
    return pieces.encode(words, space_before)


def respell(
    words: Sequence[str], vocabulary: Vocabulary, space_after: Sequence[bool] | None = None
) -> list[str]:
    """Return the words with quotes, dashes and brackets as the training corpus mostly has them.

    A word stays as it is if the vocabulary has none of its spellings. `space_after` says whether a
    space follows each word, which tells opening quotes from closing ones. None means usual spacing.
    """
    if space_after is None:
        space_after = usual_spacing(words, [0])

    @cache
    def commonest_spelling(word: str, opens_quote: bool) -> str:
        """Return the word's commonest spelling in the vocabulary, or the word if it has none."""
        straight = as_typed(word)
        if straight == '"':
            spellings = list(_OPENING_QUOTES if opens_quote else _CLOSING_QUOTES)
        else:
            spellings = [straight, straight.replace("'", "\u2019"), word]
        for group in _EQUIVALENT_SPELLINGS:
            if straight in group:
                spellings += group
        # A vocabulary lists its commonest words first, so the lowest id wins.
        ids = vocabulary.encode(spellings).tolist()
        known = [pair for pair in zip(ids, spellings, strict=True) if pair[0] != UNKNOWN]
        if not known:
            return word
        _, commonest = min(known)
        return commonest

    respelled = []
    for i, word in enumerate(words):
        has_one_spelling = word.isascii() and (word.isalnum() or word in ".,")
        if has_one_spelling:
            respelled.append(word)
        else:
            opens_quote = i == 0 or space_after[i - 1] or words[i - 1] in _BEFORE_AN_OPENING_QUOTE
            respelled.append(commonest_spelling(word, opens_quote))
    return respelled


def _respell_for_pieces(
    words: Sequence[str], pieces: "Pieces", space_before: Sequence[bool]
) -> list[str]:
    """Return each word with straight or with curly quotes, as the training corpus mostly has it.

    Pieces keep no counts. But a commoner spelling takes fewer pieces, which were merged earlier.
    """

    @cache
    def commonest_spelling(word: str, is_spaced: bool, opens_quote: bool) -> str:
        """Return the word's straight or its curly spelling, whichever seems the commoner."""
        straight = as_typed(word)
        if straight == "'" and opens_quote:
            curly = "\u2018"
        else:
            double_quote = "\u201c" if opens_quote else "\u201d"
            curly = straight.replace('"', double_quote).replace("'", "\u2019")

        def rarity(spelling: str) -> tuple[int, int]:
            """Return the spelling's number of pieces, and the highest id among them."""
            ids = pieces.encode([spelling], [is_spaced])
            return len(ids), int(ids.max())

        return straight if curly == straight else min(straight, curly, key=rarity)

    respelled = []
    for i, (word, is_spaced) in enumerate(zip(words, space_before, strict=True)):
        opens_quote = is_spaced or (i > 0 and words[i - 1] in _BEFORE_AN_OPENING_QUOTE)
        respelled.append(commonest_spelling(word, is_spaced, opens_quote))
    return respelled
