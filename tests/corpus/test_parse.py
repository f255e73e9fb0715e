"""The parse stage: choosing files, splits, tables and the mention rules."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from pipeline.base.errors import UserError
from pipeline.corpus import ontonotes, tables
from pipeline.text.document import Document, Mention
from pipeline.text.rules import apply_rules
from pipeline.tokens.texts import load_split
from pipeline.tokens.words import END, NUMBER, UNKNOWN, Vocabulary
from tests.corpus.writers import conll2012, jsonlines, story, write
from tests.helpers import cli, params_with, run_all_stages, tiny_project

UNANNOTATED = ([["No", "one", "came"]], [])
FOLDERS = {"train": "train", "dev": "development", "test": "test"}


def parse(folder, changes=None, fails=False):
    """Fetch and parse `folder`/corpus. Return its about.json, or the message if it `fails`."""
    tiny_project(folder, {"corpus.source": "corpus", "vocab.min_count": 1, **(changes or {})})
    cli(folder, "fetch")
    result = cli(folder, "parse", fails=fails)
    return result.stderr if fails else json.loads((folder / "data/corpus/about.json").read_text())


def table(folder, name):
    """Return one of the project's parsed tables as a DataFrame."""
    return pd.read_parquet(folder / f"data/corpus/{name}.parquet")


def counts(about):
    """Return the numbers of documents in train, dev and test."""
    return [split["documents"] for split in about["splits"].values()]


def write_splits(root, name="{split}.conll", writer=conll2012):
    """Write a file with one story for each split below `root`."""
    for split in FOLDERS:
        write(root / name.format(split=split), writer(split, story(split)))


def write_release(root):
    """Write a mock of the unpacked CoNLL-2012 release, with three English gold files a split."""
    for split, folder in FOLDERS.items():
        for number in range(3):
            name, document = f"nw/wsj/00/{split}_{number}", story(f"{split}{number}")
            text = conll2012(name, document if number else ([["No", "one", split]], []))
            base = f"v4/data/{folder}/data/english/annotations/{name}"
            write(root / f"{base}.v4_gold_conll", text)
            for suffix in ("v4_auto_conll", "v4_gold_skel", "v4_auto_skel"):
                write(root / f"{base}.{suffix}", conll2012(name, ([["[WORD]"]], [])))
            write(
                root / f"{base.replace('english', 'chinese')}.v4_gold_conll",
                conll2012(f"c{name}", document),
            )
            write(
                root / f"v9/data/test/data/english/annotations/{name}.v9_gold_conll",
                conll2012(name, UNANNOTATED),
            )
    write(root / "scorer/test/DataFiles/TC-A.key", conll2012("key", story("key")))
    write(root / "README.txt", "#begin document is how a file starts")
    write(root / ".DS_Store", b"\0\1")


@pytest.mark.slow
def test_the_pipeline_runs_on_a_mock_of_the_release(tmp_path):
    root = tmp_path / "Ann's data $HOME" / "conll-2012"
    write_release(root)
    runs = {"setlm": {"kind": "setlm", "hidden": 5, "epochs": 1}}
    project = tiny_project(
        tmp_path / "project", {"corpus.source": str(root), "vocab.min_count": 1, "runs": runs}
    )
    run_all_stages(project)
    about = json.loads((project / "data/corpus/about.json").read_text())
    assert counts(about) == [3, 3, 3]  # files without mentions stay in the release
    assert "Picked 9 file(s)" in about["notes"][0]
    assert "train 3 of 2,802 (-2,799)" in about["notes"][1]
    assert "11,539" in cli(project, "vocab").stdout
    assert "not the paper's corpus" in (project / "reports/tables/table1.md").read_text()
    assert set(table(project, "documents")["genre"]) == {"nw"}
    written = [path for folder in ("data", "reports") for path in (project / folder).rglob("*.*")]
    assert not [path for path in written if str(tmp_path).encode() in path.read_bytes()]


def test_only_the_official_counts_make_it_the_papers_corpus(tmp_path):
    for split, count in ontonotes.OFFICIAL_DOCUMENTS.items():
        lines = [jsonlines(f"{split}{n}", story(f"{split}{n}")) for n in range(count - 1)]
        write(tmp_path / f"corpus/{split}.english.jsonlines", "".join(lines))
        write(tmp_path / f"corpus/{split}.chinese.jsonlines", jsonlines(split, story(split)))
    assert not parse(tmp_path)["is_papers_corpus"]
    for split in FOLDERS:
        write(
            tmp_path / f"corpus/{split}.english.more.jsonlines", jsonlines(split, ([[split]], []))
        )
    about = parse(tmp_path)
    assert about["is_papers_corpus"]
    assert counts(about) == list(ontonotes.OFFICIAL_DOCUMENTS.values())


def test_the_ontonotes_test_set_alone_is_not_split_again(tmp_path):
    for number in range(4):
        write(
            tmp_path / f"corpus/test/{number}.v4_gold_conll", conll2012(f"d{number}", story(number))
        )
    assert "test 4 of 348" in cli(tmp_path, "inspect", "corpus").stdout
    assert "the train split is empty" in parse(tmp_path, fails=True)


def test_duplicates_in_two_formats_are_read_once(tmp_path):
    write_splits(tmp_path / "corpus", "{split}.english.conll")
    write_splits(
        tmp_path / "corpus",
        "{split}.english.jsonlines",
        lambda *arguments: jsonlines(*arguments).replace("cat", "[UNK]"),
    )
    assert counts(parse(tmp_path)) == [1, 1, 1]


def test_files_without_mentions_are_left_out_under_a_setting(tmp_path):
    write_splits(tmp_path / "corpus", "{split}/a.gold_conll")
    write(tmp_path / "corpus/train/b.gold_conll", conll2012("b", UNANNOTATED))
    about = parse(tmp_path)
    assert counts(about) == [1, 1, 1]
    assert "train 2 of 2,802" in about["notes"][1]
    assert "Left out 1 file(s) without a single mention" in about["notes"][2]
    assert table(tmp_path, "documents")["dropped"].dropna().tolist() == ["unannotated_file"]
    assert (
        json.loads(cli(tmp_path, "inspect", "corpus", "--stats", "--json").stdout)["documents"] == 4
    )
    assert counts(parse(tmp_path, {"corpus.drop_unannotated_files": False})) == [2, 1, 1]


def test_without_split_names_the_split_is_seeded_and_said(tmp_path):
    titles = {0: "train_robbery", 1: "turing_test", 2: "child_development"}
    for number in range(20):
        write(
            tmp_path / f"corpus/{titles.get(number, number)}.conll",
            conll2012(f"d{number}", story(number)),
        )
    splits = []
    for seed in (1, 1, 2):
        about = parse(
            tmp_path, {"corpus.split_seed": seed, "corpus.dev_share": 0.2, "corpus.test_share": 0.1}
        )
        assert counts(about) == [14, 4, 2]
        assert "split at random" in about["notes"][-1]
        splits.append(table(tmp_path, "documents")["split"].tolist())
    assert splits[0] == splits[1] != splits[2]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("valid.jsonl", jsonlines("train", story("train")), "'train_0' is in two splits"),
        (
            "dev.blind.conll",
            conll2012("dev", (story("dev")[0], [])),
            "also at dev.blind.conll:1, with other",
        ),
        ("dev.conll", "", "the dev split is empty"),
        ("test.conll", conll2012("t", ([["a", "b"]], [[[0, 0]]])), "the test split has no mention"),
        ("test.conll", conll2012("t", story(0)).replace("(2)", "(2"), "test.conll:11: a mention"),
    ],
)
def test_a_faulty_corpus_is_refused_and_the_last_tables_stay(
    tmp_path, name, content, expected_message
):
    write_splits(tmp_path / "corpus")
    parse(tmp_path)
    write(tmp_path / "corpus" / name, content)
    assert expected_message in parse(tmp_path, fails=True)
    assert len(table(tmp_path, "documents")) == 3
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"corpora", "corpus", "source"}


def test_broken_documents_can_be_skipped_and_are_listed(tmp_path):
    write_splits(tmp_path / "corpus")
    broken = conll2012("b", story("b")).replace("(2)", "(2")
    write(tmp_path / "corpus/train_2.conll", broken + conll2012("c", story("c")))
    about = parse(tmp_path, {"corpus.on_error": "skip"})
    assert counts(about) == [2, 1, 1]
    assert about["skipped"] == [
        "train_2.conll:11: a mention of entity '2' is opened and never closed"
    ]


def test_a_linked_folder_is_refused_because_dvc_would_miss_its_changes(tmp_path):
    write_splits(tmp_path / "elsewhere")
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/link").symlink_to(tmp_path / "elsewhere")
    tiny_project(tmp_path, {"corpus.source": "corpus"})
    assert "link to a folder" in cli(tmp_path, "fetch", fails=True).stderr


def test_editing_a_file_changes_what_fetch_writes(tmp_path):
    manifests = []
    for word in ("cat", "dog"):
        write_splits(
            tmp_path / "corpus",
            writer=lambda *arguments, word=word: conll2012(*arguments).replace("cat", word),
        )
        parse(tmp_path)
        manifests.append((tmp_path / "data/source/manifest.json").read_text())
    assert manifests[0] != manifests[1]


def test_tables_keep_spellings_and_dropped_mentions_and_encode_as_defined(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_PER_GROUP", 2)
    write_splits(tmp_path / "corpus", "{split}.jsonl", jsonlines)
    document = ([["NA", "null", "-1,5"], ["na", "</s>", "</s>", ""]], [[[0, 1], [3, 3]], [[2, 2]]])
    write(tmp_path / "corpus/train.jsonl", jsonlines("t", document))
    parse(tmp_path, {"vocab.min_count": 2})
    assert table(tmp_path, "tokens")["word"].tolist()[-7:] == [*document[0][0], *document[0][1]]
    assert table(tmp_path, "mentions")["dropped"].fillna("").tolist()[-3:] == ["", "singleton", ""]
    assert pq.read_schema(tmp_path / "data/corpus/mentions.parquet") == tables.MENTIONS

    cli(tmp_path, "vocab")
    vocabulary = Vocabulary.load(tmp_path / "data/vocabulary.json")
    assert vocabulary.tokens[4:] == ["</s>", "na"]  # from the training split alone
    (encoded,) = load_split(tmp_path / "data/corpus", "train", vocabulary)
    assert encoded.tokens.tolist() == [5, UNKNOWN, NUMBER, END, 5, 4, 4, UNKNOWN, END]
    assert encoded.mentions.tolist() == [[0, 1, 0], [4, 4, 0]]


def test_a_table_of_a_newer_format_is_refused(tmp_path):
    newer = tables.TOKENS.with_metadata({"entitylm.format_version": "99"})
    pq.write_table(newer.empty_table(), tmp_path / "tokens.parquet")
    with pytest.raises(UserError, match="format version 99"):
        tables.read_table(tmp_path / "tokens.parquet")


@pytest.mark.parametrize(
    ("word", "is_number"),
    [
        ("7", True),
        ("+3.5", True),
        ("1/2/20", True),
        ("10:30", True),
        ("1.", False),
        ("3rd", False),
        ("-", False),
    ],
)
def test_numbers(word, is_number):
    assert (Vocabulary([], True, True).encode([word])[0] == NUMBER) == is_number


RULED = [
    (0, 9, "alone"),
    (0, 3, "long"),
    (1, 1, "a"),
    (4, 5, "a"),
    (6, 7, "b"),
    (6, 7, "a"),
    (7, 8, "b"),
    (9, 9, "long"),
]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {},
            [
                "singleton",
                "too_long",
                "overlap",
                "cross_sentence",
                None,
                "overlap",
                "overlap",
                None,
            ],
        ),
        (
            {"overlap": "innermost"},
            ["singleton", "overlap", None, "cross_sentence", None, "overlap", "overlap", None],
        ),
        (
            {"drop_cross_sentence": False},
            ["singleton", "too_long", "overlap", None, None, "overlap", "overlap", None],
        ),
        (
            {"drop_singletons": False},
            [
                "cross_sentence",
                "too_long",
                "overlap",
                "cross_sentence",
                None,
                "overlap",
                "overlap",
                None,
            ],
        ),
    ],
)
def test_mention_rules_apply_in_order(changes, expected):
    document = Document(
        "d", 1, ["w"] * 10, [""] * 10, [0, 5], [Mention(*fields) for fields in RULED]
    )
    settings = {
        "drop_singletons": True,
        "drop_cross_sentence": True,
        "overlap": "outermost",
        "max_length": 3,
        "one_word": False,
    }
    ruled = apply_rules(document, params_with({"mentions": settings | changes}).mentions)
    assert [mention.dropped for mention in ruled] == expected
    assert ruled[4].label == "a"  # of two equal spans, that of the entity mentioned first


def test_one_word_labels_the_word_that_the_entitys_mentions_use_most():
    words = ["Old", "Mary", "Smith", "met", "a", "dog", ".", "mary", "fed", "it"]
    spans = [Mention(0, 2, "m"), Mention(4, 5, "d"), Mention(7, 7, "m"), Mention(9, 9, "d")]
    document = Document("d", 1, words, [""] * 10, [0, 7], spans)
    ruled = apply_rules(document, params_with({"mentions.one_word": True}).mentions)
    assert [words[m.first : m.last + 1] for m in ruled] == [["Mary"], ["dog"], ["mary"], ["it"]]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"train": 10, "dev": 4}, [10, 2, 2]),
        ({"train": 10, "dev": 1}, [9, 1, 1]),
        ({"train": 10, "test": 4}, [9, 1, 4]),
    ],
)
def test_a_missing_split_is_cut_from_another_and_never_from_test(tmp_path, sizes, expected):
    for split, size in sizes.items():
        names = (f"{split}{number}" for number in range(size))
        write(tmp_path / f"corpus/{split}.conll", "".join(conll2012(n, story(n)) for n in names))
    about = parse(tmp_path)
    assert counts(about) == expected
    assert "were taken for it" in " ".join(about["notes"])
