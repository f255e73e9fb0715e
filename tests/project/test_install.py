"""The package away from the checkout."""

import json
import sys
import tomllib

from pipeline.project.template import PROJECT_FILES
from tests.helpers import ROOT, cli, shell, tiny_project


def test_an_installed_wheel_writes_a_project_in_which_the_pipeline_runs(tmp_path):
    pip, site = (sys.executable, "-m", "pip"), tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    shell(tmp_path, *pip, "wheel", *offline, ROOT)
    shell(tmp_path, *pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl"))
    for folder, author in (("coref/shipped", "Bamman"), ("wordings", "Zeldes")):
        credit = (site / "pipeline" / folder / "ATTRIBUTION.md").read_text()
        assert author in credit
        assert "CC BY 4.0" in credit
    (site / "pipeline/installed.txt").touch()
    shell(tmp_path, site / "bin/entitylm", "init", "my project", PYTHONPATH=str(site))
    program = (
        "import entitylm as e, pipeline as p; assert e.score is p.score; print(dir(e), dir(p))"
    )
    printed = shell(tmp_path, sys.executable, "-c", program, PYTHONPATH=str(site)).stdout
    assert printed.count("'load_model'") == 2

    project = tmp_path / "my project"
    assert (project / "pipeline/installed.txt").exists()
    assert not (project / "pipeline/template").exists()
    assert not shell(project, "git", "status", "--short").stdout
    tiny_project(project, {"runs": {"yanglm": {"kind": "yanglm", "hidden": 8, "epochs": 1}}})
    shell(project, "dvc", "repro")
    assert json.loads((project / "reports/metrics.json").read_text())["yanglm"]["ppl_marginal"] > 1
    assert (project / "reports/index.html").exists()


def test_the_wheel_carries_each_project_file():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert set(build["targets"]["wheel"]["force-include"]) == {
        *PROJECT_FILES,
        "pipeline/entitylm.py",
        "pipeline/entitylm.typed",
    }


def test_init_refuses_a_folder_that_is_not_empty(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not an empty folder" in cli(tmp_path, "init", ".", fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_init_can_set_the_corpus_and_keeps_the_comments(tmp_path):
    cli(tmp_path, "init", "new", "--source", "stories")
    assert "litbank" in cli(tmp_path, "init", "other", "--source", "nowhere", fails=True).stderr
    params = (tmp_path / "new/params.yaml").read_text()
    assert "source: pipeline/sources/stories.yaml" in params
    assert params.count("#") == (ROOT / "params.yaml").read_text().count("#")
