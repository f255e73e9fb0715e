"""The updates: their loss, their gradients, and sharing them among processes."""

import copy
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from pipeline.bench.training import measure_run
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import FilterSettings, score_marginal
from pipeline.inference.model_folder import load_model_folder
from pipeline.training.process_group import ProcessGroup, join_group
from pipeline.training.trainer import Trainer
from tests.helpers import (
    MODELS,
    NO_NOISE,
    ROOT,
    cli,
    prepare,
    small_documents,
    small_model,
    small_run,
    tiny_project,
)
from tests.training.processes import run_on_nodes

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize(("clip_norm", "decay"), [(0.05, 0.0), (1000.0, 0.0), (0.05, 0.5)])
def test_updates_equal_those_of_stock_clipping_and_adam(clip_norm, decay):
    changes = {"train.window": 8, "train.clip_norm": clip_norm, "train.weight_decay": decay}
    changes |= NO_NOISE
    ours, settings = small_model("yanglm", changes).float(), small_run("yanglm", changes).train
    stock, documents = copy.deepcopy(ours), small_documents(40, 30)
    assert len(list(Trainer(ours, settings, ProcessGroup(0, 1, CPU)).updates(documents))) == 5
    optimizer = torch.optim.AdamW(stock.parameters(), settings.learning_rate, weight_decay=decay)
    for _ in Trainer(stock, settings, ProcessGroup(0, 1, CPU)).gradients(documents):
        torch.nn.utils.clip_grad_norm_(stock.parameters(), clip_norm)
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())


def test_the_average_is_a_mean_at_first_and_then_moves_and_leaves_training_alone():
    changes = NO_NOISE | {"train.window": 8, "train.average_updates": 3}
    model, settings = small_model("rnn_small", changes), small_run("rnn_small", changes).train
    trainer, seen = Trainer(model, settings, ProcessGroup(0, 1, CPU)), []
    for _ in trainer.updates(small_documents(32)):
        seen.append(model.output.bias.detach().clone())
    with trainer.averaged():
        torch.testing.assert_close(model.output.bias, sum(seen[:3]) / 3 * 2 / 3 + seen[3] / 3)
    assert torch.equal(model.output.bias, seen[3])


@pytest.mark.parametrize(("bias", "like_yes_weight"), [(-30, 6.0), (30, 1.0)])
def test_the_missed_weight_counts_only_where_the_model_says_no(bias, like_yes_weight):
    gradients = []
    for weight in ({"train.missed_weight": 6.0}, {"train.yes_weight": like_yes_weight}):
        model = small_model("yanglm", NO_NOISE)
        model.mention_from_state.bias.data.fill_(bias)
        trainer = Trainer(model, small_run("yanglm", weight).train, ProcessGroup(0, 1, CPU))
        next(trainer.gradients(small_documents(40)))
        gradients.append(model.mention_from_state.bias.grad)
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


@pytest.mark.parametrize("run", ["setlm", "entity_pointer"])
def test_bfloat16_rounds_the_gradients_a_little_and_leaves_scoring_exact(run):
    gradients, scores = [], []
    for precision in ("float32", "bfloat16"):
        model = small_model(run, NO_NOISE)
        settings = small_run(run, {"train.softmax_precision": precision}).train
        next(Trainer(model, settings, ProcessGroup(0, 1, CPU)).gradients(small_documents(40)))
        gradients.append(
            torch.cat([model.output.bias.grad, model.backbone.embedding.weight.grad.flatten()])
        )
        features = model.output.weight.detach()[:1]
        scores.append(model.eval().output.target_log_probs(features, torch.tensor([3])))
    exact, rough = gradients
    assert 0 < (rough - exact).norm() < 0.02 * exact.norm()
    assert torch.equal(*scores)


def gradients_of_each_step(group):
    """Three lanes for two members, and a last document that leaves one of them idle."""
    changes = NO_NOISE | {"train.window": 8, "train.batch_size": 3}
    model = small_model("entitynlm", changes)
    trainer = Trainer(model, small_run("entitynlm", changes).train, group)
    return {
        f"{step}/{name}": parameter.grad.clone()
        if parameter.grad is not None
        else torch.zeros_like(parameter)
        for step, _ in enumerate(trainer.gradients(small_documents(20, 5, 31, 11, 50)))
        for name, parameter in model.named_parameters()
    }


def save_gradients():
    with join_group(CPU) as group:
        save_file(gradients_of_each_step(group), f"{group.rank}.safetensors")


def test_two_nodes_give_the_gradients_of_one_process(tmp_path):
    run_on_nodes([tmp_path, tmp_path], save_gradients)
    expected = gradients_of_each_step(ProcessGroup(0, 1, CPU))
    for rank in range(2):
        torch.testing.assert_close(load_file(tmp_path / f"{rank}.safetensors"), expected)


def history(folder):
    return pd.read_csv(folder / "data/models/setlm-1/history.csv")[["train_ppl", "dev_ppl"]]


@pytest.mark.slow
def test_teams_train_the_same_model_and_only_the_leader_writes(tmp_path, monkeypatch):
    changes = NO_NOISE | {"train.batch_size": 3}
    alone = prepare(tiny_project(tmp_path / "alone", changes))
    leader, follower = (shutil.copytree(alone, tmp_path / name) for name in ("leader", "follower"))
    cli(alone, "train", "setlm", 1)
    run_on_nodes([leader, follower], cli, ".", "train", "setlm", 1)
    np.testing.assert_allclose(history(leader), history(alone), rtol=1e-3)
    assert not (follower / "data/models").exists()
    assert not (follower / ".checkpoints").exists()

    local = prepare(tiny_project(tmp_path / "local", changes | {"train.processes": 2}))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    cli(local, "train", "setlm", 1)  # through torchrun itself
    assert history(local).equals(history(leader))


def test_the_benchmark_reports_each_figure():
    figures = measure_run(small_run("setlm"), 20, rounds=1, seconds=0)
    assert {
        "tokens_per_second",
        "share_of_limit",
        "vs_stock",
        "vs_per_token",
        "peak_memory_mb",
    } <= set(figures)


@needs_cuda
@pytest.mark.parametrize("name", MODELS)
def test_cuda_gives_the_scores_of_the_cpu(name):
    model, documents = small_model(name), small_documents(50, 21)
    results = [
        score_gold(model.to(device), documents)
        | score_marginal(model, documents, FilterSettings(8, 0.5, 1))
        for device in ("cpu", "cuda")
    ]
    for column in ("nll_gold", "nll_joint", "nll_marginal"):
        np.testing.assert_allclose(results[0][column], results[1][column], rtol=1e-5)


@needs_cuda
@pytest.mark.parametrize(("trained_on", "loaded_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_moves_between_devices(tmp_path, trained_on, loaded_on):
    cli(prepare(tiny_project(tmp_path, {"train.device": trained_on})), "train", "entitynlm", 1)
    trained = load_model_folder(tmp_path / "data/models/entitynlm-1", torch.device(loaded_on))
    assert trained.model.device.type == loaded_on
    assert np.isfinite(score_gold(trained.model, small_documents(20))["nll_joint"]).all()
