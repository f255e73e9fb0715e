"""Epochs, early stopping, and resuming from checkpoints."""

import errno
import itertools
import json
import pkgutil
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch

from pipeline.cli import main
from pipeline.inference.gold import score_gold
from pipeline.inference.model_folder import load_model_folder
from pipeline.measures.ratios import paper_metrics
from pipeline.tokens.texts import load_split
from pipeline.training import loop
from tests.helpers import ROOT, cli, prepare, tiny_project
from tests.training.processes import run_apart

SETTINGS = {"train.epochs": 4, "model.hidden": 16, "train.batch_size": 4, "train.window": 16}
SETTINGS["train.average_updates"] = 5  # the average, too, must survive a kill


def train_until_killed(owner, name, nth, how):
    """Send this process a signal just before the nth call of a function, a repeatable point."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
    original = getattr(owner, name)

    def dying(*arguments):
        if next(calls) == nth:
            signal.raise_signal(how)
        return original(*arguments)

    setattr(owner, name, dying)
    main(["train", "entitynlm", "1"])


def project(folder, changes=None):
    return prepare(tiny_project(folder, SETTINGS | (changes or {})))


def copy(folder, target):
    return shutil.copytree(folder, target, dirs_exist_ok=True)


def model_bytes(folder):
    return {path.name: path.read_bytes() for path in (folder / "data/models/entitynlm-1").iterdir()}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return project(tmp_path_factory.mktemp("prepared"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, prepared):
    folder = copy(prepared, tmp_path_factory.mktemp("unbroken"))
    cli(folder, "train", "entitynlm", 1)
    return model_bytes(folder)


@pytest.mark.parametrize(
    ("owner", "function", "nth", "how", "resumes_after"),
    [
        ("pipeline.training.trainer.Trainer", "_apply_gradients", 3, signal.SIGKILL, 0),
        ("pipeline.training.trainer.Trainer", "_apply_gradients", 45, signal.SIGINT, 2),
        ("pathlib.Path", "replace", 2, signal.SIGKILL, 1),  # a checkpoint is written, not in place
        ("pipeline.training.loop", "save_model", 1, signal.SIGKILL, 4),
    ],
)
def test_a_killed_run_resumes_to_the_same_bytes(
    tmp_path, prepared, unbroken, owner, function, nth, how, resumes_after
):
    code = run_apart(copy(prepared, tmp_path), train_until_killed, owner, function, nth, how)
    assert code == -how if how == signal.SIGKILL else code
    assert not (tmp_path / "data/models").exists()
    log = cli(tmp_path, "train", "entitynlm", 1).stderr
    assert log.count("train_ppl") == 4 - resumes_after
    assert model_bytes(tmp_path) == unbroken
    assert not list((tmp_path / ".checkpoints").iterdir())


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory, prepared):
    """The disk filled up at the third checkpoint."""
    folder = copy(prepared, tmp_path_factory.mktemp("interrupted"))
    write_bytes, calls = Path.write_bytes, []

    def half_written(path, data):
        calls.append(path)
        if len(calls) == 3:
            write_bytes(path, data[: len(data) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        assert "No space left" in cli(folder, "train", "entitynlm", 1, fails=True).stderr
    return folder


def test_a_full_disk_loses_one_epoch(tmp_path, interrupted, unbroken):
    copy(interrupted, tmp_path)
    assert "resumes after epoch 2" in cli(tmp_path, "train", "entitynlm", 1).stderr
    assert model_bytes(tmp_path) == unbroken


@pytest.mark.parametrize("change", ["setting", "data", "code", "damage"])
def test_a_checkpoint_serves_only_the_run_that_wrote_it(tmp_path, interrupted, monkeypatch, change):
    copy(interrupted, tmp_path)
    if change == "setting":
        project(tmp_path, {"train.clip_norm": 0.4})
    elif change == "data":
        project(tmp_path, {"vocab.lowercase": False})
    elif change == "code":
        monkeypatch.setattr(loop, "training_files", lambda _: [ROOT / "tests/helpers.py"])
    else:
        next((tmp_path / ".checkpoints").rglob("*.safetensors")).write_bytes(b"damaged")
    assert cli(tmp_path, "train", "entitynlm", 1).stderr.count("train_ppl") == 4


def test_a_plain_models_folder_does_not_depend_on_the_mention_rules(tmp_path):
    folders = []
    for rules in ({}, {"mentions.drop_singletons": False, "mentions.max_length": 2}):
        cli(project(tmp_path, rules | {"train.epochs": 1}), "train", "rnn_small", 1)
        folders.append([p.read_bytes() for p in sorted(tmp_path.glob("data/models/*/*"))])
    assert folders[0] == folders[1]


def test_a_diverging_run_stops_and_names_the_learning_rate(tmp_path):
    project(tmp_path, {"train.learning_rate": 1e30})
    assert "train.learning_rate (1e+30)" in cli(tmp_path, "train", "yanglm", 1, fails=True).stderr
    assert not (tmp_path / "data/models").exists()


def test_the_best_epoch_is_kept_and_patience_ends_the_run(tmp_path):
    project(tmp_path, {"train.epochs": 60, "train.patience": 2, "train.learning_rate": 0.1})
    cli(tmp_path, "train", "setlm", 1)
    folder = tmp_path / "data/models/setlm-1"
    history = pd.read_csv(folder / "history.csv")
    best = json.loads((folder / "model.json").read_text())["best_epoch"]
    assert best == history["dev_ppl"].idxmin() + 1 == len(history) - 2
    trained = load_model_folder(folder, torch.device("cpu"))
    rows = score_gold(
        trained.model, load_split(tmp_path / "data/corpus", "dev", trained.vocabulary)
    )
    assert paper_metrics(rows)["ppl_all"].value() == pytest.approx(history["dev_ppl"].min())
