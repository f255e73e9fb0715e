"""The runs that `add` offers, through every stage and command."""

import json
import math
import re
import shutil
from dataclasses import replace
from itertools import takewhile

import pandas as pd
import pytest

import pipeline
from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.validation import read_yaml
from pipeline.bench.training import measure as training_speed
from pipeline.config import load_params
from pipeline.project.template import more_entries, more_runs
from pipeline.report.results import load_results
from pipeline.report.scorecard import load_scorecard
from pipeline.report.studies.page import PageRequest, StudyResults, write_study_page
from tests.helpers import FROM_SCRATCH, ROOT, cli, run_all_stages, tiny_project

# Not the project's own, to which its user may have added runs.
PARAMS = ROOT / "tests/released/e386e7e/params.yaml"


def test_adding_a_run_keeps_the_rest_of_the_file(tmp_path):
    file = shutil.copy(PARAMS, tmp_path / "params.yaml")
    before = file.read_text().splitlines()
    cli(tmp_path, "add", "entity_pointer", "ngram", "ngram")
    lines = iter(file.read_text().splitlines())
    assert all(line in lines for line in before)  # in their order
    assert load_params(file).runs["entity_pointer"] == more_runs()["entity_pointer"]

    file.write_text(edited := file.read_text().replace("order: 5", "order: 3"))
    assert "already has ngram" in cli(tmp_path, "add", "ngram").stdout
    refusal = cli(tmp_path, "add", "pointer", "x", fails=True).stderr
    assert f"Valid: {', '.join(more_runs())}, resolver" in refusal
    assert file.read_text() == edited


LAYOUTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "wide": lambda text: re.sub(r"(?m)^ +", lambda indent: indent[0] * 2, text),
    "comment": lambda text: text.replace("\nevaluate:", "\n# Scoring \u00e9\nevaluate:"),
    "block": lambda text: re.sub(
        r"(?s)\nruns:.*?\n\n", "\nruns:\n  a:\n    kind: rnn  # plain\n\n# Scoring\n", text
    ),
    "last": lambda text: re.sub(r"(?s)\nruns:.*?\n\n", "\n", text) + "runs:\n  a: {kind: rnn}",
    "flow": lambda text: re.sub(r"(?s)\nruns:.*?\n\n", "\nruns: {a: {kind: rnn},}\n", text),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_adding_runs_keeps_values_comments_line_ends_links_and_rights(tmp_path, layout):
    before, real = LAYOUTS[layout]((PARAMS).read_text()), tmp_path / "real.yaml"
    real.write_bytes(before.encode())
    real.chmod(0o600)
    (tmp_path / "params.yaml").symlink_to(real)
    expected = read_yaml(real)
    for run in ("pointer", "ngram"):
        cli(tmp_path, "add", run)
        expected["runs"][run] = more_runs()[run]
    assert read_yaml(real) == expected
    assert list(load_params(real).runs)[-2:] == ["pointer", "ngram"]
    after = real.read_bytes().decode()
    assert re.findall("#.*", after) == re.findall("#.*", before)
    if layout not in ("wide", "flow"):  # whose spacing becomes the usual one
        kept = len(list(takewhile(bool, map(str.__eq__, before, after))))
        assert after.endswith(before[kept:])
        assert "# Scoring" not in before[:kept]
    assert after.count("\r") == (after.count("\n") if layout == "crlf" else 0)
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_file_in_utf_16_is_extended_and_becomes_utf_8(tmp_path):
    (file := tmp_path / "params.yaml").write_bytes(PARAMS.read_text().encode("utf-16"))
    cli(tmp_path, "add", "ngram")
    assert "order: 5" in file.read_text(encoding="utf-8")
    assert list(load_params(file).runs) == [*load_params(PARAMS).runs, "ngram"]


@pytest.mark.parametrize("ending", ["", "\npretrained: {}\nresolvers: {}  # none\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_adding_brings_the_optional_sections_along(tmp_path, layout, ending):
    file = tmp_path / "params.yaml"
    file.write_bytes((LAYOUTS[layout](PARAMS.read_text()) + ending).encode())
    cli(tmp_path, "add", "gpt2_pointer", "resolver", "resolver_quick")
    file.write_bytes(file.read_bytes().replace(b"1024", b"64"))
    assert "already has resolver" in cli(tmp_path, "add", "gpt2", "resolver").stdout
    params = load_params(file)
    assert list(params.runs)[-2:] == ["gpt2_pointer", "gpt2"]
    assert params.pretrained["gpt2"].context == 64
    assert params.model_dump()["resolvers"] == more_entries()["resolvers"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    changes = {"runs": FROM_SCRATCH, "model.hidden": 16, "train.epochs": None}
    for run, entry in FROM_SCRATCH.items():
        must_learn = "pieces" not in entry and not run.endswith("_text")
        changes[f"runs.{run}.epochs"] = 4 if must_learn else 1
        changes[f"runs.{run}.batch_size"] = 2 if must_learn else 8
    return run_all_stages(
        tiny_project(tmp_path_factory.mktemp("more"), changes), last=("continuations", "tables")
    )


@pytest.mark.slow
def test_these_runs_get_their_figures_and_pages(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    for stage in ("plots", "viewer", "page"):
        cli(copy, stage)
    assert (copy / "reports/figures/protocols_pieces.png").exists()
    assert "EntityPointer" in (copy / "reports/index.html").read_text()


def test_each_run_is_reported_and_pointing_pays_on_the_stories(project):
    figures = json.loads((project / "reports/metrics.json").read_text())
    assert list(figures) == list(FROM_SCRATCH)
    with_decisions = [run for run in figures if "f1" in figures[run]]
    assert with_decisions == [
        "yanglm_text",
        "entitynlm_text",
        "setlm_text",
        "entity_pointer",
        "setlm_pieces",
        "entity_pointer_pieces",
        "long_entity_pointer",
    ]
    for table in ("table3", "table4", "generation"):
        assert "EntityPointer" in (project / f"reports/tables/{table}.md").read_text()
    for run in ("pointer", "entity_pointer"):
        assert figures[run]["ppl_marginal"] < 0.6 * figures["rnn_tuned"]["ppl_marginal"]


def test_bits_per_word_never_stand_beside_a_closed_vocabularys_perplexity(project):
    figures = json.loads((project / "reports/metrics.json").read_text())
    for run, entry in FROM_SCRATCH.items():
        assert ("bits_per_word" in figures[run]) == ("pieces" in entry)
        assert any(name.startswith("ppl") for name in figures[run]) == ("pieces" not in entry)
    for name in ("table1", "table2", "protocols", "differences", "loss_marginal_by_group"):
        assert "pieces" not in (project / f"reports/tables/{name}.csv").read_text()
    for path in project.glob("reports/tables/*_pieces.csv"):
        assert "5-gram" not in path.read_text()

    rows = pd.read_parquet(project / "data/scores/setlm_pieces-1/tokens.parquet")
    by_words = pd.read_parquet(project / "data/scores/entity_pointer-1/tokens.parquet")
    shared = ["document", "token", "position", "is_end", "referent", "length", "offset"]
    pd.testing.assert_frame_equal(rows[shared], by_words[shared])
    bits = rows["nll_marginal"].sum() / (~rows["is_end"]).sum() / math.log(2)
    assert figures["setlm_pieces"]["bits_per_word"] == pytest.approx(bits, abs=1e-3)


def test_a_study_reports_runs_with_pieces_in_their_own_unit(project, tmp_path):
    card = replace(load_scorecard(project / layout.SCORECARD), condition="a")
    request = PageRequest("All", ["against_plain", "size"], contender="entity_pointer_pieces")
    write_study_page(request, StudyResults([card]), tmp_path)
    assert "Repeated names (bits)" in (tmp_path / "tables/against_plain.md").read_text()
    rivals = pd.read_csv(tmp_path / "tables/contender.csv")["Minus"]
    assert rivals.str.endswith("pieces").tolist() == [True] * 6


def test_a_run_is_compared_with_the_one_that_lacks_only_its_addition(project):
    results = load_results(load_params(project / "params.yaml"), project)
    assert {
        name: run.counterpart for name, run in results.card.runs.items() if run.counterpart
    } == {
        "yanglm_text": "rnn_tuned",
        "entitynlm_text": "rnn_tuned",
        "setlm_text": "rnn_tuned",
        "ngram": "rnn_tuned",
        "rnn_cache": "rnn_tuned",
        "pointer": "rnn_tuned",
        "entity_pointer": "pointer",
        "setlm_pieces": "rnn_pieces",
        "transformer_pieces": "rnn_pieces",
        "pointer_pieces": "rnn_pieces",
        "entity_pointer_pieces": "pointer_pieces",
        "long_pointer": "rnn_pieces",
        "long_entity_pointer": "long_pointer",
    }


@pytest.mark.parametrize("run", ["setlm_pieces", "entity_pointer_pieces", "entity_pointer"])
def test_a_loaded_models_three_methods(project, run):
    model = pipeline.load_model(project / f"data/models/{run}-1")
    short, longer = (
        pipeline.score(model, "Zo\u00eb met Bo." + more) for more in ("", " She left.")
    )
    pd.testing.assert_frame_equal(short, longer[:4], rtol=1e-5)
    assert short["unknown"].any() == ("pieces" not in run)
    bits = short["surprisal"].sum() + short["end_surprisal"].sum()
    assert model.log_probability("Zo\u00eb met Bo.") == pytest.approx(-bits * math.log(2))

    if "pieces" not in run:
        with pytest.raises(pipeline.UserError, match="does not know 'Zo\u00eb'"):
            model.next_referent("[Zo\u00eb]7 met")
    text = (
        "[Zo\u00eb]7 met [the mayor]2 because" if "pieces" in run else "[Cora]7 lit [a candle]2 ."
    )
    referents = model.next_referent(text)
    assert referents["entity"].tolist() == ["new", "7", "2"]
    assert referents["probability"].sum() == pytest.approx(1)
    assert len(model.sample("[Zo\u00eb]7 met", length=6).split()) == 8


def test_the_cache_is_added_to_the_very_lstm_of_rnn_tuned(project):
    tuned, cached = (
        pd.read_csv(project / f"data/models/{run}-1/history.csv")
        for run in ("rnn_tuned", "rnn_cache")
    )
    pd.testing.assert_frame_equal(tuned, cached, rtol=1e-5)


def test_a_counted_run_has_no_training_to_time(project):
    with pytest.raises(UserError, match="ngram is counted"):
        training_speed(load_params(project / "params.yaml"), ("ngram",), 20, 1, 0)


@pytest.mark.parametrize("run", FROM_SCRATCH)
def test_a_run_scores_and_generates(project, tmp_path, run):
    (tmp_path / "story.txt").write_text("Mary met John. She left.")
    model = project / f"data/models/{run}-1"
    cli(tmp_path, "score", model, "story.txt", "--out", "words.csv")
    words = pd.read_csv(tmp_path / "words.csv")
    tokens_at_most = words["word"].str.len() + 2 if "pieces" in FROM_SCRATCH[run] else 1
    assert (words["surprisal"] / tokens_at_most).between(0, 50).sum() == 7
    printed = cli(tmp_path, "generate", model, "--prompt", "[Mary]1 met").stdout
    assert printed.startswith("[Mary]1 met")
    assert len(printed.split()) > 10
