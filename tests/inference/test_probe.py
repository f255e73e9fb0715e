"""A stored model or resolver refuses to run under other equations than those that trained it."""

import json
import shutil

import pytest
import torch

import pipeline
from pipeline.coref.resolver import AntecedentScorer, Resolver
from pipeline.models import entitynlm, setlm
from pipeline.models.core.values import Decisions
from tests.helpers import ROOT

REMEDY = r"trained by other code.*`python -m pipeline` in the project"


def doubled_attention(self, states, memory):
    scores = memory.attend(2 * self.attention(states), self.distance, with_none=True)
    return Decisions.in_one_softmax(scores)


@pytest.mark.parametrize(
    ("run", "model", "method", "edited"),
    [
        ("setlm", setlm.Model, "predict_referent", doubled_attention),
        ("setlm", setlm.Model, "word_features", lambda self, states, vectors, _: states + vectors),
        ("entitynlm", entitynlm.Model, "word_features", lambda self, states, *_: states),
    ],
)
def test_other_equations_are_refused(finished_project, monkeypatch, run, model, method, edited):
    folder = finished_project / f"data/models/{run}-1"
    pipeline.load_model(folder)
    monkeypatch.setattr(model, method, edited)
    with pytest.raises(pipeline.UserError, match=REMEDY):
        pipeline.load_model(folder)


def test_other_layers_are_not_taken_for_damage(finished_project, monkeypatch):
    built = setlm.Model.__init__

    def with_one_more(self, *arguments):
        built(self, *arguments)
        self.more = torch.nn.Linear(1, 1)

    monkeypatch.setattr(setlm.Model, "__init__", with_one_more)
    with pytest.raises(pipeline.UserError, match=REMEDY):
        pipeline.load_model(finished_project / "data/models/setlm-1")


def test_other_rounding_and_a_folder_without_scores_pass(finished_project, tmp_path, monkeypatch):
    folder = shutil.copytree(finished_project / "data/models/entitynlm-1", tmp_path / "model")
    monkeypatch.setenv("ENTITYLM_KERNELS", "torch")
    with_probe = pipeline.load_model(folder).log_probability("Mary left.")
    about = json.loads((folder / "model.json").read_text())
    del about["probe"]
    (folder / "model.json").write_text(json.dumps(about))
    assert pipeline.load_model(folder).log_probability("Mary left.") == with_probe


@pytest.mark.parametrize("precision", [torch.float32, torch.float16])
def test_a_resolver_is_checked_too(tmp_path, monkeypatch, precision):
    cpu = torch.device("cpu")
    released = Resolver.load(ROOT / "tests/released/1553170/resolvers/resolver", cpu)
    released.to(precision).save(tmp_path)
    Resolver.load(tmp_path, cpu)
    scored = AntecedentScorer.forward

    def sharper(*arguments):
        found = scored(*arguments)
        return found._replace(log_probs=(2 * found.log_probs).log_softmax(1))

    monkeypatch.setattr(AntecedentScorer, "forward", sharper)
    with pytest.raises(pipeline.UserError, match=REMEDY):
        Resolver.load(tmp_path, cpu)
