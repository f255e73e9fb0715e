"""An output that cannot be written, or that another command wants, is refused before any work."""

import os

import pytest

from pipeline.api import scoring
from tests.helpers import ROOT, cli, released_model

NO_MODEL = "no-such-model"  # so that a refusal of the output shows that it came first
COMMANDS = [
    ("score", NO_MODEL, "story.txt", "--out"),
    ("score", NO_MODEL, "story.txt", "--mentions"),
    ("next", NO_MODEL, "[Ann]1 left", "--out"),
    ("generate", NO_MODEL, "--out"),
    ("compare", NO_MODEL, "--out"),
    ("annotate", NO_MODEL, "story.txt", "--entities"),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "story.txt").write_text("Mary left.")
    return tmp_path


def names(folder):
    return {path.name for path in folder.rglob("*")}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("out", ["story.txt/out.csv", "story.txt/a/out.csv", "x" * 250 + ".csv"])
def test_an_unwritable_output_is_refused_first(folder, command, out):
    assert "cannot be written" in cli(folder, *command, out, fails=True).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_a_running_command_has_reserved_is_refused(folder, command):
    (claim := folder / f".out[1].csv.claim.{os.getppid()}.partial").touch()
    assert "Another command" in cli(folder, *command, "out[1].csv", fails=True).stderr
    assert names(folder) == {"story.txt", claim.name}


def test_a_reservation_leaves_nothing_and_a_killed_commands_is_ignored(folder):
    cli(folder, "score", NO_MODEL, "story.txt", "--out", "new/deep/out.csv", fails=True)
    (folder / f".out.csv.claim.{2**22 + 1}.partial").touch()
    cli(folder, "score", released_model("rnn_small"), "story.txt", "--out", "out.csv")
    assert names(folder) == {"story.txt", "out.csv"}


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_ours(folder, monkeypatch):
    score = scoring.score

    def beside_another_program(*arguments, **options):
        (folder / "out.csv").write_text("theirs")
        return score(*arguments, **options)

    monkeypatch.setattr(scoring, "score", beside_another_program)
    command = "score", released_model("rnn_small"), "story.txt", "--out", "out.csv"
    said = cli(folder, *command, fails=True).stderr
    assert (folder / "out.csv").read_text() == "theirs"
    assert "Mary" in (folder / said.split()[-1].rstrip(".")).read_text()


@pytest.mark.parametrize("kept", [0, 30, 500])
def test_annotate_does_a_damaged_finished_document_again(tmp_path, monkeypatch, kept):
    release = ROOT / "tests/released/1553170"
    command = "annotate", "resolvers/resolver", "story.txt", "--out", tmp_path / "out.csv"
    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path / "cache"))
    cli(release, *command)
    whole = (tmp_path / "out.csv").read_bytes()
    (finished,) = tmp_path.glob("cache/annotations/*.npz")
    finished.write_bytes(finished.read_bytes()[:kept])
    cli(release, *command, "--force")
    assert (tmp_path / "out.csv").read_bytes() == whole
