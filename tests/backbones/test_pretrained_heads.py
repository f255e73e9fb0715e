"""Every kind of model as a head on a tiny pretrained network, through every stage and command."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import pipeline
from pipeline.bench.scoring import sentences
from pipeline.bench.training import measure as training_speed
from pipeline.config import RunSettings, load_params
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import FilterSettings, score_marginal
from pipeline.inference.model_folder import load_model_folder
from pipeline.inference.stepping import Step, walk
from pipeline.models.core.kinds import build_model
from pipeline.project.template import more_runs
from pipeline.report.results import load_results
from pipeline.tokens.aligned import LONGEST_MENTION
from pipeline.tokens.encoding import by_word, word_level_document
from pipeline.tokens.texts import load_split
from tests.helpers import ROOT, cli, prepare, run_all_stages, shell, tiny_project, write_params
from tests.tiny_networks import PLAIN, TEXT, save_causal

_SMALL = {"hidden": 12, "window": 48, "learning_rate": 0.02, "average_updates": None}
RUNS = {
    name: entry | _SMALL | {key: 40 for key in entry if key.endswith("span")}
    for name, entry in more_runs().items()
    if "network" in entry
}
RUNS["lora"] = RUNS["gpt2_entity_pointer"] | {"lora_rank": 2}
CONTEXT = 24  # a story fills several windows
STORY = "Mary fed some geese, and Elwick slept. She sang softly."
every_run = pytest.mark.parametrize("run", RUNS)


def read_split(trained, corpus, split):
    """Return a split's documents in the model's tokens, with their stored frozen states."""
    documents = load_split(corpus, split, trained.vocabulary)
    return trained.with_states(documents, corpus.with_name("states"))


def changes_for(network, runs):
    """Return the changes to params.yaml that put `runs` on the network in the folder `network`."""
    entry = {"name": str(network), "context": CONTEXT, "stride": None, "inner_layers": [1]}
    return {"runs": runs, "pretrained": {"gpt2": entry}, "evaluate.filter_seeds": [1]}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Return the folder of a tiny random GPT-2."""
    return save_causal("gpt2", tmp_path_factory.mktemp("networks") / "tiny")


@pytest.fixture(scope="module")
def project(tmp_path_factory, network):
    """Return the folder of a tiny project in which every head has been trained and evaluated."""
    runs = {"rnn_small": {"kind": "rnn", "hidden": 8}} | RUNS
    changes = changes_for(network, runs) | {"train.epochs": 1, "generation.passages": 2}
    return run_all_stages(
        tiny_project(tmp_path_factory.mktemp("heads"), changes), last=("continuations", "tables")
    )


@pytest.mark.slow
def test_these_runs_get_their_figures_and_pages(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    for stage in ("plots", "viewer", "page"):
        cli(copy, stage)
    assert (copy / "reports/figures/protocols_pieces.png").exists()
    assert "EntityPointer" in (copy / "reports/index.html").read_text()


def load(project, run):
    """Return the run's trained model, and the first two development documents."""
    trained = load_model_folder(project / f"data/models/{run}-1", torch.device("cpu"))
    return trained, read_split(trained, project / "data/corpus", "dev")[:2]


def test_each_run_gets_every_protocol_and_table_on_the_corpuss_own_words(project):
    figures = json.loads((project / "reports/metrics.json").read_text())
    by_words = pd.read_parquet(project / "data/scores/rnn_small-1/tokens.parquet")
    shared = ["document", "token", "sentence", "position", "is_end", "referent", "length", "offset"]
    for run in RUNS:
        assert {"bits_per_word", "bits_per_word_gold", "bits_per_word_joint"} <= set(figures[run])
        assert "ppl_all" not in figures[run]
        rows = pd.read_parquet(project / f"data/scores/{run}-1/tokens.parquet")
        pd.testing.assert_frame_equal(rows[shared], by_words[shared])
        assert ((rows["nll_marginal"] == 0) == rows["is_end"]).all()
        if run != "gpt2":
            assert figures[run]["bits_per_word"] < figures["gpt2"]["bits_per_word"]
    for table in ("table3", "table4", "generation", "protocols_pieces"):
        assert "EntityNLM on tiny" in (project / f"reports/tables/{table}.md").read_text()


def test_a_head_is_compared_with_the_run_that_lacks_only_its_addition(project):
    results = load_results(load_params(project / "params.yaml"), project)
    assert {
        name: run.counterpart for name, run in results.card.runs.items() if run.counterpart
    } == {
        **dict.fromkeys(("gpt2_pointer", "gpt2_adapted"), "gpt2"),
        **dict.fromkeys(("gpt2_entity_pointer", "gpt2_oracle", "lora"), "gpt2_pointer"),
        **dict.fromkeys(("gpt2_yanglm", "gpt2_entitynlm", "gpt2_setlm"), "gpt2_adapted"),
    }


@pytest.mark.parametrize("corrected", [True, False])
def test_the_untouched_run_scores_as_the_network_does(project, network, corrected):
    of_run, of_network = (
        pipeline.score(model, [TEXT, PLAIN * 3], top=1, space_correction=corrected)
        for model in (
            pipeline.load_model(project / "data/models/gpt2-1"),
            pipeline.load_model(f"hf:{network}", context=CONTEXT),
        )
    )
    pd.testing.assert_frame_equal(of_run, of_network, atol=1e-3)


def test_the_pipelines_scores_are_those_of_the_network(project, network):
    rows = pd.read_parquet(project / "data/scores/gpt2-1/tokens.parquet")
    model = pipeline.load_model(f"hf:{network}", context=CONTEXT)
    words = pipeline.score(model, project / "data/source/test.conll", space_correction=False)
    bits = rows["nll_marginal"][~rows["is_end"]] / np.log(2)
    np.testing.assert_allclose(bits, words["surprisal"], atol=1e-3)
    tokens = sum(map(len, read_split(load(project, "gpt2")[0], project / "data/corpus", "test")))
    figures = json.loads((project / "reports/metrics.json").read_text())["gpt2"]
    assert figures["ppl_per_token"] == pytest.approx(2 ** (bits.sum() / tokens), rel=1e-3)


def test_the_benchmarks_take_a_head_or_say_why_not(project):
    with pytest.raises(pipeline.UserError, match="stored states"):
        training_speed(load_params(project / "params.yaml"), ("gpt2",), 50, 1, 0)
    assert len(sentences(pipeline.load_model(project / "data/models/gpt2-1"), 3)) == 3


def untrained_and_backbone_nll(project, run):
    """Return the losses per word of the run's untrained head, and those of the network alone."""
    trained, documents = load(project, "gpt2")
    settings = RunSettings.load(project / f"data/runs/{run}.json").model
    torch.manual_seed(0)
    head = build_model(settings, len(trained.vocabulary), trained.vocabulary.roles)
    nll = score_marginal(head, documents, FilterSettings(4, 0.5, 1))["nll_marginal"]
    return nll, score_gold(trained.model, documents)["nll_gold"]


@every_run
def test_a_head_starts_as_the_backbones_own_distribution_but_for_copying(project, run, monkeypatch):
    monkeypatch.setattr("pipeline.models.pointer._GATE_START", -40)
    np.testing.assert_allclose(*untrained_and_backbone_nll(project, run), atol=1e-3)


@pytest.mark.parametrize("run", [run for run in RUNS if "pointer" in RUNS[run]["kind"]])
def test_a_pointer_starts_as_a_cache_that_helps_a_random_network(project, run):
    nll, backbone = untrained_and_backbone_nll(project, run)
    assert nll.sum() < backbone.sum()
    assert (nll < backbone + np.log(2)).all()  # the network keeps most of each word's probability


@every_run
def test_stored_states_live_windows_and_live_steps_agree(project, run):
    trained, documents = load(project, run)
    model = trained.model
    if model.is_oracle:  # its steps are given no labels
        documents = [replace(document, mentions=document.mentions[:0]) for document in documents]
    live = [replace(document, frozen_states=None) for document in documents]
    wanted = score_gold(model, documents)["nll_gold"]
    np.testing.assert_allclose(score_gold(model, live, window=7)["nll_gold"], wanted, atol=2e-3)

    def follow_gold(group):
        labels = group[0].labels()

        def step(text, memory, words, token):
            referent = torch.tensor([[labels.referent[token] if model.has_entities else 0]])
            length = torch.tensor([[max(labels.length[token], 1) if model.has_lengths else 1]])
            log_prob = model.word_log_probs(text, memory, referent[..., None], words)
            return Step(memory, words, referent, length, {"nll_gold": -log_prob[:, 0, 0]})

        return step

    for one in (documents[:1], live[:1]):
        nll = by_word(one, walk(model, one, 1, follow_gold))["nll_gold"]
        np.testing.assert_allclose(nll, wanted[: len(nll)], atol=2e-3)


def test_the_oracle_sees_an_entity_one_token_after_its_second_mention(project):
    trained, (document, _) = load(project, "gpt2_oracle")
    mentions = np.array([[2, 4, 0], [10, 12, 0], [20, 21, 0]], np.int32)

    def scores(count, window=64):
        tokens = document.tokens[:60].copy()
        tokens[5:] = tokens[2]  # so that what it favours shows in the loss
        text = replace(
            document.word_level, tokens=tokens, mentions=mentions[:count], roles=document.roles
        )
        return score_gold(trained.model, [text], window=window)["nll_gold"]

    np.testing.assert_array_equal(scores(1), scores(0))
    for count, last in ((2, 12), (3, 21)):  # it reads token last + 1, and then predicts
        assert np.flatnonzero(scores(count) != scores(count - 1))[0] == last + 2
    np.testing.assert_allclose(scores(3, window=7), scores(3), atol=1e-3)


@every_run
def test_a_run_scores_and_generates(project, run):
    model = pipeline.load_model(project / f"data/models/{run}-1")
    short, longer = (pipeline.score(model, STORY + more, top=1) for more in ("", " He left."))
    pd.testing.assert_frame_equal(
        short[:-1], longer[: len(short) - 1], atol=1e-3, check_dtype=False
    )
    assert short["surprisal"].notna().all()
    assert short["p_mention"].notna().all() == model.has_entities
    rows = pipeline.generate(model, "[Mary]7 met", length=9)
    assert rows["generated"].tolist() == [False] * 2 + [True] * 9
    assert pipeline.to_text(rows).startswith("[Mary]7 met")
    assert len(pipeline.generate(model, length=3)) == 3
    assert model.predicts_referents == (model.has_entities or run == "gpt2")  # by its wordings
    if model.predicts_referents:
        referents = model.next_referent("[Mary]7 met [the miller]2 because")
        assert referents["entity"].tolist() == ["new", "7", "2"]
        assert referents["probability"].sum() == pytest.approx(1, abs=1e-5)
        marked = "[Mary]7 met [the miller]2 because [he]2"
        mentions = pipeline.score_mentions(model, marked, marked=True)
        assert mentions["probability"][2] == pytest.approx(referents["probability"][2], abs=1e-4)


def test_words_that_share_a_token_keep_their_rows_and_their_entities(project):
    vocabulary = load(project, "gpt2")[0].vocabulary
    words, gaps = ["so", ".", '"', "the", "x" * 70], ["", " ", "", " ", " "]
    mentions = np.array([[2, 2, 0], [3, 3, 1], [4, 4, 2]])
    word_level = word_level_document(0, np.array([0, 0, 0, 1, 1]), mentions)
    document = vocabulary.align(word_level, words, gaps)
    assert 2 not in document.row  # the quote is inside the token of the full stop
    assert np.diff(document.mentions[:, :2]).max() == LONGEST_MENTION - 1
    labels = document.labels()
    columns = {"nll_gold": np.ones(len(document)), "choice": labels.entity, "entity": labels.entity}
    rows = by_word([document], columns)
    assert rows["nll_gold"].sum() == len(document)
    assert (rows["nll_gold"] == 0).tolist() == [False, False, True, True, False, False, True]
    assert rows["entity"].tolist() == [0, 0, 2, 0, 3, 4, 0]
    assert rows["choice"][4:6].tolist() == [3, 4]


def test_a_folder_holds_the_head_and_lora_trains_adapters_alone(project):
    weights = load_file(project / "data/models/lora-1/weights.safetensors")
    assert max(weight.numel() for weight in weights.values()) < 330 * 16  # the network's embeddings
    adapters = [weight for name, weight in weights.items() if "adapters" in name]
    assert len(adapters) == 2 * 2 * 4  # A and B, of four products in each of two layers
    assert all(weight.any() for weight in adapters)  # every B starts at zero
    history = pd.read_csv(project / "data/models/lora-1/history.csv")
    trained, _ = load(project, "lora")
    trained.model.sharpness.fill_(1)
    trained.model.offset.fill_(0)
    rows = score_gold(trained.model, read_split(trained, project / "data/corpus", "dev"))
    assert np.exp(rows["nll_gold"].mean()) == pytest.approx(history["dev_ppl"][0], rel=1e-3)


def test_without_peft_lora_names_the_extra_to_install(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)  # This makes importing it fail.
    with pytest.raises(pipeline.UserError) as refusal:
        pipeline.load_model(project / "data/models/lora-1")
    assert "LoRA needs the package peft" in str(refusal.value)
    assert 'pip install "entitylm[lora]"' in str(refusal.value)


def test_only_lora_needs_peft_and_accelerate(project, network, tmp_path):
    # It takes a new process, since transformers remembers which packages it has nll.
    program = f"""
import sys
sys.modules["peft"] = sys.modules["accelerate"] = None

import pipeline
from pipeline.backbones._hub import open_encoder, open_masked
from tests.tiny_networks import save_encoder
from transformers import AutoConfig, BertForMaskedLM

for name in ({f"hf:{network}"!r}, {str(project / "data/models/gpt2_pointer-1")!r}):
    model = pipeline.load_model(name)
    assert pipeline.score(model, "the ferry left")["surprisal"].notna().all()
    assert len(pipeline.generate(model, length=2)) == 2
open_encoder(save_encoder("bert"), depth=1)
BertForMaskedLM(AutoConfig.from_pretrained("bert")).save_pretrained("bert")
open_masked("bert")
"""
    shell(tmp_path, sys.executable, "-c", program, PYTHONPATH=str(ROOT))


def test_a_network_that_has_changed_or_has_no_entry_is_refused(network, tmp_path):
    copy = shutil.copytree(network, tmp_path / "copy")
    changes = changes_for(copy, {"gpt2": RUNS["gpt2"]})
    project = prepare(tiny_project(tmp_path / "project", changes))
    save_causal("pythia", copy)
    assert "no longer has the weights" in cli(project, "train", "gpt2", 1, fails=True).stderr
    write_params(project, changes | {"runs.gpt2.network": "gtp2"})
    assert "no entry under `pretrained`" in cli(project, "configure", fails=True).stderr
