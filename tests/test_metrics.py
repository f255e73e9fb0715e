"""Cases small enough to work out on paper."""

import numpy as np
import pytest

from pipeline.inference.gold import _follow_predicted_lengths, _settle_later_choices
from pipeline.measures.groups import distances
from pipeline.measures.ratios import paper_metrics
from pipeline.tokens.encoding import EncodedDocument

# Tokens 1-3 mention one entity, token 5 a second, and token 6 the first again.
LABELS = EncodedDocument(0, np.zeros(8), np.array([[1, 3, 7], [5, 5, 4], [6, 6, 7]])).labels()


def rows_with(**columns):
    losses = np.log([2, 8, 8, 8, 2, 8, 8, 2])
    shared = {
        "document": np.zeros(8),
        "token": np.arange(8),
        "nll_gold": losses,
        "nll_joint": 2 * losses,
    }
    return shared | LABELS._asdict() | {name: np.array(values) for name, values in columns.items()}


def values(rows):
    return {name: ratio.value() for name, ratio in paper_metrics(rows).items()}


def test_labels():
    assert LABELS.entity.tolist() == [0, 2, 2, 2, 0, 3, 2, 0]
    assert LABELS.referent.tolist() == [0, 1, 2, 2, 0, 1, 2, 0]
    assert LABELS.length.tolist() == [0, 3, 2, 1, 0, 1, 1, 0]
    assert LABELS.offset.tolist() == [0, 0, 1, 2, 0, 0, 0, 0]
    assert distances(rows_with()).tolist() == [0, 0, 1, 1, 0, 0, 3, 0]


def test_perplexities():
    expected = {
        "ppl_all": 2 ** (18 / 8),
        "ppl_entity": 8,
        "ppl_other": 2,
        "ppl_joint": 2 ** (36 / 8),
    }
    assert values(rows_with()) == pytest.approx(expected)


def test_decisions_of_a_model_without_lengths():
    says = np.array([1, 1, 1, 0, 0, 0, 0, 1], dtype=bool)
    found = values(rows_with(says_mention=says, choice=[1, 1, 2, 2, 2, 2, 3, 2]))
    assert (found["precision"], found["recall"]) == (2 / 4, 2 / 5)
    assert found["f1"] == pytest.approx(4 / 9)
    assert (found["choice_accuracy"], found["choice_first"]) == (3 / 5, 1 / 3)
    assert found["mean_length"] == 2  # runs of 3 and 1


def test_a_run_of_yes_ends_with_its_document():
    rows = rows_with(says_mention=[True] * 8, choice=[1] * 8, token=[0, 1, 2, 3, 0, 1, 2, 3])
    assert values(rows)["mean_length"] == 4


def test_decisions_of_a_model_with_lengths():
    rows = rows_with(
        says_mention=[False, False, False, True, False, True, True, False],
        predicted_length=[9, 2, 9, 9, 9, 1, 4, 9],
        choice=[1, 1, 1, 1, 1, 2, 2, 1],
        p_mention=[0.2] * 8,
        p_going_on=[[0.5, 0.25, 0]] * 8,
        **dict.fromkeys(("p_referent", "referent_rank", "referent_entropy"), [0.5] * 8),
    )
    _follow_predicted_lengths(rows, LABELS)
    # The length of 2 reaches the mention's second token but not its third.
    assert rows["says_mention"].tolist() == [False, False, True, False, False, True, True, False]
    assert rows["p_mention"] == pytest.approx([0.2, 0.2, 0.6, 0.4, 0.2, 0.2, 0.6, 0.6])
    assert values(rows)["choice_accuracy"] == 2 / 5  # for a model that chooses at every word
    _settle_later_choices(rows, LABELS)
    found = values(rows)
    assert (found["choice_accuracy"], found["choice_first"]) == (4 / 5, 2 / 3)
    assert (found["length_accuracy"], found["length_error"], found["mean_length"]) == (
        1 / 3,
        2,
        7 / 3,
    )
