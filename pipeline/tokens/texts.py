"""A user's text as a model's tokens."""

import numpy as np

from pipeline.text.texts import Text
from pipeline.tokens.encoding import CutsText, EncodedDocument, encode_document, outline_of
from pipeline.tokens.spelling import respell, without_typesetting
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary


def encode_text(text: Text, number: int, vocabulary: Tokeniser, respelled: bool) -> EncodedDocument:
    words, spaces = text.document.words, text.document.spacing()
    spans = [(mention.first, mention.last, mention.entity) for mention in text.kept]
    sentences = np.fromiter(text.document.sentence_numbers(), dtype=np.int32)
    mentions = np.array(spans, dtype=np.int32).reshape(-1, 3)
    if isinstance(vocabulary, CutsText):
        return vocabulary.align(outline_of(number, sentences, mentions), words, text.gaps())
    if respelled and isinstance(vocabulary, Vocabulary):
        words = respell(words, vocabulary, spaces)
    elif respelled:  # pieces can spell any quote
        words = list(map(without_typesetting, words))
    index: dict[str, int] = {}
    spelling = np.fromiter((index.setdefault(word, len(index)) for word in words), np.int32)
    ids = vocabulary.split(list(index), spelling, np.array([True, *spaces[:-1]]))
    return encode_document(number, ids, sentences, mentions, vocabulary.roles)
