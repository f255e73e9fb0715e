from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.inference.gold import score_gold
from pipeline.inference.sampling import Drawn, SamplingSettings, continue_prompts
from pipeline.scoring.passages import choose_passages, judge_start
from pipeline.text.raw import MarkedSpan, parse_marks
from pipeline.tokens.encoding import NONE
from pipeline.tokens.words import END, START, UNKNOWN
from tests.helpers import ENTITY_MODELS, cli, params_with, small_documents, small_model


def generate(project, run, *options, fails=False):
    return cli(project, "generate", f"data/models/{run}-1", *options, fails=fails)


@pytest.mark.parametrize("run", ["rnn_small", "yanglm", "entitynlm", "setlm"])
def test_the_seed_decides_the_text_and_it_can_be_a_prompt_again(finished_project, run):
    first, again, other = (
        generate(finished_project, run, "--length", 40, "--seed", seed).stdout for seed in (1, 1, 2)
    )
    assert first == again != other
    text, spans = parse_marks(first)
    assert len(text.split()) == 40
    assert bool(spans) == (run != "rnn_small")
    cold = {
        generate(finished_project, run, "--temperature", 0, "--seed", seed).stdout
        for seed in (1, 2)
    }
    assert len(cold) == 1


def test_a_prompt_keeps_its_words_and_numbers(finished_project):
    model = pipeline.load_model(finished_project / "data/models/entitynlm-1")
    rows = pipeline.generate(model, "[Ala]7's \\[x\\] fed [some geese]3.", length=60)
    assert pipeline.to_text(rows[~rows["generated"]]) == "[Ala]7 's \\[ x \\] fed [some geese]3 ."
    assert rows["generated"].sum() == 60
    new = set(rows["entity"].dropna()) - {3, 7}
    assert new == set(range(8, 8 + len(new)))


@pytest.mark.parametrize("prompt", ["Qwerty zxcv", "Пример [句子]1"])
def test_unknown_words_in_a_prompt_get_a_warning(finished_project, prompt):
    result = generate(finished_project, "yanglm", "--prompt", prompt)
    assert result.stdout.startswith(prompt)
    assert "unknown to the model" in result.stderr


@pytest.mark.parametrize(
    ("prompt", "told"),
    [
        ("[a", "never closed"),
        ("[a [b]1]2", "cannot nest"),
        ("[a] b", "a number"),
        ("a]1", "needs a ["),
        ("[a]1[b]2", "share the word"),
    ],
)
def test_a_badly_marked_prompt_is_refused(finished_project, prompt, told):
    assert told in generate(finished_project, "setlm", "--prompt", prompt, fails=True).stderr


def test_marks():
    assert parse_marks(r"[A b]12 \[c\\") == ("A b [c\\", [MarkedSpan(0, 3, 12)])


@pytest.mark.parametrize("name", ENTITY_MODELS)
def test_samples_follow_the_models_distribution(name):
    model, (document,) = small_model(name), small_documents(40)
    model.output.bias.data[END] = -50  # so that the first word drawn is the first token
    document.tokens[document.tokens == END] = 4  # nor can a pointer copy a sentence's end
    mention = len(document.mentions) // 2
    cut = document.mentions[mention, 0]
    prompt = replace(document, tokens=document.tokens[:cut], mentions=document.mentions[:mention])
    samples = continue_prompts(
        model, [replace(prompt, number=n) for n in range(1500)], SamplingSettings(1, 1.0, 0)
    )
    drawn = pd.DataFrame([sample[0] for sample in samples])
    assert START not in drawn["word"].to_numpy()
    rows = score_gold(model, [document])
    if not model.has_lengths:  # else p_mention also covers a mention that may be going on
        assert (drawn["entity"] != NONE).mean() == pytest.approx(rows["p_mention"][cut], abs=0.04)
    mentions = drawn[drawn["entity"] != NONE]
    share = (mentions["entity"] == rows["entity"][cut]).mean()
    assert share == pytest.approx(rows["p_referent"][cut], abs=2 / len(mentions) ** 0.5)


def test_passages_are_cut_before_a_mention_and_spread_over_documents():
    documents = small_documents(90, 90, 90, 5)
    changes = {"generation.passages": 7, "generation.min_words": 10, "generation.max_words": 40}
    passages = choose_passages(documents, params_with(changes).generation)
    assert sorted(np.bincount([document.number for document, _ in passages])) == [2, 2, 3]
    assert len({(document.number, mention) for document, mention in passages}) == 7
    for document, mention in passages:
        assert 10 <= (document.tokens[: document.mentions[mention, 0]] != END).sum() <= 40


def words(entity, *ids, is_new=False, sentence=0):
    return [
        Drawn(word, sentence, entity, is_new, entity != NONE and not i)
        for i, word in enumerate(ids)
    ]


@pytest.mark.parametrize(
    ("sample", "original", "reached"),
    [
        (words(NONE, 5, 6), words(2, 5, 6), 0),
        (words(2, 5, 6, sentence=1), words(2, 5, 6), 0),  # it ended the sentence first
        (words(4, 5, 6, is_new=True), words(4, 5, 6, is_new=True), 1),
        (words(3, 5, 6), words(2, 5, 6), 2),
        (words(2, 5, 6, 7), words(2, 5, 6), 3),
        (words(2, UNKNOWN), words(2, UNKNOWN), 3),
        (words(2, 5, 6) + words(3, 7), words(2, 5, 6), 4),
    ],
)
def test_a_continuation_is_judged_by_its_first_token(sample, original, reached):
    judged = judge_start(sample, original)
    assert [judged[name] for name in ("starts", "known", "right", "same_form")] == [
        n < reached for n in range(4)
    ]


def test_the_report_counts_the_samples_and_the_viewer_shows_them(finished_project):
    samples = pd.read_parquet(finished_project / "data/continuations.parquet").query(
        "run == 'yanglm'"
    )
    table = pd.read_csv(finished_project / "reports/tables/generation.csv").set_index("Model")
    assert len(samples) == 2 * 6
    assert table.loc["YangLM", "A mention starts"] == samples["starts"].sum() / 2
    assert table.loc["YangLM", "Published starts"] == 17
    assert samples["prompt"].iloc[0] in (finished_project / "data/viewer.html").read_text()
