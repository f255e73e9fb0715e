"""The open vocabulary of BPE pieces: it spells any word, and learns only from training text."""

import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.corpus import tables
from pipeline.tokens.loading import load_tokeniser
from pipeline.tokens.pieces import train_pieces
from pipeline.tokens.texts import load_split
from tests.helpers import ROOT, shell

CORPUS = ROOT / "tests/released/e386e7e/corpus"  # format 1, which has no spacing
SIZE = 300


@pytest.fixture(scope="module")
def pieces():
    """Return a small tokeniser of pieces, learned from the released test corpus."""
    return train_pieces(CORPUS, SIZE)


def words_of(pieces, tokens):
    """Return the words that the pieces `tokens` spell."""
    starts = np.flatnonzero(pieces.roles.starts_word(tokens))
    return [pieces.join(word) for word in np.split(tokens, starts[1:])]


letters = st.characters(codec="utf-8").filter(lambda letter: not letter.isspace())
marks = st.sampled_from(["\u2581", "\u2016", "\u0120", "<unk>", "</s>"])


@given(st.lists(st.tuples(st.text(letters, min_size=1) | marks, st.booleans()), min_size=1))
def test_any_word_is_spelled_exactly_and_is_never_a_sentence_end(pieces, text):
    words, spaces = zip(*text, strict=True)
    tokens = pieces.encode(words, spaces)
    assert words_of(pieces, tokens) == list(words)
    assert pieces.roles.end not in tokens


def test_case_numbers_and_spacing_are_kept(pieces):
    words, spaces = ["the", "The", "the", "1", "2"], np.array([True, True, False, True, True])
    spelled = {tuple(pieces.encode([words[i]], [spaces[i]])) for i in range(5)}
    assert len(spelled) == 5
    assert len(pieces) == SIZE


def test_a_split_keeps_its_words_and_mentions(pieces):
    words, mentions = (
        tables.read_table(CORPUS / f"{name}.parquet").to_pandas() for name in ("tokens", "mentions")
    )
    for document in load_split(CORPUS, "test", pieces):
        written = words.loc[words["document"] == document.number, "word"].tolist()
        kept = mentions[(mentions["document"] == document.number) & mentions["dropped"].isna()]
        assert words_of(pieces, document.tokens[document.tokens != pieces.roles.end]) == written
        assert len(document) > len(document.word_starts())
        assert [
            words_of(pieces, document.tokens[first : last + 1])
            for first, last, _ in document.mentions
        ] == [
            written[first : last + 1]
            for first, last in zip(kept["first"], kept["last"], strict=True)
        ]


def test_only_the_training_split_shapes_the_pieces_and_another_process_agrees(pieces, tmp_path):
    corpus = shutil.copytree(CORPUS, tmp_path / "corpus")
    rows, documents = (
        tables.read_table(corpus / f"{name}.parquet").to_pandas()
        for name in ("tokens", "documents")
    )
    held_out = rows["document"].isin(documents.loc[documents["split"] != "train", "document"])
    rows.loc[held_out, "word"] = "zzzz"
    # The old corpus has no spacing, so it gets the spacing that the rule would restore.
    rows = rows.assign(space_after=rows["word"].shift(-1) != ".", speaker=None)
    (corpus / "tokens.parquet").unlink()
    tables.write_table(corpus / "tokens.parquet", rows.to_dict("list"), tables.TOKENS)
    program = f"""
from pathlib import Path
from pipeline.tokens.pieces import train_pieces
train_pieces(Path("corpus"), {SIZE}).save(Path("pieces.json"))
"""
    shell(tmp_path, sys.executable, "-c", program, PYTHONPATH=str(ROOT))
    assert load_tokeniser(tmp_path / "pieces.json").tokens == pieces.tokens
