"""Mentions in texts that are long enough to be read against a cache, on tiny random models."""

import shutil

import pandas as pd
import pytest
import torch
import transformers

import pipeline
from pipeline.backbones import _cached_windows
from pipeline.backbones._cached_windows import CachedText, ContextSharing
from pipeline.backbones._network import Network
from pipeline.bench.long_texts import measure_long_texts
from pipeline.scoring.model import predictor_of
from pipeline.wordings import reader, steps
from tests.scoring.test_wordings import STORY, corpus, folder  # noqa: F401
from tests.tiny_networks import CONFIGS, CONTEXT

# "Shea" and the two Marys need branches, and the story has mentions after line breaks.
LONG_TEXT = f"[Shea]7 met [Mary dog]8 and [Mary man]9. {STORY}. " * 3
_SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_SLIDING = _SHAPE | {"intermediate_size": 16, "head_dim": 8, "num_key_value_heads": 1}
_SLIDING |= {"sliding_window": 20, "max_position_embeddings": CONTEXT}
# Each architecture's configuration, and whether it can be read against a cache.
ARCHITECTURES = {
    **{name: (config, True) for name, config in CONFIGS.items()},
    "all layers slide": (lambda **ids: transformers.MistralConfig(**_SLIDING, **ids), True),
    "some layers slide": (
        lambda **ids: transformers.Gemma3TextConfig(
            layer_types=["sliding_attention", "full_attention"], **_SLIDING, **ids
        ),
        True,
    ),
    "an unused sliding window": (lambda **ids: transformers.LlamaConfig(**_SLIDING, **ids), True),
    "local attention by index": (
        lambda **ids: transformers.GPTNeoConfig(
            attention_types=[[["global", "local"], 1]], window_size=20, **_SHAPE, **ids
        ),
        False,
    ),
    "alibi": (lambda **ids: transformers.BloomConfig(**_SHAPE, **ids), False),
    "convolutions": (
        lambda **ids: transformers.Lfm2Config(
            layer_types=["conv", "full_attention"], num_key_value_heads=1, **_SHAPE, **ids
        ),
        False,
    ),
    "no cache": (lambda **ids: transformers.OpenAIGPTConfig(**_SHAPE, **ids), False),
}


@pytest.fixture(autouse=True)
def small_passes(monkeypatch):
    """Make the tiny models' windows count as long, and their passes short."""
    monkeypatch.setattr(steps, "_LONGEST_SHORT_WINDOW", 8)
    monkeypatch.setattr(_cached_windows, "_LEAST_PLAIN_PASS", 8)
    monkeypatch.setitem(_cached_windows._TOKENS_PER_PASS, "cpu", 24)


@pytest.fixture
def english(folder):  # noqa: F811
    """Return the folder of a tiny GPT-2 whose tokeniser knows some English."""
    return folder


def rows_of(model, texts=(LONG_TEXT,)):
    return pipeline.score_mentions(model, texts, marked=True)


def calls_of(monkeypatch, owner, name):
    """Return a list that gets the first argument of each later call of this method."""
    calls, method = [], getattr(owner, name)

    def recorded(self, first, *arguments, **options):
        calls.append(first)
        return method(self, first, *arguments, **options)

    monkeypatch.setattr(owner, name, recorded)
    return calls


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_rows_are_those_of_whole_windows(english, tmp_path, monkeypatch, architecture):
    make_config, can_cache = ARCHITECTURES[architecture]
    shutil.copytree(english, tmp_path, dirs_exist_ok=True)
    size = transformers.AutoConfig.from_pretrained(english).vocab_size
    config = make_config(vocab_size=size, initializer_range=0.4, bos_token_id=0, eos_token_id=0)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    model = pipeline.load_model(f"hf:{tmp_path}", context=48)
    cached_passes = calls_of(monkeypatch, CachedText, "states")
    rows = rows_of(model)
    assert bool(cached_passes) == can_cache

    monkeypatch.setattr(ContextSharing, "can_cache", lambda *_: False)
    monkeypatch.setattr(Network, "_packs_exactly", lambda *_: False)
    pd.testing.assert_frame_equal(rows, rows_of(model), rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"context": 16, "stride": 1}, {"context": 30, "stride": 29}, {"start_token": False}],
)
def test_the_rows_are_those_of_packed_windows(english, monkeypatch, options):
    model = pipeline.load_model(f"hf:{english}", **options)
    texts = [LONG_TEXT, "[Mary]1 met [him]2", "No marks", LONG_TEXT[:40], STORY]
    rows = rows_of(model, texts)
    monkeypatch.setattr(ContextSharing, "can_cache", lambda *_: False)
    pd.testing.assert_frame_equal(rows, rows_of(model, texts), rtol=1e-3)


def test_no_row_depends_on_later_text(english):
    model = pipeline.load_model(f"hf:{english}", context=48)
    rows = rows_of(model)
    for before in (" saw", " and said", " at"):
        cut = rows_of(model, [LONG_TEXT.rpartition(before)[0]])
        pd.testing.assert_frame_equal(cut, rows[: len(cut)], rtol=1e-3)


def test_the_bar_moves_with_the_tokens_that_are_read(english, monkeypatch):
    model = pipeline.load_model(f"hf:{english}", context=48)
    rows_of(model)  # The trials are over after this.
    monkeypatch.setattr(predictor_of(model).referents.reader, "agreement", _undecided)
    passes = calls_of(monkeypatch, Network, "read")
    foreseen_and_read = []

    def recording_bar(total, doing):
        bar = progress(total, doing)
        update = bar.update

        def recorded(cost):
            update(cost)
            foreseen_and_read.append((bar.n / total, sum(tokens.numel() for tokens in passes)))

        bar.update = recorded
        return bar

    progress = reader.progress
    monkeypatch.setattr(reader, "progress", recording_bar)
    rows_of(model)
    foreseen, read = zip(*foreseen_and_read, strict=True)
    assert len(read) > 10
    assert foreseen[-1] == pytest.approx(1, abs=0.01)
    assert foreseen == pytest.approx([count / read[-1] for count in read], abs=0.06)


def _undecided(phrases):
    return torch.zeros(len(phrases), 4).log_softmax(1).numpy()


def test_the_benchmark_joins_documents_to_each_length(english, corpus):  # noqa: F811
    figures = measure_long_texts(f"hf:{english}", corpus, [10, 30], rounds=1)
    assert list(figures) == ["10_words", "30_words"]
    with pytest.raises(pipeline.UserError, match="has only 60 words"):
        measure_long_texts(f"hf:{english}", corpus, [61], rounds=1)
