"""Seeds side by side: the pool of processes, and the stage that fills it under DVC."""

import os
import re
import tomllib
from functools import partial

import joblib
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from pipeline.base.errors import UserError
from pipeline.project.template import init_project
from pipeline.stages import side_by_side
from pipeline.stages.side_by_side import Job, run_jobs
from tests.helpers import PAPER_RUNS, ROOT, shell, tiny_project

GB = 1 << 30
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.mark.parametrize(("cores", "memory", "at_once"), [(2, 9, 2), (8, 3, 1), (8, 1, 1)])
def test_the_cores_and_the_memory_bound_the_processes(
    tmp_path, monkeypatch, caplog, cores, memory, at_once
):
    monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(side_by_side, "available_memory", lambda: memory * GB)
    caplog.set_level("INFO", "pipeline")
    inner = Job("inner", (tmp_path / "a/inner").mkdir, 1, GB)
    run_jobs([Job(n, (tmp_path / n).mkdir, 1, 2 * GB, inner if n == "a" else None) for n in "abc"])
    assert {path.name for path in tmp_path.rglob("*")} == {"a", "b", "c", "inner"}
    assert f"4 job(s), up to {at_once} at a time" in caplog.text
    assert "[4/4]" in caplog.text


def test_a_failure_stops_the_queue_and_a_killed_process_is_explained(tmp_path):
    later = Job("later", (tmp_path / "later").mkdir, 4096, 1)  # too many threads to start beside it
    with pytest.raises(FileExistsError):
        run_jobs([Job("fails", tmp_path.mkdir, 1, 1), later])
    with pytest.raises(UserError, match="lack of memory"):
        run_jobs([Job("dies", partial(os._exit, 1), 1, 1), later])
    assert not list(tmp_path.iterdir())


def set_up(folder, seeds, hidden=8):
    runs = {"yanglm": PAPER_RUNS["yanglm"] | {"hidden": hidden}}
    return tiny_project(folder, {"runs": runs, "seeds": seeds, "train.epochs": 1})


def repro(folder, **options):
    """The seeds that were trained and those that were scored, each as often as it was."""
    log = shell(folder, "dvc", "repro", "side-by-side", "evaluate", **options).stderr
    patterns = r"yanglm-(\d) keeps epoch", r"yanglm-(\d) on test"
    return tuple("".join(sorted(re.findall(pattern, log))) for pattern in patterns)


def outputs(folder):
    files = (*folder.glob("data/models/*/*"), *folder.glob("data/scores/*/*"))
    return {file: file.read_bytes() for file in files}


@pytest.mark.slow
def test_only_new_seeds_are_trained_and_to_the_bytes_of_one_alone(tmp_path):
    init_project(project := tmp_path / "project")
    assert repro(set_up(project, [1, 2])) == ("12", "12")
    assert repro(set_up(project, [1, 2, 3])) == ("3", "3")
    together = outputs(project)
    assert repro(set_up(project, [1], hidden=12)) == ("1", "1")
    assert repro(set_up(project, [1, 3, 2])) == ("", "")  # DVC's run cache has the first
    for seed in (2, 3):
        for stage in ("train", "evaluate"):
            shell(project, "python", "-m", "pipeline", stage, "yanglm", seed)
    assert outputs(project) == together
    assert len(list(project.glob(".checkpoints/ready/*/*/"))) == 1  # the last that was taken


# The worker kills its parent, and must then end by itself.
KILL = """
    import os, signal
    if os.environ.get("KILL_SEED") == str(seed):
        os.kill(os.getppid(), signal.SIGKILL)
        signal.pause()
"""


@pytest.mark.slow
def test_a_kill_loses_no_finished_seed(tmp_path):
    init_project(project := tmp_path / "project")
    stage = project / "pipeline/stages/train.py"
    source, edits = re.subn(r"(def train_seed\(.*:\n)", rf"\1{KILL}", stage.read_text())
    assert edits == 1
    stage.write_text(source)
    set_up(project, [1, 2])
    assert repro(project, fails=True, KILL_SEED="2", LOKY_MAX_CPU_COUNT="1") == ("1", "")
    # A kill after a stage has taken its model, and before DVC has recorded it.
    shell(project, "python", "-m", "pipeline", "train", "yanglm", 1, DVC_STAGE="train@yanglm-1")
    assert repro(project) == ("2", "12")


# While the first seed trains, the model's file is edited. The second worker starts after that.
EDIT = """
    import os
    if os.environ.get("EDIT_MODEL") and seed == 1:
        with Path("pipeline/models/yanglm.py").open("a") as file:
            file.write("Model.word_features = lambda self, states, *_: 2 * states")
"""


@pytest.mark.slow
def test_an_edit_during_a_run_is_never_recorded_as_the_original_code(tmp_path):
    init_project(project := tmp_path / "project")
    stage, model = project / "pipeline/stages/train.py", project / "pipeline/models/yanglm.py"
    stage.write_text(re.sub(r"(def train_seed\(.*:\n)", rf"\1{EDIT}", stage.read_text()))
    original = model.read_text()
    set_up(project, [1, 2])
    said = shell(project, "dvc", "repro", "side-by-side", "evaluate", fails=True, EDIT_MODEL="1")
    assert "The code of the run yanglm in pipeline/ has changed" in said.stderr
    model.write_text(original)
    assert repro(project) == ("", "")  # what was finished is kept, and is the original's
    recorded = outputs(project)
    for seed in (1, 2):
        for name in ("train", "evaluate"):
            shell(project, "python", "-m", "pipeline", name, "yanglm", seed)
    assert outputs(project) == recorded


@pytest.mark.slow
def test_a_forced_stage_computes_and_a_damaged_result_is_not_taken(tmp_path):
    init_project(project := tmp_path / "project")
    shell(set_up(project, [1, 2]), "dvc", "repro", "side-by-side")
    next(project.glob(".checkpoints/ready/*/yanglm-1/tokens.parquet")).write_bytes(b"")
    assert repro(project) == ("", "1")
    for seed in (1, 2):
        forced = shell(project, "dvc", "repro", "-f", "-s", f"evaluate@yanglm-{seed}")
        assert f"yanglm-{seed} on test" in forced.stderr


def test_only_the_tested_series_of_dvc_is_allowed():
    allowed = next(each for each in map(Requirement, DEPENDENCIES) if each.name == "dvc").specifier
    pinned = Version(re.search(r"(?m)^dvc==(.*)", (ROOT / "requirements.txt").read_text())[1])
    assert pinned in allowed
    assert all(f"{pinned.major}.{pinned.minor + step}.0" not in allowed for step in (-1, 1))
