"""The n-gram model against Chen and Goodman's formulas, written out with dictionaries."""

from collections import Counter

import numpy as np
import pytest
import torch

from pipeline.inference.gold import score_gold
from pipeline.models.core.kinds import build_model
from pipeline.models.ngram import discounts
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.words import START
from tests.helpers import small_run

SIZE = 300


def zipf_documents(seed, *sizes):
    """Return documents of these `sizes` without mentions, whose words follow Zipf's law."""
    generator, no_mentions = np.random.default_rng(seed), np.zeros((0, 3), dtype=np.int32)
    words = (2 + generator.zipf(1.5, size) % (SIZE - 2) for size in sizes)
    return [
        EncodedDocument(n, tokens.astype(np.int32), no_mentions) for n, tokens in enumerate(words)
    ]


def adjusted_counts(documents, order):
    """Return Kneser-Ney's count of each n-gram of up to `order` words.

    That is how many different words it follows. The longest n-grams, and those that start a
    document, count their occurrences instead.
    """
    raw = Counter()
    for document in documents:
        stream = (START, *document.tokens.tolist())
        for stop in range(2, len(stream) + 1):
            raw.update(stream[start:stop] for start in range(max(0, stop - order), stop))
    counts = Counter(gram[1:] for gram in raw if len(gram) > 1)
    return counts + Counter({g: n for g, n in raw.items() if len(g) == order or g[0] == START})


def probability(counts, taken, context, word):
    """Return p(`word` | `context`), where `taken[n]` are the discounts after n words."""
    lower = probability(counts, taken, context[1:], word) if context else 1 / SIZE
    seen = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == context}
    if not seen:
        return lower
    discount = {follower: taken[len(context)][min(count, 3)] for follower, count in seen.items()}
    return (seen.get(word, 0) - discount.get(word, 0) + sum(discount.values()) * lower) / sum(
        seen.values()
    )


@pytest.mark.parametrize(("order", "sizes"), [(2, (900,)), (5, (700, 2, 800)), (5, (1,))])
def test_probabilities_are_those_of_modified_kneser_ney(order, sizes):
    train, (new,) = zipf_documents(0, *sizes), zipf_documents(1, 40)
    model = build_model(small_run("ngram", {"runs.ngram.order": order}).model, SIZE).double()
    model.count([document.tokens for document in train])
    counts = adjusted_counts(train, order)
    taken = [
        discounts(torch.tensor([0, *(n for g, n in counts.items() if len(g) == size)])).tolist()
        for size in range(1, order + 1)
    ]
    for document in (new, train[0]):
        stream = (START, *document.tokens[:40].tolist())
        expected = [
            probability(counts, taken, stream[max(0, place - order + 1) : place], stream[place])
            for place in range(1, len(stream))
        ]
        probs = np.exp(-score_gold(model, [document])["nll_gold"][:40])
        np.testing.assert_allclose(probs, expected, rtol=1e-9)


def test_discounts_follow_the_counts_of_counts():
    counts = torch.tensor([1] * 60 + [2] * 20 + [3] * 10 + [4] * 5 + [9, 70])
    ratio = 60 / (60 + 2 * 20)
    expected = [0, 1 - 2 * ratio * 20 / 60, 2 - 3 * ratio * 10 / 20, 3 - 4 * ratio * 5 / 10]
    assert discounts(counts).tolist() == pytest.approx(expected)
    assert discounts(torch.tensor([1, 1, 7])).tolist() == [0, 0.5, 1, 1.5]
