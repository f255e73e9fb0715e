"""Each task on a few items that the tests write, with answers worked out by hand."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import pipeline
from pipeline.base.errors import UserError
from pipeline.base.files import tree_digest
from pipeline.corpus.collect import read_documents
from pipeline.scoring.predictor import Predictor
from pipeline.stages.run_task import task_model
from pipeline.tasks import _task, inscript, mention_generation, reading_times
from pipeline.text.document import Document
from pipeline.text.raw import marked_text
from pipeline.text.rules import apply_rules, phrase_start
from tests.corpus.writers import write
from tests.helpers import ROOT, cli, params_with, released_model, write_params
from tests.tiny_networks import PLAIN, save_causal

STORY = [
    "I/PRP/P1_me filled/VBD/O my/PRP$/P1_me big/JJ/O tub/NN/P1_tub ./O/O",
    "Then/RB/O I/PRP/P1_me took/VBD/O a/DT/O freshly/RB/O washed/VBN/O towel/NN/P1_towel ./O/O",
    "The/DT/O tub/NN/P1_tub shone/VBD/O ./O/O",
]


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Writes a file where a task will look for its data."""
    monkeypatch.setattr(_task.Data, "fetch", lambda self: tmp_path)

    return lambda name, text: write(tmp_path / name, text)


def test_a_tasks_digest_names_its_files_with_their_folder(tmp_path, monkeypatch):
    """As the pinned digests do. Every other test here replaces `fetch`."""
    file = write(tmp_path / "mine/items.csv", "a\n")
    monkeypatch.setenv("ENTITYLM_MIRROR", str(tmp_path))
    data = _task.Data("mine", str(tmp_path), "0" * 40, [file.name], tree_digest(tmp_path, [file]))
    assert (data.fetch() / file.name).read_text() == "a\n"


def figures(name, model, **options):
    return pipeline.task(name, model, **options).set_index("measure")


def inscript_file(data):
    lines = []
    for number, sentence in enumerate(STORY, 1):
        lines += [f"#id={number}", "#text=..."]
        for place, row in enumerate(sentence.split(), 1):
            word, tag, referent = row.split("/")
            lines.append(f"{number}-{place}\t{word}\tO\tO\t{tag}\t{referent}")
        lines.append("")
    return data("story.txt.drs", "\n".join(lines))


def test_inscript_keeps_its_singletons_and_its_heads_can_be_widened(data):
    rules = params_with().mentions
    (document,) = read_documents(inscript_file(data), rules)
    assert [each.dropped for each in apply_rules(document, rules)] == [None] * 6
    widened = apply_rules(document, rules.model_copy(update={"widen_heads": True}))
    kept = [" ".join(document.words[m.first : m.last + 1]) for m in widened if not m.dropped]
    assert kept == ["I", "my big tub", "I", "a freshly washed towel", "The tub"]
    assert phrase_start(document, 2) == 2


@pytest.mark.parametrize(
    "tagged",
    [
        "took/VBD | all/PDT the/DT sand/NN",
        "added/VBD | very/RB hot/JJ water/NN",
        "to/O | my/PRP$ friend/NN 's/O house/NN",
        "soap/NN and/O | water/NN",
        "was/VBD washing/VBG | dishes/NNS",
    ],
)
def test_a_phrase_starts_at_the_bar(tagged):
    words, tags = zip(*(each.split("/") for each in tagged.split() if each != "|"), strict=True)
    document = Document(None, 1, list(words), list(tags), [0])
    assert phrase_start(document, len(words) - 1) == tagged.split().index("|")


def test_inscript_asks_before_the_whole_phrase_and_scores_against_people(data, monkeypatch):
    monkeypatch.setattr(inscript, "stories", lambda: {"story": inscript_file(data)})
    people = {
        "2_2": {"P1_me": ["P1_me"] * 3 + ["P1_tub"]},
        "2_7": {"P1_towel": ["P1_soap", "P1_towel", "P1_towel", "P1_tub"]},
        "3_2": {"P1_tub": ["P1_me"] * 3 + ["P1_tub"]},
    }
    data(inscript.DATA.files[0], json.dumps({"story": people}))
    asked = []

    def always_the_first_entity(self, texts, places):
        asked.extend(texts[0].document.words[word] for _, word in places)
        rows = [(n, e, p) for n in range(len(places)) for e, p in ((None, 0.4), (0, 0.6))]
        return pd.DataFrame(rows, columns=["place", "entity", "probability"])

    assert 0 <= figures("inscript", released_model("entitynlm"))["value"]["accuracy"] <= 1
    monkeypatch.setattr(Predictor, "next_referents", always_the_first_entity)
    found = figures("inscript", released_model("entitynlm"))
    assert asked == ["I", "a", "The"]
    assert found["value"].tolist() == pytest.approx([1 / 3, 1 / 2, 2 / 3, 2 / 3])
    assert found["baseline_value"].tolist() == pytest.approx([1 / 3, 1 / 4, 1 / 3, 1 / 3])
    with pytest.raises(UserError, match=r"rnn_small cannot do the task inscript.*a plain language"):
        pipeline.task("inscript", released_model("rnn_small"))


@torch.no_grad()
def test_lambada_is_scored_as_the_harness_does(data, tmp_path):
    folder = save_causal("gpt2", tmp_path / "tiny")
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    passages = [f"{PLAIN} Zo\u00eb", "So, Mary said.\n\nWhy not Mary", "it was late.\nGo"]
    for words in range(2, 9):  # some that the model itself would end so
        context = " ".join(PLAIN.split()[:words])
        best = tokenizer.decode(
            network(**tokenizer(context, return_tensors="pt")).logits[0, -1].argmax()
        )
        passages.append(context + (best if re.fullmatch(r" \w+", best) else " the"))
    data("lambada_test.jsonl", "".join(json.dumps({"text": each}) + "\n" for each in passages))
    losses, right = [], []
    for passage in passages:
        start, ids = (
            len(tokenizer(passage.rpartition(" ")[0]).input_ids),
            tokenizer(passage).input_ids,
        )
        log_probs = network(torch.tensor([ids])).logits[0, start - 1 : -1].log_softmax(1)
        losses.append(-log_probs[range(len(log_probs)), ids[start:]].sum().item())
        right.append(log_probs.argmax(1).tolist() == ids[start:])
    found = json.loads(cli(tmp_path, "task", "lambada", f"hf:{folder}", "--json").stdout)
    assert found["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=1e-3)
    assert found["accuracy"] == pytest.approx(np.mean(right))
    assert found["accuracy_baseline"] == 1 / len(passages)
    assert found["perplexity_low"] < found["perplexity"] < found["perplexity_high"]
    assert list(figures("lambada", released_model("setlm"), limit=3).index) == ["accuracy"]


def test_implicit_causality_correlates_a_verbs_leaning_with_peoples(data, monkeypatch):
    biases = {"saw": 80, "thanked": -60, "met": 10, "called on": -20}
    rows = [
        (verb, f"The {first} {verb} the {second} because {pronoun}", bias, int(pronoun == own))
        for verb, bias in biases.items()
        for first, second, own in (("man", "woman", "he"), ("woman", "man", "she"))
        for pronoun in ("he", "she")
    ]
    table = pd.DataFrame(rows, columns=["verb", "sent", "bias", "isHigh"])
    data("stimuli/IC_mismatch.csv", table.to_csv(index=False))
    with pytest.raises(UserError, match=r"does not know .*'thanked'"):
        figures("implicit-causality", released_model("rnn_small"))
    monkeypatch.setattr(Predictor, "require_known", lambda *_: None)
    # A model with people's biases, and a strong one for "he".
    scores = table["bias"] * table["isHigh"] + 500 * table["sent"].str.endswith(" he")
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "log_probabilities", lambda *_: scores.to_frame("log_probability"))
        found = figures("implicit-causality", released_model("rnn_small"))
    assert found["value"].to_dict() == {"pronoun_correlation": pytest.approx(1)}

    model = pipeline.load_model(released_model("entitynlm"))
    odds = {}
    for verb in biases:
        frames = (
            f"[The {a}]1 {verb} [the {b}]2 because" for a, b in (("man", "woman"), ("woman", "man"))
        )
        found = [model.next_referent(frame)["probability"] for frame in frames]
        odds[verb] = np.mean([np.log(each[1] / each[2]) for each in found])
    expected = pd.Series(odds).corr(pd.Series(biases), method="spearman")
    found = figures("implicit-causality", model)["value"]
    assert found["referent_correlation"] == pytest.approx(expected)


def test_a_mentions_candidates_are_the_earlier_ones_in_the_case_of_its_place():
    vocabulary = pipeline.load_model(released_model("setlm")).vocabulary
    marked = "[The cat]1 saw [Mary]2 . [It]1 bit [Mary]2 ."
    found = list(
        mention_generation._candidates(0, 0, marked_text(0, marked, vocabulary, False, ""))
    )
    listed = [
        (c.slot[1], " ".join(c.continuation.words), c.has_entity, c.has_wording) for c in found
    ]
    assert listed == [
        (3, "the cat", False, False),
        (3, "Mary", True, True),
        (5, "Mary", False, False),
        (5, "The cat", True, False),
        (5, "It", True, True),
        (7, "it", False, False),
        (7, "Mary", True, True),
        (7, "the cat", False, False),
    ]


def test_a_capital_after_an_opening_quote_makes_no_second_candidate():
    vocabulary = pipeline.load_model(released_model("setlm")).vocabulary
    text = marked_text(
        0, '[He]1 said , "[He]1 left." Then [he]1 ran. [He]1 hid.', vocabulary, False, ""
    )
    found = [list(each.continuation.words) for each in mention_generation._candidates(0, 0, text)]
    assert found == [["He"], ["he"], ["He"]]


def test_a_wording_is_ranked_among_those_of_all_entities(tmp_path):
    """Each entity has one wording, and the other's is always the more recent."""
    sentences = [["Dunia", "saw", "Noren", "."], ["Dunia", "called", "Noren", "."]]
    document = {"sentences": sentences, "clusters": [[[0, 0], [4, 4]], [[2, 2], [6, 6]]]}
    (tmp_path / "a.jsonl").write_text(json.dumps(document))
    command = "task", "mention-generation", released_model("setlm"), "--on", "a.jsonl", "--json"
    assert json.loads(cli(tmp_path, *command).stdout)["wording_map_baseline"] == 0.5


def test_the_corpus_tasks_rank_by_the_model_and_run_as_stages(finished_project, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for name in ("tiny.yaml", "data"):
        (project / name).symlink_to(finished_project / name)
    own = pipeline.config.read_yaml(finished_project / "params.yaml")
    runs = {name: own["runs"][name] for name in ("rnn_small", "setlm")}
    tasks = {"mention-generation": {"limit": 3}, "sentence-selection": {}}
    write_params(project, own | {"runs": runs, "tasks": tasks})
    found = {}
    for name in tasks:
        cli(project, "run-task", name)
        found[name] = json.loads((project / f"reports/tasks/{name}.json").read_text())
    ours, plain = (found["mention-generation"][run] for run in ("setlm", "rnn_small"))
    assert ours["both_map_difference"] == pytest.approx(
        ours["both_map"] - plain["both_map"], abs=2e-4
    )
    assert ours["both_map_low"] <= ours["both_map"] <= ours["wording_map"] <= 1
    assert ours["entity_map_baseline"] == plain["entity_map_baseline"]
    assert "both_map_difference" not in plain
    assert found["sentence-selection"]["setlm"]["accuracy_per_word_baseline"] == 0.5


def test_a_stage_asks_a_plain_run_about_the_projects_mentions(tmp_path, monkeypatch):
    shutil.copytree(released_model("rnn_small"), tmp_path / "data/models/rnn_small-1")
    write_params(tmp_path, {"mentions.widen_heads": True, "mentions.max_length": 2})
    monkeypatch.chdir(tmp_path)
    rules = task_model("rnn_small", 1, []).rules
    assert (rules.widen_heads, rules.max_length) == (True, 2)


def test_average_precision_shares_tied_ranks():
    rows = pd.DataFrame({"slot": [0, 0, 0, 1, 1], "model": [3, 2, 1, 5, 5]})
    rows["right"] = [False, False, True, True, False]
    assert mention_generation._precisions(rows, "model") == pytest.approx([1 / 3, 2 / 3])


@pytest.fixture(scope="module")
def times():
    """Times that follow the model's surprisal at the word and at the one before."""
    model, generator = pipeline.load_model(released_model("rnn_small")), np.random.default_rng(0)
    known = [word for word in model.vocabulary.tokens if word.isalpha()]
    texts = [" ".join(generator.choice(known, 60)) for _ in range(4)]
    words = pipeline.score(model, texts, unit="space")
    slowing = 9 * words["surprisal"] + 4 * words["surprisal"].shift(fill_value=0)
    columns = {"item": words["document"], "zone": words["position"] + 1, "word": words["word"]}
    noise = generator.normal(0, 3, len(words))
    return model, pd.DataFrame(columns).assign(
        RT=300 + slowing + noise, frequency=generator.integers(99, size=len(words))
    )


def test_surprisal_gains_on_times_that_follow_it_however_the_table_is_saved(times, tmp_path):
    model, table = times
    table.to_csv(tmp_path / "clean.csv", index=False)
    gain = figures("reading-times", model, times=tmp_path / "clean.csv").loc["gain"]
    assert 500 < gain["low"] < gain["value"]
    by_reader = pd.concat([table.assign(RT=table["RT"] + each) for each in (-7, 7, np.nan)])
    saved = (
        by_reader.rename(columns=str.upper)
        .sample(frac=1, random_state=0)
        .to_csv(sep=";", decimal=",", index=False)
    )
    (tmp_path / "saved.csv").write_text(f"My study\n\n{saved}", encoding="utf-16")
    again = figures("reading-times", model, times=tmp_path / "saved.csv")["value"]["gain"]
    assert again == pytest.approx(gain["value"])
    table.assign(RT=table["RT"].sample(frac=1, random_state=0).to_numpy()).to_csv(
        tmp_path / "noise.csv"
    )
    assert figures("reading-times", model, times=tmp_path / "noise.csv")["value"]["gain"] < 10


def test_pauses_separators_logarithms_and_other_names_change_no_gain(times, tmp_path, caplog):
    model, table = times
    table = table.assign(RT=(table["RT"] + 700).round(), frequency=table["frequency"] * 1000)

    def gain(saved, **columns):
        saved.to_csv(tmp_path / "times.csv", index=False)
        found = figures("reading-times", model, times=tmp_path / "times.csv", **columns)
        return found["value"]["gain"]

    clean = pytest.approx(gain(table))
    assert gain(pd.concat([table, table[30:31].assign(RT=120_000)])) == clean
    assert "Trimmed 1 of 241" in caplog.text
    assert gain(table.assign(RT=table["RT"].map("{:,.0f}".format))) == clean
    assert gain(table.assign(frequency=np.log10(table["frequency"] + 1))) == clean
    assert gain(table.rename(columns={"RT": "gaze"}), time_column="gaze") == clean
    assert np.isfinite(gain(table.assign(frequency=table["frequency"].drop(index=9))))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.drop(index=5), "lacks the zone before 7"),
        (lambda table: table.assign(RT="3 s"), "the time '3 s' is not a number"),
        (lambda table: table.assign(RT=table["RT"] / 1000), "raw time in milliseconds"),
        (lambda table: table.assign(word="two words"), "is not one word"),
        (lambda table: table.drop(columns="RT"), "no row has the column"),
        (lambda table: table[:100], "needs 3 texts, and has 2"),
    ],
)
def test_a_table_of_times_that_cannot_be_used_names_its_fault(times, tmp_path, spoil, cause):
    spoil(times[1]).to_csv(tmp_path / "times.csv", index=False)
    with pytest.raises(UserError, match=cause):
        pipeline.task("reading-times", times[0], times=tmp_path / "times.csv")


def test_referent_surprisal_lands_on_the_stretch_in_which_a_mention_starts():
    scored = pd.DataFrame({"document": [1, 1, 1, 2, 2], "words": [2, 1, 1, 1, 3]})
    mentions = pd.DataFrame(
        {"document": [1, 1, 2], "first": [1, 3, 2], "probability": [0.5, 0.25, 1]}
    )
    found = reading_times._referent_surprisal(mentions, scored)
    np.testing.assert_allclose(found, [1, np.nan, 2, np.nan, 0])


def test_a_wrong_name_or_option_is_refused_before_a_model_is_loaded(tmp_path):
    assert "Valid: implicit-causality" in cli(tmp_path, "task", "x", "none", fails=True).stderr
    message = cli(tmp_path, "task", "lambada", "none", "--on", ROOT, fails=True).stderr
    assert "does not take the option `on`" in message
    write_params(tmp_path, {"tasks": {"lambda": {}}})
    assert "tasks.lambda is not a task" in cli(tmp_path, "fetch", fails=True).stderr
