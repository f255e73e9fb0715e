"""Hugging Face models, tested on tiny random ones with tokenisers like the real families'."""

import json
import math
import shutil
from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from huggingface_hub import errors

import pipeline
from pipeline.backbones import _bfloat16, _fitting, _hub
from pipeline.backbones._network import Network, PretrainedOptions
from pipeline.backbones._windows import window_spans
from pipeline.tasks._task import score_endings
from pipeline.tokens import pretrained as pretrained_tokens
from tests.corpus.writers import jsonlines, write
from tests.helpers import cli
from tests.tiny_networks import CONFIGS, CONTEXT, PLAIN, SIZE, TEXT, save_causal

families = pytest.mark.parametrize("family", CONFIGS)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Return a folder that holds a tiny causal model for each family, under the family's name."""
    root = tmp_path_factory.mktemp("hf")
    for family in CONFIGS:
        save_causal(family, root / family)
    return root


@torch.no_grad()
def reference(folder, text):
    """Return the tokeniser, the ids [1, T] of a start token and `text`, and the plain network."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    network = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    return tokenizer, torch.tensor([[0, *ids]]), network


@families
def test_surprisals_sum_to_the_loss_of_transformers(folders, family):
    model = pipeline.load_model(f"hf:{folders / family}", device="cpu")
    _, ids, network = reference(folders / family, TEXT)
    nats = network(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
    rows = pipeline.score(model, TEXT, space_correction=False, as_written=True)
    assert rows["surprisal"].sum() == pytest.approx(nats / math.log(2), abs=1e-3)
    _, ids, _ = reference(folders / family, PLAIN)
    nats = network(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
    assert model.log_probability(PLAIN) == pytest.approx(-nats, abs=1e-3)
    assert [TEXT[row.start : row.end] for row in rows.itertuples()] == rows["word"].tolist()
    assert not rows["unknown"].any()
    assert rows["end_surprisal"].isna().all()


@families
def test_each_word_gets_its_own_pieces_and_the_published_correction(folders, family):
    model = pipeline.load_model(f"hf:{folders / family}", device="cpu")
    text = "the ferry's gone, qx stayed"
    tokenizer, ids, network = reference(folders / family, text)
    probs = network(ids).logits[0].double().softmax(1)
    blank = [i for i in range(len(tokenizer)) if tokenizer.decode([i])[0].isspace()]
    ends_word = probs[:, [0, *blank]].sum(1)
    pieces = probs[:-1].gather(1, ids[0, 1:, None])[:, 0]
    bounds = [0, *(i for i, token in enumerate(ids[0, 1:]) if token in blank), len(pieces)]
    sums = [pieces[a:b].prod().item() for a, b in pairwise(bounds)]
    p_before = [1 - ends_word[0], *ends_word[bounds[1:-1]]]
    corrected = np.array(sums) * ends_word[bounds[1:]].numpy() / np.array(p_before)
    for expected, flag in ((sums, False), (corrected, True)):
        rows = pipeline.score(model, text, unit="space", space_correction=flag, top=1)
        np.testing.assert_allclose(rows["surprisal"], -np.log2(expected), atol=1e-3)
    before = probs[bounds[:-1]]
    np.testing.assert_allclose(rows["entropy"], -(before * before.log2()).sum(1), atol=1e-3)
    np.testing.assert_allclose(rows["top_1_probability"], before.amax(1), atol=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "pythia", "smollm2"])
def test_a_text_of_ten_windows_has_each_token_scored_once_with_its_context(folders, family):
    model = pipeline.load_model(f"hf:{folders / family}", device="cpu", context=16, stride=6)
    text = " ".join([PLAIN] * 20)
    _, (ids,), network = reference(folders / family, text)
    assert len(ids) > 160
    nats = 0
    for place in range(1, len(ids)):
        start = max(0, math.ceil((place - 16) / 6)) * 6
        nats -= network(ids[None, start:place]).logits[0, -1].log_softmax(0)[ids[place]].item()
    rows = pipeline.score(model, text, space_correction=False)
    assert rows["word"].tolist() == text.split()
    assert rows["surprisal"].sum() == pytest.approx(nats / math.log(2), abs=1e-2)


@pytest.mark.parametrize(
    ("size", "context", "stride"), [(1, 2, 1), (8, 8, 4), (9, 8, 7), (50, 8, 3)]
)
def test_windows_cover_a_text_once_and_none_starts_without_context(size, context, stride):
    spans = list(window_spans(0, size, context, stride))
    assert [place for _, new, stop in spans for place in range(new, stop)] == list(range(size))
    assert all(new - start == context - stride for start, new, _ in spans[1:])


@families
def test_no_score_depends_on_batch_mates_later_words_or_parts(folders, family, monkeypatch):
    model = pipeline.load_model(f"hf:{folders / family}", device="cpu", context=16)
    texts = [" ".join([PLAIN, TEXT] * 3), "the", PLAIN]
    alone = [pipeline.score(model, text)["surprisal"] for text in texts]
    monkeypatch.setattr(pretrained_tokens, "_WORDS_AT_ONCE", 5)
    together = pipeline.score(model, texts)["surprisal"]
    np.testing.assert_allclose(together, np.concatenate(alone), atol=1e-3)
    np.testing.assert_allclose(alone[2], alone[0][:9], atol=1e-3)


def test_regions_marks_corpora_and_windows_files_are_read_as_the_text_they_hold(folders, tmp_path):
    model = pipeline.load_model(f"hf:{folders / 'gpt2'}", device="cpu")
    words = ["the", "ferry", "'s", "gone", "."]
    table = pd.DataFrame({"a": [" the "], "b": [""], "c": ["ferry's gone "], "d": ["."]})
    expected = pipeline.score(model, "the ferry's gone.")["surprisal"]
    for source, options in (
        (table, {"text_column": list(table)}),
        ("[the ferry]1's gone.", {"marked": True}),
        (" ".join(words), {"tokenized": True}),
        (write(tmp_path / "a.jsonl", jsonlines("a", ([words], [[[0, 1]]]))), {}),
    ):
        np.testing.assert_allclose(pipeline.score(model, source, **options)["surprisal"], expected)
    crlf = pipeline.score(model, write(tmp_path / "a.txt", "the\r\nferry\r\n"))
    np.testing.assert_allclose(crlf["surprisal"], pipeline.score(model, "the\nferry")["surprisal"])


def edited(folders, tmp_path, file, **changes):
    """Return the folder of a copy of the tiny Llama, with `changes` made to its JSON `file`."""
    folder = shutil.copytree(folders / "smollm2", tmp_path / "copy")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return folder


def test_without_a_start_token_the_first_word_has_no_score(folders, tmp_path):
    folder = edited(folders, tmp_path, "tokenizer_config.json", bos_token=None)
    rows = pipeline.score(pipeline.load_model(f"hf:{folder}", device="cpu"), [PLAIN, "the"])
    assert rows["surprisal"].isna().tolist() == [True] + [False] * 8 + [True]
    _, ids, network = reference(folder, PLAIN)
    entropy = torch.special.entr(network(ids[:, 1:2]).logits.softmax(2)).sum() / math.log(2)
    assert rows["entropy"][1] == pytest.approx(entropy.item(), abs=1e-3)


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_bfloat16_is_close(folders, monkeypatch, has_bfloat16):
    monkeypatch.setattr(_bfloat16, "_has_bfloat16", lambda _device: has_bfloat16)
    exact, rough = (
        pipeline.score(pipeline.load_model(f"hf:{folders / 'gpt2'}", precision=precision), TEXT)
        for precision in ("float32", "bfloat16")
    )
    assert 0 < (exact["surprisal"] - rough["surprisal"]).abs().mean() < 0.1


@families
@pytest.mark.parametrize("stored", [torch.float32, torch.float16, torch.bfloat16])
def test_bfloat16_rounds_only_inner_matrices_and_keeps_every_shortcut(
    folders, tmp_path, monkeypatch, caplog, family, stored
):
    folder = shutil.copytree(folders / family, tmp_path / "copy")
    plain = transformers.AutoModelForCausalLM.from_pretrained(folders / family, dtype=stored)
    plain.save_pretrained(folder)
    monkeypatch.setattr(_bfloat16, "_has_bfloat16", lambda _device: True)
    options = PretrainedOptions(context=None, stride=None, precision="bfloat16")
    with caplog.at_level("INFO", "pipeline"):
        ours = Network(str(folder), torch.device("cpu"), options)
    assert "keeps its own layers" not in caplog.text
    assert ours._can_pad
    assert ours._caches_exactly
    assert ours._packs_exactly(64)
    inner = [
        layer.narrow_weight.dtype
        for layer in ours.network.base_model.modules()
        if isinstance(layer, _bfloat16.Bfloat16Linear)
    ]
    assert set(inner) == {torch.bfloat16}
    for part in ("get_input_embeddings", "get_output_embeddings"):
        weights = (getattr(network, part)().weight.float() for network in (ours.network, plain))
        assert torch.equal(*weights)


def test_a_mixture_of_experts_keeps_its_experts_in_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setattr(_bfloat16, "_has_bfloat16", lambda _device: False)
    monkeypatch.setattr(_bfloat16, "_NUMBERS_WIDENED_AT_ONCE", 100)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(vocab_size=SIZE, initializer_range=0.4, **shape, **heads)
    folder = save_causal("smollm2", tmp_path / "mixture")
    transformers.MixtralForCausalLM(config).bfloat16().save_pretrained(folder)
    network = _hub.open_checkpoint(str(folder), "bfloat16").network
    assert {array.dtype for array in network.parameters() if array.ndim > 1} == {torch.bfloat16}
    exact, narrow = (
        pipeline.score(pipeline.load_model(f"hf:{folder}", "cpu", precision=precision), TEXT)
        for precision in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(narrow["surprisal"], exact["surprisal"], atol=1e-3)


def test_a_model_that_cannot_fit_is_refused_before_its_download(folders, tmp_path, monkeypatch):
    snapshot = tmp_path / ("a" * 40)
    snapshot.mkdir()
    config_path = shutil.copy(folders / "gpt2/config.json", snapshot)
    config = transformers.AutoConfig.from_pretrained(snapshot)
    listing = SimpleNamespace(safetensors=SimpleNamespace(total=7 * 10**9))
    monkeypatch.setattr(_hub, "hf_hub_download", lambda *_, **__: config_path)
    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", lambda *_, **__: config)
    monkeypatch.setattr(_fitting, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(_fitting, "total_memory", lambda: 16 * 10**9)
    write(tmp_path / "a.txt", PLAIN)
    message = cli(tmp_path, "score", "hf:some/name", "a.txt", "--device", "cpu", fails=True).stderr
    assert "need 28.0 GB in float32, but this machine has 16.0 GB" in message
    assert "With --precision bfloat16 they need 14.0 GB" in message
    assert "bfloat16" not in cli(tmp_path, "generate", "hf:some/name", fails=True).stderr


def test_a_folder_that_cannot_fit_is_refused_unless_bfloat16_fits(folders, monkeypatch):
    size = (folders / "gpt2/model.safetensors").stat().st_size
    monkeypatch.setattr(_fitting, "total_memory", lambda: 0.75 * size)
    with pytest.raises(pipeline.UserError, match="With `precision='bfloat16'`"):
        pipeline.load_model(f"hf:{folders / 'gpt2'}", "cpu")
    pipeline.load_model(f"hf:{folders / 'gpt2'}", "cpu", precision="bfloat16")


@pytest.mark.parametrize("family", ["gpt2", "pythia", "smollm2"])
def test_generating_goes_past_the_context_and_follows_the_model(folders, family):
    model = pipeline.load_model(f"hf:{folders / family}", device="cpu", context=16)
    rows = pipeline.generate(model, "[the ferry]1 left", length=30, seed=1)
    assert rows["generated"].tolist() == [False] * 3 + [True] * 30
    assert pipeline.to_text(rows) == model.sample("[the ferry]1 left", length=30, seed=1)
    assert pipeline.to_text(rows) != model.sample("[the ferry]1 left", length=30, seed=2)

    tokenizer, ids, network = reference(folders / family, "")
    for _ in range(8):
        likeliest = 1 + network(ids).logits[:, -1, 1 : len(tokenizer)].argmax(1, keepdim=True)
        ids = torch.cat([ids, likeliest], dim=1)
    words = "".join(pipeline.generate(model, length=16, temperature=0)["word"])
    assert words.startswith("".join(tokenizer.decode(ids[0, 1:]).split()).rstrip("\ufffd"))


def test_the_commands(folders, tmp_path):
    model = f"hf:{folders / 'gpt2'}"
    write(tmp_path / "a.txt", PLAIN)
    options = ("--no-space-correction", "--context", 8, "--stride", 2)
    cli(tmp_path, "score", model, "a.txt", "--out", "o.parquet", *options)
    loaded = pipeline.load_model(model, context=8, stride=2)
    expected = pipeline.score(loaded, PLAIN, space_correction=False)["surprisal"]
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "o.parquet")["surprisal"], expected)
    assert b'"stride": 2' in (tmp_path / "o.parquet").read_bytes()
    assert cli(tmp_path, "generate", model, "--prompt", "the ferry").stdout.startswith("the ferry")
    timed = json.loads(cli(tmp_path, "bench", "pretrained", model, "--rounds", 1, "--json").stdout)
    assert timed["float32"]["most_error_bits"] < 0.001
    for arguments, expected_message in (
        (("next", model, "[a]1 und"), "do not look like English"),
        (("score", model, "a.txt", "--context", 999), f"at most {CONTEXT}"),
        (("score", model, "a.txt", "--stride", 999), "below the context"),
        (("score", folders / "gpt2", "a.txt"), "Give it as hf:"),
    ):
        assert expected_message in cli(tmp_path, *arguments, fails=True).stderr


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"model_type": "t5", "is_encoder_decoder": True}, "from left to right"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "code of its own"),
        ({"attn_implementation": "someone/kernel"}, "names a kernel"),
        ({"num_hidden_layers": 3}, "lacks weights"),
    ],
)
def test_an_unfit_model_gets_one_sentence(folders, tmp_path, changes, expected_message):
    with pytest.raises(pipeline.UserError, match=expected_message):
        pipeline.load_model(f"hf:{edited(folders, tmp_path, 'config.json', **changes)}")


def test_pickled_weights_are_not_opened(folders, tmp_path):
    folder = edited(folders, tmp_path, "config.json")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(pipeline.UserError, match="no weights in safetensors"):
        pipeline.load_model(f"hf:{folder}")


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [
        (errors.GatedRepoError, "is gated"),
        (errors.RepositoryNotFoundError, "neither a folder nor a model"),
        (errors.RevisionNotFoundError, "no such revision"),
        (errors.LocalEntryNotFoundError, "not in your cache"),
    ],
)
def test_what_the_hub_refuses_gets_one_sentence(tmp_path, monkeypatch, error, expected_message):
    def refuse(*_, **__):
        raise error.__new__(error)

    monkeypatch.setattr(_hub, "hf_hub_download", refuse)
    message = cli(tmp_path, "generate", "hf:some/name", fails=True).stderr
    assert expected_message in message
    assert message.count("\n") == 1


def test_a_model_that_reads_both_ways_is_refused(folders, tmp_path):
    folder = edited(folders, tmp_path, "config.json", model_type="bert", initializer_range=0.5)
    transformers.BertLMHeadModel(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(
        folder
    )
    with pytest.raises(pipeline.UserError, match="from left to right"):
        pipeline.load_model(f"hf:{folder}")


def test_tasks_keep_to_a_sliding_window(tmp_path):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "sliding_window": 3}
    config = transformers.MistralConfig(vocab_size=SIZE, initializer_range=0.4, **shape, **heads)
    folder = save_causal("smollm2", tmp_path / "sliding")
    transformers.MistralForCausalLM(config).save_pretrained(folder)
    endings = [f" {first} {second}" for first, second in product(PLAIN.split(), repeat=2)]
    pairs = [(PLAIN, ending) for ending in endings]
    scores = score_endings(pipeline.load_model(f"hf:{folder}"), pairs)
    tokenizer, start, network = reference(folder, PLAIN)
    for ending, ours in zip(endings, scores["log_probability"], strict=True):
        ids = torch.tensor([0, *tokenizer(PLAIN + ending, add_special_tokens=False)["input_ids"]])
        expected = network(ids[None, :-1]).logits[0].log_softmax(1).gather(1, ids[1:, None])
        assert ours == pytest.approx(expected[start.shape[1] - 1 :].sum().item(), abs=1e-3)
