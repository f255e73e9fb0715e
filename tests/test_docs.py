"""The examples in docs/ run as they are written."""

import json
import re
import shutil
import sys

import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline.project.presets import more_runs
from pipeline.project.template import init_project
from tests.helpers import ROOT, cli, released_model, shell, tiny_project


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def copy_models(project):
    """Tiny ones which, like the default run's, know the words of the examples of `next`."""
    for run in ("rnn_small", "yanglm", "entitynlm"):
        folder = shutil.copytree(released_model(run), project / f"data/models/{run}-1")
        vocabulary = json.loads((folder / "vocabulary.json").read_text())
        vocabulary["tokens"][-6:] = ["the", "man", "woman", "helped", "loved", "because"]
        vocabulary["tokens"][:-6] = [
            f"{token}s" if token in vocabulary["tokens"][-6:] else token
            for token in vocabulary["tokens"][:-6]
        ]
        (folder / "vocabulary.json").write_text(json.dumps(vocabulary))


def test_using_a_model(tmp_path, monkeypatch, capsys):
    copy_models(tmp_path)
    script = 'entitylm() { python -m pipeline "$@"; }\n' + "".join(blocks("using.md", "sh"))
    printed = shell(tmp_path, "bash", "-ec", script, PYTHONPATH=str(ROOT)).stdout
    assert "Mary did n't see John .\n" in printed
    assert "[Mary]1 met [the mayor]2 ." in printed
    page = (ROOT / "docs/using.md").read_text()
    assert all(f"`{column}`" in page for column in pd.read_csv(tmp_path / "words.csv"))

    monkeypatch.chdir(tmp_path)
    exec(*blocks("using.md", "python"), {})
    assert "[Mary]1 said that" in capsys.readouterr().out


def test_experiments(tmp_path, monkeypatch, capsys):
    copy_models(tmp_path)
    script = 'entitylm() { python -m pipeline "$@"; }\n' + "".join(blocks("experiments.md", "sh"))
    assert " new " in shell(tmp_path, "bash", "-ec", script, PYTHONPATH=str(ROOT)).stdout
    regions = pd.read_csv(tmp_path / "regions.csv", dtype={"item": str})
    assert regions["item"].tolist() == ["001"] * 6 + ["002"] * 6
    assert regions["region"].tolist() == ["context", "critical", "spillover"] * 4
    assert (regions["surprisal"] > 0).all()
    referents = pd.read_csv(tmp_path / "referents.csv")
    assert referents["entity"].tolist() == ["new", "1", "2"] * 2
    assert referents.groupby("verb")["probability"].sum().tolist() == pytest.approx([1, 1])

    monkeypatch.chdir(tmp_path)
    exec(*blocks("experiments.md", "python"), {})
    assert "002  mismatch" in capsys.readouterr().out


def test_writing_a_study(tmp_path):
    (tiny_project(tmp_path) / "mine.yaml").write_text(*blocks("studies.md", "yaml"))
    assert len(cli(tmp_path, "study", "mine.yaml", "--list").stdout.split()) == 4


def test_adding_a_model_and_a_backbone(tmp_path):
    init_project(tmp_path)
    runs = {}
    for page, file in (("model", "models/recency.py"), ("backbone", "backbones/gru.py")):
        (tmp_path / "pipeline" / file).write_text(*blocks(f"adding-a-{page}.md", "python"))
        runs |= YAML(typ="safe").load(*blocks(f"adding-a-{page}.md", "yaml"))
    tiny_project(tmp_path, {"runs": runs})
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    program = """
import pathlib, sys, pytest
from tests.helpers import run_all_stages
run_all_stages(pathlib.Path())
sys.exit(pytest.main(["tests/models/test_all_models.py", "-k", "recency-gru-pieces"]))
"""
    shell(tmp_path, sys.executable, "-c", program)
    figures = json.loads((tmp_path / "reports/metrics.json").read_text())
    for run in runs:
        assert {"ppl_all", "ppl_greedy", "ppl_joint", "ppl_marginal", "f1"} <= set(figures[run])
    for table in ("table1", "table2", "table3", "table4", "protocols", "convergence", "generation"):
        text = (tmp_path / f"reports/tables/{table}.md").read_text()
        assert "RecencyLM" in text
        assert "SetLM on GRU" in text


def test_adding_a_task(tmp_path):
    init_project(tmp_path)
    shutil.copytree(released_model("entitynlm"), tmp_path / "data/models/entitynlm-1")
    (tmp_path / "pipeline/tasks/agreement.py").write_text(*blocks("adding-a-task.md", "python"))
    printed = shell(tmp_path, "bash", "-ec", *blocks("adding-a-task.md", "sh")).stdout
    assert re.fullmatch(r"accuracy +[\d.]+ \[.*\] +always he: 0.5\n", printed)


def test_the_tests_of_settings_pass_after_a_user_has_added_runs(tmp_path):
    init_project(tmp_path)
    (tmp_path / "pipeline/models/recency.py").write_text(*blocks("adding-a-model.md", "python"))
    cli(tmp_path, "add", *more_runs())
    params = tmp_path / "params.yaml"
    entry = blocks("adding-a-model.md", "yaml")[0]
    params.write_text(params.read_text().replace("  rnn_small:", f"  {entry}  rnn_small:"))
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    files = ("tests/project/test_config.py", "tests/project/test_more_runs.py")
    shell(tmp_path, sys.executable, "-m", "pytest", *files, "-k", "setting or adding or layout")
