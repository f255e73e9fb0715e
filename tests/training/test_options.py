"""Options that act in training, through the stage commands."""

import json
from functools import cache

import pandas as pd
import pytest
import torch

from pipeline.inference.gold import score_gold
from pipeline.inference.model_folder import load_model_folder
from pipeline.training import loop
from tests.corpus.writers import conll2012, story, write
from tests.helpers import VARIANTS, cli, prepare, small_documents, small_model, tiny_project

SMALL = {"model.hidden": 3, "train.batch_size": 2}


def train(folder, run, changes):
    cli(prepare(tiny_project(folder, SMALL | changes)), "train", run, 1)
    return load_model_folder(folder / f"data/models/{run}-1", torch.device("cpu"))


def history(folder, run):
    return pd.read_csv(folder / f"data/models/{run}-1/history.csv")


@pytest.fixture(scope="module")
def scores_of(tmp_path_factory):
    """Of a run trained on mentions of two words, which some options need to make a difference."""
    folder = tmp_path_factory.mktemp("variants")
    for split, size in (("train", 6), ("dev", 1), ("test", 1)):
        names = (f"{split}{number}" for number in range(size))
        write(folder / f"corpus/{split}.conll", "".join(conll2012(n, story(n)) for n in names))
    shared = SMALL | {"corpus.source": "corpus", "train.epochs": 1}
    prepare(tiny_project(folder, shared))

    @cache
    def scores(run, *changes):
        cli(tiny_project(folder, shared | dict(changes)), "configure")
        cli(folder, "train", run, 1)
        trained = load_model_folder(folder / f"data/models/{run}-1", torch.device("cpu"))
        return score_gold(trained.model, small_documents(30))["nll_joint"]

    return scores


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_trains_to_a_model_of_its_own_that_loads(scores_of, name):
    run, changes = VARIANTS[name]
    assert (scores_of(run, *changes.items()) != scores_of(run)).any()


def test_a_model_folder_from_before_weight_averaging_loads(tmp_path):
    train(tmp_path, "rnn_small", {"train.epochs": 1})
    file = tmp_path / "data/models/rnn_small-1/model.json"
    about = json.loads(file.read_text())
    del about["run"]["train"]["average_updates"]
    file.write_text(json.dumps(about))
    assert load_model_folder(file.parent, torch.device("cpu")).run.train.average_updates is None


def test_without_an_entity_outside_mentions_other_words_ignore_the_labels():
    (document,) = small_documents(60)
    model = small_model("no_entity_outside")
    rows = score_gold(model, [document])
    model.entity_to_word.weight.data *= 2
    changed = score_gold(model, [document])["nll_gold"] != rows["nll_gold"]
    assert (changed == (rows["referent"] > 0)).all()


@pytest.mark.parametrize("use", ["trained", "frozen"])
def test_word_vectors_start_the_embeddings(tmp_path, use):
    (tmp_path / "glove.txt").write_text(". 1 2 3\n")
    changes = {"vectors.file": "glove.txt", "train.word_vectors": use, "train.weight_decay": 0.1}
    trained = train(tmp_path, "setlm", changes)
    vector = trained.model.backbone.embedding.weight[trained.vocabulary.tokens.index(".")].tolist()
    assert vector == pytest.approx([1, 2, 3], abs=0.5)
    assert (vector == [1, 2, 3]) == (use == "frozen")
    assert "Word vectors cover 1 of its" in cli(tmp_path, "vocab").stdout


def test_new_vectors_change_the_runs_that_use_them_and_a_wrong_size_is_refused(tmp_path):
    changes = SMALL | {"vectors.file": "glove.txt", "runs.setlm.word_vectors": "unused"}
    files = []
    for text in (". 1 2 3\n", ". 1 2 4\n"):
        (tmp_path / "glove.txt").write_text(text)
        prepare(tiny_project(tmp_path, changes))
        files.append(
            [(tmp_path / f"data/runs/{run}.json").read_text() for run in ("yanglm", "setlm")]
        )
    assert [before == after for before, after in zip(*files, strict=True)] == [False, True]
    tiny_project(tmp_path, changes | {"model.hidden": 4})
    message = cli(tmp_path, "configure", fails=True).stderr
    assert "glove.txt has vectors of dimension 3, but rnn_small has hidden size 4" in message


def test_the_weighted_loss_makes_more_mentions(tmp_path):
    recalls = []
    for weight in (1.0, 20.0):
        train(tmp_path, "yanglm", {"train.yes_weight": weight, "train.learning_rate": 0.05})
        recalls.append(history(tmp_path, "yanglm")["dev_recall"].iloc[-1])
    assert recalls[1] > recalls[0] + 0.2


def test_a_warm_start_begins_where_the_plain_run_ends_and_survives_a_kill(tmp_path, monkeypatch):
    plain = train(tmp_path, "rnn_small", {}).model.state_dict()
    train_epoch, starts = loop._train_epoch, []

    def stop_at_the_entity_model(trainer, *arguments):
        if trainer.model.has_entities:
            starts.append(trainer.model.state_dict())
            raise KeyboardInterrupt
        return train_epoch(trainer, *arguments)

    prepare(tiny_project(tmp_path, SMALL | {"train.warm_start_epochs": 2}))
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_train_epoch", stop_at_the_entity_model)
        cli(tmp_path, "train", "yanglm", 1, fails=True)
    assert all(torch.equal(starts[0][name], plain[name]) for name in plain)
    assert "warm-start-1 resumes after epoch 2" in cli(tmp_path, "train", "yanglm", 1).stderr
