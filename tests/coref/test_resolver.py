"""The resolver on a tiny random encoder: its stages, its commands and its parts."""

import html
import json
import re
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import pipeline
from pipeline.coref import training
from pipeline.coref.annotator import Annotator
from pipeline.coref.linking import Links
from pipeline.coref.resolver import Antecedents, PassageScores
from pipeline.corpus.collect import read_documents
from pipeline.scoring.reranking import RankedClusterings, reranking_table
from pipeline.text.document import Document, Mention
from tests.helpers import cli, params_with, prepare, released_model, tiny_project
from tests.tiny_networks import TEXT, resolver_entry, save_causal, save_encoder

RESOLVER = "data/resolvers/resolver"
EPOCHS = 8


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Return a project with a trained resolver. Beside it, "killed" lacks the last epoch."""
    root = tmp_path_factory.mktemp("resolver")
    changes = {"resolvers": {"resolver": resolver_entry(save_encoder(root / "encoder"), EPOCHS)}}
    folder = prepare(tiny_project(root / "project", changes))
    train_epoch = training._train_epoch

    def copying_before_the_last(*arguments):  # what a kill in that epoch would leave
        if arguments[-1] == EPOCHS:
            shutil.copytree(folder, root / "killed")
        return train_epoch(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_train_epoch", copying_before_the_last)
        for stage in ("encode", "train-resolver", "resolve"):
            cli(folder, stage, "resolver")
    return folder


@pytest.fixture(scope="module")
def annotator(project):
    """Return the project's resolver, loaded."""
    return pipeline.load_resolver(project / RESOLVER)


@pytest.fixture(scope="module")
def story(project):
    """Return a story of the test split, as raw text."""
    document = next(read_documents(project / "data/source/test.conll", params_with().mentions))
    return "".join(map(str.__add__, document.gaps(), document.words))


def test_it_learns_the_stories_and_annotate_gives_what_the_stage_scored(project, tmp_path):
    figures = json.loads((project / "reports/resolvers/resolver.json").read_text())
    assert list(figures) == ["resolver", "string_match"]
    assert figures["resolver"]["conll"] > 0.8
    key, response = project / "data/source/test.conll", tmp_path / "found.conllu"
    cli(project, "annotate", RESOLVER, key, "--out", response)
    table = pipeline.coref_score(key, response, singletons=figures["resolver"]["singletons"] == 1)
    assert table.loc["conll", "f1"] == pytest.approx(figures["resolver"]["conll"], abs=1e-4)


def test_a_killed_training_resumes_to_the_same_bytes(project, tmp_path, monkeypatch):
    copy = shutil.copytree(project.with_name("killed"), tmp_path / "copy")
    real, epochs = training._train_epoch, []

    def dying_once(*arguments):
        epochs.append(arguments[-1])
        if len(epochs) == 1:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(training, "_train_epoch", dying_once)
    cli(copy, "train-resolver", "resolver", fails=True)
    cli(copy, "train-resolver", "resolver")
    assert epochs == [EPOCHS, EPOCHS]
    for file in (project / RESOLVER).iterdir():
        assert file.read_bytes() == (copy / RESOLVER / file.name).read_bytes()


def test_the_loss_is_the_marginal_likelihood_of_the_gold_antecedents(annotator, story):
    resolver, words = annotator.resolver, story.replace(".", " .").split()[:16]
    document = Document(None, 1, words, [""] * 16, [0])
    [passage] = resolver.passages(document, [annotator.encoder.features(document).clone()])
    scores = resolver(passage, None)
    spans = list(zip(scores.spans.first.tolist(), scores.spans.last.tolist(), strict=True))
    labels = dict(zip(spans, "aab.ab", strict=False))
    document.mentions = [Mention(*span, label) for span, label in labels.items() if label != "."]
    places, log_probs, rough = scores.antecedents
    torch.testing.assert_close(log_probs.exp().sum(1), torch.ones(len(spans)))

    def right_columns(anaphor):
        label = labels.get(spans[anaphor], ".")
        earlier = [(k, j) for k, j in enumerate(places[anaphor].tolist(), 1) if j < anaphor]
        return [k for k, j in earlier if labels.get(spans[j]) == label != "."] or [0]

    every_way = product(*map(right_columns, range(len(spans))))
    totals = torch.stack([log_probs[range(len(spans)), list(way)].sum() for way in every_way])
    assert len(totals) == 2
    loss = training.antecedent_loss(
        scores, training.AnnotatedSpans(document, torch.device("cpu")), 0.5
    )
    shares = rough.softmax(1)
    ranking = (shares[1, 0] * (shares[4, 0] + shares[4, 1]) * shares[5, 2]).log()
    assert loss.item() == pytest.approx(-(totals.logsumexp(0) + 0.5 * ranking).item(), rel=1e-5)


def test_passing_over_the_right_antecedent_does_not_lower_the_loss():
    """Three spans of one word. The last refers to the first, and only one antecedent is weighed."""
    words, places = ["Ann", "Bo", "she"], torch.arange(3)
    document = Document(None, 1, words, [""] * 3, [0])
    document.mentions = [Mention(0, 0, "a"), Mention(1, 1, "b"), Mention(2, 2, "a")]
    known, gold = (
        SimpleNamespace(first=places, last=places),
        training.AnnotatedSpans(document, places.device),
    )

    def loss_and_slopes(of_ann, of_bo):
        logits = torch.tensor([of_ann, of_bo, 0.0], requires_grad=True)
        rough = logits.expand(3, 3).masked_fill(places >= places[:, None], -torch.inf)
        picked, index = rough.topk(1)
        log_probs = torch.nn.functional.pad(picked, (1, 0)).log_softmax(1)
        scores = PassageScores(words, known, Antecedents(index, log_probs, rough), [])
        loss = training.antecedent_loss(scores, gold, 1.0)
        return loss.item(), torch.autograd.grad(loss, logits)[0]

    (offered, _), (hidden, slopes) = loss_and_slopes(-2.0, -5.0), loss_and_slopes(-8.0, -5.0)
    assert hidden > offered
    assert slopes[0] < 0 < slopes[1]


@pytest.mark.parametrize("suffix", [".conllu", ".conll", ".jsonl"])
def test_each_format_reads_back_and_says_that_it_is_model_labelled(
    project, annotator, story, tmp_path, suffix
):
    (source := tmp_path / "story.txt").write_text(f"{story} {TEXT} (#1) _ |", newline="")
    cli(project, "annotate", project / RESOLVER, source, "--out", out := tmp_path / f"out{suffix}")
    rows = pipeline.annotate(annotator, source)
    by_entity = rows.groupby("entity")[["first", "last"]]
    wanted = sorted(spans.to_numpy().tolist() for _, spans in by_entity)
    [document] = read_documents(out, params_with().mentions)
    assert document.clusters() == wanted
    assert max(map(len, wanted)) > 1
    assert "model-labelled" in out.read_text()
    text = source.read_bytes().decode()
    assert [text[row.start : row.end].split() for row in rows.itertuples()] == [
        wording.split() for wording in rows["text"]
    ]


def test_the_page_is_offline_and_text_stays_text(project, annotator, story, tmp_path):
    (source := tmp_path / "<i>.txt").write_text(f"{story} <script>x</script> {{{{ 7 * 7 }}}}")
    cli(project, "annotate", RESOLVER, source, "--out", tmp_path / "page.html", "--plain")
    page = (tmp_path / "page.html").read_text()
    assert "model-labelled" in page
    assert page.count("<script") == 1  # our own
    assert not re.search("<i>|https?:|src=", page)
    shown = html.unescape(
        re.sub("<.*?>", "", re.search('<div class="text".*?</div>', page, re.S)[0])
    )
    assert shown == source.read_text()
    mentions = len(pipeline.annotate(annotator, source, plain=True))
    assert page.count("<mark") == page.count("</mark>") == mentions > 0


def test_an_entity_is_carried_across_passages_in_bounded_memory(annotator, story):
    hero, other = list(dict.fromkeys(re.findall(r"[A-Z]\w+", story)))[:2]
    text = f"{hero} slept. " * 3 + f"{other} laughed. " * 300 + f"{hero} slept."
    scorer, known = annotator.resolver.scorer, []
    hook = scorer.register_forward_pre_hook(lambda _, inputs: known.append(len(inputs[1])))
    rows = pipeline.annotate(annotator, text)
    hook.remove()
    assert len(known) > 10
    settings = annotator.resolver.settings.model
    assert max(known) <= 2 * settings.memory + settings.passage
    hero_rows = rows[rows["text"] == hero]
    assert (len(hero_rows), hero_rows["entity"].nunique()) == (4, 1)


def test_a_folder_resumes_where_it_stopped(project, story, tmp_path, tmp_path_factory, monkeypatch):
    (texts := tmp_path / "texts").mkdir()
    for number in range(3):
        (texts / f"{number}.txt").write_text(story + " More." * number)
    cli(project, "annotate", RESOLVER, texts, "--out", tmp_path / "whole.jsonl")
    real, read = Annotator._read, []

    def dying_once(self, document, states):
        read.append(document.name)
        if len(read) == 3:
            raise KeyboardInterrupt
        return real(self, document, states)

    monkeypatch.setattr(Annotator, "_read", dying_once)
    monkeypatch.setenv("ENTITYLM_CACHE", str(tmp_path_factory.mktemp("cache")))
    command = ("annotate", RESOLVER, texts, "--out", tmp_path / "resumed.jsonl")
    cli(project, *command, fails=True)
    cli(project, *command)
    assert read == ["0.txt", "1.txt", "2.txt", "2.txt"]
    assert (tmp_path / "resumed.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"texts", "whole.jsonl", "resumed.jsonl"}


def test_referents_of_raw_text_are_scored_as_those_of_its_annotation(project, story, tmp_path):
    (tmp_path / "story.txt").write_text(story)
    model, resolver = released_model("entitynlm"), project / RESOLVER
    cli(tmp_path, "score", model, "story.txt", "--resolver", resolver, "--mentions", "raw.csv")
    cli(tmp_path, "annotate", resolver, "story.txt", "--out", "story.conllu")
    cli(tmp_path, "score", model, "story.conllu", "--mentions", "annotated.csv")
    raw, annotated = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("raw", "annotated"))
    assert raw["model_labelled"].all()
    assert len(raw) > 3
    pd.testing.assert_frame_equal(raw.drop(columns="entity"), annotated.drop(columns="entity"))


def test_a_short_item_keeps_a_span_for_each_word(annotator):
    document = Document(None, 1, ["Bob", ".", "He", "."], [""] * 4, [0, 2])
    assert len(annotator.links(document).spans) == 4


def test_the_resolver_reads_its_own_words_whatever_the_models_are(annotator, story, monkeypatch):
    model, text = pipeline.load_model(released_model("entitynlm")), f"A well-off-ish day. {story}"
    monkeypatch.setattr(annotator, "splits_hyphens", not model.vocabulary.splits_hyphens)
    wanted = pipeline.annotate(annotator, text)
    rows = pipeline.score_mentions(model, iter([text]), resolver=annotator)
    as_whole_words = wanted["text"].replace(["well", "off", "ish"], "well-off-ish")
    assert rows["text"].tolist() == as_whole_words.tolist()
    assert (rows["first"] - wanted["first"]).abs().iloc[-1] == 4


def test_output_may_not_land_among_the_input(project, story, tmp_path):
    (tmp_path / "story.txt").write_text(story)
    for command in (("annotate", project / RESOLVER), ("convert",)):
        arguments = (*command, ".", "--out", "all.jsonl", "--force")
        assert "would count as input" in cli(tmp_path, *arguments, fails=True).stderr


@pytest.mark.parametrize("text", ["Hi", ".", "x" * 5000, "a " * 400])
def test_odd_texts_are_annotated(annotator, text):
    assert list(pipeline.annotate(annotator, text))[:2] == ["document", "sentence"]


def test_bad_input_is_named(project, tmp_path):
    def refusal(resolver):
        arguments = (resolver, project / "data/source/test.conll", "--out", tmp_path / "x.jsonl")
        return cli(project, "annotate", *arguments, fails=True).stderr

    assert (
        "need the resolver builtin"
        in cli(
            project, "annotate", RESOLVER, "x", "--quotes", tmp_path / "q.csv", fails=True
        ).stderr
    )
    assert "holds no resolver" in refusal(released_model("setlm"))
    copy = shutil.copytree(project / RESOLVER, tmp_path / "copy")
    about = json.loads((copy / "resolver.json").read_text())
    (copy / "resolver.json").write_text(json.dumps(about | {"format_version": 99}))
    assert "format version 99" in refusal(copy)
    about["settings"]["encoder"]["name"] = str(save_causal("gpt2", tmp_path / "causal"))
    (copy / "resolver.json").write_text(json.dumps(about))
    assert "no encoder" in refusal(copy)
    (copy / "weights.safetensors").write_bytes(b"cut")
    assert "is damaged" in refusal(copy)
    assert "no entry 'other'" in cli(project, "encode", "other", fails=True).stderr


def test_alternatives_change_the_closest_decisions_first():
    spans = [(0, 0), (1, 1), (2, 2)]
    links = Links(False, spans, [True] * 3, [-1, 0, 1], [-1, -1, -1], [np.inf, 2.0, 0.5])
    assert list(links.alternatives(9)) == [(0, [spans]), (-0.5, [spans[:2]]), (-2, [spans[1:]])]


def test_rerankings_weight_is_set_on_the_development_split_alone():
    def lists(second_is_right):
        right, wrong = np.ones((4, 2, 2)), np.tile([0.0, 1.0], (4, 2, 1))
        counts = np.stack([wrong, right] if second_is_right else [right, wrong])
        return [RankedClusterings(np.array([0, -1.0]), np.array([-9, -6.0]), counts)] * 3

    report = params_with().report
    table = reranking_table(lists(True), lists(False), report)
    assert table["conll"].tolist() == [1, 0, 1]
    assert table.loc["reranked"].tolist() == [0, -1, -1, -1, 0.5]
    assert reranking_table(lists(False), lists(True), report)["conll"].tolist() == [0, 0, 1]


def test_rerank_and_the_benchmark_run(project, story, tmp_path):
    arguments = (RESOLVER, released_model("entitynlm"), "--candidates", 3, "--json")
    reranked = json.loads(cli(project, "rerank", *arguments).stdout)
    scored = json.loads((project / "reports/resolvers/resolver.json").read_text())["resolver"]
    assert reranked["resolver"]["conll"] == pytest.approx(scored["conll"], abs=1e-4)
    assert reranked["oracle"]["conll"] >= reranked["resolver"]["conll"]

    (tmp_path / "story.txt").write_text(story)
    printed = cli(project, "bench", "resolver", RESOLVER, tmp_path / "story.txt", "--json").stdout
    assert json.loads(printed)["encoder"]["vs_encoder"] == 1
