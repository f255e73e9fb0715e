"""Making .venv, with pip left out."""

import sys
from types import SimpleNamespace

import pytest

from pipeline.project import install
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("driver_and_card", "build"),
    [
        ("580.65.06, 9.0", "cu130"),
        ("550.54.15, 9.0", "cu126"),
        ("580.65.06, 7.0", "cu126"),
        ("470.57.02, 7.5", "cpu"),
        ("No devices were found", "cpu"),
    ],
)
def test_the_build_is_one_that_the_card_and_its_driver_can_run(monkeypatch, driver_and_card, build):
    monkeypatch.setattr("subprocess.check_output", lambda *_, **__: driver_and_card)
    assert install.build_for_gpu() == build


def test_another_python_is_refused_before_any_download(run_setup, monkeypatch, tmp_path):
    monkeypatch.setattr(install, "sys", SimpleNamespace(version_info=(3, 15), exit=sys.exit))
    with pytest.raises(SystemExit, match=r"3\.11 to 3\.14"):
        run_setup()
    assert not (tmp_path / ".venv").exists()


@pytest.fixture
def run_setup(tmp_path, monkeypatch):
    """Returns pip's commands. One that holds any word of `failing` fails."""
    (tmp_path / "requirements.txt").write_bytes((ROOT / "requirements.txt").read_bytes())

    def run(*arguments, failing=(), gpu=False):
        commands = []

        def pip(command, cwd):
            commands.append(" ".join(command[4:]))
            return any(map(commands[-1].count, failing))

        with monkeypatch.context() as patch:
            patch.setattr(install, "ROOT", tmp_path)
            patch.setattr("sys.argv", ["install.py", *arguments])
            patch.setattr("platform.system", lambda: "Linux")
            patch.setattr("subprocess.call", pip)
            patch.setattr("venv.create", lambda folder, **_: folder.mkdir(exist_ok=True))
            patch.setattr(install, "build_for_gpu", lambda: "cu130" if gpu else "cpu")
            install.main()
        return commands

    return run


@pytest.mark.parametrize(
    ("arguments", "gpu", "takes_cpu"),
    [
        ((), False, True),
        ((), True, False),
        (("--torch", "cpu"), True, True),
        (("--torch", "cuda"), False, False),
    ],
)
def test_the_cpu_build_is_taken_unless_there_is_a_gpu_or_the_user_asks(
    run_setup, arguments, gpu, takes_cpu
):
    commands = run_setup(*arguments, gpu=gpu)
    assert commands[0].endswith("+cpu") == takes_cpu
    assert commands[-2] == "--requirement requirements.txt"


def test_without_the_cpu_build_the_usual_one_is_taken(run_setup, capsys):
    assert len(run_setup(failing=["+cpu"])) == 5
    assert "the usual one is taken" in capsys.readouterr().out


def test_a_failure_removes_a_new_environment_and_keeps_an_old_one(run_setup, tmp_path):
    for was_there in (False, True):
        with pytest.raises(SystemExit, match="pip failed"):
            run_setup(failing=["requirements"])
        assert (tmp_path / ".venv").exists() == was_there
        run_setup()
