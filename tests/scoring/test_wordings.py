"""Referents from a language model's wordings, on a tiny random model that knows some English."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import log_softmax, logit
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import pipeline
from pipeline.coref.findings import Findings
from pipeline.corpus.collect import annotated_texts
from pipeline.inference.scorer import Question
from pipeline.scoring import coding
from pipeline.scoring.annotation import ResolvedText
from pipeline.scoring.continuations import Continuation
from pipeline.scoring.mentions import question_after
from pipeline.scoring.model import Model, predictor_of
from pipeline.scoring.wordings import with_refitted_weights
from pipeline.text.forms import FORM_WORDS, OPENINGS, PRONOUNS, form_of
from pipeline.text.language import is_english
from pipeline.text.raw import Token, marked_text, without_blank
from pipeline.wordings import candidates, equations, noun_forms
from pipeline.wordings.equations import predict
from pipeline.wordings.reader import WantedTokens, WordingPrefix
from pipeline.wordings.terms import BUILTIN_WEIGHTS, ROLE_OF_PRONOUN, TERMS, Weights
from tests.corpus.writers import jsonlines, write
from tests.helpers import cli, released_model
from tests.tiny_networks import CONFIGS, save_causal

STORY = (
    "[Mary]1 met [[the miller]2's dog]3 at [dawn]4. [She]1 fed [[its]3 pups]5 and said, "
    '("[They]5 like [me]1.")\n\n[The miller]2 saw [a man who hurt [himself]6]6 near [the dog]3'
)
PREFIX = "[Mary]1 met [the miller]2 because"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("english"), Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        initial_alphabet=alphabet, special_tokens=["<|end|>"], show_progress=False
    )
    words = 'The She Mary miller dog pups man met because The (" ' + " ".join(FORM_WORDS)
    tokenizer.train_from_iterator([words], trainer)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|end|>", eos_token="<|end|>"
    ).save_pretrained(folder)
    torch.manual_seed(0)
    size = tokenizer.get_vocab_size()
    config = CONFIGS["gpt2"](vocab_size=size, initializer_range=0.4, bos_token_id=0, eos_token_id=0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return pipeline.load_model(f"hf:{folder}")


@pytest.fixture
def corpus(tmp_path):
    """Whoever is named first returns, as a pronoun."""
    names = ["Mary", "Ann", "Ida", "Eve", "Una"]
    clusters = [[[0, 0], [5, 5], [7, 7], [10, 10]], [[2, 3]], [[7, 8]]]
    lines = (
        jsonlines(
            name,
            ([f"{name} met a man .".split(), f"She fed her {pet} as she sang".split()], clusters),
        )
        for name, pet in zip(names, ["dog", "cat", "hen", "cow", "pig"], strict=True)
    )
    return write(tmp_path / "corpus/a.jsonl", "".join(lines))


@torch.no_grad()
def test_the_reader_gives_the_networks_own_probabilities(folder, model):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def following(text, *words):
        probs = network(torch.tensor([[0, *tokenizer(text).input_ids]])).logits[0, -1].softmax(0)
        return probs[[tokenizer(word).input_ids[0] for word in words]].numpy()

    reader = predictor_of(model).referents.reader
    text = marked_text(0, "Mary met the miller. She left", model.vocabulary, False, "")
    dog, mary, man = (tokenizer(word).input_ids[0] for word in (" dog", " Mary", " man"))
    branches = {2: [WordingPrefix(False, (mary,))], 5: [WordingPrefix(True, (dog, mary))]}
    following_them = {(mary,): [dog], (dog,): [mary], (dog, mary): [man]}
    wanted = WantedTokens(np.array([dog, mary]), following_them, branches)
    inside, at_start = reader.expected([text], [(0, 2), (0, 5)], {0: wanted})
    she = inside.form_words[FORM_WORDS.index("she")]
    assert she == pytest.approx(following("Mary met", " she", " She").sum(), rel=1e-3)
    for found, prefix in (
        (inside.first_tokens[0], "Mary met"),
        (inside.first_tokens[1], "Mary met the"),
        (at_start.first_tokens[1], "Mary met the miller. The"),
    ):
        np.testing.assert_allclose(found, following(prefix, " dog", " Mary"), rtol=1e-3)
    for found, prefix, word in (
        (inside.next_tokens[mary,][dog], "Mary met Mary", " dog"),
        (at_start.next_tokens[dog,][mary], "Mary met the miller. The dog", " Mary"),
        (at_start.next_tokens[dog, mary][man], "Mary met the miller. The dog Mary", " man"),
    ):
        np.testing.assert_allclose(found, following(prefix, word), rtol=1e-3)
    fits = following("Then the miller prided", " himself", " herself", " itself", " themselves")
    np.testing.assert_allclose(np.exp(reader.agreement(["the miller"])[0]), fits / fits.sum(), 1e-3)


def forms_after(model, prefix):
    text = marked_text(0, prefix, model.vocabulary, False, "")
    asked = [Question(0, len(text.document.words))]
    reading = candidates.ask_language_model(predictor_of(model).referents.reader, [text], asked)
    ((*_, own),) = candidates.candidate_batches([text], asked, reading, False)
    return own


@torch.no_grad()
@pytest.mark.parametrize(
    ("prefix", "told_apart_by"),
    [
        ("[Shea]1 met", [" Shea"]),  # its first token is the pronoun
        ("[Mary dog]1 met [Mary man]2 because", [" Mary dog", " Mary man"]),
    ],
)
def test_a_wording_is_read_until_it_is_told_from_the_others(
    folder, model, monkeypatch, prefix, told_apart_by
):
    monkeypatch.setattr(noun_forms, "_LEAST_MASS", 0)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    given = [0, *tokenizer(re.sub(r"\[|\]\d", "", prefix)).input_ids]
    own = forms_after(model, prefix)
    for row, wording in enumerate(told_apart_by, 1):
        tokens = tokenizer(wording).input_ids
        assert len(tokens) == 2
        probs = network(torch.tensor([given + tokens])).logits[0, -3:-1].softmax(1)
        expected = float(probs[0, tokens[0]] * probs[1, tokens[1]])
        masses = own.noun_mass[own.link_form[own.link_row == row], OPENINGS.index("capital")]
        assert np.isclose(masses, expected, rtol=1e-3, atol=0).any()


@pytest.mark.parametrize(
    ("prefix", "entity"),
    [
        *(
            (f"[The old man]1 met [the old dog]2. [The old {n}]?", e)
            for n, e in (("man", "1"), ("dog", "2"))
        ),
        ("[The old man]1 met [the young man]2. [The old man]?", "1"),
        ("[Jo Smith]1 met [Jo Brown]2. [Jo Brown]?", "2"),
        ("[Mr. Hale]1 met [Mrs. Hale]2. [Mrs. Hale]?", "2"),
        ("[Mary]1 met [Will]2. [Will]?", "2"),
        ("[[Mary]1 and [Jo]2]3 left. [Jo]?", "2"),
        ("[Mary]1 met [Jo]2 because [Jo's sister]?", "new"),
        ("[Mary]1 met [Jo]2 because [the sister of Jo]?", "new"),
    ],
)
def test_a_given_wording_counts_in_full(model, prefix, entity):
    rows = pipeline.next_referent(model, prefix)
    assert rows["entity"][rows["probability"].idxmax()] == entity


# What a model says after "Then PHRASE prided": log odds of he, she, it and they
_HE, _SHE = [0, -7, -7, -7], [-5, 0, -6, -6]
SAID = {"the man": _HE, "the woman": _SHE, "John": _HE, "Bill": _HE, "Mary": _SHE, "Anna": _SHE}
SAID |= {"the surgeon": [0, -4, -6, -7], "the nurse": [-3, 0, -5, -5], "the car": [-5, -5, 0, -6]}
SAID |= {"the female": _SHE, "the female surgeon": [-1, 0, -5, -5], "the old": [0, -1, -2, -1]}
SAID |= {"the chief": _HE, "the chief nurse": [-3, 0, -5, -5], "Mary and John": _HE}


@pytest.fixture
def knowing(folder, monkeypatch):
    """The tiny model, with a real one's knowledge of gender and number."""
    model = pipeline.load_model(f"hf:{folder}")
    answers = lambda asked: [log_softmax(SAID.get(each, [0.0] * 4)) for each in asked]  # noqa: E731
    monkeypatch.setattr(predictor_of(model).referents.reader, "agreement", answers)
    return model


@pytest.mark.parametrize(
    ("prefix", "possible"),
    [
        ("[Mary]1 met [Anna]2 because [he]?", []),
        ("[Mary]1 met [John]2 because [he]?", [2]),
        ("[Mary]1 met [John]2. [They]?", []),
        ("[[Mary]1 and [John]2]3 left. [They]?", [3]),
        ("[Mary]1 bought [the car]2. [It]?", [2]),
        ("[The surgeon]1 met [the old nurse]2 because [she]?", [1, 2]),
        ("[The female surgeon]1 left because [he]?", []),
        ("[The chief nurse]1 left because [she]?", [1]),
        ("[The surgeon]1 said [she]1 left because [he]?", []),
        ("[John]1 hurt [him]?", []),
        ("[John]1 said that [Bill]2 did not want to talk to [him]?", [1]),
        ("[John]1 said that [Bill]2 hurt [himself]?", [2]),
        ("[John]1 said [he]?", [1]),
        ("[John]1 said the dog bit [him]?", [1]),
        ("A friend of [John]1 hurt [him]?", [1]),
    ],
)
def test_a_pronoun_hardly_ever_means_an_entity_that_it_cannot(knowing, prefix, possible):
    text, question = question_after(0, marked_text(0, prefix, knowing.vocabulary, False, ""))
    assert predictor_of(knowing).referents.agreeing([text], [question]) == [possible]
    given = pipeline.next_referent(knowing, prefix).set_index("entity")["probability"]
    if "himself" not in prefix:  # a reflexive's own weights are fitted
        assert given.drop(["new", *map(str, possible)]).sum() < 0.2


@pytest.mark.parametrize("blank", ["...", " \u2026", " . . .", " ______", " ____.", " -----"])
def test_dots_or_a_line_stand_for_the_blank(model, blank):
    for prefix in (PREFIX, PREFIX + " [she]?"):
        plain, dotted = (pipeline.next_referent(model, [prefix + end]) for end in ("", blank))
        pd.testing.assert_frame_equal(plain, dotted)
        plain, dotted = (pipeline.generate(model, prefix + end, length=3) for end in ("", blank))
        pd.testing.assert_frame_equal(plain, dotted)
    assert without_blank(f"John. {blank.strip()}") == "John."


@pytest.mark.parametrize(
    "first", ["[[Mary]1 and [Jo]2]3 left.", '["Mary"]1, [Jo]2 and', "[[2]1 men]2"]
)
def test_a_list_that_opens_with_brackets_is_no_json(folder, tmp_path, first):
    write(tmp_path / "items.txt", f"{first}\n{PREFIX}\n")
    assert "the miller" in cli(tmp_path, "next", f"hf:{folder}", "items.txt", "--lines").stdout
    write(tmp_path / "items.txt", '[["Mary", "left"], ["Jo"]]')
    assert "JSON" in cli(tmp_path, "next", "none", "items.txt", "--lines", fails=True).stderr


@pytest.mark.parametrize(
    "command",
    [
        ("next", "[Ann]1 met [Jo"),
        ("generate", "--prompt", "[Ann]1 met [Jo"),
        ("score", "a.txt", "--marked"),
    ],
)
def test_bad_marks_are_reported_before_the_model_loads(tmp_path, command):
    write(tmp_path / "a.txt", "[Ann]1 met [Jo")
    name, *arguments = command
    assert "never closed" in cli(tmp_path, name, "hf:no/such", *arguments, fails=True).stderr


@pytest.mark.parametrize(
    ("prompt", "added", "spans", "expected"),
    [
        ("[Mary]1 met [John]2 because", "he was ill .", [(4, 4)], ("2", "he", "pronoun")),
        ("[Mary]1 met [Anna]2 because", "he was ill .", [(4, 4)], ("new", "he", "pronoun")),
        ("[Mary]1 met [John]2 because", "of Mary .", [(5, 5)], ("1", "Mary", "name")),
        (
            "[Mary]1 met [John]2 because",
            "his car broke",
            [(4, 4), (4, 5)],
            ("new", "his car", "possessive"),
        ),
        ("[Mary]1 met [John]2 because [she]?", "saw John .", [(6, 6)], ("1", "she", "pronoun")),
        ("[Mary]1 met [Anna]2 because [she]?", "was ill .", [], (pd.NA, "she", "pronoun")),
        ("[Mary]1 met [Anna]2 because [she]?", "knew Mary .", [], ("2", "she", "pronoun")),
        ("[Mary]1 met [Anna]2 because [she]?", "won , Mary said", [], (pd.NA, "she", "pronoun")),
        ("[Mary]1 met [John]2 because", "they won .", [(4, 4)], (pd.NA, "they", "pronoun")),
        ("[Mary]1 left because", "they won .", [(3, 3)], ("new", "they", "pronoun")),
        ("[Mary]1 met [John]2 because", "of .", [], (pd.NA, pd.NA, pd.NA)),
        ("[Mary]1 met [John]2. He", "saw Mary .", [(6, 6)], ("2", "He", "pronoun")),
        ("[Mary]1 met [John]2 because", "you won .", [(4, 4)], (pd.NA, "you", "pronoun")),
        ("[Mary]1 ate a pie because", "the pie won", [(5, 6)], (pd.NA, "the pie", "definite")),
        ("[Mary]1 met [John]2 because", "the two ran", [(4, 5)], (pd.NA, "the two", "definite")),
    ],
)
def test_a_continuation_is_coded_by_its_first_mention(
    knowing, monkeypatch, prompt, added, spans, expected
):
    assert coded_as(knowing, monkeypatch, prompt, added, [[span] for span in spans]) == list(
        expected
    )


def coded_as(model, monkeypatch, prompt, added, clusters):
    monkeypatch.setattr(
        coding, "annotated", lambda _, texts: [ResolvedText(texts[0], Findings(clusters, []))]
    )
    text = predictor_of(model).as_prompt(marked_text(0, prompt, model.vocabulary, False, ""))
    words = [Token(word, 0, None, False) for word in added.split()]
    (row,) = coding.coded(predictor_of(model), None, [(text, words)]).itertuples(index=False)
    assert row.model_labelled
    return [row.referent, row.wording, row.form]


@pytest.mark.parametrize(
    ("linked", "after_mary", "referent"),
    [(0, 5, "1"), (2, -5, "2"), (2, 5, pd.NA), (0, 0.2, pd.NA)],
)
def test_a_contested_pronoun_needs_the_model_and_the_resolver_to_agree(
    knowing, monkeypatch, linked, after_mary, referent
):
    def scores(_, texts, wanted):
        read = [
            " ".join(text.document.words[: own.word])
            for text, own in zip(texts, wanted, strict=True)
        ]
        assert read == [f"Mary met Anna because {name}" for name in ("Mary", "Anna")]
        return pd.DataFrame({"log_probability": [after_mary, 0]})

    monkeypatch.setattr(type(predictor_of(knowing)), "log_probabilities", scores)
    prompt, clusters = "[Mary]1 met [Anna]2 because [she]?", [[(linked, linked), (4, 4)]]
    assert coded_as(knowing, monkeypatch, prompt, "was ill .", clusters) == [
        referent,
        "she",
        "pronoun",
    ]


def test_the_equations_equal_a_sum_over_every_form(model):
    text = marked_text(0, STORY, model.vocabulary, False, "")
    asked = [Question(0, len(text.document.words), ["the", "miller"])]
    read = candidates.ask_language_model(predictor_of(model).referents.reader, [text], asked)
    ((*_, own),) = candidates.candidate_batches([text], asked, read, False)
    torch.manual_seed(0)
    weights = {group: torch.randn(len(terms.names)) / 3 for group, terms in TERMS.items()}

    def factors(group, features):
        return TERMS[group].scores(torch.tensor(features).float(), weights[group]).exp().numpy()

    joint = {}
    for index, pronoun in enumerate(PRONOUNS):
        r = factors("pronoun", own.rows)[:, ROLE_OF_PRONOUN[index]]
        g = factors("pronoun_form", own.forms)[0, index]
        joint[pronoun] = own.pronoun_mass[0, index] * g * r / r.sum()
    for form, opening in np.ndindex(own.noun_mass.shape):
        r, is_linked = factors("noun", own.rows)[:, opening], own.link_form == form
        r[own.link_row[is_linked]] *= 1 + factors("link", own.links)[is_linked, opening]
        g = factors("noun_form", own.forms)[form, opening]
        joint[form, opening] = own.noun_mass[form, opening] * g * r / r.sum()
    mass = sum(joint.values())
    prior = mass * factors("combiner", np.column_stack([own.rows, np.log(mass / mass.sum())]))[:, 0]
    said = own.observed_form[0], OPENINGS.index("definite")
    assert said[0] > 0
    found = predict(own, weights)
    np.testing.assert_allclose(found.probability, prior / prior.sum(), rtol=1e-3)
    np.testing.assert_allclose(found.p_pronoun, sum(map(joint.get, PRONOUNS)) / mass, rtol=1e-3)
    np.testing.assert_allclose(found.likelihood, joint[said] / own.noun_mass[said] / mass, 1e-3)


def test_every_mention_has_a_row_with_its_form(model):
    rows = pipeline.score_mentions(model, STORY, marked=True)
    assert rows["entity"].tolist() == list("1324153512663")
    assert rows["form"].tolist() == [
        *("name", "possessive", "definite", "bare", "pronoun", "possessive", "pronoun"),
        *("pronoun", "pronoun", "definite", "indefinite", "pronoun", "definite"),
    ]
    assert rows["length"].tolist() == [1, 4, 2, 1, 1, 2, 1, 1, 1, 2, 5, 1, 2]
    assert rows["is_new"][10:].tolist() == [True, True, False]  # the man has not ended yet
    np.testing.assert_allclose(rows["surprisal"], -np.log2(rows["probability"]))
    assert rows["surprisal"][0] == 0
    assert rows["p_pronoun"].between(0, 1).all()


@pytest.mark.parametrize("context", [None, 12])
def test_a_row_is_what_next_says_of_the_text_cut_before_its_mention(folder, context):
    model = pipeline.load_model(f"hf:{folder}", context=context)
    rows = pipeline.score_mentions(model, STORY, marked=True)
    cuts = {2: "[[the m", 3: "[dawn", 4: "[She", 6: "[[its", 7: "[They", 8: "[me", 12: "[the dog"}
    for row, opening in cuts.items():
        found = pipeline.next_referent(model, STORY.partition(opening)[0]).set_index("entity")
        own = found.loc["new" if rows["is_new"][row] else rows["entity"][row]]
        for column in ("probability", "p_pronoun"):
            assert own[column] == pytest.approx(rows[column][row], rel=1e-3)
        assert found["probability"].sum() == pytest.approx(1)
    cut = pipeline.score_mentions(model, STORY.partition(" saw")[0], marked=True)
    pd.testing.assert_frame_equal(cut, rows[:10], rtol=1e-3)


def test_a_text_gets_the_same_rows_among_others_and_in_small_batches(model, monkeypatch):
    alone = pipeline.score_mentions(model, [STORY], marked=True).drop(columns="document")
    monkeypatch.setattr(candidates, "_ROWS_AT_ONCE", 9)
    rows = pipeline.score_mentions(model, [PREFIX, "No marks", STORY, PREFIX], marked=True)
    own = rows[rows["document"] == 3].drop(columns="document").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, alone, rtol=1e-3)


def test_a_given_wording_points_to_its_entity(model):
    prefix = "[Mary]1 met [the miller]2. [She]1 smiled at [him]2. Then"
    prior = pipeline.next_referent(model, prefix)
    for wording, entity in (("Mary", "1"), ("she", "1"), ("he", "2"), ("the miller", "2")):
        rows = pipeline.next_referent(model, f"{prefix} [{wording}]?")
        assert rows["entity"].tolist() == ["new", "1", "2"]
        assert rows["probability"].sum() == pytest.approx(1)
        assert rows["entity"][rows["probability"].idxmax()] == entity
        np.testing.assert_allclose(rows["p_pronoun"], prior["p_pronoun"], rtol=1e-4)


def test_an_entity_model_answers_a_wording_by_bayes_rule():
    trained = pipeline.load_model(released_model("entity_pointer"))
    prefix = "[Dunia]4 lit [Noren]2."
    prior, given = (trained.next_referent(prefix + more) for more in ("", " [Noren]?"))
    text = marked_text(0, f"{prefix} Noren", trained.vocabulary, False, "")
    wanted = [Continuation(0, 4, ["Noren"], (), e) for e in (9, 4, 2)]
    words = np.exp(predictor_of(trained).log_probabilities([text], wanted)["log_probability"])
    joint = prior["probability"] * words
    np.testing.assert_allclose(given["probability"], joint / joint.sum(), rtol=1e-3)
    assert not np.allclose(given["probability"], prior["probability"], rtol=1e-3)


@pytest.mark.parametrize(
    ("prefix", "told"),
    [
        ("[Mary]1 met [John", "opens at character 13 of item 2 is never closed"),
        ("[Mary]1 met [John] and", "character 18 of item 2"),
        ("[Mary]1 said [she]? left", "'she' at word 3 of item 2 has a ?"),
        ("[Mary]1 fed [[her]? dog]2", "'her' at word 3 of item 2"),
        ("[Mary]1 met [him]? [she]?", "'him' at word 3 of item 2"),
        ("[Maria]1 erschreckte [Hans]2, weil", "item 2 do not look like English"),
    ],
)
def test_a_bad_prefix_is_refused_with_its_item_and_place(model, prefix, told):
    with pytest.raises(pipeline.UserError) as error:
        pipeline.next_referent(model, [PREFIX, prefix])
    assert told in str(error.value)


def test_marks_that_a_command_or_a_model_cannot_take(model):
    with pytest.raises(pipeline.UserError, match="word 3 of item 1 needs a number"):
        pipeline.score_mentions(model, ["[Mary]1 said [she]?"], marked=True)
    trained = pipeline.load_model(released_model("setlm"))
    with pytest.raises(pipeline.UserError, match=r"'Dunia' at word 3 of item 1.*cannot nest"):
        pipeline.next_referent(trained, ["[Dunia]1 lit [[Dunia]1 candle]2"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mary met John", True),
        ("Zo\u00eb van der Berg saw the \u6771\u4eac office", True),
        ("Mary envies John", True),
        ("Mary daxed John", True),
        ("Maria erschreckte Hans . Sie", False),
        ("Marie effraie Jean .", False),
        ("Marie a vu Jean parce que", False),
        ("Mar\u00eda asust\u00f3 a Juan porque", False),
        ("\u041c\u0430\u0448\u0430 \u0443\u0448\u043b\u0430", False),
        ("mtoto anasoma kitabu " * 20, False),
    ],
)
def test_english_is_told_from_other_languages(text, expected):
    assert is_english(text.split()) == expected


def test_a_model_that_spells_its_pronouns_out_has_no_referents(tmp_path):
    folder = save_causal("gpt2", tmp_path)
    saved = json.loads((folder / "tokenizer.json").read_text())
    saved["model"]["merges"] = []
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    model = pipeline.load_model(f"hf:{folder}")
    assert len(pipeline.score(model, "She left")) == 2
    with pytest.raises(pipeline.UserError, match="no single tokens for English pronouns"):
        pipeline.next_referent(model, PREFIX)


def test_a_tasks_stage_can_refit_the_weights(model, corpus, monkeypatch):
    monkeypatch.setattr(equations, "_LEAST_STEPS", 40)
    own = Model(
        with_refitted_weights(
            predictor_of(model), list(annotated_texts(corpus, predictor_of(model).rules))
        )
    )
    before, after = (pipeline.task("referents", each, on=corpus)["value"] for each in (model, own))
    assert after[1] < before[1] / 2


def test_tags_tell_a_name_from_a_sentences_first_word():
    assert [form_of(["Dogs"], [tag]) for tag in ("NNS", "NNP", "")] == ["bare", "name", "name"]


def test_refitted_weights_learn_a_corpus_and_serve_every_command(folder, corpus, monkeypatch):
    monkeypatch.setattr(equations, "_LEAST_STEPS", 40)
    name, home = f"hf:{folder}", corpus.parents[1]
    cli(home, "fit-referents", name, "--on", corpus, "--limit", 4, "--out", "mine.json")
    assert Weights.load(home / "mine.json").fitted["options"]["documents"] == 4
    command, mine = ("task", "referents", name, "--on", corpus, "--json"), "--referent-weights"
    shipped, own = (json.loads(cli(home, *command, *m).stdout) for m in ((), (mine, "mine.json")))
    assert own["bits"] < shipped["bits"] / 2
    assert own["accuracy"] == own["accuracy_baseline"] == 1
    assert own["bits_baseline"] == shipped["bits_baseline"]
    assert (
        cli(home, "next", name, PREFIX).stdout
        != cli(home, "next", name, PREFIX, mine, "mine.json").stdout
    )

    write(home / "old.json", BUILTIN_WEIGHTS.read_text().replace('"log_mass"', '"mass"'))
    for arguments, told in (
        (("next", name, PREFIX, mine, "old.json"), "'log_mass' under combiner"),
        (("next", name, PREFIX, mine, "none.json"), "is not a file"),
        (("next", released_model("setlm"), PREFIX, mine, "mine.json"), "is for a pretrained"),
        (("fit-referents", released_model("setlm"), "--on", corpus, "--out", "a.json"), "is none"),
    ):
        assert told in cli(home, *arguments, fails=True).stderr


def test_a_bias_shifts_the_odds_of_a_new_entity(folder, model, corpus, monkeypatch):
    monkeypatch.setattr(equations, "_LEAST_STEPS", 1)

    def log_odds(bias):
        pipeline.fit_referents(model, corpus, out := corpus.parents[1] / "a.json", new_bias=bias)
        fitted = pipeline.load_model(f"hf:{folder}", referent_weights=out)
        return logit(pipeline.next_referent(fitted, PREFIX)["probability"][0])

    assert log_odds(-0.5) - log_odds(0) == pytest.approx(-0.5, abs=0.01)


def test_the_task_asks_every_model_about_the_same_mentions(model, corpus, caplog):
    caplog.set_level("INFO", "pipeline")
    trained = pipeline.load_model(released_model("entitynlm"))
    ours, theirs = (pipeline.task("referents", each, on=corpus) for each in (trained, model))
    rows = pipeline.score_mentions(trained, corpus)
    own = np.array([(rows["rank"] == 1).mean(), rows["surprisal"].mean()])
    assert ours["value"].tolist() == pytest.approx([*own, *(own - ours["baseline_value"][:2])])
    assert ours["measure"][3] == "bits_minus_salience"
    assert ours["low"][3] <= ours["value"][3] <= ours["high"][3]
    assert "5 overlap a mention that stays (overlap: outermost)" in caplog.text
    assert ours["baseline_value"].tolist() == theirs["baseline_value"].tolist()
    with pytest.raises(pipeline.UserError, match=r"cannot do the task referents.*plain"):
        pipeline.task("referents", released_model("rnn_small"), on=corpus)


def test_the_benchmark_counts_its_rows(folder, corpus):
    printed = cli(folder, "bench", "mentions", f"hf:{folder}", corpus, "--rounds", 1, "--json")
    figures = json.loads(printed.stdout)["mentions"]
    assert (figures["words"], figures["mentions"]) == (60, 30)
