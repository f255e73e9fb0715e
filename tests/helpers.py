"""Small projects, models and documents that many tests need."""

import copy
import os
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from ruamel.yaml import YAML

from pipeline.backbones.core.base import backbones
from pipeline.base.validation import read_yaml, validate
from pipeline.bench.training import random_document
from pipeline.cli import main
from pipeline.config import Params
from pipeline.models._copying import CopyingModel
from pipeline.models.core.kinds import build_model, model_class
from pipeline.project.template import more_runs
from pipeline.tokens.tokeniser import TokenRoles
from pipeline.tokens.words import WHOLE_WORDS
from pipeline.training.configure import resolve_run

ROOT = Path(__file__).parents[1]
_PARAMS = read_yaml(ROOT / "params.yaml")
# Tests download nothing, whatever a user has added.
RUNS = {name: entry for name, entry in _PARAMS["runs"].items() if "network" not in entry}
_PARAMS |= {"runs": RUNS, "pretrained": {}, "resolvers": {}}
_PARAMS |= {"corpora": {}, "test_corpora": {}, "annotations": {}, "tasks": {}}
_PARAMS["vocab"]["corpus"] = None
PAPER_RUNS = read_yaml(ROOT / "tests/released/e386e7e/params.yaml")["runs"]
FROM_SCRATCH = {name: entry for name, entry in more_runs().items() if "network" not in entry}
ALL_RUNS = RUNS | FROM_SCRATCH | RUNS  # those on a pretrained backbone have tests of their own
# One run of each kind, so that a new model is tested as soon as params.yaml has it.
MODELS = list({entry["kind"]: name for name, entry in reversed(ALL_RUNS.items())}.values())[::-1]
ENTITY_MODELS = [name for name in MODELS if model_class(ALL_RUNS[name]["kind"]).has_entities]
# The options that change a model. Each goes through the common tests under its own name.
_VARIANTS = {
    "tied": ("yanglm", {"model.tie_embeddings": True}),
    "layers": ("entitynlm", {"model.layers": 2}),
    "input_dropout": ("rnn_small", {"model.input_dropout": 0.3}),
    "classes": ("entitynlm", {"model.word_classes": 3}),
    "tied_classes": ("rnn_small", {"model.word_classes": 4, "model.tie_embeddings": True}),
    "yanglm_distance": ("yanglm", {"model.distance_buckets": 4}),
    "setlm_distance": ("setlm", {"model.distance_buckets": 4}),
    "yanglm_after": ("yanglm", {"runs.yanglm.stored_state": "after"}),
    "setlm_after": ("setlm", {"runs.setlm.stored_state": "after"}),
    "one_choice": ("entitynlm", {"runs.entitynlm.choose_at_every_word": False}),
    "no_distance": (
        "entitynlm",
        {"runs.entitynlm.raw_distance": False, "runs.entitynlm.distance_buckets": None},
    ),
    "distance_buckets": ("entitynlm", {"runs.entitynlm.raw_distance": False}),
    "no_length": ("entitynlm", {"runs.entitynlm.predict_length": False}),
    "no_gate": ("entitynlm", {"runs.entitynlm.gated_update": False}),
    "no_entity_outside": ("entitynlm", {"runs.entitynlm.entity_outside_mentions": False}),
}
VARIANTS = {name: variant for name, variant in _VARIANTS.items() if variant[0] in RUNS}
ENTITY_VARIANTS = [name for name, (run, _) in VARIANTS.items() if run in ENTITY_MODELS]
NO_NOISE = {"model.dropout": 0.0, "model.input_dropout": 0.0}
if "entitynlm" in RUNS:
    NO_NOISE["runs.entitynlm.new_entity_noise"] = 0.0
VOCABULARY_SIZE, HIDDEN, LONGEST, SPAN = 11, 12, 3, 17
# As in real pieces, one token starts a document and ends a sentence. 3, 6 and 8 end no word.
PIECES = TokenRoles(2, 2, None, np.isin(np.arange(VOCABULARY_SIZE), [3, 6, 8]))
_SMALL_BACKBONE = {"heads": 2, "attention_span": 7}


def _setups():
    """Each kind on each other backbone, and with pieces on every one."""
    for name, backbone, pieces in product(MODELS, backbones(), (None, 300)):
        if backbone == "pretrained":
            continue
        if backbone != "lstm" and model_class(ALL_RUNS[name]["kind"]).is_counted:
            continue
        changes = {"backbone": backbone, "pieces": pieces}
        if backbone != "lstm":
            options = _PARAMS.get("backbones", {}).get(backbone, {})
            changes |= {"layers": 2} | {k: _SMALL_BACKBONE.get(k, v) for k, v in options.items()}
        if pieces or backbone != "lstm":
            label = f"{name}-{backbone}-{'pieces' if pieces else 'words'}"
            yield label, (name, {f"runs.{name}.{key}": value for key, value in changes.items()})


SETUPS = dict(_setups())
ENTITY_SETUPS = [name for name, (run, _) in SETUPS.items() if run in ENTITY_MODELS]
_MIXED = "yanglm_after", "classes", "entitynlm-lstm-pieces", "entity_pointer-transformer-pieces"


def crossed(*names):
    """For `parametrize`. Each kind and a few mixed setups are quick, and the full cross is slow."""
    return [
        name if name in (*MODELS, *_MIXED) else pytest.param(name, marks=pytest.mark.slow)
        for name in names
    ]


TINY_STORIES = """
name: Tiny stories
credit: Generated.
stories: {seed: 1, train: 24, dev: 4, test: 4, names: 8, characters: 3, sentences: 8}
"""
QUICK = {
    "seeds": [1],
    "train.epochs": 2,
    "train.device": "cpu",
    "evaluate.device": "cpu",
    "evaluate.particles": 8,
    "evaluate.fewer_particles": [1],
    "evaluate.filter_seeds": [1, 2],
    "generation.passages": 6,
    "generation.min_words": 8,
    "generation.max_words": 20,
    "generation.length": 5,
    "report.resamples": 100,
}


def changed(values, changes):
    """A copy of `values` with `changes`, whose keys are dotted as for `-S`."""
    values = copy.deepcopy(values)
    for key, value in changes.items():
        *sections, last = key.split(".")
        place = values
        for section in sections:
            place = place[section]
        place[last] = copy.deepcopy(value)
    return values


def param_values(changes=None):
    """params.yaml with `changes`, and without the overrides that an experiment may have left."""
    return changed(
        _PARAMS, {"model.hidden": None, "train.epochs": None, "seeds": [1]} | (changes or {})
    )


def write_yaml(path, values):
    YAML().dump(values, path)


def params_with(changes=None):
    return validate(Params, param_values(changes), "params.yaml")


def write_params(folder, changes=None):
    write_yaml(folder / "params.yaml", param_values(changes))


def tiny_project(folder, changes=None):
    """A folder in which the stage commands run on a few stories."""
    folder.mkdir(exist_ok=True)
    (folder / "tiny.yaml").write_text(TINY_STORIES)
    write_params(folder, {"corpus.source": "tiny.yaml", **QUICK, **(changes or {})})
    return folder


def cli(folder, *arguments, fails=False):
    """Run a command in this process. A traceback always fails the test."""
    with chdir(folder):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def prepare(folder):
    params = read_yaml(folder / "params.yaml")
    cli(folder, "fetch")
    cli(folder, "parse")
    for corpus in params.get("corpora", ()):
        cli(folder, "parse-more", corpus)
    cli(folder, "vocab")
    for network in params.get("pretrained", ()):
        cli(folder, "states", network)
    cli(folder, "configure")
    return folder


def run_all_stages(folder, last=("continuations", "tables", "plots", "viewer", "page")):
    prepare(folder)
    params = read_yaml(folder / "params.yaml")
    for stage in ("train", "evaluate"):
        for run in params["runs"]:
            for seed in params["seeds"]:
                cli(folder, stage, run, seed)
    for stage in last:
        cli(folder, stage)
    return folder


def environment(**extra):
    """For a subprocess: this interpreter's `python` and `dvc` come first."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **extra}


def shell(folder, *command, fails=False, **extra):
    result = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=environment(**extra),
        capture_output=True,
        text=True,
    )
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    return result


def _small_entry(entry):
    """With the shared settings of params.yaml, and spans that the small documents outrun."""
    own = model_class(entry["kind"]).Options.model_fields
    return {"kind": entry["kind"]} | {
        key: SPAN if key.endswith("span") else value
        for key, value in entry.items()
        if key in own or key == "epochs"
    }


def small_run(name, changes=None):
    name, own = (VARIANTS | SETUPS).get(name, (name, {}))
    changes = {"model.hidden": HIDDEN, "mentions.max_length": LONGEST, **own, **(changes or {})}
    if name not in RUNS:
        changes = {f"runs.{name}": _small_entry(ALL_RUNS[name])} | changes
    return resolve_run(params_with(changes), name)


def small_model(name, changes=None, calibrated=True):
    """In double precision, with weights large enough for every input to matter."""
    torch.manual_seed(0)
    settings = small_run(name, changes).model
    roles = PIECES if settings.pieces else WHOLE_WORDS
    model = build_model(settings, VOCABULARY_SIZE, roles).double().eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    if model.is_counted:
        model.count([document.tokens for document in small_documents(90, 200, 150)[1:]])
    if calibrated and isinstance(model, CopyingModel):
        model.sharpness.fill_(0.6)
        model.offset.fill_(-0.4)
    return model


def small_documents(*sizes):
    generator = np.random.default_rng(0)
    return [
        random_document(generator, number, size, VOCABULARY_SIZE, LONGEST, 0.3)
        for number, size in enumerate(sizes)
    ]


def documents_for(model, *sizes):
    """`small_documents` in the model's kind of token. Mentions and documents hold whole words."""
    documents = [replace(document, roles=model.roles) for document in small_documents(*sizes)]
    for document in documents if model.roles.unfinished is not None else ():
        first, last, _ = document.mentions.T
        word_ends = [*(first - 1), *last, -1]
        document.tokens[word_ends] += model.roles.unfinished[document.tokens[word_ends]]
    return documents


def released_model(run):
    """The folder of a tiny trained model."""
    return ROOT / f"tests/released/e386e7e/models/{run}-1"
