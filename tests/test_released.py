"""What each release stored still opens, and what its users wrote still runs."""

import json
import shutil
import sys

import pandas as pd
import pytest

import pipeline
from pipeline.base.validation import read_yaml
from pipeline.corpus import tables
from pipeline.project.template import init_project
from pipeline.scoring.model import trained_model_of
from tests.helpers import QUICK, ROOT, TINY_STORIES, changed, cli, shell, write_yaml

RELEASES = sorted(path.parent for path in ROOT.glob("tests/released/*/expected.json"))
releases = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def expected(release):
    return json.loads((release / "expected.json").read_text())


@pytest.mark.parametrize(
    "folder",
    [folder for release in RELEASES for folder in sorted(release.glob("models/*"))],
    ids=lambda path: f"{path.parents[1].name}-{path.name}",
)
def test_a_released_model_gives_the_results_that_it_gave(folder, monkeypatch):
    monkeypatch.chdir(release := folder.parents[1])  # a head names its network by a relative path
    model = pipeline.load_model(folder, device="cpu")
    old = expected(release)["models"][folder.name]
    if "oracle" in folder.name:  # it reads gold labels, so it was given no plain text to score
        assert trained_model_of(model).model.is_oracle
        return
    words = pipeline.score(model, (release / "story.txt").read_text(), particles=256, seed=1)
    assert set(old["columns"]) <= set(words)
    assert words["word"].tolist() == old["words"]
    has_entities = "referent_probability" in old
    if has_entities and "entity_pointer" not in folder.name:  # an estimate
        assert words["surprisal"].sum() == pytest.approx(sum(old["surprisal"]), rel=0.03)
    else:
        assert words["surprisal"].tolist() == pytest.approx(old["surprisal"], rel=1e-4, abs=1e-4)
    likeliest = pipeline.generate(model, words["word"][0], length=8, temperature=0, seed=1)
    assert pipeline.to_text(likeliest) == old["likeliest"]
    assert model.predicts_referents == has_entities
    if has_entities:
        mentions = pipeline.score_mentions(model, release / "story.jsonl")
        assert set(old["mention_columns"]) <= set(mentions)
        assert mentions["probability"].tolist() == pytest.approx(
            old["referent_probability"], rel=1e-4, abs=1e-4
        )


@pytest.mark.parametrize(
    "folder", sorted(ROOT.glob("tests/released/*/resolvers/*")), ids=lambda p: p.parents[1].name
)
def test_a_released_resolver_finds_what_it_found(folder, monkeypatch):
    monkeypatch.chdir(release := folder.parents[1])
    rows = pipeline.annotate(pipeline.load_resolver(folder), (release / "story.txt").read_text())
    found = [[row.first, row.last, str(row.entity)] for row in rows.itertuples()]
    assert found == expected(release)["resolvers"][folder.name]["mentions"]


@releases
def test_each_released_command_keeps_its_options(release):
    for command, options in expected(release).get("options", {}).items():
        if command in ("bench-corpus", "bench-novel"):
            assert f"`{command}`" in (ROOT / "docs/changelog.md").read_text()
            continue
        words = ["bench", "training"] if command == "bench" else [command]  # its default
        shown = cli(ROOT, *words, "--help").stdout.replace(",", " ").split()
        assert set(options) <= set(shown), command


@releases
def test_released_tables_open_whole_and_a_released_model_scores_them(release, tmp_path):
    for path in release.glob("corpus/*.parquet"):
        old = pd.read_parquet(path)
        pd.testing.assert_frame_equal(tables.read_table(path).to_pandas()[list(old)], old)
    for folder in ("corpus", "models"):
        shutil.copytree(release / folder, tmp_path / "data" / folder)
    write_yaml(tmp_path / "params.yaml", changed(read_yaml(release / "params.yaml"), QUICK))
    cli(tmp_path, "vocab")
    built, old = (
        json.loads((tmp_path / "data" / folder / "vocabulary.json").read_text())["tokens"]
        for folder in ("", "models/setlm-1")
    )
    assert built == old
    cli(tmp_path, "evaluate", "setlm", 1)
    counts = json.loads((release / "corpus/about.json").read_text())["splits"]["test"]
    rows = pd.read_parquet(tmp_path / "data/scores/setlm-1/tokens.parquet")
    assert len(rows) == counts["words"] + counts["sentences"]
    assert ((rows["referent"] > 0) & (rows["offset"] == 0)).sum() == counts["mentions_kept"]


@pytest.mark.slow
@releases
def test_released_params_run_and_metrics_keep_their_names(release, tmp_path):
    init_project(tmp_path)
    (tmp_path / "tiny.yaml").write_text(TINY_STORIES)
    changes = QUICK | {"corpus.source": "tiny.yaml", "train.epochs": 1}
    write_yaml(tmp_path / "params.yaml", changed(read_yaml(release / "params.yaml"), changes))
    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    program = """
import pathlib
from pipeline.scoring.model import trained_model_of
from tests.helpers import run_all_stages
run_all_stages(pathlib.Path(), last=["continuations", "tables"])
"""
    shell(tmp_path, sys.executable, "-c", program)
    new = json.loads((tmp_path / "reports/metrics.json").read_text())
    for run, figures in json.loads((release / "metrics.json").read_text()).items():
        assert set(figures) <= set(new[run])
