"""Asking in bulk gives what asking one by one does, for every kind of model."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import pipeline
from pipeline.inference import pretrained
from pipeline.inference.gold import score_gold
from pipeline.project.template import more_runs
from pipeline.scoring.continuations import Continuation, PlaceInText
from pipeline.scoring.model import Model, predictor_of
from pipeline.scoring.predictor import Predictor
from pipeline.text.raw import marked_text, plain_text
from tests.helpers import cli, prepare, released_model, tiny_project
from tests.tiny_networks import PLAIN, save_causal

MARKED = "[Mary]1 met [the old miller]2 . [She]1 thanked [him]2 , and [John]3 saw [Mary]1 ."
ENDINGS = [(2, ["John"]), (2, ["some", "white", "geese"]), (9, ["the", "miller"]), (13, ["her"])]
EXACT = ["rnn_small", "ngram", "pointer", "entity_pointer", "long_entity_pointer", "gpt2_pointer"]
WITH_ENTITIES = ["entitynlm", "setlm", "entity_pointer", "gpt2_entity_pointer", "setlm_pieces"]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bulk")
    network = {"name": str(save_causal("gpt2", folder / "tiny")), "context": 40, "stride": 12}
    names = "long_entity_pointer", "setlm_pieces", "gpt2_pointer", "gpt2_entity_pointer"
    changes = {"runs": {name: more_runs()[name] for name in names}, "train.epochs": 1}
    changes |= {"pretrained": {"gpt2": network | {"inner_layers": [1]}}, "model.hidden": 8}
    project = prepare(tiny_project(folder / "project", changes))
    for name in names:
        cli(project, "train", name, 1)
    own = {name: project / f"data/models/{name}-1" for name in names}
    return lambda name: pipeline.load_model(own.get(name) or released_model(name))


def log_probability(model, words, first):
    """Of the words from `first` on, by `score`."""
    rows = pipeline.score(model, " ".join(words), space_correction=False, repeats=1)
    assert list(rows["word"]) == words
    inner_ends = rows["end_surprisal"][first:-1].sum()
    return -(rows["surprisal"][first:].sum() + inner_ends) * np.log(2)


def check_against_score(model, text, endings):
    words = text.document.words
    found = predictor_of(model).log_probabilities(
        [text], [Continuation(0, *each) for each in endings]
    )
    expected = [log_probability(model, words[:at] + (own or words[at:]), at) for at, own in endings]
    np.testing.assert_allclose(found["log_probability"], expected, rtol=1e-3)


@pytest.mark.parametrize("name", EXACT)
def test_a_continuation_scores_as_in_a_text_of_its_own(load, name):
    model = load(name)
    text = plain_text(0, "Mary met the miller . She thanked him", model.vocabulary, False)
    check_against_score(model, text, [*ENDINGS[:2], (5, ["He", "left"]), (6, []), (1, ["met"])])


@pytest.mark.parametrize("family", ["gpt2", "pythia", "smollm2", "granite"])
def test_a_pretrained_model_reads_continuations_together_in_any_window(tmp_path, family):
    model = pipeline.load_model(f"hf:{save_causal(family, tmp_path)}", context=24, stride=6)
    text = plain_text(0, " ".join([PLAIN] * 5), model.vocabulary, False)
    check_against_score(model, text, [*ENDINGS[:2], (3, ["at", "dawn"]), (5, ["left", "at"])])
    late = [(at, ["the"]) for at in (30, 44)]  # of one token, so that one window holds each
    check_against_score(model, text, [*late, (40, [])])


@pytest.mark.parametrize("name", ["entitynlm", "setlm"])
def test_without_labels_the_filter_sums_the_entities_out(load, name):
    model = Model(predictor_of(load(name)).with_filter(3000))
    text = plain_text(0, "Mary met John . She thanked him", model.vocabulary, False)
    found = predictor_of(model).log_probabilities([text], [Continuation(0, 4, ["He", "left"])])
    expected = log_probability(model, ["Mary", "met", "John", ".", "He", "left"], 4)
    assert found["log_probability"][0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("name", ["rnn_small", "entity_pointer", "setlm", "gpt2_pointer", "hf"])
def test_only_the_best_guess_is_the_likeliest(load, name, tmp_path):
    model = (
        pipeline.load_model(f"hf:{save_causal('gpt2', tmp_path)}") if name == "hf" else load(name)
    )
    text = plain_text(0, "Mary met John", model.vocabulary, False)
    spellings = getattr(model.vocabulary, "spellings", None)
    if spellings:  # each token, with its space if it has one
        words = [each for each in spellings if each.isascii() and each.strip().isalpha()]
        texts = [replace(text, blanks=["", " ", " " * word.startswith(" ")]) for word in words]
        asked = [Continuation(n, 2, [word.strip()]) for n, word in enumerate(words)]
    else:
        texts, asked = [text], [Continuation(0, 2, [each]) for each in model.vocabulary.tokens[3:]]
    found = predictor_of(model).log_probabilities(texts, asked, likeliest=True)
    top = pipeline.score(model, "Mary met John", top=1, repeats=1)["top_1_probability"][2]
    is_top = np.isclose(np.exp(found["log_probability"]), top, rtol=0.005 + 0.1 * (name == "setlm"))
    assert list(found["is_likeliest"]) == list(is_top)


@pytest.mark.parametrize("name", WITH_ENTITIES)
def test_a_true_mention_scores_as_under_gold_and_its_referent_as_in_next(load, name):
    model = load(name)
    text = marked_text(0, MARKED, model.vocabulary, False, "it")
    words, (document,) = text.document.words, predictor_of(model).encode([text])
    rows = score_gold(predictor_of(model).scorer.trained.model, [document])
    rows = {
        key: values[document.word_level.first_tokens() != document.word_level.roles.end]
        for key, values in rows.items()
    }
    asked = [Continuation(0, m.first, words[m.first : m.last + 1], (), m.entity) for m in text.kept]
    found = predictor_of(model).log_probabilities([text], asked)
    expected = [-rows["nll_gold"][m.first : m.last + 1].sum() for m in text.kept]
    np.testing.assert_allclose(found["log_probability"], expected, rtol=1e-3)
    p_referent = rows["p_referent"][[m.first for m in text.kept]]
    np.testing.assert_allclose(np.exp(found["log_referent"]), p_referent, rtol=1e-3)

    referents = predictor_of(model).next_referents([text], [PlaceInText(0, 8), PlaceInText(0, 0)])
    assert referents["entity"].fillna(0).tolist() == [0, 1, 2, 0]
    with patch.object(Predictor, "require_known"):  # the tiny models know few of these words
        expected = model.next_referent(MARKED.partition(" [him]")[0])["probability"]
    np.testing.assert_allclose(referents["probability"], [*expected, 1], rtol=1e-3)


def test_heads_on_one_network_share_its_readings(load, monkeypatch):
    calls, read = [], pretrained._frozen_states
    monkeypatch.setattr(pretrained, "_frozen_states", lambda *a: calls.append(1) or read(*a))
    heads = [predictor_of(load(name)) for name in ("gpt2_pointer", "gpt2_entity_pointer")]
    asked = [plain_text(0, PLAIN, heads[0].vocabulary, False)], [Continuation(0, 3)]
    apart = [head.log_probabilities(*asked) for head in heads]
    with pretrained.sharing_frozen_states():
        assert all(
            head.log_probabilities(*asked).equals(own)
            for head, own in zip(heads, apart, strict=True)
        )
    assert len(calls) == 3
