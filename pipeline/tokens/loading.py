"""Making or opening the tokeniser of a run, which has whole words or trained pieces.

A run's tokens come from its *origin*. That is a folder with either a corpus's tables, from which
they are learned, or a saved vocabulary, which is reused.

`pieces.py` is imported only where it is needed, so a run with whole words never loads its library.
"""

from pathlib import Path

from pipeline.base.errors import UserError
from pipeline.base.files import read_json
from pipeline.config import VocabParams
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary, build_vocabulary

VOCABULARY_FILE = "vocabulary.json"


def load_tokeniser(path: Path) -> Tokeniser:
    """Return the tokeniser saved at `path`: `Pieces` if it has merges, or else a `Vocabulary`."""
    saved = read_json(path)
    if not (isinstance(saved, dict) and "merges" in saved):
        return Vocabulary.load(path)
    from pipeline.tokens.pieces import Pieces

    return Pieces.from_saved(saved, path)


def word_vocabulary_from(origin: Path, corpus: Path, params: VocabParams) -> Vocabulary:
    """Return the vocabulary of whole words that is saved in `origin`, or built from its tables.

    If `origin` has saved pieces instead, the vocabulary is built from the tables in `corpus`.
    """
    if not (origin / VOCABULARY_FILE).exists():
        return build_vocabulary(origin, params)
    saved = load_tokeniser(origin / VOCABULARY_FILE)
    return saved if isinstance(saved, Vocabulary) else build_vocabulary(corpus, params)


def piece_tokeniser_from(origin: Path, corpus: Path, size: int) -> Tokeniser:
    """Return the tokeniser of pieces that is saved in `origin`, or learned from its tables.

    If `origin` has saved whole words instead, the pieces are learned from the tables in `corpus`.
    There are at most `size` pieces, and UserError is raised if the saved ones are more.
    """
    from pipeline.tokens.pieces import train_pieces

    if not (origin / VOCABULARY_FILE).exists():
        return train_pieces(origin, size)
    saved = load_tokeniser(origin / VOCABULARY_FILE)
    if isinstance(saved, Vocabulary):
        return train_pieces(corpus, size)
    if len(saved) > size:
        raise UserError(
            f"corpora.{origin.name} has {len(saved):,} pieces, and this run asks for {size:,}. "
            "Raise its `pieces`."
        )
    return saved
