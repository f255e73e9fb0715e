"""Runs, studies and dvc.yaml follow what the code really imports."""

import shutil
import sys
from pathlib import Path

import pytest

from pipeline.base.errors import UserError
from pipeline.base.files import remove
from pipeline.base.snapshot import PACKAGE
from pipeline.base.validation import read_yaml
from pipeline.cli.stages import COMMANDS
from pipeline.project.code_digest import (
    code_digest,
    stage_digests,
    stage_files,
    training_files,
)
from pipeline.study.experiments import experiment_name
from tests.helpers import ROOT, params_with, prepare, shell, small_run, tiny_project


def test_each_stage_is_a_command_and_depends_on_its_own_digest():
    stages = read_yaml(ROOT / "dvc.yaml")["stages"]
    assert set(stages) == {command.name for command in COMMANDS} == set(stage_digests())
    for name in set(stages) - {"code", "configure", "train"}:  # see data/runs for the last
        assert f"data/code/{name}" in stages[name].get("do", stages[name])["deps"]


@pytest.mark.parametrize("stage", ["fetch", "evaluate", "page"])
def test_a_stages_body_counts_for_it_and_not_for_training(stage):
    body = PACKAGE / f"stages/{stage}.py"
    assert body in stage_files(stage) - stage_files("train")


def test_a_stage_that_fills_templates_depends_on_them():
    for name, entry in read_yaml(ROOT / "dvc.yaml")["stages"].items():
        if name in ("page", "viewer"):
            assert "pipeline/report/templates" in entry["deps"]


@pytest.mark.slow
def test_a_runs_files_are_those_that_python_loads_to_train_it(tmp_path):
    changes = {"train.warm_start_epochs": 1, "train.epochs": 1, "model.pieces": 300}
    program = """
import sys
from pipeline.cli import main
main(["train", "setlm", "1"], standalone_mode=False)
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("pipeline.")))
"""
    project = prepare(tiny_project(tmp_path, changes))
    printed = shell(project, sys.executable, "-c", program, PYTHONPATH=str(ROOT)).stdout
    loaded = {Path(file) for file in printed.split() if Path(file).parent.name != "cli"}
    # The schema of settings and the command line's own helpers decide no result.
    helpers = "base/terminal.py", "base/waiting.py", "inputs/__init__.py", "inputs/options.py"
    loaded -= {PACKAGE / name for name in ("config.py", *helpers)}
    on_first_call = PACKAGE / "kernels/compiled/gated_update.py"  # which SetLM never makes
    assert loaded | {on_first_call} == training_files(small_run("setlm", changes))


@pytest.fixture
def package(tmp_path_factory):
    """A copy of the code in which SetLM builds on a subpackage and on a helper elsewhere."""
    project = tmp_path_factory.getbasetemp() / "copy"  # in one place, files are parsed once
    remove(project)
    copy = project / "pipeline"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (project / "dvc.yaml").touch()
    (copy / "models/parts").mkdir()
    (copy / "models/parts/__init__.py").write_text("from . import gate\n")
    (copy / "models/parts/gate.py").write_text("def f():\n    import pipeline.helper\n")
    (copy / "helper.py").write_text("SCALE = 1\n")
    (copy / "base/scaling.py").write_text("SCALE = 1\n")
    (copy / "models/tables").mkdir()
    for name in ("table.json", "tables/one.csv"):
        (copy / "models" / name).write_text("1")
    lines = "from .parts import gate; from pipeline.base import scaling\n"
    lines += "FILES = 'pipeline/models/table.json', Path(__file__).parent / 'tables'"
    append(copy / "models/setlm.py", lines)
    return copy


def append(path, line):
    path.write_text(f"{path.read_text()}\n{line}\n")


@pytest.mark.parametrize(
    ("file", "affected"),
    [
        ("models/parts/gate.py", {"setlm"}),
        ("helper.py", {"setlm"}),
        ("base/scaling.py", {"setlm"}),
        ("models/table.json", {"setlm"}),
        ("models/tables/one.csv", {"setlm"}),
        ("models/rnn.py", {"rnn_small", "yanglm"}),
        ("training/trainer.py", {"rnn_small", "yanglm", "setlm"}),
        ("stages/train.py", {"rnn_small", "yanglm", "setlm"}),
        ("report/page.py", set()),
    ],
)
def test_an_edit_reaches_the_runs_and_studies_that_import_the_file(package, file, affected):
    changes = {"runs.yanglm.warm_start_epochs": 1}

    def digests():
        runs = (small_run(name, changes) for name in ("rnn_small", "yanglm", "setlm"))
        study = experiment_name("study", params_with(changes), package.parent)
        return {run.name: code_digest(training_files(run, package)) for run in runs}, study

    before, study_before = digests()
    append(package / file, "EDITED = True")
    after, study_after = digests()
    assert {name for name in before if before[name] != after[name]} == affected
    assert (study_before != study_after) == bool(affected)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("class Mine(model_class('entitynlm')): pass", "models/entitynlm.py"),
        ("class Mine(kinds.model_class(kind='entitynlm')): pass", "models/entitynlm.py"),
        ("PARENT = 'entity' + 'nlm'; Mine = model_class(PARENT)", "models/entitynlm.py"),
        ("from x import model_class as get; get('entitynlm')", "models/entitynlm.py"),
        ("importlib.import_module('pipeline.models.entitynlm')", "models/entitynlm.py"),
        ("backbone_class('transformer')", "backbones/transformer.py"),
        ("from pipeline.config import my_helper", "config.py"),
    ],
)
def test_what_a_model_fetches_by_name_counts_for_it(package, line, file):
    assert package / file not in training_files(small_run("yanglm"), package)
    append(package / "models/yanglm.py", line)
    assert package / file in training_files(small_run("yanglm"), package)


def test_a_baseline_counts_where_plain_text_may_train_it(package):
    append(package / "models/yanglm.py", "baseline = 'pointer'")
    corpora = {"corpora": {"more": {"source": "more.txt", "role": "pretrain"}}}
    pointer = package / "models/pointer.py"
    assert pointer in training_files(small_run("yanglm", corpora), package)
    assert pointer not in training_files(small_run("yanglm"), package)


def test_tasks_follow_the_shipped_weights_and_training_does_not():
    shipped = {"wordings/weights.json", "coref/shipped/gum/weights.safetensors"}
    assert {PACKAGE / name for name in shipped} <= stage_files("run-task") - stage_files("train")


def test_a_study_follows_a_folder_that_was_renamed(package):
    (package / "corpus").rename(package / "texts")
    for file in package.rglob("*.py"):
        file.write_text(file.read_text().replace("pipeline.corpus", "pipeline.texts"))
    before = experiment_name("study", params_with(), package.parent)
    append(package / "texts/parse.py", "EDITED = True")
    assert experiment_name("study", params_with(), package.parent) != before


def test_a_helper_that_dvc_cannot_watch_is_refused(package):
    (package.parent / "mine.py").touch()
    append(package / "helper.py", "import mine")
    with pytest.raises(UserError, match=r"helper\.py imports mine\.py.*Move it"):
        training_files(small_run("setlm"), package)


SOURCE = '''
"""Doc."""
_ADVICE, KEY = "x", "key"
_HOW = "Try again."
SHARED = "shared"
def f(x):  # comment
    log.info("step %d", x)
    if x > 1:
        cause = f"{x} is large"
        raise UserError(cause + "No." + _HOW + SHARED)
    return x["column"]
'''


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        *((old, "other words", False) for old in ("Doc", "comment", "step", "is large", "No.")),
        ("Try again", "Retry", False),
        ("x > 1", "x  >  1", False),
        ("x > 1", "x > 1.0", True),
        ("column", "row", True),
        ('"shared"', '"changed"', True),
        ("UserError", "StopIteration", True),
    ],
)
def test_wording_and_layout_do_not_count_as_code(tmp_path, old, new, matters):
    (tmp_path / "a.py").write_text(SOURCE)
    (tmp_path / "b.py").write_text(SOURCE.replace(old, new))
    assert old in SOURCE
    assert (code_digest([tmp_path / "a.py"]) != code_digest([tmp_path / "b.py"])) == matters
