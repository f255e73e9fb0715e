import numpy as np
import pytest

from pipeline.inference.gold import score_gold
from pipeline.inference.mention_bit import losses_given_the_bit, mention_shares
from pipeline.tokens.encoding import EncodedDocument
from tests.helpers import VOCABULARY_SIZE, documents_for, small_model


def test_the_shares_are_counts_that_lean_to_the_overall_share():
    document = EncodedDocument(0, np.array([3, 3, 4, 5]), np.array([[0, 1, 0]]))
    assert mention_shares([document], 7)[3:].tolist() == pytest.approx([3 / 4, 1 / 3, 1 / 3, 1 / 2])


@pytest.mark.parametrize("is_in_mention", [False, True])
def test_the_words_have_a_distribution_given_either_bit(is_in_mention):
    model = small_model("rnn_small")
    shares = np.random.default_rng(0).uniform(0.05, 0.95, VOCABULARY_SIZE)
    mentions = np.array([[2, 2, 0]] if is_in_mention else [], int).reshape(-1, 3)
    endings = [
        EncodedDocument(0, np.array([4, 5, last]), mentions) for last in range(VOCABULARY_SIZE)
    ]
    losses = losses_given_the_bit(model, endings, shares)[2::3]
    assert np.exp(-losses).sum() == pytest.approx(1)


def test_a_bit_that_says_nothing_about_the_word_changes_nothing():
    model = small_model("rnn_small")
    documents = documents_for(model, 90, 40)
    losses = losses_given_the_bit(model, documents, np.full(VOCABULARY_SIZE, 0.3))
    np.testing.assert_allclose(losses, score_gold(model, documents)["nll_gold"])
