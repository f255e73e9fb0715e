"""Samples of a pretrained model: in batches, from a nucleus, and to a sentence's end."""

import json

import numpy as np
import pytest
import torch
import transformers

import pipeline
from pipeline.inference import causal_scorer
from pipeline.inference.causal_scorer import race
from pipeline.inference.sampling import in_nucleus
from pipeline.scoring.model import predictor_of
from tests.helpers import cli, released_model
from tests.tiny_networks import CONFIGS, save_causal

PROMPTS = ["the ferry left", "the miller stayed", "the ferry left at dawn and"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_causal("smollm2", tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize("family", CONFIGS)
@pytest.mark.parametrize("context", [None, 12])
def test_a_batch_draws_what_each_seed_draws_alone_without_a_cache(tmp_path, family, context):
    name = f"hf:{save_causal(family, tmp_path)}"
    batched, alone = (pipeline.load_model(name, context=context) for _ in range(2))
    predictor_of(alone).scorer._network.caches_by_lane = False
    rows = pipeline.generate(batched, PROMPTS, samples=3, length=3, top_p=0.9)
    assert rows["continuation"].nunique() > len(PROMPTS)  # so the seeds matter
    for row in rows.itertuples():
        options = {"samples": 1, "length": 3, "top_p": 0.9, "seed": row.seed}
        again = pipeline.generate(alone, PROMPTS[row.document - 1], **options)
        assert again["continuation"][0] == row.continuation


def test_a_prompt_is_read_once_for_all_its_samples(folder, monkeypatch):
    model, shapes = pipeline.load_model(f"hf:{folder}"), []
    network = predictor_of(model).scorer._network
    assert network.caches_by_lane
    read = network.read
    monkeypatch.setattr(network, "read", lambda t, **k: shapes.append(t.shape) or read(t, **k))
    pipeline.generate(model, PROMPTS[0], samples=20, length=2)
    assert (shapes[0][0], shapes[1]) == (1, (20, 1))
    assert all(tokens == 1 for _, tokens in shapes[1:])


@torch.no_grad()
def test_the_likeliest_sample_is_transformers_own(folder):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    banned = [0, *range(len(tokenizer), network.config.vocab_size)]
    ids = network.generate(torch.tensor([[0]]), max_new_tokens=80, suppress_tokens=banned)
    model = pipeline.load_model(f"hf:{folder}")
    for options in ({"temperature": 0}, {"top_p": 1e-9}):
        words = "".join(pipeline.generate(model, length=3, **options)["word"])
        assert "".join(tokenizer.decode(ids[0, 1:]).split()).startswith(words)


def test_the_race_follows_the_weights_and_ignores_rounding():
    weights = np.random.default_rng(0).random(30) ** 3
    weights[[0, 29]] = 0
    drawn = [race(weights, np.random.default_rng(seed)) for seed in range(4000)]
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=30) / 4000, weights / weights.sum(), atol=0.02
    )
    assert not {0, 29} & set(drawn)
    many = np.random.default_rng(0).random(50_000)
    rounded = many * (1 + 1e-5 * np.linspace(-10, 10, len(many)))
    draws = ([race(each, np.random.default_rng(n)) for n in range(100)] for each in (many, rounded))
    assert next(draws) == next(draws)


@pytest.mark.parametrize(
    ("top_p", "kept"), [(0.1, "0100"), (0.5, "0100"), (0.6, "0101"), (1, "1111")]
)
def test_the_nucleus_is_the_fewest_likeliest_tokens(top_p, kept):
    assert in_nucleus(np.array([1.0, 8, 3, 4]), top_p).tolist() == [each == "1" for each in kept]


@pytest.mark.parametrize(
    ("prompt", "drawn", "expected"),
    [
        ("He left because", " Mr. Hale came. Then", "Mr. Hale came."),
        ("He left.", ' "Go!" she said. He', '"Go!" she said.'),
        ('He said "Go.', '" Then he left? So', '"Then he left?'),
        ("He left because", ". Then", "."),
        ("He left because", " of this\nChapter two", "of this"),
        ("He left because", " of this\nand that. So", "of this and that."),
        ("He left.", "\n\nShe stayed. So", "She stayed."),
    ],
)
def test_a_sample_stops_with_its_sentence(folder, monkeypatch, prompt, drawn, expected):
    model = pipeline.load_model(f"hf:{folder}")
    tokens = iter(model.vocabulary.split([drawn + " x x"], [""]).ids.tolist())
    monkeypatch.setattr(causal_scorer, "race", lambda *_: next(tokens))
    rows = pipeline.generate(model, prompt, samples=1, stop="sentence")
    assert rows["continuation"][0] == expected
    assert next(tokens, None) is not None  # it drew no further than it had to


def test_our_own_models_take_both_options():
    model = pipeline.load_model(released_model("rnn_small"))
    rows = pipeline.generate(model, "Dunia", stop="sentence", seed=3)
    longer = pipeline.generate(model, "Dunia", length=100, seed=3)
    assert rows.equals(longer[: len(rows)])
    assert longer["sentence"][len(rows)] == rows["sentence"].iloc[-1] + 1
    assert model.sample("Dunia", top_p=1e-9) == model.sample("Dunia", temperature=0)


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"top_p": 0}, "top_p"),
        ({"stop": "word"}, "stop"),
        ({"referents": True}, "mark their mentions"),
    ],
)
def test_a_wrong_option_is_named(folder, options, told):
    with pytest.raises(pipeline.UserError, match=told):
        pipeline.generate(pipeline.load_model(f"hf:{folder}"), "the ferry left", **options)


def test_the_benchmark_times_both(folder):
    options = "--samples", 2, "--words", 2, "--rounds", 1, "--json"
    figures = json.loads(cli(folder, "bench", "generate", f"hf:{folder}", *options).stdout)
    assert set(figures["generate"]) == {
        "tokens_per_sample",
        "samples_per_second",
        "time_vs_transformers",
    }
