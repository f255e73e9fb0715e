"""`coref-score` and `convert` on what other tools write, with figures worked out by hand."""

import json
import re

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import pipeline
from pipeline.coref.measures import best_pairs, measure_counts, precision_recall_f1
from tests.corpus.writers import write
from tests.helpers import cli

WORDS = [["Ola", "fed", "her", "cat", "."], ["She", "liked", "it", "?"]]
GOLD = [[[0, 0], [2, 2], [5, 5]], [[2, 3], [7, 7]]]
ONE_LINK_WRONG = [[[0, 0], [2, 2]], [[2, 3], [5, 5], [7, 7]]]  # MUC is 2/3 both ways
CELLS = ["(0)", "-", "(0)|(1", "1)", "-", "(0)", "-", "(1)", "-"]


def record(**keys):
    """Return the tale as a line of JSON, with `keys` added."""
    return json.dumps({"doc_key": "tale_0", "sentences": WORDS, **keys})


def conll(row, words=None, header="(tale); part 0"):
    """Return the tale in CoNLL-2012. `row` is a template for a word's number, text and cell."""
    words = words or [word for sentence in WORDS for word in sentence]
    rows = [
        row.format(n, word, cell) for n, (word, cell) in enumerate(zip(words, CELLS, strict=True))
    ]
    return "\n".join([f"#begin document {header}", *rows, "", "#end document", ""])


def conllu(*sentences, fields="eid-etype-head-other"):
    """Return a CoNLL-U document. Slashes divide nodes, each `id word parent deps entity`."""
    lines = ["# newdoc id = tale", f"# global.Entity = {fields}"]
    for number, sentence in enumerate(sentences):
        lines.append(f"# sent_id = tale-{number}a")
        for node in sentence.split(" / "):
            place, word, parent, deps, *entity = node.split()
            misc = "".join(f"Entity={bracket}" for bracket in entity) or "_"
            lines.append("\t".join([place, word, "_", "_", "NN", "_", parent, "dep", deps, misc]))
        lines.append("")
    return "\n".join([*lines, ""])


@pytest.fixture
def muc(tmp_path):
    """Return a function that gives MUC's recall and precision for the texts of two corpora."""

    def recall_and_precision(key, response, **options):
        files = write(tmp_path / "key", key), write(tmp_path / "response", response)
        return pipeline.coref_score(*files, **options).loc["muc", ["recall", "precision"]].tolist()

    return recall_and_precision


@pytest.mark.parametrize(
    ("key", "response", "message"),
    [
        ("abc", "bc", "The response has no document 1, 'a'"),
        ("bc", "abc", "The key has no document 1, 'a'"),
        ("ab", "bc", "The response has no document 1, 'a'"),
        ("ab", "aab", "The key has no document 2, 'a'"),
        ("ab", "x", "share no name"),
    ],
)
def test_the_side_that_lacks_a_document_is_named(muc, key, response, message):
    sides = (
        "\n".join(record(doc_key=n, clusters=GOLD) for n in names) for names in (key, response)
    )
    with pytest.raises(pipeline.UserError, match=message):
        muc(*sides)


def test_brackets_are_written_in_corefuds_order(tmp_path):
    clusters = [[[0, 2]], [[2, 2]], [[3, 3]], [[3, 4]], [[5, 6]], [[6, 6]], [[6, 7]]]
    write(tmp_path / "a.jsonl", record(clusters=clusters))
    cli(tmp_path, "convert", "a.jsonl", "--out", "a.conllu")
    cells = re.findall(r"Entity=([^|\n]*)", (tmp_path / "a.conllu").read_text())
    plain = [re.sub(r"d1e|--1", "", cell) for cell in cells]
    assert plain == ["(1", "(2)1)", "(4(3)", "4)", "(5", "5)(7(6)", "7)"]


def test_a_response_is_its_predictions_and_not_its_copy_of_the_gold(muc):
    both = record(clusters=GOLD, predicted_clusters=ONE_LINK_WRONG)
    assert muc(both, both) == pytest.approx([2 / 3, 2 / 3])
    assert muc(both, record(clusters=GOLD, predicted_clusters=[])) == [0, 0]


@pytest.mark.parametrize(
    "key",
    [
        conll("tale 0 {} {} - {}", ["Ola", "fed", "her", "cat", "/.", "She", "liked", "it", "/?"]),
        conll("tale 0 {} {} - {}", ["[WORD]"] * 9),
        conll("tale 0 {} {} - {}", ["_"] * 9),
        conll("{1}\t{2}"),
        conll("{2}"),
    ],
)
def test_scoring_needs_no_words(muc, key):
    assert muc(key, record(clusters=ONE_LINK_WRONG)) == pytest.approx([2 / 3, 2 / 3])


def test_other_words_are_refused_unless_the_user_vouches_for_them(muc, tmp_path):
    key = conll("tale 0 {} {} - {}", list("abcdefghi"))
    with pytest.raises(pipeline.UserError, match=r"word 1 is 'a'.*`ignore_words=True`"):
        muc(key, record(clusters=GOLD))
    assert (
        "give --ignore-words." in cli(tmp_path, "coref-score", "key", "response", fails=True).stderr
    )
    assert muc(key, record(clusters=GOLD), ignore_words=True) == [1, 1]


FIRST = "1 Ola 2 _ (e1--1) / 2 vio 0 _ / 3 Pau 2 _ (e2--1)"


def test_a_zero_counts_and_is_paired_by_its_dependencies(muc):
    key = conllu(FIRST, "0.1 _ _ 2:nsubj (e1--1) / 1 Lo 2 _ (e2--1) / 2 ama 0 _")
    wrong = conllu(FIRST, "0.1 _ _ 2:nsubj (e2--1) / 1 Lo 2 _ (e2--1) / 2 ama 0 _")
    moved = conllu(FIRST, "1 Lo 2 _ (e2--1) / 2 ama 0 _ / 2.1 _ _ 2:nsubj (e1--1)")
    assert muc(key, wrong) == [0.5, 0.5]
    assert muc(key, moved) == [1, 1]
    assert muc(key, conllu(FIRST, "1 Lo 2 _ (e2--1) / 2 ama 0 _")) == [0.5, 1]


def test_head_match_takes_the_annotated_head_or_the_trees(muc):
    key = "1 The 2 _ (e1{} / 2 cat 3 _ e1) / 3 hid 0 _ / 4 itself 3 _ (e1)"
    heads = conllu("1 The 2 _ / 2 cat 3 _ (e1) / 3 hid 0 _ / 4 itself 3 _ (e1)")
    assert muc(conllu(key.format("--2")), heads) == [0, 0]
    assert muc(conllu(key.format("--2")), heads, match="head") == [1, 1]
    assert muc(conllu(key.format("--1")), heads, match="head") == [0, 0]
    assert muc(conllu(key.format("")), heads, match="head") == [1, 1]
    with pytest.raises(pipeline.UserError, match="has no head"):
        muc(record(clusters=GOLD), record(clusters=GOLD), match="head")


def test_a_notation_that_is_not_read_is_named(muc, tmp_path):
    row = "1\tOla\t_\t_\t_\t_\t0\troot\t_\t{}\n"
    with pytest.raises(pipeline.UserError, match="Stanza's notation `coref_chains=`"):
        muc(conllu(FIRST), row.format("coref_chains=unit-repr-id0"))
    with pytest.raises(pipeline.UserError, match="there is no coreference"):
        muc(conllu(FIRST), "# newdoc\n" + row.format("_"))
    (tmp_path / "book").mkdir()
    write(tmp_path / "book/a.entities", "COREF\tstart_token\tend_token\n1\t0\t0\n")
    assert "BookNLP" in cli(tmp_path, "inspect", "book", fails=True).stderr


def test_the_sparse_matching_is_the_best_one():
    generator = np.random.default_rng(0)
    for _ in range(50):
        matrix = generator.random((7, 9)) * (generator.random((7, 9)) < 0.3)
        pairs, similarity = np.array(matrix.nonzero()), matrix[matrix > 0]
        best = matrix[linear_sum_assignment(matrix, maximize=True)].sum()
        assert similarity[best_pairs(pairs, similarity)].sum() == pytest.approx(best)


def test_ceaf_takes_a_chain_of_entities_that_all_connect():
    key, response = (
        [(2 * n + shift, 2 * n + shift + 1) for n in range(20_000)] for shift in (0, 1)
    )
    assert precision_recall_f1(measure_counts(key, response))[2, 2] == 0.5


def converted(folder, source, suffix):
    """Return what `convert` writes for the text `source`, and the messages that it prints."""
    write(folder / "in", source)
    message = cli(folder, "convert", "in", "--out", f"out.{suffix}", "--force").stderr
    return (folder / f"out.{suffix}").read_text(), message


@pytest.mark.parametrize("header", ["(tale); part 0", "(tale); part 000", "(tale);", "tale"])
def test_converting_keeps_the_header_by_which_scorers_pair_files(tmp_path, header):
    written, _ = converted(tmp_path, conll("tale 0 {} {} - {}", header=header), "conll")
    assert written.startswith(f"#begin document {header}\n")


def test_converting_keeps_sentence_ids_and_heads_and_tags_in_their_column(tmp_path):
    written, _ = converted(tmp_path, conllu("1 The 2 _ (e7 / 2 cat 0 _ e7)"), "conllu")
    assert "# sent_id = tale-0a" in written
    assert "1\tThe\t_\t_\tNN\t_\t2\tdep\t_\tEntity=(d1e1--2\n" in written


def test_converting_says_what_became_of_a_mention_that_it_cannot_write(tmp_path):
    written, message = converted(tmp_path, record(clusters=[[[3, 5], [7, 7]]]), "conllu")
    assert written.count("# sent_id") == 1
    assert "Joined 1 sentence" in message
    _, message = converted(tmp_path, conllu(FIRST, "0.1 _ _ _ (e1--1) / 1 Ama 0 _"), "jsonl")
    assert "Left out 1 zero mention" in message


@pytest.mark.parametrize("row", ["{} {} {}", "tale 0 {} {} - {}"])
def test_multiword_rows_and_brackets_joined_by_an_underscore_are_read(tmp_path, row):
    nodes = ("1", "Fin", "(0"), ("2-3", "du", "-"), ("2", "de", "-"), ("3", "le", "(1)_0)")
    source = "\n".join(["#begin document (a); part 0", *(row.format(*node) for node in nodes)])
    document = json.loads(converted(tmp_path, source, "jsonl")[0])
    assert (document["sentences"], document["clusters"]) == (
        [["Fin", "de", "le"]],
        [[[0, 2]], [[2, 2]]],
    )
