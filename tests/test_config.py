import subprocess
import sys

import pytest

from pipeline.config import Params, RunSettings, Section, load_params
from pipeline.training.configure import resolve_run
from tests.helpers import MODELS, ROOT, cli, params_with, small_run, write_params


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("model.hiden", 3, ["model.hiden", "hidden, layers"]),
        ("modle", {}, ["modle", "corpus, mentions"]),
        ("model.hidden", 0, ["model.hidden", "greater than 0"]),
        ("model.hidden", True, ["model.hidden", "integer"]),
        ("train.learning_rate", float("nan"), ["train.learning_rate", "finite"]),
        ("train.device", "gpu", ["train.device", "'auto', 'cpu' or 'cuda'"]),
        ("corpus.on_error", "ignore", ["corpus.on_error", "'fail' or 'skip'"]),
        ("seeds", [1, 1], ["seeds", "only once"]),
        ("runs.yanglm.kind", "yang", ["runs.yanglm.kind", "entitynlm, ngram, pointer, rnn, "]),
        ("runs.yanglm.gated_update", True, ["runs.yanglm.gated_update", "learning_rate"]),
        ("runs.yanglm.hidden", -1, ["runs.yanglm.hidden", "greater than 0"]),
        ("runs.entitynlm.distance_buckets", 0, ["runs.entitynlm.distance_buckets"]),
        ("runs.extra", {"kind": "rnn", "hidden": 4}, ["runs.extra.epochs is missing"]),
        ("runs.a;b", {"kind": "rnn"}, ["runs.a;b", "letters, digits"]),
    ],
)
def test_a_wrong_setting_names_its_key_and_what_is_valid(tmp_path, key, value, told):
    write_params(tmp_path, {key: value})
    message = cli(tmp_path, "configure", fails=True).stderr
    assert all(part in message for part in told), message
    assert not (tmp_path / "data").exists()


def test_precedence():
    own = {"runs.setlm.dropout": 0.5, "model.dropout": 0.1, "runs.setlm.hidden": 48}
    setlm, yanglm = (resolve_run(params_with(own), name).model for name in ("setlm", "yanglm"))
    assert (setlm.hidden, setlm.dropout, yanglm.dropout) == (48, 0.5, 0.1)
    overridden = resolve_run(params_with(own | {"model.hidden": 9, "train.epochs": 1}), "setlm")
    assert (overridden.model.hidden, overridden.train.epochs) == (9, 1)


@pytest.mark.parametrize(
    ("key", "affected"),
    [
        ("train.length_weight", {"entitynlm"}),
        ("train.choice_weight", {"yanglm", "entitynlm", "setlm"}),
        ("evaluate.resample_below", set()),
    ],
)
def test_a_setting_changes_only_the_runs_that_use_it(key, affected):
    before, after = params_with(), params_with({key: 0.123})
    paper_runs = ("rnn_small", "yanglm", "entitynlm", "setlm")
    assert {
        run for run in paper_runs if resolve_run(before, run) != resolve_run(after, run)
    } == affected


def test_numbers_are_read_as_dvc_writes_them(tmp_path):
    write_params(tmp_path, {"train.learning_rate": 0.125})
    file = tmp_path / "params.yaml"
    file.write_text(file.read_text().replace("0.125", "1e-05"))
    assert load_params(file).train.learning_rate == 1e-5


def test_only_a_setting_that_older_model_folders_lack_has_a_default_in_code():
    for name in MODELS:
        small_run(name)  # imports each model's Options
    sections = Section.__subclasses__()
    assert {Params, RunSettings} <= set(sections)
    defaults = {
        name: field.default
        for section in sections
        for name, field in section.model_fields.items()
        if not field.is_required()
    }
    assert defaults == {"average_updates": None, "missed_weight": None}


def test_light_commands_and_modules_do_not_load_torch():
    program = """
import sys, pipeline, pipeline.report.plots, pipeline.report.viewer, pipeline.corpus.parse
from pipeline.cli import main
case = "tests/corpus/cases/crlf_bom.conll"
pipeline.read_corpus(case)
for arguments in (["--help"], ["score", "--help"], ["inspect", case]):
    main(arguments, standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
