"""Random documents shaped like OntoGUM's, so that a benchmark needs no corpus."""

import numpy as np

from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.words import END

# Measured on OntoGUM's training split.
_TOKENS_PER_DOCUMENT = 1060
_MENTIONS_PER_TOKEN = 0.11
_MEAN_MENTION_LENGTH = 2.03
_NEW_ENTITY_SHARE = 0.25


def random_document(
    generator: np.random.Generator,
    number: int,
    size: int,
    vocabulary_size: int,
    longest: int,
    mentions_per_token: float = _MENTIONS_PER_TOKEN,
) -> EncodedDocument:
    """Zipfian words, and mentions of at most `longest` tokens that favour recent entities."""
    weights = 1 / np.arange(1, vocabulary_size - END + 1)
    tokens = END + generator.choice(len(weights), size, p=weights / weights.sum())
    mean_gap = 1 / mentions_per_token - _MEAN_MENTION_LENGTH
    mentions: list[tuple[int, int, int]] = []
    last = -1
    while True:
        first = last + generator.geometric(1 / (mean_gap + 1))
        last = first + min(generator.geometric(1 / _MEAN_MENTION_LENGTH), longest) - 1
        if last >= size:
            break
        back = generator.geometric(0.3)
        is_new = back > len(mentions) or generator.random() < _NEW_ENTITY_SHARE
        mentions.append((first, last, len(mentions) if is_new else mentions[-back][2]))
    spans = np.array(mentions, dtype=np.int32).reshape(-1, 3)
    return EncodedDocument(number, tokens.astype(np.int32), spans)


def random_documents(count: int, vocabulary_size: int, longest: int) -> list[EncodedDocument]:
    generator = np.random.default_rng(0)
    sizes = generator.integers(_TOKENS_PER_DOCUMENT // 2, _TOKENS_PER_DOCUMENT * 3 // 2, count)
    return [
        random_document(generator, number, size, vocabulary_size, longest)
        for number, size in enumerate(sizes)
    ]
