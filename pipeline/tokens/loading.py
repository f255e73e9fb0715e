"""Making or opening the tokeniser of a run. Only a run with pieces loads their library."""

from pathlib import Path

from pipeline.files import read_json
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary


def tokeniser_for(pieces: int | None, corpus: Path, word_vocabulary: Path) -> Tokeniser:
    if pieces is None:
        return Vocabulary.load(word_vocabulary)
    from pipeline.tokens.pieces import train_pieces

    return train_pieces(corpus, pieces)


def load_tokeniser(path: Path) -> Tokeniser:
    values = read_json(path)
    if not (isinstance(values, dict) and "merges" in values):
        return Vocabulary.load(path)
    from pipeline.tokens.pieces import Pieces

    return Pieces.from_saved(values, path)
