"""Spacing and speakers, from each format to the table of words."""

import json

import pytest

import pipeline
from pipeline.text.spacing import usual_spacing


def joined(words, spaces):
    """Return the words as text, with a space after those for which `spaces` is true."""
    pieces = [f"{word} " if space else word for word, space in zip(words, spaces, strict=True)]
    return "".join(pieces).strip()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("She did n't ( really ) go , did she ?", "She didn't (really) go, did she?"),
        ('He said " no " and " yes " .', 'He said "no" and "yes".'),
        ("A well - known $ 5 bill", "A well-known $5 bill"),
        ("\u6211 \u7231 \u4f60 \u3002", "\u6211\u7231\u4f60\u3002"),
    ],
)
def test_ordinary_spacing_is_restored(words, text):
    assert joined(words.split(), usual_spacing(words.split(), [0])) == text


def read(tmp_path, text):
    """Read `text` as a corpus file, and return its spaced text and each word's speaker."""
    (tmp_path / "corpus").write_text(text)
    tokens = pipeline.read_corpus(tmp_path / "corpus").tokens
    return joined(tokens["word"], tokens["space_after"]), tokens["speaker"].fillna("").tolist()


def test_conllu_keeps_its_own_spacing_and_speakers(tmp_path):
    def row(number, word, misc="_"):
        return "\t".join([number, word, *"_" * 7, misc])

    lines = [
        "# newdoc id = a",
        "# speaker = Ann",
        row("1-2", "Who'd"),
        row("1", "Who", "Entity=(1)"),
    ]
    lines += [row("2", "'d"), row("3", "?"), "", row("1", "a", "SpaceAfter=No"), row("2", "b"), ""]
    assert read(tmp_path, "\n".join(lines)) == ("Who'd ? ab", ["Ann"] * 3 + [""] * 2)


def test_conll_2012_and_jsonlines_keep_their_speakers(tmp_path):
    rows = [f"a 0 {i} {word} X * - - - Ann * (1)" for i, word in enumerate(["Go", "!"])]
    conll = "\n".join(["#begin document (a); part 000", *rows, "", "#end document"])
    record = {"sentences": [["Go", "!"]], "speakers": [["Ann", "Ann"]], "clusters": [[[0, 0]]]}
    for text in (conll, json.dumps(record)):
        assert read(tmp_path, text) == ("Go!", ["Ann", "Ann"])
