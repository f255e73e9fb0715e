import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.scoring.model import Model, predictor_of
from pipeline.text.splitting import split_text
from pipeline.tokens.texts import respell
from pipeline.tokens.words import Vocabulary
from tests.corpus.writers import jsonlines, write
from tests.helpers import cli

TEXT = "Ala slept. Brana lit a candle.\n\nAla went home"


@pytest.fixture
def model(finished_project):
    return finished_project / "data/models/entitynlm-1"


def score(folder, model, content, *options, fails=False):
    write(folder / "in.txt", content)
    return cli(folder, "score", model, "in.txt", *options, fails=fails)


@pytest.mark.parametrize("run", ["rnn_small", "yanglm", "entitynlm", "setlm"])
def test_score_agrees_with_the_pipeline_on_the_test_split(finished_project, tmp_path, run):
    model = shutil.copytree(finished_project / f"data/models/{run}-1", tmp_path / "alone")
    corpus = finished_project / "data/source/test.conll"
    mentions = [] if run == "rnn_small" else ["--mentions", "m.csv"]
    singletons = pipeline.read_corpus(corpus).mentions.query("dropped == 'singleton'")["document"]
    cli(
        tmp_path,
        "score",
        model,
        corpus,
        "--out",
        "w.parquet",
        "--particles",
        8,
        "--seed",
        1,
        "--repeats",
        1,
        *mentions,
    )
    words = pd.read_parquet(tmp_path / "w.parquet")
    rows = pd.read_parquet(finished_project / f"data/scores/{run}-1/tokens.parquet")
    bits = rows["nll_marginal"] / np.log(2)
    np.testing.assert_allclose(words["surprisal"], bits[~rows["is_end"]], rtol=1e-4)
    np.testing.assert_allclose(words["end_surprisal"].dropna(), bits[rows["is_end"]], rtol=1e-4)
    if mentions:
        found, starts = pd.read_csv(tmp_path / "m.csv"), rows[rows["referent"] > 0]
        # Where the pipeline drops a singleton, `score` has one more candidate.
        numbers = dict(zip(words["document"].unique(), rows["document"].unique(), strict=True))
        found = found[~found["document"].isin(singletons)]
        starts = starts[~starts["document"].isin(singletons.map(numbers))]
        assert len(found)
        np.testing.assert_allclose(found["probability"], starts["p_referent"], rtol=1e-4)
        assert ((found["rank"] == 1) == (starts["choice"] == starts["referent"]).to_numpy()).all()


def test_rows_and_their_independence_of_later_sentences(model):
    trained = pipeline.load_model(model)
    short, long = (
        pipeline.score(trained, text) for text in (TEXT + ".", TEXT + '. "Cora sang." No.')
    )
    assert " ".join(short["word"]) == "Ala slept . Brana lit a candle . Ala went home ."
    assert short["sentence"].tolist() == [0] * 3 + [1] * 5 + [2] * 4
    assert short["end_surprisal"].notna().tolist() == (short["word"] == ".").tolist()
    assert short["p_mention_next"].tolist()[:-1] == short["p_mention"].tolist()[1:]
    pd.testing.assert_frame_equal(short, long[: len(short)], check_exact=True)


@pytest.mark.parametrize("run", ["rnn_small", "yanglm", "entitynlm", "setlm"])
def test_a_text_that_breaks_off_has_the_rows_of_the_whole(finished_project, run):
    trained = pipeline.load_model(finished_project / f"data/models/{run}-1")
    whole = pipeline.score(trained, "Ala slept. Brana lit a candle.")
    for text in ("Ala", "Ala slept. Brana lit\n"):
        rows = pipeline.score(trained, text)
        pd.testing.assert_frame_equal(rows, whole[: len(rows)], rtol=1e-5)
    assert pipeline.score(trained, "A title\n\n")["end_surprisal"].notna().tolist() == [False, True]


@pytest.mark.parametrize("one_word", [False, True])
@pytest.mark.parametrize("run", ["yanglm", "entitynlm", "setlm"])
def test_appended_text_changes_no_row_and_the_candidates_share_one_distribution(
    finished_project, tmp_path, run, one_word
):
    trained = pipeline.load_model(finished_project / f"data/models/{run}-1")
    rules = predictor_of(trained).rules.model_copy(update={"one_word": one_word})
    trained = Model(replace(predictor_of(trained), rules=rules))
    prefix, known = ["Ala", "fed", "the", "geese", "."], [[[0, 0]], [[2, 3]]]

    def rows(sentences, clusters):
        path = write(tmp_path / "a.jsonl", jsonlines("a", (sentences, clusters)))
        return pipeline.score(trained, path), pipeline.score_mentions(trained, path)

    before, total = rows([prefix], known), 0
    for referent in range(3):  # Ala, the geese, or a new one
        clusters = [*known, []]
        clusters[referent] = [*clusters[referent], [5, 5]]
        after = rows([prefix, ["the", "end"]], clusters)
        for short, long in zip(before, after, strict=True):
            pd.testing.assert_frame_equal(short, long[: len(short)], rtol=1e-5)
        total += after[1]["probability"].iloc[-1]
    assert len(before[1]) == 2
    assert total == pytest.approx(1)


def test_mention_rows_on_paper(model, tmp_path):
    sentences = [["Ala", "fed", "the", "geese"], ["They", "woke", "Ala", "and", "Cora"]]
    path = write(
        tmp_path / "a.jsonl",
        jsonlines("a", (sentences, [[[0, 0], [6, 6]], [[2, 3], [4, 4]], [[8, 8]]])),
    )
    found = pipeline.score_mentions(pipeline.load_model(model), path)
    assert found["text"].tolist() == ["Ala", "the geese", "They", "Ala", "Cora"]
    assert found["distance"].fillna(0).tolist() == [0, 0, 2, 7, 0]  # the sentence's end is a token
    assert found["previous_mentions"].tolist() == [0, 0, 1, 1, 0]
    assert found.loc[0, ["probability", "rank", "entropy"]].tolist() == [1, 1, 0]
    assert 0 < found.loc[3, "entropy"] <= np.log2(3)
    assert pipeline.read_corpus(path).mentions["dropped"].dropna().tolist() == ["singleton"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't know Mary's dog.", "I do n't know Mary 's dog ."),
        (
            'He left. "Stop!" she said. (Mr. Lee did.) Why?',
            'He left . / " Stop ! " she said . / ( Mr. Lee did . ) / Why ?',
        ),
        ("So am I. -- Are you? ... Yes!? No", "So am I . / -- Are you ? / ... Yes ! ? / No"),
        ("A title\n \nOne well-known\nline", "A title / One well-known line"),
    ],
)
def test_plain_text_is_split_like_a_treebank(text, expected):
    sentences = split_text(text, Vocabulary([], True, True))
    assert " / ".join(" ".join(word.text for word in each) for each in sentences) == expected
    assert all(text.startswith(word.text, word.start) for each in sentences for word in each)


def test_hyphens_and_quotes_follow_the_training_corpus():
    vocabulary = Vocabulary(["-", "``", "''", "n't", "-lrb-"], True, True)
    assert [word.text for word in split_text("well-known", vocabulary)[0]] == ["well", "-", "known"]
    assert respell(['"', "n\u2019t", '"', "(", "\u201c", "x"], vocabulary) == [
        "``",
        "n't",
        "''",
        "-LRB-",
        "``",
        "x",
    ]


@pytest.mark.parametrize("text", ["Qwerty zxcv asdf.", "Пример текста. 这是一个句子。"])
def test_unknown_words_are_scored_with_a_warning(model, tmp_path, text):
    assert "unknown to the model" in score(tmp_path, model, text, "--out", "o.csv").stderr
    words = pd.read_csv(tmp_path / "o.csv")
    assert "".join(words["word"]) == text.replace(" ", "")
    assert np.isfinite(words["surprisal"]).all()


def test_text_that_is_already_split_is_taken_as_it_is(model, tmp_path):
    score(
        tmp_path,
        model,
        "don't - =1+1\n\nNA \x1b[2J\n".encode("utf-16"),
        "--tokenized",
        "--out",
        "o.csv",
    )
    words = pd.read_csv(tmp_path / "o.csv", keep_default_na=False)
    assert words["word"].tolist() == ["don't", "-", "'=1+1", "NA", "\x1b[2J"]
    assert (
        cli(tmp_path, "score", model, "in.txt", "--tokenized").stdout
        == "don't - =1+1\nNA \\x1b[2J\n"
    )


@pytest.mark.parametrize(
    "text",
    ["In May 2020 Ala left (slowly)", "1 Start (draft)\n2 End (v2)"],
)
def test_prose_is_not_taken_for_a_corpus(model, tmp_path, text):
    assert "".join(score(tmp_path, model, text).stdout.split()) == "".join(text.split())


def test_items_with_one_text_and_two_readings_are_both_scored(model, tmp_path):
    readings = (
        jsonlines("item", ([["Ala", "Cora", "she"]], [[[first, first], [2, 2]]]))
        for first in (0, 1)
    )
    found = pipeline.score_mentions(
        pipeline.load_model(model), write(tmp_path / "a.jsonl", "".join(readings))
    )
    assert found["document"].tolist() == ["item_0"] * 2 + ["item_0 (2)"] * 2


def test_a_folder_of_texts_gives_a_document_each(model, tmp_path):
    for name in ("b.txt", "a.txt", "notes.pdf"):
        write(tmp_path / "items" / name, "Ala slept.")
    words = pipeline.score(pipeline.load_model(model), tmp_path / "items")
    assert words["document"].tolist() == ["a.txt"] * 3 + ["b.txt"] * 3


def test_a_file_is_not_overwritten_unasked(model, tmp_path):
    out = write(tmp_path / "o.csv", "mine")
    assert "--force" in score(tmp_path, model, TEXT, "--out", out, fails=True).stderr
    assert out.read_text() == "mine"
    score(tmp_path, model, TEXT, "--out", out, "--force")
    assert out.read_text().startswith("document,sentence,position,word,unknown,surprisal")


@pytest.mark.parametrize(
    ("content", "options", "told"),
    [
        (" \n", [], "no words"),
        (b"PK\3\4\0\0\1", [], "not a text file"),
        (b"Zo\x81 left", [], "in.txt:1: the text is not valid UTF-8"),
        ("1\tAla slept\t\n2\tNo\t\n", [], "--lines"),
        (TEXT, ["--out", "o.xlsx"], ".csv or .parquet"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(model, tmp_path, content, options, told):
    assert told in score(tmp_path, model, content, *options, fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


def zero_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def reorder(path):
    values = json.loads(path.read_text())
    values["tokens"][4:] = values["tokens"][:3:-1]
    path.write_text(json.dumps(values))


def without_options(path):
    values = json.loads(path.read_text())
    values["run"]["model"]["options"].pop("gated_update")
    path.write_text(json.dumps(values))


def test_a_model_folder_survives_new_line_ends(model, tmp_path):
    for path in shutil.copytree(model, tmp_path / "copy").glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli(tmp_path, "generate", "copy").stdout == cli(tmp_path, "generate", model).stdout


def from_the_future(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))


@pytest.mark.parametrize("command", [("score", "copy", "in.txt"), ("generate", "copy")])
@pytest.mark.parametrize(
    ("damage", "file", "told"),
    [
        (shutil.rmtree, "", "is not a folder"),
        (lambda path: path.unlink(), "vocabulary.json", "lacks vocabulary.json"),
        (truncate, "weights.safetensors", "damaged"),
        (zero_half, "weights.safetensors", "weights.safetensors is damaged (its checksum"),
        (reorder, "vocabulary.json", "vocabulary.json is damaged (its checksum"),
        (without_options, "model.json", "run.model.options.gated_update is missing"),
        (truncate, "model.json", "damaged"),
        (from_the_future, "model.json", "format version 99"),
    ],
)
def test_a_faulty_model_folder_gets_one_message(model, tmp_path, command, damage, file, told):
    damage(shutil.copytree(model, tmp_path / "copy") / file)
    write(tmp_path / "in.txt", TEXT)
    message = cli(tmp_path, *command, fails=True).stderr
    assert told in message
    assert message.count("\n") == 1
