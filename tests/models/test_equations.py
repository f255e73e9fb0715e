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
    """Return the LSTM's states [T + 1, H]. State t comes before token t, and t + 1 after it."""
    return model.backbone.lstm(model.backbone.embedding(torch.tensor([START, *document.tokens])))[0]


def stored_state(model, states, t):
    """Return the state that token `t` writes to its entity: the one after it, or the one before."""
    return states[t + 1] if model.settings.options["stored_state"] == "after" else states[t]


def yang_word(model, state, vector):
    """Return YangLM's word distribution [V], for an entity's `vector` or None outside mentions."""
    if vector is not None:
        state = model.word_layer.combine(torch.cat([state, vector])).tanh()
    return model.output(state).softmax(0)


def yanglm(model, document):
    """Yield for each token YangLM's p(word), its p(gold decisions), and whether it says yes."""
    states, labels, memory = states_of(model, document), document.labels(), {NEW: model.new[0]}
    for t, word in enumerate(document.tokens):
        h, referent, vectors = states[t], labels.referent[t], torch.stack(list(memory.values()))
        p_v = (vectors @ model.attention(h)).softmax(0)
        logit = model.mention_from_state(h) + model.mention_from_entities(p_v @ vectors)
        p_z = logit.sigmoid()[0]
        decided = p_z * p_v[referent - NEW] if referent else 1 - p_z
        yield yang_word(model, h, memory.get(referent))[word], decided, p_z > 0.5
        if referent:
            memory[labels.entity[t]] = stored_state(model, states, t)


def setlm(model, document):
    """Yield for each token SetLM's p(word), its p(gold decisions), and whether it says yes."""
    states, labels = states_of(model, document), document.labels()
    memory = dict(enumerate(model.none_and_new))
    for t, word in enumerate(document.tokens):
        h, referent = states[t], labels.referent[t]
        p_v = (torch.stack(list(memory.values())) @ model.attention(h)).softmax(0)
        vector = memory[referent] if referent else None
        yield yang_word(model, h, vector)[word], p_v[referent], p_v.argmax() != NONE
        if referent:
            memory[labels.entity[t]] = stored_state(model, states, t)


def distance_scores(model, t, last_seen):
    """Return EntityNLM's distance feature at token t, for a new entity and then each known one."""
    distances = [t - seen for seen in last_seen]
    if model.options.raw_distance:
        return -model.distance.slope * torch.tensor([t + 1, *distances])
    weights = model.distance.weight
    return weights[[0, *(min(int(math.log2(d)) + 1, len(weights) - 1) for d in distances)]]


def entitynlm(model, document):
    """Yield for each token EntityNLM's p(word), its p(gold decisions), and whether it says yes."""
    states, labels = states_of(model, document), document.labels()
    memory, last_seen, current = {NEW: normalize(model.r[1], dim=0)}, {}, model.default_entity[0]
    for t, word in enumerate(document.tokens):
        h, referent, decided = states[t], labels.referent[t], torch.tensor(1.0)
        if labels.offset[t] == 0:
            p_r = (model.mention_query(model.r) @ h).softmax(0)
            decided, says = p_r[int(referent != NONE)], p_r[1] > 0.5
        if referent:
            current = memory[referent]
        if referent and labels.offset[t] == 0:
            recency = distance_scores(model, t, last_seen.values())
            vectors = torch.stack(list(memory.values()))
            p_e = (vectors @ model.entity_query(h) + recency).softmax(0)
            p_l = (model.length_from_state(h) + model.length_from_entity(current)).softmax(0)
            decided = decided * p_e[referent - NEW] * p_l[labels.length[t] - 1]
            likeliest_length = p_l.argmax() + 1
        elif referent:
            says = labels.offset[t] < likeliest_length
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
        (entitynlm, "distance_buckets"),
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
    # With a random slope on the raw distance, the latest entity would always be chosen.
    in_buckets = {"runs.entitynlm.raw_distance": False}
    again, once = (small_model(name, in_buckets) for name in ("entitynlm", "one_choice"))
    again_rows, once_rows = score_gold(again, documents), score_gold(once, documents)
    later = once_rows["offset"] > 0
    assert (once_rows["choice"] == once_rows["referent"])[later].all()
    assert not (again_rows["choice"] == again_rows["referent"])[later].all()
    np.testing.assert_array_equal(again_rows["nll_joint"], once_rows["nll_joint"])

    repeated = [
        scores.decisions.repeated_choice_nll for *_, scores in read_windows(again, documents)
    ]
    expected = -np.log(again_rows["p_referent"][later]).sum()
    assert sum(losses.sum() for losses in repeated).item() == pytest.approx(expected)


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
