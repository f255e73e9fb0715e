"""A user's corpus and vectors stay out of git, and their git settings out of our way."""

import os
import subprocess
import sys

import pytest

from pipeline.base.files import write_text
from pipeline.project.template import init_project
from tests.corpus.writers import conllu, story, write
from tests.helpers import cli, shell, tiny_project


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "my [data]/gum/a.conllu", conllu("a", story("a")))
    shell(tmp_path, "git", "init")
    return tiny_project(tmp_path, {"corpus.source": "my [data]/gum"})


@pytest.mark.parametrize("state", ["untracked", "staged", "clone", "in a clone", "absolute"])
def test_a_corpus_that_git_would_take_is_refused_and_the_advice_works(project, state):
    if state == "staged":
        shell(project, "git", "add", ".")
    elif "clone" in state:
        shell(project / ("my [data]/gum" if state == "clone" else "my [data]"), "git", "init")
    elif state == "absolute":
        tiny_project(project, {"corpus.source": str(project / "my [data]/gum")})
    message = cli(project, "fetch", fails=True).stderr
    assert ("git rm" in message) == (state == "staged")
    if state == "staged":
        shell(project, "git", "rm", "-r", "--cached", ".")
    write(project / ".gitignore", message.split("the line ")[1].split(" to .gitignore")[0])
    cli(project, "fetch")


def test_a_corpus_that_its_user_has_committed_is_read(project):
    shell(project, "git", "add", ".")
    shell(project, "git", "commit", "-m", "Open data")
    assert "1 file" in cli(project, "fetch").stdout


def test_vectors_that_git_would_take_are_refused(project):
    write(project / "glove.txt", ". 1 2\n")
    tiny_project(project, {"vectors.file": "glove.txt"})
    for stage in ("fetch", "parse"):
        cli(project, stage)
    assert "vectors.file: glove.txt lies in the project" in cli(project, "vocab", fails=True).stderr


def test_init_ignores_the_users_hooks_and_hash(tmp_path, awkward_git):
    init_project(tmp_path / "new")
    assert len(shell(tmp_path / "new", "git", "rev-parse", "HEAD").stdout.strip()) == 40


def test_the_drafts_of_a_killed_process_are_removed_and_a_live_ones_stay(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    write(tmp_path / f".corpus.{ended.pid}.partial/tokens.parquet", "half")
    live = write(tmp_path / f".source.{os.getppid()}.partial", "half")
    write_text(tmp_path / "other", "")
    assert sorted(tmp_path.iterdir()) == [live, tmp_path / "other"]
