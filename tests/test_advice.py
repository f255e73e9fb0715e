"""What a message advises can be done, inside a project and outside any."""

import re
import shlex
import shutil
from contextlib import chdir

import pandas as pd
import pytest
from click.testing import CliRunner

from pipeline.cli import main
from pipeline.project.template import init_project
from tests.helpers import RUNS, cli, released_model, shell, tiny_project
from tests.tiny_networks import save_builtin_encoder, save_causal

CORPUS = (
    '{"doc_key": "é", "sentences": [["Ann", "saw", "her", "."]], "clusters": [[[0, 0], [2, 2]]]}'
)
UNDECODABLE = b"\x81\xff\x8d"
FILES = {
    "story.txt": b"The man saw the woman. He helped her because she was there.",
    "empty.txt": b"",
    "marks.txt": b"[The man]1 loved [the woman]2 because",
    "list.txt": b"The man left.\nThe woman came.\nThe man helped.\nThe woman loved.\n",
    "odd.txt": "The café shut.\n".encode() + UNDECODABLE,
    "page.html": b"<html><body><p>The man left.</p></body></html>",
    "items.csv": b"id,text\n1,The man left.\n2,The woman came.\n",
    "headless.csv": b"1,The man left.\n2,The woman came.\n",
    "words.csv": b"item,zone,text\n1,1,The\n1,2,man\n1,3,left\n2,1,The\n2,2,woman\n2,3,came\n",
    "missing.csv": b"item,text\n1,The man\n2,NA\n",
    "corpus.jsonl": CORPUS.encode(),
    "odd.jsonl": CORPUS.encode().replace(b"saw", UNDECODABLE),
}


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    save_causal("gpt2", folder / "gpt2")
    save_builtin_encoder(folder)
    shutil.copytree(released_model("entitynlm"), folder / "model")
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    pd.read_csv(folder / "items.csv").to_parquet(folder / "items.parquet")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "score model {}",
        "score model {} --lines",
        "score model {} --text-column text",
        "next hf:gpt2 {} --lines",
        "generate model {} --length 2",
        "annotate {} --lines",
        "compare model --on {}",
        "task referents hf:gpt2 --on {}",
        "task reading-times hf:gpt2 --times {}",
        "inspect {}",
        "convert {} --out out.conllu --force",
        "coref-score corpus.jsonl {}",
    ],
)
def test_a_message_names_only_options_that_the_command_has_and_was_not_given(elsewhere, command):
    words = command.split()
    options = {name for each in main.commands[words[0]].params for name in each.opts}
    for name in (*FILES, "items.parquet"):
        with chdir(elsewhere):
            result = CliRunner().invoke(main, command.format(name), catch_exceptions=False)
        message = re.sub(
            "(in place of|Leave out) --(lines|text-column)", "", result.stderr.partition("Error")[2]
        )
        assert set(re.findall(r"--[a-z-]+", message)) <= options - set(words), result.stderr


@pytest.mark.parametrize(
    ("command", "remedies"),
    [
        ("score model marks.txt", ["--marked", "--plain"]),
        ("score model list.txt", ["--lines", "--plain"]),
        ("score model odd.txt", ["--encoding latin-1"]),
        ("score model page.html", ["--plain"]),
        ("score model items.csv", ["--text-column text", "--plain"]),
        ("score model items.parquet", ["--text-column text"]),
        ("score model words.csv --text-column text", ["--item-column item", "--plain"]),
        ("score model missing.csv --text-column text", ["--plain"]),
        ("score model page.html --text-column text", []),
        ("score model story.txt --out items.csv", ["--force"]),
        ("score model story.txt --against model", ["--out against.csv"]),
        ("score model story.txt --resolver builtin", ["--mentions mentions.csv"]),
        ("annotate page.html", ["--plain"]),
        ("compare model", ["--on corpus.jsonl"]),
    ],
)
def test_each_option_that_a_message_advises_mends_the_call(elsewhere, command, remedies):
    message = cli(elsewhere, *command.split(), fails=True).stderr
    advised = set(re.findall(r"--[a-z-]+", message)) - set(command.split())
    assert advised == {remedy.split()[0] for remedy in remedies}
    for remedy in remedies:
        cli(elsewhere, *command.split(), *remedy.split())
    (elsewhere / "items.csv").write_bytes(FILES["items.csv"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score model empty.txt --lines", "has no words"),
        ("score model corpus.jsonl --lines", "this is a corpus. Leave out --lines"),
        ("score model corpus.jsonl --text-column text", "a corpus. Leave out --text-column"),
        ("score model items.parquet --lines", "--text-column in place of --lines."),
        ("task reading-times model --times items.parquet", "Its columns are 'id', 'text'."),
        ("rerank builtin model", "`entitylm init FOLDER`"),
    ],
)
def test_a_message_names_the_cause(elsewhere, command, message):
    assert message in cli(elsewhere, *command.split(), fails=True).stderr


def test_a_known_corpus_has_its_name_outside_a_project_too(elsewhere):
    command = "task", "referents", "model", "--limit", 1, "--on"
    message = cli(elsewhere, *command, "pipeline/sources/story.yaml", fails=True).stderr
    assert "accuracy" in cli(elsewhere, *command, re.search(r"\S+stories.yaml", message)[0]).stdout


def test_the_commands_that_messages_advise_in_a_project(tmp_path):
    def advised(*command):
        message = cli(tmp_path, *command, fails=True).stderr
        return [shlex.split(each) for each in re.findall("`(dvc .*?)`", message)]

    init_project(tmp_path)
    tiny_project(tmp_path, {"runs": {"yanglm": RUNS["yanglm"]}})
    (tmp_path / "story.txt").write_bytes(FILES["story.txt"])
    model = tmp_path / "data/models/yanglm-1"
    score = "score", "data/models/yanglm-1", "story.txt"
    shell(tmp_path, *advised(*score)[0])

    for damaged in ("weights.safetensors", "model.json"):
        (model / damaged).write_text("cut short")
        shell(tmp_path, *advised(*score)[0])
        cli(tmp_path, *score)

    for choice in range(2):
        (tmp_path / "data/corpus/mentions.parquet").unlink()
        shell(tmp_path, *advised("evaluate", "yanglm", 1)[choice])
        assert (tmp_path / "data/corpus/mentions.parquet").exists()
