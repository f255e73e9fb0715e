"""The examples in the README and in docs/ run as they are written."""

import io
import json
import random
import re
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline.project.template import init_project, more_runs
from tests.helpers import ROOT, RUNS, cli, params_with, released_model, shell, tiny_project
from tests.tiny_networks import save_builtin_encoder, save_causal


def text_of(page):
    return (ROOT / "docs" / page).read_text()


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)
    assert found
    return found


def bash(folder, script, **environment):
    script = 'entitylm() { python -m pipeline "$@"; }\n' + script
    return shell(folder, "bash", "-ec", script, **environment).stdout


README = "../README.md"
MODEL, BACKBONE, TASK = blocks("extending.md", "python")
ENTRIES = blocks("extending.md", "yaml")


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


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """A folder that has a hub model's name stands in for it, so nothing is downloaded."""
    root = tmp_path_factory.mktemp("networks")
    save_causal("gpt2", root / "openai-community/gpt2")
    save_causal("smollm2", root / "HuggingFaceTB/SmolLM2-135M")
    save_builtin_encoder(root)
    return root


@pytest.fixture
def run_page(networks, finished_project, tmp_path, monkeypatch):
    """Runs a page's examples in order, outside any project, and returns what they printed."""
    for each in networks.iterdir():
        (tmp_path / each.name).symlink_to(each)
    copy_models(tmp_path)
    shutil.copy(ROOT / "docs/continuations.csv", tmp_path)
    cli(
        tmp_path, "convert", finished_project / "data/source/test.conll", "--out", "corpus/a.conllu"
    )
    monkeypatch.chdir(tmp_path)

    def run(page):
        printed = io.StringIO()
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text_of(page), re.DOTALL):
            if language == "python":
                with redirect_stdout(printed):
                    exec(code, {})
            elif not code.startswith("dvc metrics show"):  # test_dvc.py runs the README's
                printed.write(bash(tmp_path, code, PYTHONPATH=str(ROOT)))
        return printed.getvalue()

    return run


def test_every_page_with_examples_is_run_here():
    pages = [path.name for path in ROOT.glob("docs/*.md")]
    with_examples = [page for page in pages if re.search("```(sh|python)", text_of(page))]
    assert [page for page in with_examples if f'"{page}"' not in Path(__file__).read_text()] == []
    fences = {kind for page in [*pages, README] for kind in re.findall(r"```(\w+)", text_of(page))}
    assert fences == {"console", "python", "r", "sh", "text", "yaml"}


def test_the_readme(run_page):
    assert " new " in run_page(README)
    referents = pd.read_csv("referents.csv")
    assert referents["condition"].tolist() == ["subject"] * 3 + ["object"] * 3
    assert {"name", "mentions"} <= set(pd.read_csv("characters.csv"))


def test_the_readmes_two_commands(tmp_path):
    """This environment stands in for a new .venv, and one test file for the suite."""
    init_project(tmp_path)
    tiny_project(tmp_path, {"runs": {"rnn_small": RUNS["rnn_small"]}})
    for name in ("Makefile", "pyproject.toml", "requirements.txt"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_one.py").write_text(
        "import pipeline\ndef test(): assert pipeline.score"
    )
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "dvc"):
        script = tmp_path / ".venv/bin" / name
        script.write_text(f'#!/bin/sh\nexec "{Path(sys.executable).with_name(name)}" "$@"')
        script.chmod(0o755)
    (tmp_path / ".venv/.ready").touch()
    assert re.search(r"\d passed", bash(tmp_path, *blocks(README, "console")))
    assert "RNN-64" in (tmp_path / "reports/README.md").read_text()


def test_scoring(run_page):
    run_page("scoring.md")
    assert all(f"`{column}`" in text_of("scoring.md") for column in pd.read_csv("words.csv"))
    regions = pd.read_csv("regions.csv", dtype={"item": str})
    assert regions["item"].tolist() == ["001"] * 6 + ["002"] * 6
    assert regions["region"].tolist() == ["context", "critical", "spillover"] * 4
    assert (regions["surprisal"] > 0).all()


def test_referents(run_page):
    assert "p_pronoun" in run_page("referents.md")
    assert all(f"`{column}`" in text_of("referents.md") for column in pd.read_csv("mentions.csv"))
    sums = pd.read_csv("next.csv").groupby("prefix")["probability"].sum()
    assert sums.tolist() == pytest.approx([1] * 96)
    samples = pd.read_csv("samples.csv")
    assert len(samples) == 96 * 10
    assert {"verb", "bias", "names", "prompt", "referent", "wording", "form"} <= set(samples)


def test_the_mixed_models(networks, tmp_path):
    if bash(tmp_path, "Rscript -e 'library(lme4)' || echo lacking"):
        pytest.skip("R with lme4 is not installed")
    (tmp_path / "HuggingFaceTB").symlink_to(networks / "HuggingFaceTB")
    shutil.copy(ROOT / "docs/continuations.csv", tmp_path)
    (tmp_path / "corpus").mkdir()
    for number in range(8):
        subjects = ["Mary", *random.Random(number).choices(["Mary", "She"], k=7)]
        sentences = [[subject, "left", "again", "."] for subject in subjects]
        document = {"sentences": sentences, "clusters": [[[4 * n, 4 * n] for n in range(8)]]}
        (tmp_path / f"corpus/{number}.jsonl").write_text(json.dumps(document))
    lines = "".join(blocks("referents.md", "sh")).splitlines()
    needed = [line for line in lines if line.endswith((" next.csv", " mentions.csv"))]
    bash(tmp_path, "\n".join(needed), PYTHONPATH=str(ROOT))
    # A random model writes no referents, so these are drawn. test_referents checks the columns.
    samples = pd.concat([pd.read_csv(tmp_path / "continuations.csv")] * 3)
    samples["referent"] = random.Random(0).choices(["1", "2", "new", ""], k=len(samples))
    samples.to_csv(tmp_path / "samples.csv")
    (tmp_path / "models.R").write_text("".join(blocks("referents.md", "r")))
    effects = re.findall(r"^(\w+) +-?\d", shell(tmp_path, "Rscript", "models.R").stdout, re.M)
    assert {"biassubject", "promptpronoun", "surprisal"} <= set(effects)


def test_tasks(run_page):
    assert re.search('"bits": .*repeated_map', run_page("tasks.md"), re.DOTALL)


def test_corpora(run_page):
    assert re.search(r"conll +100.00", run_page("corpora.md"))
    sections = YAML(typ="safe").load(*blocks("corpora.md", "yaml"))
    assert list(params_with(sections).corpora) == ["silver", "litbank"]


def test_coreference(run_page):
    assert "Mary met John." in run_page("coreference.md")
    assert Path("without-pronouns.txt").read_text().startswith("Mr. Hale met Ann at the mill.")
    for table in ("mentions.csv", "characters.csv", "quotes.csv"):
        columns = set(pd.read_csv(table)) - {"model_labelled"}
        assert [each for each in columns if f"`{each}`" not in text_of("coreference.md")] == []


def test_reproducing(tmp_path):
    init_project(tmp_path)
    tiny_project(tmp_path, {"runs": {name: RUNS[name] for name in ("rnn_small", "setlm")}})
    bash(tmp_path, "git add -A; git commit -m Tiny")
    printed = bash(tmp_path, "".join(blocks("reproducing.md", "sh")))
    assert "setlm.json" in printed
    assert printed.endswith("tied_dropout-0.4\n")
    assert pd.read_csv(tmp_path / "measures.csv")["difference"].notna().any()


def test_adding_a_model_and_a_backbone(tmp_path):
    init_project(tmp_path)
    (tmp_path / "pipeline/models/recency.py").write_text(MODEL)
    (tmp_path / "pipeline/backbones/gru.py").write_text(BACKBONE)
    runs = YAML(typ="safe").load("".join(ENTRIES))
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
    (tmp_path / "pipeline/tasks/agreement.py").write_text(TASK)
    printed = shell(tmp_path, "bash", "-ec", *blocks("extending.md", "sh")).stdout
    assert re.fullmatch(r"accuracy +[\d.]+ \[.*\] +always he: 0.5\n", printed)


def test_the_tests_of_settings_pass_after_a_user_has_added_runs(tmp_path):
    init_project(tmp_path)
    (tmp_path / "pipeline/models/recency.py").write_text(MODEL)
    cli(tmp_path, "add", *more_runs())
    params = tmp_path / "params.yaml"
    entry = ENTRIES[0]
    params.write_text(params.read_text().replace("  rnn_small:", f"  {entry}  rnn_small:"))
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    files = ("tests/project/test_config.py", "tests/project/test_more_runs.py")
    shell(tmp_path, sys.executable, "-m", "pytest", *files, "-k", "setting or adding or layout")
