"""Text and files as people have them."""

import json
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.corpus.readers import limits
from pipeline.text.raw import plain_text
from pipeline.text.splitting import split_text
from pipeline.tokens.texts import encode_text
from pipeline.tokens.words import UNKNOWN, Vocabulary
from tests.corpus.writers import conllu, write
from tests.helpers import ROOT, cli, released_model

CASES = ROOT / "tests/inputs/cases"
TEXTS = json.loads((CASES / "text/expected.json").read_text(encoding="utf-8"))
MODEL = released_model("rnn_small")


@pytest.fixture(scope="module")
def model():
    return pipeline.load_model(MODEL)


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_case_gives_its_words_and_sentences(model, name):
    rows, text = pipeline.score(model, CASES / "text" / name), (CASES / "text" / name).read_bytes()
    assert rows["word"].tolist() == TEXTS[name]["words"]
    assert rows["sentence"].nunique() == TEXTS[name]["sentences"]
    assert [text.decode()[row.start : row.end] for row in rows.itertuples()] == TEXTS[name]["words"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See (8) and (so): I cant, cannot.", "See ( 8 ) and ( so ) : I cant , cannot ."),
        ("It broke,--then (oh)--ended!Go", "It broke , -- then ( oh ) -- ended ! / Go"),
        ("Ask J. A. The end is vitamin C.", "Ask J. A. The end is vitamin C ."),
        ("One\r\ntwo\r\n\r\nthree\r\rfour", "One two / three / four"),
        ("Capt. Lee saw Fig. 3 at No. 10.", "Capt. Lee saw Fig. 3 at No . 10 ."),
        ("At 5 p.m. I left the U.S. It was big", "At 5 p.m. I left the U.S. / It was big"),
        ("I CAN'T. He left.\u00b9 So", "I CA N'T . / He left . \u00b9 / So"),
        ("At http://a.org/x?Y=1--2 now", "At http://a.org/x?Y=1--2 now"),
        ("A cafe\u0301. O\ufb00\u00ad. No\u200bgap", "A cafe\u0301 . / O\ufb00\u00ad . / No gap"),
    ],
)
def test_other_texts_of_the_same_kinds(text, expected):
    sentences = split_text(text, Vocabulary([], True, True))
    found = " / ".join(" ".join(word.text for word in each) for each in sentences)
    assert found == expected.replace("cannot", "can not")


@given(
    st.text(st.sampled_from("aB.?'\"-[]( \n\r\u2019\u2014\u0301\u00e9\U0001f600") | st.characters())
)
def test_words_tile_the_text(text):
    text = text.translate(dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff")))
    words = [word for each in split_text(text, Vocabulary([], True, True)) for word in each]
    assert all(word.text and text[word.start : word.end] == word.text for word in words)
    assert "".join(word.text for word in words) == "".join(text.split())


def ids(text, vocabulary):
    return encode_text(plain_text("", text, vocabulary, False), 0, vocabulary).tokens.tolist()


def test_typography_changes_no_token_of_a_word_level_model():
    marks = ["\u201d", "n't", '"', "\u201c", "\u2019s", "'s", "n\u2019t"]
    words = "she did go . it the city mayor he said no to her government that first man left"
    vocabulary = Vocabulary([*marks, *words.split(), "caf\u00e9"], True, True)
    curly, straight, pasted = (
        ids((CASES / f"score/{name}.txt").read_text(encoding="utf-8"), vocabulary)
        for name in ("curly", "straight", "pdf-paste")
    )
    assert curly == straight
    assert UNKNOWN not in [*curly, *pasted, *ids("Cafe\u0301.", vocabulary)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_offsets_hold_for_the_file_in_any_encoding(model, tmp_path, encoding):
    text = "Zo\u00eb didn\u2019t go.\r\nHe said \u201cno.\u201d\r\n"
    rows = pipeline.score(model, write(tmp_path / "a.txt", text.encode(encoding)))
    assert [text[row.start : row.end] for row in rows.itertuples()] == rows["word"].tolist()
    assert "".join(rows["word"]) == "".join(text.split())


@pytest.mark.parametrize(
    ("name", "words", "told"),
    [
        ("array.json", 42, ""),
        ("conll-with-title.txt", 42, ""),
        ("cp1252.txt", 15, "Windows-1252"),
        ("punctuation-run.txt", 2, ""),
        ("txt-folder-with-metadata", 36, "meta.jsonl"),
    ],
)
def test_a_file_that_can_be_scored(tmp_path, name, words, told):
    assert told in cli(tmp_path, "score", MODEL, CASES / "score" / name, "--out", "o.csv").stderr
    assert len(pd.read_csv(tmp_path / "o.csv")) == words


def test_a_title_above_conllu_and_indented_json_are_read(tmp_path):
    document = [["Ala", "woke", "her"]], [[[0, 0], [2, 2]]]
    record = json.dumps({"sentences": document[0], "clusters": document[1]}, indent=2)
    for text in ("My corpus\n2026 edition, second\n\n" + conllu("a", document), record):
        assert len(pipeline.read_corpus(write(tmp_path / "a", text)).mentions) == 2


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (CASES / "score/items.csv", "'item', 'condition', 'sentence'"),
        (CASES / "score/story.docx", "Word document (.docx). Save it as plain text"),
        (CASES / "score/story.rtf", "RTF document. Save it as plain text"),
        ("%PDF-1.4\n1 0 obj", "a PDF"),
        ("<!DOCTYPE html><p>Ala slept.", "HTML"),
        ("<table><td>Ala</td></table>", "HTML"),
        ("item, text\n1, Ala slept.\n2, Ala woke.\n", "'item', ' text'"),
        ('{"text": "Ala slept."}', "JSON"),
        ("1\n00:00:01,000 --> 00:00:02,000\nAla slept.", "subtitles"),
        ("Items\nid;text\n1;Ala slept.\n2;No, she woke.\n", "'id', 'text'"),
        ("word\tzone\nAla\t1\nslept\t2\n", "'word', 'zone'"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, told):
    write(tmp_path / "in.txt", content if isinstance(content, str) else content.read_bytes())
    assert told in cli(tmp_path, "score", MODEL, "in.txt", fails=True).stderr


@pytest.mark.parametrize(
    "text",
    [
        "Ala came, saw and slept,\nand then, at last, she woke.\n",
        "\tAla slept, as\nshe did.\n\n\tShe paid 1,000 and\nthen 2,000.\n",
        "[Laughs] Ala slept.",
        "<unk> slept.",
        "It cost 1,000 dollars.\nhe paid 2,000 more.\n",
    ],
)
def test_prose_gets_no_hint_and_no_refusal(tmp_path, text):
    write(tmp_path / "in.txt", text)
    told = cli(tmp_path, "score", MODEL, "in.txt", "--out", "o.csv").stderr
    assert [line for line in told.splitlines() if "unknown" not in line] == []


def test_plain_overrides_what_a_file_looks_like(tmp_path):
    assert "item" in cli(tmp_path, "score", MODEL, CASES / "score/items.csv", "--plain").stdout


def test_files_come_in_natural_order_and_share_the_size_limit(model, tmp_path, monkeypatch):
    for name in ("1", "10", "2"):
        write(tmp_path / f"{name}.txt", "Ala")
    assert pipeline.score(model, tmp_path)["document"].tolist() == ["1.txt", "2.txt", "10.txt"]
    monkeypatch.setattr(limits, "MAX_TEXT_CHARACTERS", 8)
    for source in (tmp_path, "Ala slept.", ["Ala"] * 3):
        with pytest.raises(pipeline.UserError, match="limit of 8 characters"):
            pipeline.score(model, source)


def test_no_cell_is_a_formula_and_each_word_has_one_row(model, tmp_path):
    source = CASES / "score/formulas.jsonl"
    cli(tmp_path, "score", MODEL, source, "--out", "o.csv")
    rows = pd.read_csv(tmp_path / "o.csv", keep_default_na=False)
    assert (
        rows["word"].str.replace("'", "").tolist() == pipeline.score(model, source)["word"].tolist()
    )
    cells = {part for cell in [*rows["word"], *rows["document"]] for part in cell.split(";")}
    assert {cell for cell in cells if cell.strip()[0] in "=+-@"} == {"=", "--"}


def test_the_input_is_never_overwritten(tmp_path):
    items = shutil.copy(CASES / "score/items.csv", tmp_path / "items.csv")
    options = ("--text-column", "sentence", "--out", "items.csv", "--force")
    assert "is the input" in cli(tmp_path, "score", MODEL, items, *options, fails=True).stderr


def test_a_list_of_items_is_never_scored_as_one_text_by_default(tmp_path):
    arguments = "score", MODEL, CASES / "score/one-item-a-line.txt", "--out", "o.csv"
    assert "--lines" in cli(tmp_path, *arguments, fails=True).stderr
    cli(tmp_path, *arguments, "--lines")
    rows = pd.read_csv(tmp_path / "o.csv")
    assert len(rows) == 12
    assert rows["document"].nunique() > 1
