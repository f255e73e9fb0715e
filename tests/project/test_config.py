"""Checking params.yaml, working out each run's settings, and setting a process up."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline import config
from pipeline.config import Params, RunSettings, Section, load_params
from pipeline.training import configure
from pipeline.training.configure import resolve_run, run_text
from tests.helpers import (
    FROM_SCRATCH,
    PAPER_RUNS,
    ROOT,
    cli,
    params_with,
    prepare,
    small_run,
    tiny_project,
    write_params,
)


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("model.hiden", 3, ["model.hiden", "hidden, layers"]),
        ("modle", {}, ["modle", "corpus, mentions"]),
        ("model.hidden", 0, ["model.hidden", "greater than 0"]),
        ("model.hidden", True, ["model.hidden", "integer"]),
        ("train.learning_rate", float("nan"), ["train.learning_rate", "finite"]),
        ("train.device", "gpu", ["train.device", "'auto', 'cpu', 'cuda' or 'mps'"]),
        ("corpus.on_error", "ignore", ["corpus.on_error", "'fail' or 'skip'"]),
        ("model.hidden", 100_000, ["model.hidden", "limit is 16,384"]),
        ("runs.setlm.window", 10**7, ["runs.setlm.window", "limit is 100,000"]),
        ("train.window", 10**7, ["train.window", "limit"]),
        ("train.average_updates", 10**30, ["train.average_updates", "limit"]),
        ("mentions.max_length", 10**6, ["mentions.max_length", "limit"]),
        ("report.resamples", 10**6, ["report.resamples", "limit"]),
        ("seeds", 1, ["seeds", "list"]),
        ("seeds", [1, 1], ["seeds", "only once"]),
        ("runs.yanglm.kind", "yang", ["runs.yanglm.kind", "entitynlm, ", "setlm, "]),
        ("runs.yanglm.gated_update", True, ["runs.yanglm.gated_update", "learning_rate"]),
        ("runs.yanglm.hidden", -1, ["runs.yanglm.hidden", "greater than 0"]),
        ("runs.entitynlm.distance_buckets", 0, ["runs.entitynlm.distance_buckets"]),
        ("runs.extra", {"kind": "rnn", "hidden": 4}, ["runs.extra.epochs is missing"]),
        ("runs.a;b", {"kind": "rnn"}, ["runs.a;b", "letters, digits"]),
    ],
)
def test_a_wrong_setting_names_its_key_and_what_is_valid(tmp_path, key, value, told):
    write_params(tmp_path, {key: value})
    message = cli(tmp_path, "configure", fails=True).stderr
    assert all(part in message for part in told), message
    assert not (tmp_path / "data").exists()


def test_precedence():
    own = {"runs.setlm.dropout": 0.5, "model.dropout": 0.1, "runs.setlm.hidden": 48}
    setlm, yanglm = (resolve_run(params_with(own), name).model for name in ("setlm", "yanglm"))
    assert (setlm.hidden, setlm.dropout, yanglm.dropout) == (48, 0.5, 0.1)
    overridden = resolve_run(params_with(own | {"model.hidden": 9, "train.epochs": 1}), "setlm")
    assert (overridden.model.hidden, overridden.train.epochs) == (9, 1)


ENTITY_RUNS = {"yanglm", "entitynlm", "setlm", "entity_pointer"}
NETWORKS = {"rnn_small", *ENTITY_RUNS}


@pytest.mark.parametrize(
    ("key", "value", "affected"),
    [
        ("train.length_weight", 0.1, {"entitynlm"}),
        ("train.choice_weight", 0.1, ENTITY_RUNS - {"entity_pointer"}),  # it has its own
        ("train.missed_weight", 2.0, ENTITY_RUNS),
        ("model.distance_buckets", 3, {"yanglm", "setlm"}),
        ("mentions.max_length", 3, ENTITY_RUNS),
        ("train.patience", 9, NETWORKS),
        ("model.layers", 2, NETWORKS),
        ("train.softmax_precision", "bfloat16", NETWORKS),
        ("evaluate.resample_below", 0.1, set()),
    ],
)
def test_a_setting_changes_only_the_runs_that_use_it(key, value, affected):
    runs = {"runs": PAPER_RUNS | FROM_SCRATCH, "runs.no_length": PAPER_RUNS["entitynlm"]}
    runs["runs.no_length.predict_length"] = False
    before, after = params_with(runs), params_with(runs | {key: value})

    def moves(run):
        return resolve_run(before, run) != resolve_run(after, run)

    assert set(filter(moves, {"ngram", *NETWORKS})) == affected
    assert moves("no_length") == ("entitynlm" in affected and key != "train.length_weight")


def test_an_optional_setting_is_in_a_runs_file_only_while_it_is_set():
    unset, given = (
        json.loads(run_text(small_run("setlm", {"train.missed_weight": weight})))["train"]
        for weight in (None, 2.0)
    )
    assert given.items() - unset.items() == {("missed_weight", 2.0)}
    assert "missed_weight" not in unset


def test_more_processes_than_gpus_are_refused(tmp_path, monkeypatch):
    prepare(tiny_project(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    tiny_project(tmp_path, {"train.device": "auto", "train.processes": 2})
    assert "PyTorch finds 1" in cli(tmp_path, "configure", fails=True).stderr


@pytest.mark.parametrize("library", [np, torch])
def test_running_out_of_memory_names_the_settings_to_lower(tmp_path, monkeypatch, library):
    monkeypatch.setattr(configure, "resolve_run", lambda *_: library.empty(2**58))
    assert "lower model.hidden" in cli(tiny_project(tmp_path), "configure", fails=True).stderr


WAITING = """
import itertools, os, pathlib, threading, torch
from pipeline.base import waiting
from pipeline.cli import main
stop_spinning, stopped = waiting._stop_spinning, threading.Event()
waiting._seconds_waited = itertools.count().__next__  # as if no core were ever free
waiting._stop_spinning = lambda: (stop_spinning(), stopped.set())[0]
def threads():
    return len(os.listdir("/proc/self/task"))
before = threads()
main(["score", "--help"], standalone_mode=False)
if threading.active_count() > 1:
    stopped.wait()
print("libgomp.so" in pathlib.Path("/proc/self/maps").read_text(), threads() - before)
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="Linux alone tells waiting")
@pytest.mark.parametrize("given", [{}, {"OMP_WAIT_POLICY": "ACTIVE"}])
@pytest.mark.slow
def test_a_command_that_waits_for_a_core_stops_spinning_unless_the_user_decides(given):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    printed = subprocess.check_output(
        [sys.executable, "-c", WAITING], cwd=ROOT, env=inherited | given, text=True
    )
    is_gnu, added = printed.split()[-2:]
    if is_gnu == "False":
        pytest.skip("PyTorch does not use GNU's OpenMP here")
    assert int(added) == (0 if given else os.cpu_count() + 1)  # more threads than CPUs


def test_numbers_are_read_as_dvc_writes_them(tmp_path):
    write_params(tmp_path, {"train.learning_rate": 0.125})
    file = tmp_path / "params.yaml"
    file.write_text(file.read_text().replace("0.125", "1e-05"))
    assert load_params(file).train.learning_rate == 1e-5


def test_only_a_setting_that_older_model_folders_lack_has_a_default_in_code():
    sections = [each for each in vars(config).values() if isinstance(each, type(Section))]
    sections = [each for each in sections if issubclass(each, Section)]
    assert {Params, RunSettings} <= set(sections)
    defaults = {
        name: field.default
        for section in sections
        if not issubclass(section, config.SourcePart)  # an entry that users write from nothing
        for name, field in section.model_fields.items()
        if not field.is_required()
    }
    unset = ("average_updates", "missed_weight", "mentions_digest", "vocabulary_digest", "pieces")
    as_released = {"backbone": "lstm", "backbone_options": {}, "backbones": {}}
    as_released |= {"pretrained": {}, "resolvers": {}, "source": None, "words_digest": None}
    as_released |= {"corpora": [], "test_corpora": {}, "annotations": {}, "corpus_share": 1}
    as_released |= {"corpus": None, "tasks": {}, "limit": None, "resolver": None}
    as_released |= {"widen_heads": False, "softmax_precision": "float32"}
    as_released |= {"mentions_counted_at": "tokens", "same_as": None}
    as_released |= {"quotations": False, "fit_documents": None, "ranking_weight": 0}
    as_released |= {"networks": []}
    assert defaults == dict.fromkeys(unset) | as_released


@pytest.mark.slow
def test_light_commands_and_modules_do_not_load_torch():
    program = """
import sys, pipeline, pipeline.report.plots, pipeline.report.viewer, pipeline.corpus.parse
from pipeline.cli import main
case = "tests/corpus/cases/crlf_bom.conll"
pipeline.read_corpus(case)
for arguments in (["--help"], ["score", "--help"], ["inspect", case]):
    main(arguments, standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
