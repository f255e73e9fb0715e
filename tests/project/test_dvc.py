"""DVC's behaviour, run for real on a few stories."""

import json
import re
import shlex
import shutil
import sys

import pytest

from pipeline.project.template import init_project
from tests.helpers import PAPER_RUNS, ROOT, TINY_STORIES, cli, shell, tiny_project
from tests.tiny_networks import PLAIN, resolver_entry, save_encoder


def stages_run(result):
    return set(re.findall(r"Running stage '([^']+)'", result.stdout))


def trained(result):
    return {
        stage[len("train@") : -len("-1")]
        for stage in stages_run(result)
        if stage.startswith("train@")
    }


def commit(folder, message):
    shell(folder, "git", "add", "--all")
    shell(folder, "git", "commit", "-m", message)


def append(path, text="\nEDITED = True\n"):
    path.write_text(path.read_text() + text)


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dvc") / "project"
    init_project(folder)
    tiny_project(folder, {"runs": PAPER_RUNS, "train.epochs": 1, "runs.entitynlm.hidden": 128})
    assert trained(shell(folder, "dvc", "repro")) == set(PAPER_RUNS)
    commit(folder, "Run")
    return folder


@pytest.fixture
def project(committed, tmp_path):
    return shutil.copytree(committed, tmp_path / "project")


def test_a_second_repro_runs_nothing_and_git_holds_no_data(project):
    assert not stages_run(shell(project, "dvc", "repro"))
    assert not shell(project, "git", "status", "--short").stdout
    assert not shell(project, "git", "ls-files", "data").stdout


def test_a_new_size_retrains_three_models_and_a_fresh_clone_can_compare_them(project, tmp_path):
    result = shell(project, "dvc", "exp", "run", "-S", "model.hidden=128")
    assert trained(result) == set(PAPER_RUNS) - {"entitynlm"}
    assert not stages_run(result) & {"fetch", "parse", "vocab", "evaluate@entitynlm-1"}
    said = result.stdout + result.stderr
    assert ("rnn_small-1 keeps epoch" in said, "rnn_large-1 keeps epoch" in said) == (True, False)
    ending = result.stdout.rpartition("> python -m pipeline page")[2]
    assert "Running stage" not in ending
    assert (ending.count("RNN-"), ending.count("reports/index.html")) == (1, 1)
    assert (project / "reports/tables/table1.csv").read_text().count("\nRNN-") == 1

    views = re.findall(r"(?m)^dvc (?:metrics|exp show)[^#\n]*", (ROOT / "README.md").read_text())
    assert len(views) == 3
    released = "dvc metrics show reports/fair.json", "dvc metrics diff --targets reports/fair.json"
    for command in *views, *released:
        printed = shell(project, *shlex.split(command)).stdout
        assert "yanglm" in printed
        assert "…" not in printed
        width = max(len(line.rstrip()) for line in printed.splitlines())
        assert width <= (130 if command.strip() == "dvc metrics show" else 100)
    assert len(shell(project, "dvc", "metrics", "show").stdout.splitlines()) == 1 + 4
    commit(project, "Try 128")

    shell(tmp_path, "git", "clone", project, "clone")
    changed = json.loads(
        shell(tmp_path / "clone", "dvc", "metrics", "diff", "HEAD~1", "--json").stdout
    )
    assert set(changed) == {f"reports/runs/{run}.json" for run in trained(result)}
    plots = json.loads(shell(tmp_path / "clone", "dvc", "plots", "diff", "HEAD~1", "--json").stdout)
    assert not plots.get("errors")
    assert set(plots["data"]["reports/curves/runs.csv"][0]["revisions"]) == {"HEAD~1", "workspace"}
    assert {"HEAD~1", "workspace"} == set(
        plots["data"]["reports/curves/decisions/setlm-1.csv"][0]["revisions"]
    )


def test_editing_a_model_retrains_it_alone_and_to_the_same_bytes(project):
    weights = project / "data/models/setlm-1/weights.safetensors"
    before = weights.read_bytes()
    append(project / "pipeline/models/rnn.py")
    assert trained(shell(project, "dvc", "repro")) == {"rnn_small", "rnn_large"}
    assert not shell(project, "git", "status", "--short", "reports").stdout
    append(project / "pipeline/models/setlm.py")  # its filter then runs in torch, and rounds anew
    assert trained(shell(project, "dvc", "repro", "train")) == {"setlm"}
    assert weights.read_bytes() == before


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("stages/plots.py", "\nEDITED = True\n", {"plots"}),
        ("report/templates/base.html", "<!-- edited -->", {"viewer", "page"}),
    ],
)
def test_editing_the_report_touches_only_the_report(project, file, text, expected):
    append(project / "pipeline" / file, text)
    assert stages_run(shell(project, "dvc", "repro")) == {"code", "configure", *expected}


def test_filter_settings_rerun_evaluation_and_no_training_in_a_temporary_copy(project):
    result = shell(
        project, "dvc", "exp", "run", "--temp", "-S", "evaluate.particles=3", "evaluate@yanglm-1"
    )
    assert stages_run(result) == {"configure", "evaluate@yanglm-1"}
    assert "3 particles" in result.stderr
    assert not shell(project, "git", "status", "--short").stdout


def test_after_bad_input_checkout_restores_the_last_outputs(project):
    tokens = project / "data/corpus/tokens.parquet"
    before = tokens.read_bytes()
    broken = project.parent / "broken.conll"
    broken.write_text("#begin document\n0\tAnn\t(1\n")
    result = shell(project, "dvc", "exp", "run", "-S", f"corpus.source={broken}", fails=True)
    assert "broken.conll:2: a mention" in result.stderr
    assert "Traceback" not in result.stderr
    assert not trained(result)
    shell(project, "dvc", "checkout")
    assert tokens.read_bytes() == before
    assert not shell(project, "git", "status", "--short", "reports").stdout


def test_the_lock_check_passes_in_a_fresh_clone_until_code_or_params_change(project, tmp_path):
    shell(tmp_path, "git", "clone", project, "clone")
    clone, check = tmp_path / "clone", (sys.executable, ROOT / ".ci/check_lock.py")
    shell(clone, *check)
    append(clone / "pipeline/models/rnn.py")
    params = clone / "params.yaml"
    params.write_text(params.read_text().replace("resamples: 100", "resamples: 101"))
    message = shell(clone, *check, fails=True).stderr
    assert "code: pipeline" in message
    assert "plots: params.yaml" in message


def test_the_lock_check_fails_until_an_edited_model_is_trained(project):
    append(project / "pipeline/models/setlm.py")
    append(project / "pipeline/stages/plots.py")
    shell(project, "dvc", "repro", "configure")
    message = shell(project, sys.executable, ROOT / ".ci/check_lock.py", fails=True).stderr
    assert re.findall(r"train@\S+", message) == ["train@setlm-1:"]
    assert "plots: its code" in message


def test_status_names_what_an_edit_would_run_and_changes_nothing(project):
    def status():
        due, _, dependent = shell(project, "python", "-m", "pipeline", "status").stdout.partition(
            "These run too"
        )
        return set(re.findall(r"  (\S+)", due)), set(re.findall(r"  (\S+)", dependent))

    assert status() == (set(), set())
    append(project / "pipeline/models/setlm.py")
    due, dependent = status()
    assert due == {"code", "configure", "side-by-side", "train@setlm-1"}
    assert {name for name in dependent if "@" in name} == {"evaluate@setlm-1"}
    changes = shell(project, "git", "status", "--short").stdout
    assert changes == " M pipeline/models/setlm.py\n"
    assert due <= stages_run(shell(project, "dvc", "repro")) <= due | dependent


@pytest.mark.parametrize(
    ("file", "stage"),
    [
        ("models/setlm.py", "evaluate@setlm-1"),
        ("inference/evaluate.py", "evaluate@setlm-1"),
        ("sources/gum.yaml", "parse"),
    ],
)
def test_a_single_stage_does_not_run_on_code_that_dvc_has_not_seen(project, file, stage):
    assert list(project.glob(".checkpoints/checked/*"))  # An earlier check must not vouch for it.
    append(project / "pipeline" / file)
    result = shell(project, "dvc", "repro", "-f", "-s", stage, fails=True)
    assert "has changed since DVC last looked" in result.stderr


def test_settings_that_change_under_a_running_stage_are_not_recorded(project):
    edit = "\nP = layout.PARAMS\nP.write_text(P.read_text().replace('mples: 100', 'mples: 101'))\n"
    append(project / "pipeline/stages/plots.py", edit)
    result = shell(project, "dvc", "repro", "plots", fails=True)
    assert "params.yaml was edited while `plots` ran" in result.stderr


def test_an_experiment_stops_before_git_takes_a_users_corpus(project):
    shutil.copytree(project / "data/source", project / "licensed")
    result = shell(project, "dvc", "exp", "run", "-S", "corpus.source=licensed", fails=True)
    assert "add the line /licensed to .gitignore" in result.stderr
    assert "licensed" not in shell(project, "git", "log", "--all", "--name-only").stdout
    assert not shell(project, "git", "ls-files", "licensed").stdout


def test_the_advice_for_a_damaged_file_restores_it(project):
    tokens = project / "data/corpus/tokens.parquet"
    before = tokens.read_bytes()
    tokens.write_bytes(before[:40] + bytes(40) + before[80:])
    message = cli(project, "vocab", fails=True).stderr
    assert "data/corpus/tokens.parquet is damaged" in message
    shell(project, *re.search("`(dvc .*)`", message)[1].split())
    assert tokens.read_bytes() == before


def test_text_goes_through_the_resolver_into_training_and_a_test_corpus_retrains_nothing(tmp_path):
    project, text, other = tmp_path / "project", tmp_path / "text.txt", tmp_path / "other.yaml"
    init_project(project)
    text.write_text("Mary slept. She sang. " * 5 + PLAIN)
    other.write_text(TINY_STORIES.replace("seed: 1", "seed: 2"))
    changes = {
        "runs": {"yanglm": PAPER_RUNS["yanglm"] | {"hidden": 8}},
        "resolvers": {"mine": resolver_entry(save_encoder(tmp_path / "encoder"))},
        "annotations": {"text": {"source": str(text), "resolver": "data/resolvers/mine"}},
        "corpora": {"silver": {"source": "data/annotated/text.conllu", "role": "pretrain"}},
        "test_corpora": {"other": {"source": str(other)}},
    }
    result = shell(tiny_project(project, changes), "dvc", "repro", "evaluate-on")
    assert {"train-resolver@mine", "label-text@text", "parse-more@silver"} < stages_run(result)
    assert "yanglm-on-silver-1 epoch" in result.stderr
    assert "model-labelled" in (project / "data/annotated/text.conllu").read_text()
    assert "f1" in json.loads((project / "reports/corpora/other.json").read_text())["yanglm"]
    other.write_text(TINY_STORIES.replace("seed: 1", "seed: 3"))
    assert stages_run(shell(project, "dvc", "repro", "evaluate-on")) == {"evaluate-on@other"}
