"""Tables and lists of items, and the rows that come back."""

import io
import math
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pipeline
from pipeline.inputs.options import InputOptions
from pipeline.inputs.reading import read_input
from pipeline.inputs.tables import read_user_table
from pipeline.scoring.model import predictor_of
from tests.corpus.writers import jsonlines, write
from tests.helpers import cli, released_model, write_params
from tests.tiny_networks import PLAIN, save_causal

SENTENCES = ["Dunia slept, Zo\u00eb.", '"No," said Noren']
ITEMS = pd.DataFrame({"id": ["007", "NA"], "kind": ["+animate", ""], "text": SENTENCES})
RUNS = ["rnn_small", "ngram", "rnn_cache", "setlm", "entitynlm", "entity_pointer"]


@pytest.fixture(scope="module")
def model():
    return pipeline.load_model(released_model("setlm"))


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        sheet["A4"].number_format = "000"
    book.save(file)
    return file.getvalue()


CLEAN = ITEMS.to_csv(index=False)
SHEET = [["Text"], [], [*ITEMS], [7, "+animate", SENTENCES[0]], [], ["NA", None, SENTENCES[1]]]
SAVED = {
    "clean.csv": CLEAN,
    "semicolons.csv": "sep=;\n" + ITEMS.to_csv(index=False, sep=";"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": ITEMS.to_csv(index=False, sep="\t").encode("utf-16"),
    "raw.tsv": "".join("\t".join(row) + "\n" for row in [list(ITEMS), *ITEMS.to_numpy()]),
    "title.csv": 'Text,,\n"Study 1,\n,,\n' + CLEAN.replace("\n", ",\n,,\n"),
    "book.xlsx": workbook([["Notes"]], SHEET),
    "table.parquet": ITEMS.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_is_read_however_it_was_saved(tmp_path, name):
    table = read_user_table(write(tmp_path / name, SAVED[name]), [" TEXT"])
    assert table.to_dict("list") == ITEMS.to_dict("list")


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (",text\n0,the\n1,text\n2,ends\n", ["the", "text", "ends"]),
        ('"id"\t"text"\n"1"\t4\t"Say \\"no\\" now"\n"2"\t5\t"Go"\n', ['Say "no" now', "Go"]),
        ('id\ttext\n1\t"Stop!"\n', ['"Stop!"']),
        ('id,"reading\ntime",text\n1,2,Go\n', ["Go"]),
        ("id,text\n1," + "a" * 200_000, ["a" * 200_000]),
    ],
    ids=range(5),
)
def test_tables_from_pandas_r_and_scripts(tmp_path, content, texts):
    assert read_user_table(write(tmp_path / "a.csv", content), ["text"])["text"].tolist() == texts


def test_a_merged_cell_counts_in_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["context", "text"], ["Ala said", "yes"], [None, 0.5]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["B3"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    found = read_user_table(tmp_path / "a.xlsx", ["text"]).to_numpy().tolist()
    assert found == [["Ala said", "yes"], ["Ala said", "50%"]]


def test_dataframes_of_other_shapes(model):
    indexed = ITEMS.set_index("id", drop=False)
    assert pipeline.score(model, indexed, text_column=ITEMS.columns[2:])["id"][0] == "007"
    assert len(pipeline.score(model, pd.DataFrame([["NA"]]), text_column=0)) == 1
    with pytest.raises(pipeline.UserError, match="holds lists"):
        pipeline.score(model, pd.DataFrame({"a": [["Ala", "slept"]]}), text_column="a")
    with pytest.raises(pipeline.UserError, match="load_model"):
        pipeline.score("data/models/setlm-1", "Ala")


@pytest.mark.parametrize("text", ['He said "no" and left.', "It's (just) $5."])
def test_a_word_a_row_gets_ordinary_spacing(model, text):
    table = pd.DataFrame({"word": pipeline.score(model, text)["word"], "item": 1})
    [item] = read_input(
        table,
        model.vocabulary,
        predictor_of(model).rules,
        InputOptions(text_column=["word"], item_column=["item"]),
    ).texts
    assert "".join(map(str.__add__, item.gaps(), item.document.words)) == text


def test_in_a_table_of_one_column_a_comma_is_text(tmp_path):
    table = read_user_table(write(tmp_path / "a.csv", 'text\nNo, Ala\n"Yes, ""Ala"""\n'), ["text"])
    assert table["text"].tolist() == ["No, Ala", 'Yes, "Ala"']


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("id,sentence\n1,Ala\n", "Its columns are 'id', 'sentence'"),
        ("id,text\n1,Ala\n2,No, Ala\n", "a.csv:3: the row has more cells"),
        ('id,text\n1,"Ala\n2,No\n', "a.csv:2: the row cannot be read"),
        ('id,text\n1,"Ala\nslept"\n2,No, Ala\n', "a.csv:4: the row has more cells"),
        ('id,text\n1,Ala\n2,"No," said Ala\n', "a.csv:3: the row cannot be read"),
        ("id,text\n1,Ala\nid,text\n", "a.csv:3: this row repeats the header"),
        ("text,text\nAla,No\n", "more than one column 'text'"),
        ("id,text\n", "no words"),
        (workbook(SHEET, SHEET), "all have these columns"),
        (workbook(SHEET)[:-200], "a.csv: "),
        (ITEMS.to_parquet()[:-9], "cannot be read as Parquet"),
    ],
    ids=range(11),
)
def test_an_unclear_table_gets_a_message(model, tmp_path, content, told):
    with pytest.raises(pipeline.UserError, match=re.escape(told)):
        pipeline.score(model, write(tmp_path / "a.csv", content), text_column="text")


def test_other_columns_come_back_unchanged_and_ours_give_way(tmp_path):
    ITEMS.assign(position=["left", "right"]).to_csv(tmp_path / "a.csv", index=False)
    options = ("--text-column", "text", "--unit", "region", "--out", "o.csv")
    told = cli(tmp_path, "score", released_model("setlm"), "a.csv", *options).stderr
    rows = pd.read_csv(tmp_path / "o.csv", dtype=str, keep_default_na=False)
    assert rows[["id", "kind", "word"]].to_numpy().tolist() == ITEMS.to_numpy().tolist()
    assert rows["position"].tolist() == ["left", "right"]
    assert "scored_position" in told
    assert "scored_position" in rows


@pytest.mark.parametrize("run", RUNS)
def test_each_item_starts_afresh(run):
    model = pipeline.load_model(released_model(run))
    alone = pd.concat([pipeline.score(model, text, top=1) for text in SENTENCES], ignore_index=True)
    assert alone["end_surprisal"].notna().sum() == 1  # the fragment has none
    for source, options in (
        (SENTENCES, {}),
        ("\n".join(SENTENCES), {"lines": True}),
        (ITEMS, {"text_column": "text"}),
    ):
        rows = pipeline.score(model, source, top=1, **options)
        assert rows["document"].unique().tolist() == [1, 2]
        shared = alone.columns.drop("document")
        pd.testing.assert_frame_equal(rows[shared], alone[shared], rtol=1e-4, atol=1e-5)


def total(rows):
    return rows["surprisal"].sum() + rows["end_surprisal"].sum()


def test_units_share_out_the_same_bits(model):
    cells = {"a": "Dunia  slept.", "b": None, "c": "Noren's gone?No", "d": "."}
    whole = pipeline.score(model, "Dunia slept. Noren's gone?No.")
    word, space, region = (
        pipeline.score(model, pd.DataFrame([cells]), text_column=list(cells), unit=unit)
        for unit in ("word", "space", "region")
    )
    assert [total(each) for each in (word, space, region)] == pytest.approx([total(whole)] * 3)
    assert space["word"].tolist() == ["Dunia", "slept.", "Noren's", "gone?No", "."]
    for row in [*word.itertuples(), *space.itertuples()]:
        assert cells[row.region][row.start : row.end] == row.word
    assert region["words"].tolist() == [3, 0, 5, 1]
    assert region["surprisal"][0] == pytest.approx(whole["surprisal"][:3].sum())
    assert math.isnan(region["surprisal"][1])


def test_a_word_a_row(model):
    words = ["Dunia", "Noren", "slept.", "sang,", "too"]
    table = pd.DataFrame({"word": words, "item": [9, 3, 9, 3, 3], "zone": [1, 1, 2, 2, 3]})
    rows = pipeline.score(model, table, text_column="word", item_column="item", unit="region")
    expected = pipeline.score(model, ["Dunia slept.", "Noren sang, too"], unit="space")
    assert rows[["item", "zone"]].to_numpy().tolist() == [[9, 1], [9, 2], [3, 1], [3, 2], [3, 3]]
    np.testing.assert_allclose(rows["surprisal"], expected["surprisal"])


@pytest.mark.parametrize("run", RUNS)
def test_entropy_and_the_likeliest_words_are_of_the_distribution_behind_surprisal(run):
    model = pipeline.load_model(released_model(run))
    size = len(model.vocabulary)
    rows = pipeline.score(model, "Dunia slept. Noren went home. Dunia sang", top=size)
    names = rows[[f"top_{rank + 1}" for rank in range(size)]].to_numpy()
    probs = rows.filter(regex="_probability$").to_numpy()
    np.testing.assert_allclose(probs.sum(1), 1, rtol=1e-4)
    assert (np.diff(probs) <= 0).all()
    said = probs[names == rows["word"].str.lower().to_numpy()[:, None]]
    np.testing.assert_allclose(-np.log2(said), rows["surprisal"], atol=1e-4)
    np.testing.assert_allclose(rows["entropy"], -(probs * np.log2(probs)).sum(1), rtol=1e-4)


def test_runs_of_the_filter_are_pooled_and_only_an_estimate_has_a_standard_error(model):
    text = "Dunia slept. Noren slept. Dunia sang."

    def spread_and_error(repeats):
        options = {"particles": 3, "unit": "space", "repeats": repeats}
        runs = [pipeline.score(model, text, seed=seed, **options) for seed in range(40)]
        variance = np.var([each["surprisal"] for each in runs], axis=0, ddof=1)
        squared_error = np.mean([each["surprisal_se"] ** 2 for each in runs], axis=0)
        return variance.sum() ** 0.5, squared_error.sum() ** 0.5

    (alone, _), (pooled, reported) = spread_and_error(1), spread_and_error(4)
    assert alone > 0.01
    assert pooled < 0.7 * alone
    assert reported == pytest.approx(pooled, rel=0.35)
    exact = pipeline.score(pipeline.load_model(released_model("entity_pointer")), text)
    assert exact["surprisal_se"].isna().all()


def test_marks_are_read_when_asked_and_never_scored_as_words_by_default(model):
    marked = "[Dunia]1 lit [a candle]2 \\[sic\\]. [Dunia]1's home."
    rows = pipeline.score(model, marked, marked=True)
    plain = pipeline.score(model, "Dunia lit a candle [sic]. Dunia's home.")
    np.testing.assert_allclose(rows["surprisal"], plain["surprisal"])
    assert [marked[row.start : row.end] for row in rows.itertuples()] == plain["word"].tolist()
    with pytest.raises(pipeline.UserError, match="`marked=True`"):
        pipeline.score(model, marked)
    assert "[" in pipeline.score(model, marked, plain=True)["word"].tolist()


@pytest.mark.parametrize("run", ["yanglm", "entitynlm", "setlm", "entity_pointer"])
@pytest.mark.parametrize("prefix", ["[Dunia]4 lit [Noren]2 a", "[Dunia]4 lit [Noren]2."])
def test_next_gives_what_score_gives_the_mention_that_follows(run, prefix):
    model = pipeline.load_model(released_model(run))
    table = pd.DataFrame({"id": list("abc"), "text": [f"{prefix} [She]{n}" for n in (9, 4, 2)]})
    scored = pipeline.score_mentions(model, table, text_column="text", marked=True)
    scored = scored.groupby("id").last()
    rows = pipeline.next_referent(model, ["[Dunia]1 " + "slept " * 70, prefix]).query(
        "document == 2"
    )
    assert rows["entity"].tolist() == ["new", "4", "2"]
    assert rows["mention"].tolist() == ["", "Dunia", "Noren"]
    assert rows["probability"].sum() == pytest.approx(1)
    np.testing.assert_allclose(rows["probability"], scored["probability"], rtol=1e-4)
    np.testing.assert_allclose(rows["p_mention"], scored["p_mention"], rtol=1e-4)


@pytest.mark.parametrize(
    ("run", "prefix", "told"),
    [
        ("rnn_small", "[Ala]1", "predicts no referents"),
        ("setlm", "items.csv", "--text-column"),
        ("setlm", "[Ala", "never closed"),
        ("setlm", "[" + "a " * 26 + "]1", "at most 25 words"),
        ("setlm", " ", "no words"),
    ],
)
def test_next_refuses_with_a_cause(tmp_path, run, prefix, told):
    assert told in cli(tmp_path, "next", released_model(run), prefix, fails=True).stderr


def test_a_page_shows_text_as_text_and_marks_unknown_words(tmp_path):
    write(tmp_path / "a.csv", "id,text\n<i>,Dunia slept <script>\n")
    command = ("score", released_model("setlm"), "a.csv", "--text-column", "text", "--force")
    for more in ((), ("--against", released_model("ngram"))):
        cli(tmp_path, *command, *more, "--out", "o.html")
        page = (tmp_path / "o.html").read_text()
        assert page.count("<script") == 1  # our own
        assert not re.search("<i>|https?:|src=", page)
        assert "id: &lt;i&gt;" in page
        assert re.search(r'class="unknown"[^>]*>script<', page)
        assert re.search(r'class="s-?\d" title="[\d.]+( against [\d.]+)? bits">slept<', page)
    cli(tmp_path, *command, *more, "--out", "o.csv")
    rows = pd.read_csv(tmp_path / "o.csv")
    other = pipeline.score(pipeline.load_model(more[1]), "Dunia slept")["surprisal"]
    np.testing.assert_allclose(rows["difference"][:2], rows["surprisal"][:2] - other)
    assert rows["difference"][2:].isna().all()


def test_next_refuses_words_that_the_model_cannot_tell_apart(model):
    for verb in ("frightened", "feared"):
        with pytest.raises(pipeline.UserError, match=f"not know '{verb}'.*entity_pointer_pieces"):
            pipeline.next_referent(model, f"[Dunia]1 {verb} [Noren]2")
    with pytest.raises(pipeline.UserError, match="not know 'feared'"):
        model.next_referent("[Dunia]1 feared [Noren]2")


def test_a_nested_mention_counts_as_an_earlier_one(model, tmp_path):
    sentences = [["Dunia", "'s", "boat", "sank"], ["She", "missed", "it"]]
    document = sentences, [[[0, 0], [4, 4]], [[0, 2], [6, 6]]]
    rows = pipeline.score_mentions(model, write(tmp_path / "a.jsonl", jsonlines("a", document)))
    assert rows["is_new"].tolist() == [True, False, False]
    assert rows["previous_mentions"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("blank", ["\n", "\r\n", "  ", "\u00a0", " \t"])
def test_layout_changes_no_score_and_offsets_point_into_the_file(tmp_path, blank):
    model = pipeline.load_model(f"hf:{save_causal('gpt2', tmp_path / 'gpt2')}")
    laid_out = PLAIN.replace("at dawn", f"at{blank}dawn")
    rows = pipeline.score(model, write(tmp_path / "a.txt", laid_out.encode()))
    assert rows["surprisal"].tolist() == pipeline.score(model, PLAIN)["surprisal"].tolist()
    assert [laid_out[row.start : row.end] for row in rows.itertuples()] == PLAIN.split()
    as_written = pipeline.score(model, laid_out, as_written=True)
    assert as_written["surprisal"].sum() != pytest.approx(rows["surprisal"].sum())


def test_word_rows_in_any_order_and_for_each_reader_get_the_texts_scores(model):
    options = {"text_column": "word", "item_column": "item", "unit": "region"}
    clean = pd.DataFrame(
        {"item": 1, "zone": range(1, 6), "word": ["Dunia", "lit", "a", "candle", "again"]}
    )
    expected = pipeline.score(model, clean, **options).set_index("zone")["surprisal"]
    readers = pd.concat([clean.assign(reader=reader) for reader in "ab"], ignore_index=True)
    for table in (clean[::-1], readers, readers.sample(frac=1, random_state=0)):
        rows = pipeline.score(model, table, **options)
        assert rows["zone"].tolist() == clean["zone"].tolist() * (len(table) // len(clean))
        assert rows["surprisal"].tolist() == expected[rows["zone"]].tolist()


def test_chinese_words_get_no_blanks_between_them(model):
    table = pd.DataFrame({"word": ["\u6211", "\u559c\u6b22", "\u732b"], "item": 1})
    how = InputOptions(text_column="word", item_column="item")
    [item] = read_input(table, model.vocabulary, predictor_of(model).rules, how).texts
    assert list(item.gaps()) == ["", "", ""]


def test_a_sheet_can_be_named(model, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for sheet, text in (("practice", "Noren slept"), ("main", "Dunia left")):
            pd.DataFrame({"text": [text]}).to_excel(book, sheet_name=sheet, index=False)
    rows = pipeline.score(model, tmp_path / "a.xlsx", text_column="text", sheet="main")
    assert rows["word"].tolist() == ["Dunia", "left"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy a řekl že večer přijde domů"),
        ("cp1251", "Мария увидела Ивана и сказала ему что вечером придёт домой"),
        ("mac-roman", "Le garçon a déjà été à la fenêtre où Hélène préférait rêver"),
    ],
)
def test_an_older_encoding_gives_the_words_that_were_typed(model, tmp_path, encoding, text):
    path = write(tmp_path / "a.txt", text.encode(encoding))
    assert pipeline.score(model, path)["word"].tolist() == text.split()


def test_the_params_of_the_current_folder_change_no_score(tmp_path, monkeypatch):
    expected = pipeline.score(pipeline.load_model(released_model("setlm")), SENTENCES)
    write_params(tmp_path, {"evaluate.particles": 2, "evaluate.filter_seeds": [9]})
    monkeypatch.chdir(tmp_path)
    found = pipeline.score(pipeline.load_model(released_model("setlm")), SENTENCES)
    pd.testing.assert_frame_equal(found, expected)


def test_force_keeps_a_files_mode(tmp_path):
    write(tmp_path / "a.txt", "Dunia slept.")
    write(tmp_path / "out.csv", "old").chmod(0o600)
    cli(tmp_path, "score", released_model("rnn_small"), "a.txt", "--out", "out.csv", "--force")
    assert "Dunia" in (tmp_path / "out.csv").read_text()
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


def test_decimal_commas_come_back_as_numbers_and_hide_no_header(tmp_path):
    (file := tmp_path / "items.csv").write_text(
        "item;text;freq;note\n1;1,5;2,93;a,b\n2;He left;-0,5;1,2,3\n3;She left;3,1;\n"
    )
    model = pipeline.load_model(released_model("rnn_small"))
    rows = pipeline.score(model, file, text_column="text", unit="region")
    assert rows["freq"].tolist() == ["2.93", "-0.5", "3.1"]
    assert (rows["word"][0], *rows["note"]) == ("1,5", "a,b", "1,2,3", "")
    file.write_text("item;text;freq\n1;He left;2,93\n2;She left;0,5\n3;It left;3,1\n")
    with pytest.raises(pipeline.UserError, match="columns are 'item', 'text', 'freq'"):
        pipeline.score(model, file, text_column="txt")
