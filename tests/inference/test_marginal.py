from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.inference.gold import SumsOutItself, score_gold
from pipeline.inference.marginal import (
    FilterSettings,
    draw,
    score_marginal,
    score_runs,
)
from pipeline.tokens.encoding import NEW, NONE
from tests.helpers import (
    ENTITY_MODELS,
    ENTITY_SETUPS,
    ENTITY_VARIANTS,
    MODELS,
    crossed,
    documents_for,
    small_documents,
    small_model,
)

# An exact marginal has no variance to test.
estimated_models = pytest.mark.parametrize(
    "name", [name for name in ENTITY_MODELS if not isinstance(small_model(name), SumsOutItself)]
)


@torch.no_grad()
def exact_probability(model, words, state=None):
    """p(words), summed over every sequence of decisions."""
    if not words:
        return 1.0
    text, memory = state or model.start(1, 1)
    decisions, word = model.next_referent(text, memory), torch.tensor([words[0]])
    outcomes = [(NONE, 1, decisions.log_no.item())]
    for referent in range(NEW, memory.known.item()):
        lengths = model.length_log_probs(text, memory, torch.tensor([[referent]]))[0, 0]
        chosen = (decisions.log_yes + decisions.referent[..., referent]).item()
        outcomes += [(referent, k + 1, chosen + log_p) for k, log_p in enumerate(lengths.tolist())]
    total, after = 0.0, model.read(text, word[:, None])
    for referent, length, log_p in outcomes:
        if log_p > -np.inf:
            referent, length = torch.tensor([[referent]]), torch.tensor([[length]])
            log_p += model.word_log_probs(text, memory, referent[..., None], word).item()
            remembered = model.remember(after, memory, referent, length)
            total += np.exp(log_p) * exact_probability(model, words[1:], (after, remembered))
    return total


@pytest.mark.parametrize("name", crossed(*ENTITY_MODELS, *ENTITY_VARIANTS, *ENTITY_SETUPS))
def test_many_particles_reach_the_exact_next_word_probabilities(name):
    model = small_model(name)
    document = replace(documents_for(model, 5)[0], tokens=np.array([4, 3, 5, 3, 5]))
    document = replace(document, mentions=np.array([[1, 2, 0]]))
    words = document.tokens.tolist()
    exact = -np.diff(np.log([exact_probability(model, words[:size]) for size in range(6)]))
    exact = np.add.reduceat(exact, document.word_starts())
    losses = score_marginal(model, [document], FilterSettings(20_000, 0.9, 1))["nll_marginal"]
    np.testing.assert_allclose(losses, exact, atol=0.01)
    assert score_gold(model, [document])["nll_joint"].sum() > exact.sum()


@estimated_models
@pytest.mark.parametrize(("particles", "resample_below"), [(1, 0.5), (3, 1.0)])
def test_the_estimate_of_p_words_is_unbiased(name, particles, resample_below):
    model, (document,) = small_model(name), small_documents(4)
    runs = [FilterSettings(particles, resample_below, seed) for seed in range(1200 // particles)]
    estimates = [
        np.exp(-each["nll_marginal"].sum()) for each in score_runs(model, [document], runs)
    ]
    ratios = np.array(estimates) / exact_probability(model, document.tokens.tolist())
    standard_error = ratios.std() / len(ratios) ** 0.5
    assert 0 < standard_error < 0.05  # else the next line could not fail
    assert abs(ratios.mean() - 1) < 3.5 * standard_error


@pytest.mark.parametrize("name", MODELS)
def test_a_score_depends_on_neither_later_text_nor_other_documents_nor_labels(name):
    model, documents, settings = (
        small_model(name),
        small_documents(50, 70, 9),
        FilterSettings(6, 0.5, 3),
    )
    together = score_marginal(model, documents, settings)
    prefix = replace(
        documents[0], number=9, tokens=documents[0].tokens[:30], mentions=documents[2].mentions
    )
    for column, values in score_marginal(model, [prefix], settings).items():
        np.testing.assert_allclose(values, together[column][:30], rtol=1e-6)


def test_for_a_plain_model_it_equals_gold():
    model, documents = small_model("rnn_small"), small_documents(20, 8)
    rows = score_marginal(model, documents, FilterSettings(4, 0.5, 1))
    np.testing.assert_allclose(
        rows["nll_marginal"], score_gold(model, documents)["nll_gold"], rtol=1e-6
    )
    np.testing.assert_allclose(rows["effective_particles"], 4)


def test_a_draw_is_never_impossible():
    log_probs = torch.tensor([0, 0.3, 0, 0.7, 0]).log()
    uniforms = torch.tensor([0, 0.29, 0.31, 1 - 1e-12], dtype=torch.float64)
    assert draw(log_probs, uniforms).tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize("name", ENTITY_MODELS)
def test_runs_in_one_pass_equal_the_same_runs_one_by_one(name):
    model = small_model(name)
    documents = small_documents(40, 9, 25)
    runs = [FilterSettings(*each) for each in ((4, 0.9, 1), (7, 0.5, 2), (1, 0.5, 1), (7, 1, 3))]
    for settings, together in zip(runs, score_runs(model, documents, runs), strict=True):
        for column, values in score_marginal(model, documents, settings).items():
            np.testing.assert_allclose(together[column], values, rtol=1e-5, err_msg=column)


@estimated_models
@torch.no_grad()
def test_the_mixture_of_word_distributions_is_right_across_lanes_and_blocks(name, monkeypatch):
    monkeypatch.setattr("pipeline.kernels.softmax._CPU_BLOCK_LOGITS", 1)
    monkeypatch.setattr("pipeline.kernels.softmax._CPU_LEAST_ROWS", 2)
    model, words = small_model(name), torch.tensor([4, 3, 5])
    text, memory = model.start(3, 4)
    text, labels = model.read(text, words[:, None]), torch.tensor([[NEW, NONE, NEW, NONE]] * 3)
    memory = model.remember(text, memory, labels, torch.ones_like(labels))
    either = torch.stack([torch.full_like(labels, NONE), memory.known - 1], dim=2)
    weights = torch.rand(3, 3, 2, generator=torch.Generator().manual_seed(1)).double()

    found, mixture = model.word_log_probs_and_mixture(text, memory, either, words, weights)
    each = model.word_log_probs(text, memory, either, None)[:, :3].exp()
    torch.testing.assert_close(found, model.word_log_probs(text, memory, either, words))
    torch.testing.assert_close(mixture, (weights[..., None] * each).sum((1, 2)))
