"""Reading pretrained word vectors from GloVe and word2vec text files."""

import gzip

import pytest

from pipeline.base.errors import UserError
from pipeline.tokens.vectors import extract_vectors, load_vectors
from pipeline.tokens.words import Vocabulary

VOCABULARY = Vocabulary(["the", "café", "null", "absent"], lowercase=True, fold_numbers=True)
GLOVE = "The 9 9\nthe 1 -2e-1\nCafé 3 4\n. . . 0.5 0.5\n12 7 7\n  0.1 0.2\nnull 5 6\nthe 8 8\n"


@pytest.mark.parametrize(
    "content",
    [GLOVE, "7 2\n" + GLOVE.replace("\n", " \n"), "\ufeff" + GLOVE.replace("\n", "\r\n\r\n")],
    ids=["glove", "word2vec", "windows"],
)
def test_a_word_takes_its_own_spelling_first_and_else_another_case(tmp_path, content):
    (tmp_path / "in").write_bytes(content.encode())
    assert extract_vectors(tmp_path / "in", VOCABULARY, tmp_path / "out") == 3
    ids, vectors = load_vectors(tmp_path / "out")
    assert [VOCABULARY.tokens[token_id] for token_id in ids] == ["the", "café", "null"]
    assert vectors.flatten().tolist() == pytest.approx([1, -0.2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"the 1 2\nnull 1\n", "in:2: this line has 1 numbers, and the file began with 2"),
        (b"the 1 2\nnull 0.1 0.2 0.3\n", "in:2: this line has 3 numbers"),
        (b"the 1 x\n", "in:1: a value is not a number"),
        (b"the 1 nan\n", "in:1: a value is NaN"),
        (b"the 1 1e99\n", "too large"),
        (b"the,1,2\n", "no numbers follow"),
        (b"9 2\nthe 1 2\n", "promises 9 words"),
        (b"other 1 2\n", "no word of the vocabulary"),
        (gzip.compress(b"the 1 2\n", mtime=0), "unpacked"),
        ("the 1 2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(tmp_path, content, expected_message):
    (tmp_path / "in").write_bytes(content)
    with pytest.raises(UserError, match=expected_message):
        extract_vectors(tmp_path / "in", VOCABULARY, tmp_path / "out")
    assert not (tmp_path / "out").exists()
