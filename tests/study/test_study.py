"""Studies, run for real as DVC experiments on a few stories."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from ruamel.yaml import YAML

from pipeline.project.template import init_project
from pipeline.study.plan import apply_overrides
from tests.helpers import ROOT, cli, environment, param_values, shell, tiny_project, write_params
from tests.tiny_networks import resolver_entry, save_causal, save_encoder

STUDY = """
title: A <b>small</b> study
settings: {runs: [rnn_small, setlm], model.hidden: 8}
conditions:
  base: {}
  far: {runs: [setlm], runs.setlm.distance_buckets: 3}
baseline: base
contender: setlm
show: [verdicts, against_plain, decisions, size, best]
"""


def test_a_study_leaves_out_the_projects_further_corpora():
    mine = {"corpora": {"mine": {"source": "mine.txt", "role": "train"}}, "vocab.corpus": "mine"}
    own = {"corpora.its": {"source": "its.txt", "role": "pretrain"}}
    assert apply_overrides(own, param_values(mine)) == apply_overrides(own, param_values())
    assert list(apply_overrides(own, param_values(mine)).corpora) == ["its"]


def test_a_study_resumes_and_reports_and_leaves_the_workspace_alone(tmp_path):
    init_project(tmp_path)
    (tiny_project(tmp_path) / "small.yaml").write_text(STUDY)
    # As in a new clone: dvc.lock names a model of another machine, and the cache is empty.
    shell(tmp_path, "dvc", "exp", "run", "-S", "model.hidden=8", "train@rnn_small-1")
    lock = YAML().load(tmp_path / "dvc.lock")
    lock["stages"]["train@rnn_small-1"]["outs"][0]["md5"] = "f" * 32 + ".dir"
    YAML().dump(lock, tmp_path / "dvc.lock")
    shell(tmp_path, "dvc", "exp", "remove", "--all-commits")
    for made in ("data", ".dvc/cache", "reports"):
        shutil.rmtree(tmp_path / made)
    shell(tmp_path, "git", "add", "--all")
    shell(tmp_path, "git", "commit", "-m", "Add a study")
    command = (sys.executable, "-m", "pipeline", "study", "small.yaml")
    report = tmp_path / "reports/studies/small"

    with subprocess.Popen(
        (*command, "--jobs", "1"),
        cwd=tmp_path,
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as killed:
        assert any(line.startswith("base: evaluate@") for line in killed.stderr)
        os.killpg(killed.pid, signal.SIGKILL)
    log = shell(tmp_path, *command, PATH=os.defpath).stderr  # with no environment activated
    assert "far: train@setlm-1" in log
    assert "base: train" not in log
    assert "0 of 2 experiment(s) to run" in shell(tmp_path, *command).stderr
    assert shell(tmp_path, "git", "status", "--short").stdout == "?? reports/\n"
    assert [path.name for path in (tmp_path / "reports").iterdir()] == ["studies"]

    metrics = json.loads((report / "metrics.json").read_text())
    conditions = json.loads((report / "settings.json").read_text())["conditions"]
    head = shell(tmp_path, "git", "rev-parse", "HEAD").stdout.strip()
    for name, about in conditions.items():
        assert (about["commit"], about["uncommitted_code"]) == (head, False)
        reference = f"refs/exps/{head[:2]}/{head[2:]}/{about['experiment']}"
        own = shell(tmp_path, "git", "show", f"{reference}:reports/metrics.json").stdout
        assert metrics[name] == json.loads(own)
    assert {name: list(runs) for name, runs in metrics.items()} == {
        "base": ["rnn_small", "setlm"],
        "far": ["setlm"],
    }
    (row,) = pd.read_csv(report / "tables/against_baseline.csv").to_dict("records")
    gap = metrics["far"]["setlm"]["ppl_marginal"] - metrics["base"]["setlm"]["ppl_marginal"]
    assert row["On marginal"] == "no verdict"
    assert row["marginal low"] <= row["marginal"] == pytest.approx(gap, abs=0.016)
    (row,) = pd.read_csv(report / "tables/contender.csv").to_dict("records")
    ratio = metrics["base"]["setlm"]["ppl_marginal"] / metrics["base"]["rnn_small"]["ppl_marginal"]
    assert row["Ratio, marginal"] == pytest.approx(ratio, abs=0.005)
    assert "<b>" not in (report / "README.md").read_text()
    assert "<b>small" not in (page := (report / "index.html").read_text())
    assert (
        page.index("no verdict, since the text is synthetic")
        < page.index("<img")
        < page.index("<table")
    )
    assert (report / "figures/results.png").exists()

    # A clone has no experiments, but the study's folder keeps what they measured.
    shell(tmp_path, "git", "update-ref", "-d", reference)
    assert "0 of 2 experiment(s) to run" in shell(tmp_path, *command).stderr
    assert (report / "index.html").read_text() == page

    shutil.rmtree(report / "measured" / about["experiment"])
    assert "small-partial" in shell(tmp_path, *command, "--only", "base").stdout
    assert "1 of 2 conditions" in (report.with_name("small-partial") / "README.md").read_text()

    (tmp_path / "tiny.yaml").write_text("stories: 3")
    message = shell(tmp_path, *command, "--jobs", "1", fails=True).stderr
    assert "Condition base failed" in message
    assert "Traceback" not in message
    assert json.loads((report / "metrics.json").read_text()) == metrics


@pytest.mark.parametrize(
    ("name", "conditions"),
    [
        ("replication", 2),
        ("hidden", 5),
        ("ablations", 14),
        ("paper-grid", 108),
        ("best", 2),
        ("vocabulary", 1),
        ("loss-weights", 4),
        ("distance", 2),
        ("larger", 1),
        ("paper-size", 1),
        ("scale", 4),
        ("tasks", 5),
    ],
)
def test_the_shipped_studies_have_valid_settings(tmp_path, name, conditions):
    write_params(tmp_path)
    listed = cli(tmp_path, "study", ROOT / f"pipeline/studies/{name}.yaml", "--list").stdout
    assert len(listed.split()) == conditions


def test_each_committed_study_has_a_page_with_a_figure_that_the_report_links():
    for folder in (ROOT / "reports/studies").iterdir():
        page = (folder / "index.html").read_text()
        assert page.index("<img") < page.index("<table")
        assert 'href="../../index.html"' in page
        assert not re.search(r"</h1>\s*<p>(Commit|The experiments ran)", page)
        assert (
            f'href="studies/{folder.name}/index.html"' in (ROOT / "reports/index.html").read_text()
        )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "neither conditions nor a grid"),
        ("grid: {model.hiden: [8]}", "condition hiden-8: params.yaml: model.hiden is not"),
        ("grid: {model.hidden.x.y: [8]}", "'model.hidden.x.y' is not a setting"),
        ("grid: {model.hidden: [8, 8]}", "two conditions would be named 'hidden-8'"),
        ("conditions: {a: {runs: [lstm]}}", "some of rnn_small"),
        ("conditions: {a: {model: {hidden: 8}}}", "one by one"),
        ("conditions: {a: {}}\nbaseline: b", "one of a"),
        ("conditions: {a: {runs: [ngram]}}\ncontender: setlm", "one of ngram."),
        ("conditions: {a: {}}\nclaim: Size helps", "one of these: YangLM is the best"),
        ("conditions: {a: {}, b: {seeds: [2]}}\nbaseline: a", "cannot be compared"),
        (
            "conditions: {a: {}, b: {corpora.v: {source: x, role: dev}}}\nbaseline: a",
            "cannot be compared",
        ),
        ("grid: {vocab.min_count: [1, 2]}\nshow: [best]", "cannot be compared"),
        ("settings: {model.hidden: 8}\ngrid: {runs.setlm.hidden: [1, 2]}", "same settings"),
        ("conditions: {a: {runs: [setlm], runs.yanglm.dropuot: 0.5}}", "dropuot"),
        ("grid: {model.hidden: [2020-13-45]}", "not valid YAML"),
        ("condition: {}", "Valid here: title, about, settings"),
    ],
)
def test_a_wrong_study_fails_before_it_runs(tmp_path, text, told):
    write_params(tmp_path)
    (tmp_path / "wrong.yaml").write_text(f"title: Wrong\n{text}")
    assert told in cli(tmp_path, "study", "wrong.yaml", fails=True).stderr


def test_a_study_that_goes_seed_by_seed_goes_on_from_a_new_clone(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    init_project(first)
    tiny_project(first, {"train.epochs": 1, "model.hidden": 8})
    study = "title: Long\nseed_by_seed: true\nconditions: {one: {runs: [rnn_small], seeds: %s}}"
    (first / "long.yaml").write_text(study % [1])
    command = sys.executable, "-m", "pipeline", "study", "long.yaml"
    for step in (("git", "add", "--all"), ("git", "commit", "-m", "Plan"), command):
        shell(first, *step)
    (first / "long.yaml").write_text(study % [1, 2])
    shell(first, "git", "add", "--all")
    shell(first, "git", "commit", "-m", "Keep the first seed")
    shell(tmp_path, "git", "clone", first, second)
    for project in (first, second):  # The corpus is known by its file's size and time.
        os.utime(project / "tiny.yaml", ns=(0, (first / "tiny.yaml").stat().st_mtime_ns))
    assert re.findall("train@(.*)", shell(second, *command).stderr) == ["rnn_small-2"]
    (row,) = pd.read_csv(second / "reports/studies/long/tables/results.csv").to_dict("records")
    assert row["Best epochs"] == "1, 1"


def test_dvc_runs_the_optional_stages_in_studies(tmp_path):
    project = tmp_path / "project"
    init_project(project)
    network = {"name": str(save_causal("gpt2", tmp_path / "tiny")), "inner_layers": []}
    entries = {
        "pretrained": {"gpt2": network | {"context": None, "stride": None}},
        "resolvers": {"resolver": resolver_entry(save_encoder(tmp_path / "encoder"), epochs=1)},
    }
    tiny_project(project, entries)
    studies = {
        "resolver": "{resolvers: [resolver]}",
        "head": "{runs: [gpt2], pretrained.gpt2.context: 32}",
        "both": "{runs: [gpt2], resolvers: [resolver]}",
    }
    for name, condition in studies.items():
        (project / f"{name}.yaml").write_text(f"title: Study\nconditions: {{one: {condition}}}")
    shell(project, "git", "add", "--all")
    shell(project, "git", "commit", "-m", "Add studies")
    assert "has no runs" in cli(project, "study", "both.yaml", fails=True).stderr
    for name, stages, figure in (
        ("resolver", ["encode@resolver", "train-resolver@resolver"], "conll"),
        ("head", ["states@gpt2", "train@gpt2-1", "evaluate@gpt2-1"], "bits_per_word"),
    ):
        log = shell(project, sys.executable, "-m", "pipeline", "study", f"{name}.yaml").stderr
        assert re.findall(r"one: (.*@.*)", log) == stages
        metrics = json.loads((project / f"reports/studies/{name}/metrics.json").read_text())
        assert all(figure in figures for figures in metrics["one"].values())
        assert list(metrics["one"]) == (["gpt2"] if name == "head" else [name, "string_match"])


def test_a_study_of_more_data_shows_vocabularies_that_differ(tmp_path):
    init_project(tmp_path)
    tiny_project(tmp_path, {"train.epochs": 1, "model.hidden": 8})
    (tmp_path / "data").mkdir()
    (tmp_path / "data/text.txt").write_text("She sang. " * 9)
    (tmp_path / "more.yaml").write_text("""
title: More data
settings: {runs: [rnn_small]}
conditions:
  own: {}
  other: {corpora.text: {source: data/text.txt, role: vocabulary}, vocab.corpus: text}
""")
    shell(tmp_path, "git", "add", "--all")
    shell(tmp_path, "git", "commit", "-m", "Add a study")
    shell(tmp_path, sys.executable, "-m", "pipeline", "study", "more.yaml")
    own, other = pd.read_csv(tmp_path / "reports/studies/more/tables/results.csv").itertuples()
    assert own.Vocabulary > other.Vocabulary == 4 + 3
    assert own.Unknown < other.Unknown
    assert "cannot be compared" in (tmp_path / "reports/studies/more/README.md").read_text()


SCALE = """
title: Scale
settings:
  runs: [long_pointer, long_entity_pointer]
  model.hidden: 8
  train.epochs: 1
  test_corpora.prose: {source: data/held-out, words: [0, 150]}
conditions:
  silver:
    runs.long_pointer.span: 8
    runs.long_entity_pointer.span: 8
    resolvers: [resolver]
    annotations.one: {source: data/texts, resolver: data/resolvers/resolver}
    corpora.silver: {source: data/annotated, role: pretrain, share: 0.5}
show: [scale, distance, against_plain]
"""


def test_a_study_labels_its_own_text_and_tests_on_plain_text(tmp_path):
    project = tmp_path / "project"
    init_project(project)
    resolver = resolver_entry(save_encoder(tmp_path / "encoder"), epochs=2)
    tiny_project(project, {"resolvers": {"resolver": resolver}, "evaluate.filter_seeds": [1]})
    for folder, verb in ("texts", "saw"), ("held-out", "thanked"):
        (project / "data" / folder).mkdir(parents=True)
        for number in range(4):
            sentences = (f"Mary {verb} John {number * 40 + n} times. He left." for n in range(30))
            (project / f"data/{folder}/{number}.txt").write_text("\n\n".join(sentences))
    (project / "scale.yaml").write_text(SCALE)
    shell(project, "git", "add", "--all")
    shell(project, "git", "commit", "-m", "Add a study")
    log = shell(project, sys.executable, "-m", "pipeline", "study", "scale.yaml").stderr
    assert re.findall("(.*): label-text@one", log) == ["silver"]

    report = project / "reports/studies/scale"
    cli(project, "fetch"), cli(project, "parse")
    gold = pd.read_parquet(project / "data/corpus/documents.parquet").query("split == 'train'")
    sizes = pd.read_csv(report / "tables/scale.csv")["Training words"]
    assert list(sizes) == [gold["words"].sum() + 0.5 * 4 * 30 * 9] * 4
    distance = pd.read_csv(report / "tables/distance.csv").query("Text == 'prose, test split'")
    ours = distance[distance["Model"] == "Long EntityPointer, pieces"]
    assert set(ours["Over"]) == {"Long pointer, pieces"}
    # Each of 22 paragraphs has two names and "He", 11 words and sentence ends after their last.
    assert dict(zip(ours["Distance in words"], ours["Words"], strict=True)) == {
        "1 to 16": 4 * 21 * 3,
        "beyond the span of 8": 4 * 21 * 3,
    }
    on_prose = pd.read_csv(report / "tables/against_plain_1.csv")
    assert "marginal (bits per word)" in on_prose
    assert "gold (bits per word)" not in on_prose
    assert {"scale.png", "distance.png"} <= {path.name for path in report.glob("figures/*")}
