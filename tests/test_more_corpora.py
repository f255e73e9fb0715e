"""Corpora beside corpus.source, in each role, and what a change to the data retrains."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import pipeline
from pipeline.base.errors import UserError
from pipeline.base.files import tree_digest
from pipeline.config import checked_params
from pipeline.corpus.collect import read_documents
from pipeline.corpus.writers import write_corpus
from pipeline.inputs.entries import paragraphs_in_word_range
from pipeline.project.template import more_runs
from pipeline.text.document import MODEL_LABELLED_NOTE
from pipeline.training import loop
from pipeline.training.data import share_of
from tests.helpers import (
    PAPER_RUNS,
    QUICK,
    TINY_STORIES,
    cli,
    param_values,
    params_with,
    prepare,
    run_all_stages,
    small_documents,
    tiny_project,
    write_params,
    write_yaml,
)

RUNS = {name: PAPER_RUNS[name] for name in ("rnn_small", "yanglm")}
SMALL = {"runs": RUNS, "model.hidden": 8, "train.epochs": 1, "evaluate.filter_seeds": [1]}


def documents_of(path):
    return list(read_documents(path, params_with().mentions))


def as_prose(documents, folder):
    folder.mkdir()
    for number, document in enumerate(documents):
        (folder / f"{number}.txt").write_text(" ".join(document.words))


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Three corpora of other stories, and the training split of `a` as prose."""
    root = tmp_path_factory.mktemp("corpora")
    for seed, name in enumerate(("main", "a", "b"), 2):
        project = tiny_project(tmp_path_factory.mktemp(name))
        stories = TINY_STORIES.replace("seed: 1", f"seed: {seed}")
        (project / "tiny.yaml").write_text(stories.replace("sentences: 8", "sentences: 32"))
        cli(project, "fetch")
        shutil.copytree(project / "data/source", root / name, ignore=lambda *_: ["manifest.json"])
    as_prose(documents_of(root / "a/train.conll"), root / "prose")
    return root


@pytest.fixture
def project(tmp_path, corpora):
    return shutil.copytree(corpora, tmp_path / "project")


def set_up(project, changes=None, **corpora):
    write_params(
        project, QUICK | SMALL | {"corpus.source": "main", "corpora": corpora} | (changes or {})
    )
    return project


def run_files(project):
    return {path.stem: path.read_text() for path in (prepare(project) / "data/runs").iterdir()}


def changed_runs(project, before):
    return {name for name, text in run_files(project).items() if text != before[name]}


@pytest.fixture
def phases(monkeypatch):
    """What each call of the training loop was given."""
    calls, fit = [], loop._fit

    def recording(model, run, seed, train, dev, *rest):
        calls.append((run.model.kind, run.train.epochs, len(train), len(dev)))
        return fit(model, run, seed, train, dev, *rest)

    monkeypatch.setattr(loop, "_fit", recording)
    return calls


def test_each_role_gives_training_its_documents_in_order(project, phases):
    corpora = {
        "later": {"source": "b/test.conll", "split": "test", "role": "pretrain", "order": 2},
        "text": {"source": "prose", "role": "pretrain", "epochs": 2},
        "beside": {"source": "b", "role": "train"},
        "tuning": {"source": "a/dev.conll", "role": "dev"},
        "more_tuning": {"source": "b", "role": "dev"},
    }
    cli(prepare(set_up(project, **corpora)), "train", "yanglm", 1)
    assert phases == [("rnn", 2, 24, 8), ("yanglm", 1, 4, 8), ("yanglm", 1, 48, 8)]


@pytest.mark.parametrize("run", ["yanglm", "entity_pointer"])
def test_plain_text_trains_the_words_and_leaves_the_decisions_alone(project, run, monkeypatch):
    fit, starts = loop._fit, []

    def recording(model, *rest):
        starts.append({name: value.clone() for name, value in model.state_dict().items()})
        return fit(model, *rest)

    monkeypatch.setattr(loop, "_fit", recording)
    runs = {"runs": {run: (RUNS | more_runs())[run] | {"warm_start_epochs": 0}}}
    cli(prepare(set_up(project, runs)), "train", run, 1)
    cli(
        prepare(set_up(project, runs, text={"source": "prose", "role": "pretrain"})),
        "train",
        run,
        1,
    )
    fresh, twin, after_text = starts
    moved = {name for name in fresh if not torch.equal(fresh[name], after_text[name])}
    assert "backbone.embedding.weight" in moved
    assert moved <= set(twin)
    if run == "entity_pointer":  # the twin has these too, but no word depends on them
        name = "antecedent_controls.bias"
        torch.testing.assert_close(after_text[name][1:], fresh[name][1:], rtol=0.05, atol=0)


def test_a_counted_model_counts_every_training_corpus(project):
    def perplexity(**corpora):
        set_up(project, {"runs": {"ngram": more_runs()["ngram"]}}, **corpora)
        cli(prepare(project), "train", "ngram", 1)
        return pipeline.score(
            pipeline.load_model(project / "data/models/ngram-1"), project / "prose"
        )

    alone, more = perplexity(), perplexity(text={"source": "prose", "role": "pretrain"})
    assert more["surprisal"].sum() < alone["surprisal"].sum()


def test_a_larger_share_holds_each_smaller_one():
    documents = small_documents(*range(20, 60))
    total = sum(map(len, documents))
    parts = [
        {each.number for each in share_of(documents, share, 3)} for share in (1e-9, 0.3, 0.6, 1)
    ]
    assert len(parts[0]) == 1
    assert parts[0] < parts[1] < parts[2] < parts[3]
    assert 0.3 * total <= sum(len(documents[n]) for n in parts[1]) < 0.3 * total + 60


def test_neither_a_share_nor_more_text_changes_the_vocabulary(project, phases):
    vocabulary = (prepare(set_up(project)) / "data/vocabulary.json").read_text()
    more = {"source": "a", "role": "pretrain", "share": 0.5}
    prepare(set_up(project, {"train.corpus_share": 0.25}, more=more))
    assert (project / "data/vocabulary.json").read_text() == vocabulary
    cli(project, "train", "rnn_small", 1)
    assert [documents for *_, documents, _ in phases] == pytest.approx([12, 6], abs=1)


@pytest.mark.parametrize("pieces", [None, 300])
def test_a_vocabulary_is_fixed_from_a_corpus_or_a_file(project, pieces):
    def trained(source, **corpora):
        changes = {"corpus.source": source, "vocab.corpus": next(iter(corpora), None)}
        prepare(set_up(project, changes | {"model.pieces": pieces}, **corpora))
        cli(project, "train", "rnn_small", 1)
        return (project / "data/models/rnn_small-1/vocabulary.json").read_text()

    own, wanted = trained("main"), trained("a")
    shutil.copy(project / "data/models/rnn_small-1/vocabulary.json", project / "a-vocabulary.json")
    assert own != wanted
    for source, role in ("a", "vocabulary"), ("a", "train"), ("a-vocabulary.json", "vocabulary"):
        assert trained("main", words={"source": source, "role": role}) == wanted


def test_other_test_data_retrains_nothing_and_other_dev_data_everything(project):
    (project / "main/test.conll").rename(project / "main/a.test.conll")  # is now read first
    before = run_files(set_up(project, more={"source": "a", "role": "train"}))
    shutil.copy(project / "b/test.conll", project / "a/test.conll")
    cli(project, "train", "yanglm", 1)
    weights = load_file(project / "data/models/yanglm-1/weights.safetensors")
    write_corpus(documents_of(project / "b/test.conll")[:2], project / "main/a.test.conll")
    assert not changed_runs(project, before)
    cli(project, "train", "yanglm", 1)
    torch.testing.assert_close(
        load_file(project / "data/models/yanglm-1/weights.safetensors"), weights
    )
    shutil.copy(project / "b/dev.conll", project / "main/dev.conll")
    assert changed_runs(project, before) == set(RUNS)


def test_other_labels_retrain_only_the_entity_models(project):
    set_up(project, more={"source": "a/train.conll", "role": "pretrain"})
    for path in (project / "a/train.conll", project / "main/train.conll"):
        documents = documents_of(path)
        write_corpus(documents, path)
        before = run_files(project)
        del documents[0].mentions[:4]
        write_corpus(documents, path)
        assert changed_runs(project, before) == {"yanglm"}


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_held_out_passage_is_refused_in_any_case_and_tokenisation(project, split):
    held_out = documents_of(project / f"main/{split}.conll")[1]
    passage = "-".join(held_out.words[3:]).upper()
    (project / "prose/leak.txt").write_text(f"Some other words come first. {passage}")
    set_up(project, text={"source": "prose", "role": "pretrain"})
    cli(project, "fetch"), cli(project, "parse")
    message = cli(project, "parse-more", "text", fails=True).stderr
    assert f"'leak.txt' in corpora.text shares a passage with {held_out.name!r}" in message
    assert f"in the {split} split" in message
    assert not (project / "data/corpora/text").exists()


def test_tuning_on_another_corpuss_training_text_is_refused(project):
    tuning = {"source": "a", "split": "train", "role": "dev"}
    set_up(project, text={"source": "prose", "role": "pretrain"}, tuning=tuning)
    for stage in (
        ["fetch"],
        ["parse"],
        ["parse-more", "text"],
        ["parse-more", "tuning"],
        ["vocab"],
    ):
        cli(project, *stage)
    assert "in corpora.tuning" in cli(project, "configure", fails=True).stderr


def test_a_passage_in_two_splits_of_the_main_corpus_is_not_held_out(project):
    def dropped():
        table = pd.read_parquet(prepare(set_up(project)) / "data/corpus/documents.parquet")
        return table.query("dropped == 'in_another_split'")["name"].tolist()

    assert dropped() == []
    copy = documents_of(project / "main/test.conll")[0]
    name, copy.name, copy.header, copy.words[0] = copy.name, "copy", None, "Changed"
    write_corpus([copy], project / "main/more.train.conll")
    assert dropped() == [name]


def test_a_test_corpus_gets_the_mean_of_compares_figures_over_the_seeds(project):
    tests = {"other": {"source": "b"}, "seen": {"source": "main", "split": "train"}}
    tests["tuned_on"] = {"source": "a/dev.conll"}
    changes = {"seeds": [1, 2], "test_corpora": tests, "runs": dict(reversed(RUNS.items()))}
    prepare(set_up(project, changes, tuning={"source": "a", "role": "dev"}))
    for run in RUNS:
        for seed in (1, 2):
            cli(project, "train", run, seed)
    cli(project, "evaluate-on", "other")
    figures = json.loads((project / "reports/corpora/other.json").read_text())
    folders = [f"data/models/rnn_small-{seed}" for seed in (1, 2)]
    each = pd.DataFrame(json.loads(cli(project, "compare", *folders, "--on", "b", "--json").stdout))
    assert figures["rnn_small"]["ppl_all"] == pytest.approx(np.mean(each.loc["ppl_all"]), abs=0.02)
    assert {"f1", "ppl_marginal_difference_low"} <= set(figures["yanglm"])
    for name in ("seen", "tuned_on"):
        assert "shares a passage" in cli(project, "evaluate-on", name, fails=True).stderr


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"role": "train"}, "needs coreference"),
        ({"role": "pretrain", "split": "dev"}, "has no dev split"),
        ({"role": "pretrain", "source": "nowhere"}, "nowhere"),
        ({"role": "train", "source": "data/corpora/text"}, "which the stages write"),
        ({"role": "pretrain", "source": "linked"}, "a link to a folder"),
        ({"role": "pretrain", "source": "table.csv"}, "Give a corpus, or prose"),
    ],
)
def test_a_source_that_does_not_fit_its_entry_is_refused(project, entry, cause):
    set_up(project, text={"source": "prose"} | entry)
    (project / "linked").mkdir()
    (project / "linked/inner").symlink_to(project / "prose")
    (project / "table.csv").write_text("id,text\n1,Mary slept\n")
    cli(project, "fetch"), cli(project, "parse")
    assert cause in cli(project, "parse-more", "text", fails=True).stderr


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"role": "test"}], "'pretrain', 'train', 'dev' or 'vocabulary'"),
        ([{"role": "train", "epochs": 2}], "only the role pretrain"),
        ([{"role": "dev", "share": 0.5}], "take a share"),
        (
            [{"role": "train", "size": 1}],
            "Valid here: source, split, words, role, share, epochs, order",
        ),
        ([{"role": "vocabulary"}] * 2, "corpora.c1 has the role vocabulary, so vocab.corpus"),
        ([{"role": "pretrain"}] * 2, "give each of c0, c1 an `order`"),
        ([{"role": "dev"}], "vocab.corpus is c0, which is no entry"),
    ],
)
def test_a_wrong_entry_names_its_cause(entries, cause):
    corpora = {f"c{n}": {"source": "x"} | entry for n, entry in enumerate(entries)}
    with pytest.raises(UserError, match=cause):
        checked_params(param_values({"corpora": corpora, "vocab.corpus": "c0"}), "params.yaml")


def test_the_report_credits_each_corpus_and_says_what_a_model_labelled(project):
    (project / "silver").mkdir()
    (project / "silver/notes.txt").write_text("Some prose.")
    write_corpus(
        documents_of(project / "a/train.conll"), project / "found.jsonl", MODEL_LABELLED_NOTE
    )
    cli(project, "convert", "found.jsonl", "--out", "silver/found.conllu")
    (project / "stories.yaml").write_text(TINY_STORIES)
    corpora = {name: {"source": name, "role": "train"} for name in ("silver", "stories.yaml")}
    set_up(project, silver=corpora["silver"], stories=corpora["stories.yaml"])
    run_all_stages(project, last=("continuations", "tables"))
    notes = (project / "reports/tables/corpus.md").read_text()
    assert f"such as notes.txt. It is {MODEL_LABELLED_NOTE}." in notes
    assert "It is synthetic. Generated." in notes


def test_stretches_that_meet_share_no_paragraph_and_leave_none_out():
    text = "a b c\n\nd e\nf g\r\n\r\nh\n\n\ni j k"
    parts = [
        paragraphs_in_word_range(text, *bounds).split()
        for bounds in ((0, 2), (2, 3), (3, 8), (8, 99))
    ]
    assert parts == [list("abc"), [], list("defgh"), list("ijk")]


def test_published_prose_gives_only_the_split_of_its_use(project, monkeypatch):
    folder = project / "mirror/books"
    folder.mkdir(parents=True)
    for name, split in ("one", "train"), ("two", "train"), ("three", "test"):
        (folder / f"{name}.txt").write_text(f"It starts.\n\nBook {name} goes on.")
        with (folder / f"{split}.ids").open("a") as listed:
            listed.write(f"{name}_brat.tsv\n")
    repository = {"folder": "books", "origin": "none", "commit": "0" * 40, "root": "."}
    source = {"name": "Books", "credit": "Ours.", "prose": True, "listed_suffix": "_brat"}
    source["repositories"] = [repository | {"include": ["*"], "exclude": []}]
    source["splits"] = {split: f"books/{split}.ids" for split in ("train", "test")}
    write_yaml(
        project / "books.yaml", source | {"digest": tree_digest(folder.parent, folder.iterdir())}
    )
    monkeypatch.setenv("ENTITYLM_MIRROR", str(folder.parent))
    prepare(set_up(project, books={"source": "books.yaml", "role": "pretrain", "words": [2, 9]}))
    words = pd.read_parquet(project / "data/corpora/books/tokens.parquet")["word"]
    assert " ".join(words) == "Book one goes on . Book two goes on ."
    set_up(project, {"corpus.source": "books.yaml"})
    assert "plain text, without coreference" in cli(project, "fetch", fails=True).stderr


def test_a_labelled_file_that_no_entry_makes_is_refused(project):
    write_corpus(documents_of(project / "a/train.conll"), project / "data/annotated/old.conllu")
    entries = {"annotations": {"new": {"source": "prose", "resolver": "x"}}}
    set_up(project, entries, silver={"source": "data/annotated", "role": "pretrain"})
    assert "old.conllu. Delete it" in cli(project, "parse-more", "silver", fails=True).stderr
