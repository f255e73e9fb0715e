"""`compare` against the report, on other corpora, and on models that cannot be compared."""

import json
import shutil

import pandas as pd
import pytest

import pipeline
from pipeline.config import load_params
from pipeline.report.results import load_results
from tests.helpers import cli, released_model
from tests.tiny_networks import save_causal

RUNS = ("rnn_small", "yanglm", "entitynlm")


def corpus(folder, genres):
    """A document per genre, each with its own words."""
    lines = []
    for number, genre in enumerate(genres):
        sentences = [["Mary", "left", "."], ["She", *["slept"] * (number + 1), "."]]
        document = {"sentences": sentences, "clusters": [[[0, 0], [3, 3]]]}
        lines.append(json.dumps(document | {"doc_key": f"{genre}/a/00/a_000{number}_0"}))
    (path := folder / "own.jsonl").write_text("\n".join(lines))
    return path


def test_it_gives_the_reports_figures_and_intervals(finished_project):
    folders = {run: f"data/models/{run}-1" for run in RUNS}
    found = json.loads(cli(finished_project, "compare", *folders.values(), "--json").stdout)
    params = load_params(finished_project / "params.yaml").model_copy(update={"seeds": [1]})
    measures = load_results(params, finished_project).card
    for run, folder in folders.items():
        wanted = measures.metrics()[run]
        wanted.pop("ppl_mention_bit", None)  # The control needs a training split.
        assert {name: found[folder].get(name, 0) for name in wanted} == pytest.approx(wanted)
    for name, first in (("ppl_marginal", "rnn_small"), ("f1", "yanglm")):
        ends = [found[folders["entitynlm"]][f"{name}_difference_{end}"] for end in ("low", "high")]
        wanted = (measures["entitynlm"][name] - measures[first][name]).interval()
        assert ends == pytest.approx(wanted, abs=0.006)


def test_a_genre_scores_as_its_documents_alone_and_two_get_no_interval(tmp_path):
    models = {"setlm": pipeline.load_model(released_model("setlm"))}
    models["yanglm"] = released_model("yanglm")
    both = pipeline.compare(models, corpus(tmp_path, ["nw"] * 3 + ["bc"] * 2))
    alone = pipeline.compare(models, corpus(tmp_path, ["nw"] * 3))
    exact = "measure in ('ppl_all', 'ppl_joint', 'f1', 'documents')"
    pd.testing.assert_frame_equal(
        both.query(f"genre == 'nw' and {exact}").iloc[:, 1:].reset_index(drop=True),
        alone[alone["genre"].isna()].query(exact).iloc[:, 1:].reset_index(drop=True),
        atol=1e-3,
    )
    rows = both.query("model == 'yanglm' and measure == 'ppl_all'")
    assert rows["genre"].fillna("").tolist() == ["", "bc", "nw"]
    assert rows["difference"].notna().all()
    assert rows["low"].notna().tolist() == rows["difference_low"].notna().tolist() == [1, 0, 1]


def test_losses_over_different_vocabularies_get_no_difference(tmp_path):
    other = shutil.copytree(released_model("setlm"), tmp_path / "=other")
    saved = json.loads((other / "vocabulary.json").read_text())
    saved["tokens"][-1] = "zzz"
    (other / "vocabulary.json").write_text(json.dumps(saved))
    arguments = (released_model("setlm"), "=other", "--on", corpus(tmp_path, ["nw"] * 3))
    result = cli(tmp_path, "compare", *arguments, "--out", "all.csv")
    assert "differ in vocabulary" in result.stderr
    assert result.stdout.startswith("ppl_marginal\n")
    assert "ppl_marginal in nw" in result.stdout
    rows = pd.read_csv(tmp_path / "all.csv").query("genre == 'nw'").set_index(["model", "measure"])
    own = rows.loc["'=other"]
    assert own.filter(like="ppl", axis=0)["difference"].isna().all()
    assert own.loc["choice_first", "difference"] == 0
    assert own.loc["vocabulary", "value"] == len(saved["tokens"])


def test_plain_text_gets_only_what_needs_no_labels(tmp_path):
    (tmp_path / "story.txt").write_text("Mary left.")
    printed = cli(tmp_path, "compare", released_model("setlm"), "--on", "story.txt", "--json")
    (found,) = json.loads(printed.stdout).values()
    assert set(found) == {"documents", "ppl_marginal", "vocabulary", "unknown_rate"}


def test_bad_input_is_named(tmp_path):
    model, own = released_model("setlm"), corpus(tmp_path, ["nw"] * 3)
    other = shutil.copytree(model, tmp_path / "other")
    about = json.loads((other / "model.json").read_text())
    about["run"]["mentions"]["overlap"] = "innermost"
    (other / "model.json").write_text(json.dumps(about))
    (tmp_path / "bare.jsonl").write_text('{"sentences": [["Hi"]], "clusters": [[[0, 0]]]}')
    for arguments, told in (
        ((model, other, "--on", own), "different `mentions` settings"),
        ((f"hf:{save_causal('gpt2', tmp_path / 'tiny')}", "--on", own), "add gpt2"),
        ((model,), "name a corpus with --on"),
        ((model, "--on", "missing.txt"), "missing.txt"),
        ((model, "--on", "bare.jsonl"), "no mention that the rules keep"),
        ((model, "--on", own, "--particles", 0), "particles"),
    ):
        assert told in cli(tmp_path, "compare", *arguments, fails=True).stderr
    with pytest.raises(pipeline.UserError, match="need names"):
        pipeline.compare([pipeline.load_model(model)], own)


def test_documents_that_a_model_was_trained_on_are_left_out(finished_project, tmp_path):
    def as_one_file(name, *splits):
        files = (finished_project / f"data/source/{split}.conll" for split in splits)
        (tmp_path / name).write_text("".join(file.read_text() for file in files))
        return tmp_path / name

    model = finished_project / "data/models/rnn_small-1"
    held_out = pipeline.compare([model], as_one_file("new.conll", "test"))
    mixed = pipeline.compare([model], as_one_file("mixed.conll", "train", "test"))
    assert mixed["value"].tolist() == pytest.approx(held_out["value"].tolist())
    with pytest.raises(pipeline.UserError, match="none is held out"):
        pipeline.compare([model], as_one_file("seen.conll", "train"))
