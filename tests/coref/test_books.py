"""The cast, the narrator and the speakers of a book, where the network's own links mislead.

The texts mark their mentions as in "[Ida]1", for the stand-in network of marked_books.py.
"""

import random

import pandas as pd
import pytest

import pipeline
from pipeline.coref.findings import Findings, Quotation
from pipeline.coref.novels import judge_novel_labels, read_novel_labels
from pipeline.text.raw import plain_text
from tests.helpers import cli
from tests.marked_books import Style


@pytest.fixture
def annotate(book):
    """Return a function that takes a marked text, and returns the table of its mentions."""
    return lambda marked, **options: pipeline.annotate(book(marked), **options)


def names_meant_by(mentions, wording):
    """Return the name of the entity of each mention with this wording, in any case."""
    return mentions.loc[mentions["text"].str.lower() == wording.lower(), "name"].tolist()


def cast(mentions):
    """Return a sorted list of names for each person whose name starts with a capital."""
    table = pipeline.entities(mentions).query("type == 'person'")
    return sorted(
        sorted(filter(None, [name, *others.split("; ")]))
        for name, others in table[["name", "other_names"]].to_numpy()
        if name[0].isupper()
    )


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("[Mrs. Roe]1 sat. [Ida Roe]1 came. [Ida]1 sang.", [["Ida", "Ida Roe"], ["Mrs. Roe"]]),
        (
            "[Mrs. Roe]1 sat. [Ida Roe]2 came. [Ida]2 missed [[her]2 husband]3.",
            [["Ida", "Ida Roe", "Mrs. Roe"]],
        ),
        ("[Al B. Roe]1 sat. [Al C. Roe]1 came.", [["Al B. Roe"], ["Al C. Roe"]]),
        ("[Al Roe]1 Sr. came in. [Al Roe]1, Jr. went out.", [["Al Roe Sr."], ["Al Roe, Jr."]]),
        (
            "[Al Roe]1 came, and we fed [Al]2. We like [Al Roe]3, as [Al]4 knows.",
            [["Al", "Al Roe"]],
        ),
        ("[Mr. O\u2019Dea]1 sat. [Mr. O'Dea]2 ate.", [["Mr. O\u2019Dea"]]),
        ('[Al]1 "[Red]2" [Roe]3 drove. [Red]4 was late.', [['Al "Red" Roe', "Red"]]),
        ("[Ida Roe]1, known as [Dot]2, came. [Dot]2 sat.", [["Dot", "Ida Roe"]]),
        ("[Ida Roe]1 came, and called [Dot]2. [Dot]2 sat.", [["Dot"], ["Ida Roe"]]),
        ("[Al Roe]1 is [a ranger]2. [Ranger Roe]3 sat.", [["Al Roe", "Ranger Roe"]]),
        (
            "[Elizabeth]1 came. [Lizzy]1 sat. [Elizabeth]1 ate. [Lizzy]1 left.",
            [["Elizabeth", "Lizzy"]],
        ),
        ("[Ida]1 came. [Al]1 sat.", [["Al"], ["Ida"]]),
        ("[Al York]1 left for [York]90. [York]90 was cold.", [["Al York"]]),
    ],
)
def test_the_cast(annotate, marked, wanted):
    assert cast(annotate(marked)) == wanted


def test_a_father_who_calls_his_son_is_not_his_son(annotate):
    mentions = annotate("[Al Roe]1 came.\n\n" + '"Sit down, [Al]1," said [Mr. Roe]1.\n\n' * 3)
    assert cast(mentions) == [["Al", "Al Roe"], ["Mr. Roe"]]


@pytest.mark.parametrize("marks", ['""', "\u201c\u201d", "\u2018\u2019", "''", "\u00ab\u00bb"])
def test_i_is_the_speaker_and_you_the_other_in_any_marks(annotate, marks):
    talk = "[Ida]1 met [Al]2.\n\n<I like you,> said [Al]2.\n\n<I know.>\n\n<I told you.>"
    mentions = annotate(talk.translate(str.maketrans("<>", marks)))
    assert names_meant_by(mentions, "I") == ["Al", "Ida", "Al"]
    assert names_meant_by(mentions, "you") == ["Ida", "Ida"]


@pytest.mark.parametrize(
    ("marked", "speakers"),
    [
        ("[Ida]1 met [Al]2.\n\n\u2014 I am cold, said [Al]2.\n\n\u2014 I am not.", "Al Ida"),
        (
            '[Ida]1 met [Al]2.\n\n"I ran," said [Al]2. "I fell.\n\n"Then I wept."\n\n"I see."',
            "Al Al Al Ida",
        ),
        ('[Ida]1 met [Al]2.\n\n"I won."\n\n"I lost."\n\n"I know," said [Al]2.', "Al Ida Al"),
        ('[Ida]1 sat. [Al]2 coolly observed,\n\n"I am here."', "Al"),
        ("IDA. I am here.\n\nAL. I see.\n\nEVE. I do not.\n\nAL. I go.", "IDA AL EVE AL"),
        ("LADY ROE. I am here.\n\nROE. I see.\n\nLADY ROE. I go.", "LADY_ROE ROE LADY_ROE"),
        ("AL ROE. I am here.\n\nAL. I see.\n\nAL ROE. I go.", "AL_ROE AL AL_ROE"),
        ("Ida: I am here.\nAl: I see.\nAl: I go.\nIda: I stay.", "Ida Al Al Ida"),
        ("IDA\nI am here.\n\nAL\nI see.\n\nIDA\nI go.", "IDA AL IDA"),
        (
            'IDA. I met [Eve]3.\n\n"I go," said [Eve]3.\n\nAL. I see.\n\nIDA. Yes.\n\nAL. No.',
            "IDA Eve AL",
        ),
        (
            "I read it.\n\nDear [Al]1,\n\nI am gone.\n\nYours, [Ida]2\n\nI wept.",
            "narrator Ida narrator",
        ),
        ("""[Ida]1 met [Al]2. "I heard [Eve]3. 'I go,' said [Eve]3," said [Al]2.""", "Al Eve"),
    ],
)
def test_each_kind_of_speech_has_its_speaker(annotate, marked, speakers):
    assert names_meant_by(annotate(marked), "I") == [
        name.replace("_", " ") for name in speakers.split()
    ]


@pytest.mark.parametrize(
    ("marked", "name"),
    [
        ('I sat. "Sit, [sir]1," said [Al]2. I did.', "narrator"),
        ("My name is [Ida Roe]1. I keep bees.", "Ida Roe"),
        ('I sat. "Sit, [Mr. Roe]1," said [Al]2. I did.', "Mr. Roe"),
        ('I sat. [Mr. Roe]1 came. "Sit, [Mr. Roe]1," said [Al]2. I left.', "narrator"),
    ],
)
def test_the_narrator_is_one_entity_with_the_name_that_the_text_gives(annotate, marked, name):
    assert set(names_meant_by(annotate(marked), "I")) == {name}


def test_a_spoken_he_is_neither_the_speaker_nor_the_addressee(annotate):
    mentions = annotate(
        '[Al]1 met [Bob]2.\n\n"[He]1 is odd," said [Al]1.\n\n"[He]1 is," said [Bob]2.'
    )
    assert names_meant_by(mentions, "he") == ["he", "he"]


def test_stories_share_neither_narrator_nor_names(annotate):
    tale = "I knew [{0}]1 well, and [{0}]1 knew me for many years. "
    tale += "[{0}]1 and [the King]2 came to see us in the spring."
    mentions = annotate(f"THE FOX\n\n{tale.format('Hans')}\n\nTHE WELL\n\n{tale.format('Greta')}")
    assert mentions.groupby("text")["entity"].nunique()[["I", "the King"]].tolist() == [2, 2]
    mentions = annotate(f"THE FOX\n\n{tale.format('Hans')}\n\nTHE WELL\n\n{tale.format('Hans')}")
    assert mentions.groupby("text")["entity"].nunique()[["I", "the King"]].tolist() == [1, 1]


def test_gutenbergs_wrapper_is_left_out_and_offsets_point_into_the_file(book, caplog):
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK X ***"
    text = book(
        f"By Eve Lee\n\n{mark.format('START')}\n\n[Ida]1 sat.\n\n{mark.format('END')}\n\nUtah"
    )
    (row,) = pipeline.annotate(text).itertuples()
    assert text[row.start : row.end] == "Ida"
    assert row.first == 0
    assert "Gutenberg's header and licence" in caplog.text


TALK = """[Ida Roe]1 met [Al]2 at [the mill]90. [Ida]1 sat in [the mill]90.

"I saw [Dot]3," said [Al]2.

"I am here," said [Ida]1. [Dot]3 and [a stranger]4 came. [The stranger]4 bowed."""


def test_the_command_writes_speakers_and_lists_people_first(book, tmp_path):
    text = book(TALK)
    (tmp_path / "a.txt").write_text(text)
    cli(tmp_path, "annotate", "a.txt", "--quotes", "q.csv", "--entities", "e.csv")
    quotes, entities = pd.read_csv(tmp_path / "q.csv"), pd.read_csv(tmp_path / "e.csv")
    assert [text[row.start : row.end] for row in quotes.itertuples()] == quotes["text"].tolist()
    assert quotes[["name", "addressee_name"]].to_numpy().tolist() == [["Al", "Ida"], ["Ida", "Al"]]
    assert quotes["entity"].map(entities.set_index("entity")["name"]).tolist() == ["Al", "Ida"]
    assert entities["type"].tolist() == ["person"] * 4 + ["location"]


def test_an_unedited_table_changes_nothing_and_the_book_is_read_once(book, tmp_path):
    (tmp_path / "a.txt").write_text(book(TALK))
    cli(tmp_path, "annotate", "a.txt", "--out", "before.csv", "--entities", "e.csv")
    cli(tmp_path, "annotate", "a.txt", "--out", "after.csv", "--names", "e.csv")
    assert (tmp_path / "before.csv").read_bytes() == (tmp_path / "after.csv").read_bytes()
    assert book.reads == 1
    again = "annotate", "a.txt", "--names", "e.csv", "--entities", "e.csv", "--force"
    assert "holds your corrections" in cli(tmp_path, *again, fails=True).stderr


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ([("Ida", "ida roe; Dot")], {"Dot": "Ida", "Ida Roe": "Ida"}),
        ([("Ida", "Ida Roe, Dot")], {"Dot": "Ida"}),
        ([("Ida", ""), ("Ida Roe", "")], {"Ida": "Ida", "Ida Roe": "Ida Roe"}),
        ([("Ida", ""), ("Al", ""), ("Dot", ""), ("the mill", "")], {"Ida": "Ida"}),
        ([("Albert", "Al")], {"Al": "Albert", "I": "Albert"}),
        ([("Dot", "the stranger")], {"The stranger": "Dot"}),
    ],
)
def test_a_table_joins_parts_and_renames(annotate, table, names):
    mentions = annotate(TALK, names=pd.DataFrame(table, columns=["Name", "Other names"]))
    assert {text: names_meant_by(mentions, text)[0] for text in names} == names
    assert mentions.groupby("name")["entity"].nunique().max() == 1


def test_a_new_row_parts_a_description_from_a_name(annotate):
    marked = "[Ida]1 and [Al]2 came. [The cook]1 sat."
    assert names_meant_by(annotate(marked), "the cook") == ["Ida"]
    corrected = annotate(marked, names=pd.DataFrame({"name": ["the cook"]}))
    assert names_meant_by(corrected, "the cook") == ["the cook"]


def test_a_young_woman_is_miss_with_either_name_unless_she_has_a_sister(annotate):
    ida = "[Miss Ida Roe]1 sat. " * 11 + "[Ida]1 came. [Miss Ida]1 ate. [Miss Roe]1 left. "
    assert cast(annotate(ida)) == [["Ida", "Miss Ida", "Miss Ida Roe", "Miss Roe"]]
    assert ["Miss Roe"] in cast(annotate(ida + "[Miss Eve Roe]2 sang. " * 11))


@pytest.mark.parametrize(("old", "new"), [("Al", "Bert"), ("Dot", "Ida"), ("a stranger", "Al")])
def test_typing_over_a_name_renames_or_joins(annotate, old, new):
    table = pipeline.entities(annotate(TALK)).replace({"name": {old: new}})
    mentions = annotate(TALK, names=table)
    assert set(names_meant_by(mentions, old)) == {new}
    assert mentions.loc[mentions["name"] == new, "entity"].nunique() == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([("Ida", "Idda")], "'Idda', but the text does not"),
        ([("Zoe", "")], "put its old name in other_names"),
        ([("Ida", "Dot"), ("Al", "Dot")], "to both 'Al' and 'Ida'"),
        ([("", "Dot")], "without a name"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused(annotate, table, message):
    with pytest.raises(pipeline.UserError, match=message):
        annotate(TALK, names=pd.DataFrame(table, columns=["name", "other_names"]))


def test_a_tables_text_column_is_read_and_its_other_columns_are_kept(book, tmp_path):
    (tmp_path / "t.csv").write_text(f"id;name;story\n007;x;{book('[Ida]1 sat. [She]1 ate.')}\n")
    assert "--text-column" in cli(tmp_path, "annotate", "t.csv", fails=True).stderr
    options = "--text-column", "story", "--out", "m.csv", "--entities", "e.csv"
    cli(tmp_path, "annotate", "t.csv", *options)
    mentions = pd.read_csv(tmp_path / "m.csv", dtype=str)[["id", "name", "text", "scored_name"]]
    assert mentions.to_numpy().tolist() == [["007", "x", "Ida", "Ida"], ["007", "x", "She", "Ida"]]
    assert pd.read_csv(tmp_path / "e.csv")["name"].tolist() == ["Ida"]


def test_any_jumble_of_names_marks_and_headings_is_decided(book):
    parts = "[Ida]1|[Mr. Roe]2|[Al Roe]2|[the Colonel]3|[she]1|[[his]2 wife]4|[sir]2|[York]90|Jr.|I"
    parts += (
        '|you|said|"|"|\'|\u00ab|\u00bb|\u2014|,|.|:|_|(|)|\n\n|\n|\n\nAL.|\n\nTHE END\n\n|Dear|and'
    )
    generator = random.Random(0)
    for _ in range(30):
        drawn = generator.choices(parts.split("|"), k=generator.randint(0, 80))
        text = book(" ".join([*drawn, "it was in the house and on the hill"]))
        mentions, quotes = pipeline.annotate(text), pipeline.quotes(text)
        for mention in mentions.itertuples():
            assert text[mention.start : mention.end].split() == mention.text.split()
        assert set(quotes["entity"].dropna()) <= set(mentions["entity"])
        assert (quotes["start"][1:].to_numpy() >= quotes["end"][:-1].to_numpy()).all()
        again = pipeline.annotate(text, names=pipeline.entities(mentions))
        assert set(again["start"]) >= set(mentions["start"])


def test_a_novel_is_scored_by_the_names_that_each_entity_has(tmp_path):
    text = 'Ida met Al. "I like you," said Ida.'
    (tmp_path / "novel_text.txt").write_text(text)
    (tmp_path / "character_info.csv").write_text("Main Name,Aliases\nIda,[]\nAl,['Sir']\n")
    quotation = {"speaker": "Ida", "quoteByteSpans": "[[13, 24]]"}
    quotation |= {"mentionSpansList": "[[[20, 23]]]", "mentionEntitiesList": "[[['Al']]]"}
    pd.DataFrame([quotation]).to_csv(tmp_path / "quotation_info.csv")
    clusters = [[(0, 0), (5, 5), (7, 7)], [(2, 2)], [(11, 11)]]
    confidence = [[1.0] * len(cluster) for cluster in clusters]
    bases = [["name"] * len(cluster) for cluster in clusters]
    findings = Findings(clusters, confidence, bases, quotations=[Quotation(4, 9, 0, 1, 1.0)])
    judgements = judge_novel_labels(
        read_novel_labels(tmp_path), findings, plain_text("", text, Style, False).spans
    )
    shares = judgements.groupby("measure")["is_right"].mean().to_dict()
    assert shares == pytest.approx({"names": 2 / 3, "speaker": 1, "addressee": 0, "quotes": 1})
