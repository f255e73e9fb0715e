"""Text that looks the same scores the same, and marks that are no language are not scored."""

import json
import re
import unicodedata

import pandas as pd
import pytest
import transformers

import pipeline
from pipeline.tokens.pretrained import start_tokens
from tests.helpers import ROOT, cli, released_model
from tests.tiny_networks import make_tokenizer, save_causal

TYPED = "\"Jos\u00e9 didn't find the well-known 'caf\u00e9' ...\" she said."


def with_marks(marks):
    return re.sub("['\"]", "{}", TYPED).format(*marks)


TYPESET = {
    "decomposed": unicodedata.normalize("NFD", TYPED),
    "curly": with_marks("\u201c\u2019\u2018\u2019\u201d"),
    "low": with_marks("\u201e\u00b4\u201a\u2018\u201c"),
    "ellipsis": TYPED.replace("...", "\u2026").replace("didn't", "didn\u02bct"),
    "from a PDF": TYPED.replace("find", "\ufb01nd").replace("known", "kno\u00adwn\u200e"),
}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_causal("smollm2", tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="module")
def model(network):
    return pipeline.load_model(f"hf:{network}")


@pytest.mark.parametrize("variant", TYPESET)
@pytest.mark.parametrize("kind", ["hf", "pieces", "words", "head"])
def test_typography_changes_no_surprisal(model, monkeypatch, kind, variant):
    monkeypatch.chdir(ROOT / "tests/released/1553170")
    folders = {"pieces": "transformer_pieces", "words": "rnn_small", "head": "gpt2_entity_pointer"}
    model = model if kind == "hf" else pipeline.load_model(f"models/{folders[kind]}-1")
    text = TYPESET[variant]
    typed, typeset = (pipeline.score(model, each) for each in (TYPED, text))
    assert typeset["surprisal"].tolist() == pytest.approx(typed["surprisal"].tolist())
    assert [text[row.start : row.end] for row in typeset.itertuples()] == typeset["word"].tolist()


def test_as_written_reaches_the_model_unchanged(model, network):
    tokenizer = transformers.AutoTokenizer.from_pretrained(network)
    ids = tokenizer(tokenizer.bos_token + TYPESET["curly"], return_tensors="pt")["input_ids"]
    loss = transformers.AutoModelForCausalLM.from_pretrained(network)(ids, labels=ids).loss
    rows = pipeline.score(model, TYPESET["curly"], as_written=True, space_correction=False)
    assert rows["surprisal"].sum() * 0.693147 == pytest.approx(
        loss.item() * (ids.numel() - 1), 1e-4
    )


def test_a_corpus_referents_and_samples_are_read_alike(model, tmp_path):
    results = []
    for name in ("Jos\u00e9's", "Jose\u0301\u2019s"):
        document = {"sentences": [[name, "son", "left"]], "clusters": [[[0, 1]]]}
        (corpus := tmp_path / "corpus.jsonl").write_text(json.dumps(document))
        prefix = f"[{name} son]1 met [Ann]2 because"
        results.append(
            (
                pipeline.score(model, corpus)["surprisal"].tolist(),
                pipeline.next_referent(model, prefix)["probability"].tolist(),
                pipeline.generate(model, prefix, samples=2, length=4)["continuation"].tolist(),
            )
        )
    assert results[0] == results[1]


CHUNKS = ["The baker", "thanked", "the driver", "today."]
MARKED = [("*", "*".join(CHUNKS)), ("|", " | ".join(CHUNKS)), ("/", " / ".join(CHUNKS))]
MARKED.append(("_", " ".join(chunk.replace(" ", "_") for chunk in CHUNKS)))


@pytest.mark.parametrize(("mark", "cell"), MARKED)
def test_chunks_are_refused_until_their_mark_is_named(model, mark, cell):
    items = pd.DataFrame({"item": ["a"], "text": [cell]})
    for source, how in (items, {"text_column": "text"}), ([cell], {}), (cell, {"lines": True}):
        with pytest.raises(pipeline.UserError, match=f"`chunk_mark='[{mark}]'`"):
            pipeline.score(model, source, **how)
        regions = pipeline.score(model, source, unit="region", chunk_mark=mark, **how)
        assert regions["word"].tolist() == CHUNKS
        assert regions["region"].tolist() == ["1", "2", "3", "4"]
    in_columns = pipeline.score(model, pd.DataFrame([CHUNKS]), text_column=range(4), unit="region")
    assert regions["surprisal"].tolist() == pytest.approx(in_columns["surprisal"].tolist())
    words = pipeline.score(model, items, text_column="text", chunk_mark=mark)
    assert [cell[row.start : row.end] for row in words.itertuples()] == words["word"].tolist()


def test_next_reads_chunks_and_returns_the_cell_as_it_was(model):
    items = pd.DataFrame({"text": ["[The baker]1*thanked*[the driver]2*because"]})
    rows = pipeline.next_referent(model, items, text_column="text", chunk_mark="*")
    plain = pipeline.next_referent(model, items["text"][0].replace("*", " "))
    assert rows["probability"].tolist() == pytest.approx(plain["probability"].tolist())
    assert set(rows["text"]) == set(items["text"])


def test_such_marks_in_ordinary_items_are_text(model):
    items = ["Tea and/or coffee.", "It is 2*3*4 feet.", "She ____ him.", "See my_file.", "Go."]
    assert pipeline.score(model, items)["document"].nunique() == len(items)
    assert "*" in "".join(pipeline.score(model, ["a*b*c"], plain=True)["word"])
    with pytest.raises(pipeline.UserError, match="No item has the mark"):
        pipeline.score(model, items, chunk_mark="|")


@pytest.mark.parametrize(
    ("bos", "template", "others", "expected"),
    [
        ("<|im_start|>", None, ["<|endoftext|>"], ["<|endoftext|>"]),
        ("<|role|>", "{{ '<|role|>' + text }}", ["<|endoftext|>"], ["<|endoftext|>"]),
        ("<|im_start|>", None, [], []),
        ("<s>", "<s>{{ text }}", ["<|endoftext|>"], ["<s>"]),
        ("<|go|>", "{{ bos_token }}", ["<|endoftext|>"], ["<|go|>"]),
    ],
)
def test_a_turn_marker_starts_no_document(bos, template, others, expected):
    tokenizer = make_tokenizer("smollm2")
    tokenizer.add_special_tokens({"bos_token": bos, "extra_special_tokens": others})
    tokenizer.chat_template = template
    assert tokenizer.convert_ids_to_tokens(start_tokens(tokenizer)) == expected


def test_the_start_token_is_recorded(model):
    assert pipeline.score(model, "Go.").attrs["provenance"]["options"]["starts_with"] == "<|end|>"


@pytest.mark.parametrize("kind", ["hf", "ours"])
def test_a_samples_seed_draws_it_again_in_a_file_too(network, tmp_path, kind):
    name = f"hf:{network}" if kind == "hf" else released_model("setlm")
    command = "generate", name, "--prompt", "The ferry left", "--length", 6
    cli(tmp_path, *command, "--samples", 3, "--out", "all.parquet")
    for row in pd.read_parquet(tmp_path / "all.parquet").itertuples():
        cli(tmp_path, *command, "--seed", row.seed, "--out", "one.parquet", "--force")
        again = pd.read_parquet(tmp_path / "one.parquet").iloc[0]
        assert (again["seed"], again["continuation"]) == (row.seed, row.continuation)
