"""Each compiled kernel against its equivalent in torch."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from pipeline import kernels
from pipeline.base.errors import UserError
from pipeline.inference import compiled_filter, marginal
from pipeline.inference.expectations import expectations
from pipeline.inference.gold import read_windows
from pipeline.inference.marginal import FilterSettings, filtered
from pipeline.kernels import softmax
from tests.helpers import ROOT, documents_for, small_model

PAPERS = ["yanglm", "setlm", "entitynlm"]
OPTIONS = [
    *((name, {}) for name in PAPERS),
    *((f"{name}-lstm-pieces", {}) for name in PAPERS),
    ("yanglm-transformer-words", {}),
    ("yanglm", {"runs.yanglm.stored_state": "after"}),
    ("setlm", {"runs.setlm.stored_state": "after"}),
    ("yanglm", {"model.distance_buckets": 4}),
    ("setlm", {"model.distance_buckets": 4}),
    ("entitynlm", {"runs.entitynlm.raw_distance": False}),
    ("entitynlm", {"runs.entitynlm.predict_length": False}),
    ("entitynlm", {"runs.entitynlm.gated_update": False}),
    ("entitynlm", {"runs.entitynlm.entity_outside_mentions": False}),
]


@pytest.fixture
def both_ways(monkeypatch):
    """Return a function that gives the results of `compute()` with the kernels, and without."""

    def run(compute):
        monkeypatch.delenv("ENTITYLM_KERNELS", raising=False)
        compiled = compute()
        monkeypatch.setenv("ENTITYLM_KERNELS", "torch")
        return compiled, compute()

    return run


@pytest.fixture
def compiled_tokens(monkeypatch):
    """Return a list that gains the length of each document that the compiled filter reads."""
    lengths, read = [], compiled_filter.CompiledFilter.read

    def counted(self, tokens, *rest):
        lengths.append(len(tokens))
        return read(self, tokens, *rest)

    monkeypatch.setattr(compiled_filter.CompiledFilter, "read", counted)
    return lengths


def model_for(name, changes=None, hidden=16):
    """Return a small model that the kernels take: in float32, with a multiple of 16 units."""
    return small_model(name, {"model.hidden": hidden} | (changes or {})).float()


@pytest.mark.parametrize("scale", [0.1, 3, 100])
@pytest.mark.parametrize("seed", range(4))
def test_the_softmax_and_its_gradients_hold_for_any_size_and_extreme_logits(seed, scale):
    torch.manual_seed(seed)
    rows, words, size = (int(torch.randint(1, most, ())) for most in (200, 300, 5))
    operands = [scale * torch.randn(rows, 16 * size), torch.randn(words, 16 * size) / 4]
    operands = [operand.requires_grad_() for operand in (*operands, scale * torch.randn(words))]
    targets, mask = torch.randint(words, (rows,)), torch.rand(rows) < 0.9

    loss = softmax.summed_nll(*operands, targets, mask)
    log_probs = softmax.log_probs(*operands, targets)
    logits = torch.nn.functional.linear(*(operand.double() for operand in operands))
    nll = torch.nn.functional.cross_entropy(logits, targets, reduction="none").float()
    ours = loss, log_probs, *torch.autograd.grad(loss, operands)
    exact = nll[mask].sum(), -nll, *torch.autograd.grad(nll[mask].sum(), operands)
    for compiled, expected in zip(ours, exact, strict=True):
        torch.testing.assert_close(
            compiled, expected, rtol=1e-4, atol=2e-4 * expected.abs().max().item()
        )


@pytest.mark.parametrize("word", [-1, 7])
def test_a_word_outside_the_vocabulary_is_refused_before_the_kernel(word):
    operands = torch.ones(1, 16), torch.ones(7, 16, requires_grad=True), torch.ones(7)
    with pytest.raises(IndexError):
        softmax.summed_nll(*operands, torch.tensor([word]), torch.tensor([True]))
    model = model_for("setlm")
    (document,) = documents_for(model, 5)
    document.tokens[2] = word if word < 0 else model.vocabulary_size
    with pytest.raises(IndexError):
        filtered(model, [document], [FilterSettings(2, 0.5, 1)])


@pytest.mark.parametrize(("name", "changes"), [("rnn_small", {}), *OPTIONS])
def test_a_models_losses_and_gradients_are_those_of_torch(both_ways, name, changes):
    model = model_for(name, changes, hidden=32)
    documents = documents_for(model, 40, 7, 33, 21)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]

    def compute():
        loss = 0
        for _, window, scores in read_windows(model, documents, lanes=3, window=16):
            loss += model.word_loss(scores, window)
            if gold := scores.decisions:
                loss += (gold.mention_nll + 2 * gold.choice_nll + gold.length_nll).sum()
        return loss, *torch.autograd.grad(loss, trained)

    for compiled, expected in zip(*both_ways(compute), strict=True):
        torch.testing.assert_close(
            compiled, expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item() + 1e-5
        )


@pytest.mark.parametrize(("name", "changes"), OPTIONS)
def test_the_compiled_filter_draws_what_the_torch_one_does(
    both_ways, compiled_tokens, name, changes
):
    model = model_for(name, changes)
    documents = documents_for(model, 140, 1, 20)
    runs = FilterSettings(5, 0.8, 3).repeated(2)
    compiled, expected = both_ways(lambda: expectations(model, documents, runs, 3, int))
    assert compiled_tokens[-3:] == [140, 1, 20]
    assert compiled.keys() == expected.keys()
    for column in expected:
        np.testing.assert_allclose(compiled[column], expected[column], 1e-3, 1e-4, err_msg=column)


@pytest.mark.parametrize("scale", [1, 20])
def test_runs_of_unequal_size_and_entities_with_extreme_logits(both_ways, compiled_tokens, scale):
    model = model_for("entitynlm")
    model.entity_to_word.weight.data *= scale
    documents, runs = documents_for(model, 30), [FilterSettings(n, 0.5, n) for n in (70, 1, 4)]
    compiled, expected = both_ways(lambda: filtered(model, documents, runs))
    assert compiled_tokens[-1] == 30
    for column in expected:
        np.testing.assert_allclose(compiled[column], expected[column], 1e-3, 1e-3, err_msg=column)


def test_an_edit_to_a_models_equations_reaches_the_filter(both_ways, monkeypatch):
    model = model_for("setlm")
    monkeypatch.setattr(type(model), "word_features", lambda _, h, e, is_none: h + e)
    documents = documents_for(model, 30)
    with_kernels, expected = both_ways(
        lambda: filtered(model, documents, [FilterSettings(4, 0.5, 1)])
    )
    np.testing.assert_allclose(with_kernels["nll_marginal"], expected["nll_marginal"], 1e-4)


@pytest.mark.parametrize("kind", PAPERS)
def test_the_filter_was_written_for_the_models_as_they_stand(kind):
    advice = "Give the compiled filter the same edit, and then record the new digest."
    assert marginal.equations_digest(kind) == marginal.COMPILED_EQUATIONS[kind], advice


def test_an_edit_that_acts_only_late_in_a_text_turns_the_compiled_filter_off(
    compiled_tokens, monkeypatch, tmp_path
):
    memory = shutil.copytree(ROOT / "pipeline/models", tmp_path / "models") / "core/memory.py"
    memory.write_text(memory.read_text().replace(".clamp_min(1)", ".clamp(1, 500)"))
    monkeypatch.setattr(marginal, "PACKAGE", tmp_path)
    model = model_for("entitynlm")
    filtered(model, documents_for(model, 5), [FilterSettings(4, 0.5, 1)])
    assert not compiled_tokens


def test_a_misspelt_switch_is_refused(monkeypatch):
    monkeypatch.setenv("ENTITYLM_KERNELS", "off")
    with pytest.raises(UserError, match="ENTITYLM_KERNELS"):
        kernels.are_on()


@pytest.mark.slow
def test_an_edit_to_any_source_moves_the_cache_and_none_has_to_be_writable(tmp_path):
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")

    def python(code, **extra):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)} | extra
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    folder = "from pipeline.kernels.compiled.jit import cache_folder; print(cache_folder())"
    before = python(folder)
    with (tmp_path / "pipeline/kernels/compiled/vectors.py").open("a") as source:
        source.write("# edited\n")
    assert python(folder) != before

    (tmp_path / "a-file").touch()
    loss = (
        "from torch import ones, tensor; from pipeline.kernels.softmax import summed_nll;"
        "weight = ones(4, 16, requires_grad=True);"  # without a gradient, no kernel is called
        "print(summed_nll(ones(1, 16), weight, ones(4), tensor([0]), tensor([True])).item())"
    )
    printed = python(loss, NUMBA_CACHE_DIR=str(tmp_path / "a-file"))
    assert float(printed) == pytest.approx(np.log(4), abs=1e-5)


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again(tmp_path):
    program = (
        "from torch import ones, tensor; from pipeline.kernels.softmax import summed_nll;"
        "weight = ones(16, 16, requires_grad=True);"
        "print(summed_nll(ones(1, 16), weight, ones(16), tensor([0]), tensor([True])).item())"
    )

    def loss():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", program]
        return float(subprocess.check_output(command, cwd=ROOT, env=environment))

    def edit_times():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    assert loss() == pytest.approx(np.log(16), abs=1e-5)
    damages = {
        "*.nbi": lambda whole: b"",
        "*.nbc": lambda whole: whole[:400] + b"\xcc" * 2000 + whole[2400:],  # it still unpickles
    }
    for pattern, damage in damages.items():
        for path in tmp_path.rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        damaged = edit_times()
        assert loss() == pytest.approx(np.log(16), abs=1e-5)
        assert edit_times() != damaged
    mended = edit_times()
    loss()
    assert edit_times() == mended
