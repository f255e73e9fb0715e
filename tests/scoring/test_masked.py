"""A masked model's pseudo-surprisal, against its own forward pass."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import pipeline
from tests.helpers import cli, released_model
from tests.tiny_networks import save_causal

PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] the ferry ##man ##s left at dawn . ' t didn"
TEXT = "the ferrymans didn't left at dawn."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, vocabulary = tmp_path_factory.mktemp("masked"), PIECES.split()
    transformers.BertTokenizer({piece: n for n, piece in enumerate(vocabulary)}).save_pretrained(
        folder
    )
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(vocabulary), initializer_range=0.5, **shape)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return pipeline.load_model(f"hf:{folder}", masked=True)


@torch.no_grad()
def bits_by_token(folder, text):
    network = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    encoded, bits = transformers.AutoTokenizer.from_pretrained(folder)(text), []
    for place in range(1, len(encoded.input_ids) - 1):
        ids = torch.tensor([encoded.input_ids])
        for later in range(place, ids.shape[1]):
            if encoded.word_ids()[later] == encoded.word_ids()[place]:
                ids[0, later] = PIECES.split().index("[MASK]")
        log_probs = network(ids).logits[0, place].log_softmax(0)
        bits.append(-float(log_probs[encoded.input_ids[place]]) / math.log(2))
    return np.array(bits)


def test_a_words_later_pieces_are_hidden_too(folder, model):
    rows = pipeline.score(model, [TEXT, "the ferry left."], unit="space", top=2)
    first, second = (bits_by_token(folder, text) for text in (TEXT, "the ferry left."))
    expected = [*np.add.reduceat(first, [0, 1, 4, 7, 8, 9]), *np.add.reduceat(second, [0, 1, 2])]
    np.testing.assert_allclose(rows["pseudo_surprisal"], expected, rtol=1e-4)
    assert "surprisal" not in rows
    assert rows[["entropy", "top_2_probability"]].gt(0).all(axis=None)


def test_a_long_text_is_read_around_each_word(folder):
    model = pipeline.load_model(f"hf:{folder}", masked=True, context=5)
    rows = pipeline.score(model, "the ferry left at dawn")
    windows = (
        ("the ferry left", 0),
        ("the ferry left", 1),
        ("ferry left at", 1),
        ("left at dawn", 1),
    )
    expected = [bits_by_token(folder, text)[place] for text, place in windows]
    np.testing.assert_allclose(rows["pseudo_surprisal"][:4], expected, rtol=1e-4)


def test_a_word_that_the_tokeniser_lacks_is_unknown(model):
    assert pipeline.score(model, "the \u6771 left")["unknown"].tolist() == [False, True, False]


def test_every_output_says_what_it_measures(folder, tmp_path):
    (tmp_path / "a.csv").write_text("one,two\nthe ferry,left.\n")
    name = f"hf:{folder}"
    command = "score", name, "a.csv", "--masked", "--text-column", "one", "--text-column", "two"
    assert "the ferry left" in cli(tmp_path, *command).stdout
    cli(tmp_path, *command, "--out", "a.html")
    assert "Pseudo-surprisal" in (tmp_path / "a.html").read_text()
    more = "--unit", "region", "--against", name, "--plot", "a.svg", "--out", "b.csv"
    assert "pseudo_surprisal" in cli(tmp_path, *command, *more).stdout
    assert "Mean pseudo-surprisal" in (tmp_path / "a.svg").read_text()
    assert {"pseudo_surprisal", "against_pseudo_surprisal"} < set(pd.read_csv(tmp_path / "b.csv"))


def test_it_is_not_mixed_up_with_a_causal_model(folder, model, tmp_path):
    causal = f"hf:{save_causal('gpt2', tmp_path)}"
    for call, told in (
        (lambda: pipeline.load_model(f"hf:{folder}"), "masked"),
        (lambda: pipeline.load_model(causal, masked=True), "no masked language model"),
        (lambda: pipeline.load_model(released_model("setlm"), masked=True), "hf: models alone"),
        (lambda: pipeline.score(model, TEXT, against=pipeline.load_model(causal)), "Only one"),
        (lambda: pipeline.generate(model, TEXT), "masked language model"),
        (lambda: pipeline.next_referent(model, "[the ferry]1 left"), "masked language model"),
        (lambda: model.log_probability(TEXT), "no probability"),
    ):
        with pytest.raises(pipeline.UserError, match=told):
            call()
