"""What the cache and the two pointer models promise beyond the common tests."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.inference.gold import read_windows, score_gold
from pipeline.inference.marginal import FilterSettings, score_marginal
from pipeline.project.template import more_runs
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, NONE
from tests.helpers import SPAN, small_documents, small_model, small_run


@torch.no_grad()
def test_the_cache_follows_grave_et_al():
    model, (document,) = small_model("rnn_cache"), small_documents(70)
    ((_, _, scores),) = read_windows(model, [document], window=70)
    states, words = scores.features[0], torch.from_numpy(document.tokens).long()
    expected = model.output(states).softmax(1)[range(70), words]
    for token in range(1, 70):
        seen = slice(max(0, token - SPAN), token)
        weights = (model.sharpness * states[seen] @ states[token]).softmax(0)
        cached = weights[words[seen] == words[token]].sum()
        expected[token] = expected[token].lerp(cached, model.offset.sigmoid())
    probs = np.exp(-score_gold(model, [document], window=8)["nll_gold"])
    np.testing.assert_allclose(probs, expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["rnn_cache", "pointer"])
@torch.no_grad()
def test_calibration_ends_where_no_neighbouring_setting_is_better(name):
    model, documents = small_model(name, calibrated=False), small_documents(90, 40)
    documents[1].tokens[:] = np.tile(documents[1].tokens[:5], 8)  # so that some copying pays
    before = score_gold(model, documents)["nll_gold"].sum()
    model.calibrate((scores, window) for _, window, scores in read_windows(model, documents))
    best, offset = score_gold(model, documents)["nll_gold"].sum(), model.offset.item()
    assert best < before
    for step in (-0.25, 0.25):
        model.offset.fill_(offset + step)
        assert score_gold(model, documents)["nll_gold"].sum() > best


@pytest.mark.parametrize("name", ["rnn_cache", "pointer", "entity_pointer"])
@torch.no_grad()
def test_a_confident_gate_leaves_a_new_word_its_probability_in_single_precision(name):
    model, documents = small_model(name), small_documents(60)
    model.offset.fill_(20)
    if name != "rnn_cache":
        model.antecedent_controls.bias[0] = 20
    precise = score_gold(model, documents)["nll_joint"]
    in_float32 = score_gold(model.float(), documents)["nll_joint"]
    assert precise.max() > 20
    np.testing.assert_allclose(in_float32, precise, atol=1e-3)


def test_the_baseline_has_the_same_settings_but_for_the_supervision():
    ours, baseline = more_runs()["entity_pointer"], more_runs()["pointer"]
    differing = {key for key in ours | baseline if ours.get(key) != baseline.get(key)}
    assert differing == {"kind", "mention_weight", "choice_weight"}
    for name in ("entity_pointer", "pointer"):
        assert small_run(name, {"train.warm_start_epochs": 2}).train.warm_start_epochs == 2


@pytest.mark.parametrize("particles", [1, 5])
def test_with_the_same_weights_the_marginal_is_exactly_the_baselines(particles):
    ours, baseline = small_model("entity_pointer"), small_model("pointer")
    baseline.load_state_dict(ours.state_dict())
    documents = small_documents(80, 30)
    marginal = score_marginal(ours, documents, FilterSettings(particles, 0.5, 1))["nll_marginal"]
    np.testing.assert_allclose(marginal, score_gold(baseline, documents)["nll_gold"], rtol=1e-6)


@torch.no_grad()
def test_a_referent_favours_its_own_earlier_words():
    model = small_model("entity_pointer")
    model.antecedent_controls.bias[0] = 8  # the antecedent pointer's gate
    text, memory = model.start(1, 1)
    for word, referent in ((4, NEW), (6, NONE), (5, NEW), (6, NONE)):
        text = model.read(text, torch.tensor([[word]]))
        memory = model.remember(text, memory, torch.tensor([[referent]]), torch.tensor([[1]]))
    both = torch.tensor([[[FIRST_ENTITY, FIRST_ENTITY + 1]]])
    first, second = model.word_log_probs(text, memory, both, None)[0, 0]
    assert ((first - second).argmax(), (second - first).argmax()) == (4, 5)


@torch.no_grad()
def test_memory_counts_mentions_and_recency_and_outlasts_the_span():
    model, (document,) = small_model("entity_pointer"), small_documents(100)
    mentions = np.array([(0, 1, 7), (3, 3, 8), (5, 7, 7), (20, 20, 9), (99, 99, 8)])
    document = replace(document, mentions=mentions)
    *_, (_, _, scores) = read_windows(model, [document], window=10)
    features = scores.memory.salience(torch.float64)[0, -1, FIRST_ENTITY:]
    # Each entity has its mentions, its tokens, the tokens since its latest and its rank by recency.
    expected = [[2, 5, 91, 1], [1, 1, 95, 2], [1, 1, 78, 0]]
    np.testing.assert_allclose(features[:, :4].expm1(), expected)
    assert scores.memory.owners.shape[2] < 70
    assert score_gold(model, [document], window=10)["p_referent"][99] > 0
