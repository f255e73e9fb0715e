"""Each model against its equations, written out token by token with a dict for memory."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from pipeline.inference.gold import read_windows, score_gold
from pipeline.tokens.encoding import NEW, NONE
from pipeline.tokens.words import START
from tests.helpers import small_documents, small_model


def states_of(model, document):
    """State t comes before token t, and state t + 1 just after it."""
    return model.backbone.lstm(model.backbone.embedding(torch.tensor([START, *document.tokens])))[0]


def is_stored_after(model):
    return model.settings.options["stored_state"] == "after"


def yang_word(model, state, vector):
    if vector is not None:
        state = model.word_layer.combine(torch.cat([state, vector])).tanh()
    return model.output(state).softmax(0)


def yanglm(model, document):
    states, labels, memory = states_of(model, document), document.labels(), {NEW: model.new[0]}
    for t, word in enumerate(document.tokens):
        h, referent, vectors = states[t], labels.referent[t], torch.stack(list(memory.values()))
        p_v = (vectors @ model.attention(h)).softmax(0)
        p_z = (model.mention_from_state(h) + model.mention_from_entities(p_v @ vectors)).sigmoid()[
            0
        ]
        decided = p_z * p_v[referent - NEW] if referent else 1 - p_z
        yield yang_word(model, h, memory.get(referent))[word], decided, p_z > 0.5
        if referent:
            memory[labels.entity[t]] = states[t + is_stored_after(model)]


def setlm(model, document):
    states, labels, memory = (
        states_of(model, document),
        document.labels(),
        dict(enumerate(model.none_and_new)),
    )
    for t, word in enumerate(document.tokens):
        h, referent = states[t], labels.referent[t]
        p = (torch.stack(list(memory.values())) @ model.attention(h)).softmax(0)
        yield (
            yang_word(model, h, memory[referent] if referent else None)[word],
            p[referent],
            p.argmax() != NONE,
        )
        if referent:
            memory[labels.entity[t]] = states[t + is_stored_after(model)]


def entitynlm(model, document):
    states, labels = states_of(model, document), document.labels()
    memory, last_seen, current = {NEW: normalize(model.r[1], dim=0)}, {}, model.default_entity[0]
    buckets = model.distance.weight
    for t, word in enumerate(document.tokens):
        h, referent, decided = states[t], labels.referent[t], torch.tensor(1.0)
        if labels.offset[t] == 0:
            p_r = (model.mention_query(model.r) @ h).softmax(0)
            decided, says = p_r[int(referent != NONE)], p_r[1] > 0.5
        if referent:
            current = memory[referent]
        if referent and labels.offset[t] == 0:
            bucket = [
                0,
                *(
                    min(int(math.log2(t - seen)) + 1, len(buckets) - 1)
                    for seen in last_seen.values()
                ),
            ]
            p_e = (
                torch.stack(list(memory.values())) @ model.entity_query(h) + buckets[bucket]
            ).softmax(0)
            p_l = (model.length_from_state(h) + model.length_from_entity(current)).softmax(0)
            decided, expected = (
                decided * p_e[referent - NEW] * p_l[labels.length[t] - 1],
                p_l.argmax() + 1,
            )
        elif referent:
            says = labels.offset[t] < expected
        yield model.output(h + model.entity_to_word(current)).softmax(0)[word], decided, says
        if referent:
            delta = (model.update.gate(states[t + 1]) @ current).sigmoid()
            current = normalize(delta * current + (1 - delta) * states[t + 1], dim=0)
            memory[labels.entity[t]], last_seen[labels.entity[t]] = current, t


@pytest.mark.parametrize(
    ("equations", "name"),
    [
        (yanglm, "yanglm"),
        (yanglm, "yanglm_after"),
        (setlm, "setlm"),
        (setlm, "setlm_after"),
        (entitynlm, "entitynlm"),
        (entitynlm, "one_choice"),
    ],
)
@torch.no_grad()
def test_a_model_computes_its_equations(equations, name):
    model = small_model(name, {"runs.entitynlm.distance_buckets": 4})
    (document,) = small_documents(120)
    word, decided, says = np.array(
        [[float(x) for x in token] for token in equations(model, document)]
    ).T
    rows = score_gold(model, [document], window=17)
    np.testing.assert_allclose(rows["nll_gold"], -np.log(word), atol=1e-9)
    np.testing.assert_allclose(rows["nll_joint"], -np.log(word * decided), atol=1e-9)
    np.testing.assert_array_equal(rows["says_mention"], says)


@torch.no_grad()
def test_a_choice_at_every_word_is_scored_and_trained_on_but_leaves_the_distribution_alone():
    documents = small_documents(120)
    again, once = (small_model(name) for name in ("entitynlm", "one_choice"))
    again_rows, once_rows = score_gold(again, documents), score_gold(once, documents)
    later = once_rows["offset"] > 0
    assert (once_rows["choice"] == once_rows["referent"])[later].all()
    assert not (again_rows["choice"] == again_rows["referent"])[later].all()
    np.testing.assert_array_equal(again_rows["nll_joint"], once_rows["nll_joint"])

    repeated = [
        scores.decisions.repeated_choice_nll for *_, scores in read_windows(again, documents)
    ]
    expected = -np.log(again_rows["p_referent"][later]).sum()
    assert sum(each.sum() for each in repeated).item() == pytest.approx(expected)


def test_yanglm_can_be_certain_of_a_decision():
    """A cross-entropy applied to probabilities, not logits, could never fall below 0.31."""
    model, (document,) = small_model("yanglm"), small_documents(30)
    model.mention_from_state.bias.data.fill_(-40)
    rows = score_gold(model, [document])
    assert (rows["nll_joint"] - rows["nll_gold"])[rows["referent"] == NONE].max() < 1e-9


def test_a_new_entity_is_noisy_in_training_only():
    model = small_model("entitynlm")
    assert torch.equal(model.none_and_new_vectors(1), model.none_and_new_vectors(1))
    first, second = model.train().none_and_new_vectors(2)[:, NEW]
    assert 0 < (first - second).abs().max() < 0.1
    assert first.norm().item() == pytest.approx(1)
