"""The softmax layers against torch's own, and the size of the entity memory."""

from dataclasses import is_dataclass

import pytest
import torch
from torch.nn import functional

from pipeline.kernels import onednn
from pipeline.models.core import class_softmax, softmax
from tests.helpers import ENTITY_MODELS, small_model


@pytest.mark.parametrize("by_onednn", [onednn.HAS_ONEDNN, False])
@pytest.mark.parametrize(("rows", "vocabulary", "size"), [(1, 5, 1), (37, 101, 13), (350, 9001, 6)])
def test_the_blocked_loss_has_the_value_and_gradients_of_the_stock_one(
    monkeypatch, by_onednn, rows, vocabulary, size
):
    monkeypatch.setattr(onednn, "HAS_ONEDNN", by_onednn)
    torch.manual_seed(0)
    layer = softmax.WordSoftmax(size, vocabulary)
    features = torch.randn(2, rows, size, requires_grad=True)
    targets, mask = torch.randint(vocabulary, (2, rows)), torch.rand(2, rows) < 0.8
    inputs = (features, layer.weight, layer.bias)

    ours = layer.loss(features, targets, mask) / 7
    stock = functional.cross_entropy(layer(features)[mask], targets[mask], reduction="sum") / 7
    torch.testing.assert_close(ours, stock)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(stock, inputs)
    )
    flat = features.flatten(0, 1)
    torch.testing.assert_close(layer.log_probs(flat, None), layer(flat).log_softmax(1))


@pytest.mark.parametrize("most_gathered", [0, 1000])
def test_the_class_factored_loss_is_that_of_a_class_and_a_word_in_it(monkeypatch, most_gathered):
    monkeypatch.setattr(class_softmax, "_MOST_GATHERED", most_gathered)
    torch.manual_seed(0)
    layer, features = class_softmax.ClassFactoredSoftmax(5, 11, 3), torch.randn(11, 5)
    classes, scores = layer.to_class(features).log_softmax(1), layer(features)
    within = torch.cat([part.log_softmax(1) for part in scores.split([4, 4, 3], dim=1)], dim=1)
    words = torch.arange(11)
    expected = -(classes[words, words // 4] + within.diagonal())[1:].sum()
    ours, weights = layer.loss(features, words, words > 0), list(layer.parameters())
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (ours, expected)))


@pytest.mark.parametrize("name", ENTITY_MODELS)
@torch.no_grad()
def test_memory_grows_with_the_entities_and_not_with_the_text(name):
    model = small_model(name)
    text, memory = model.start(1, 1)
    sizes = []
    for step in range(300):
        referent = torch.tensor([[1 if step < 3 else 2 + step % 3]])
        text = model.read(text, torch.tensor([[5]]))
        memory = model.remember(text, memory, referent, torch.ones_like(referent))
        tokens_kept = step + 1 if name.startswith("long_") else 0  # one id each, by design
        sizes.append(numbers_in(text) + numbers_in(memory) - tokens_kept)
    assert 0 < max(sizes[200:]) <= max(sizes[100:200])


def numbers_in(value):
    """Return how many numbers the tensors in `value` hold, through dataclasses and tuples."""
    if isinstance(value, torch.Tensor):
        return value.numel()
    if is_dataclass(value):
        return sum(map(numbers_in, vars(value).values()))
    if type(value) is tuple:
        return sum(map(numbers_in, value))
    return 0


def test_a_frozen_softmax_still_passes_gradients_to_its_features():
    torch.manual_seed(0)
    layer = softmax.WordSoftmax(4, 9).requires_grad_(False)
    features, targets = torch.randn(1, 6, 4, requires_grad=True), torch.arange(6)[None]
    ours = layer.loss(features, targets, targets >= 0)
    stock = functional.cross_entropy(layer(features)[0], targets[0], reduction="sum")
    torch.testing.assert_close(*(torch.autograd.grad(loss, features) for loss in (ours, stock)))
