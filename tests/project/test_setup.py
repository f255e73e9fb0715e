"""Making .venv, with pip left out."""

import os
import subprocess
import venv

import pytest

from pipeline.project import install
from tests.helpers import ROOT, shell


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (("3.15", "Linux", "x86_64", ""), "This is Python 3.15"),
        (("3.9", "Darwin", "arm64", "15.1"), "need 3.11 to 3.14"),
        (("3.12", "Darwin", "x86_64", "15.1"), "an Intel Mac"),
        (("3.12", "Darwin", "arm64", "13.6"), "needs 14 or later"),
        (("3.12", "FreeBSD", "amd64", ""), "no build for FreeBSD"),
        (("3.14", "Darwin", "arm64", "14.0"), None),
        (("3.11", "Linux", "aarch64", ""), None),
        (("3.13", "Windows", "AMD64", ""), None),
    ],
)
def test_a_machine_without_a_torch_wheel_is_refused(machine, cause):
    found = install.obstacle(*machine)
    assert found is None if cause is None else cause in found


@pytest.fixture
def run_setup(tmp_path, monkeypatch):
    """Returns pip's commands. One that holds any word of `failing` fails."""
    (tmp_path / "requirements.txt").write_bytes((ROOT / "requirements.txt").read_bytes())
    create, which = venv.create, install.shutil.which

    def run(*arguments, failing=(), gpu=False):
        commands = []

        def pip(command, cwd):
            commands.append(" ".join(command[4:]))
            return subprocess.CompletedProcess(command, any(map(commands[-1].count, failing)))

        with monkeypatch.context() as patch:
            patch.setattr(install, "ROOT", tmp_path)
            patch.setattr("sys.argv", ["install.py", *arguments])
            patch.setattr("platform.system", lambda: "Linux")
            patch.setattr("platform.machine", lambda: "x86_64")
            patch.setattr("subprocess.run", pip)
            patch.setattr("venv.create", lambda folder, **_: create(folder, symlinks=True))
            patch.setattr("shutil.which", lambda name, **k: which(name, **k) if k else gpu)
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
    assert len(run_setup(failing=["+cpu"])) == 4
    assert "the usual one is taken" in capsys.readouterr().out


def test_a_failure_removes_a_new_environment_and_keeps_an_old_one(run_setup, tmp_path):
    for was_there in (False, True):
        with pytest.raises(SystemExit, match="pip failed"):
            run_setup(failing=["requirements"])
        assert (tmp_path / ".venv").exists() == was_there
        run_setup()


def test_a_stage_gets_the_environments_python_without_activation(run_setup, tmp_path):
    run_setup()
    program = "import os; os.system('command -v python')"
    found = shell(tmp_path, ".venv/bin/python", "-c", program, PATH=os.defpath).stdout
    assert found.strip() == str(tmp_path / ".venv/bin/python")
