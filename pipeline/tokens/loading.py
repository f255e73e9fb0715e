"""Making or opening the tokeniser of a run. Only a run with pieces loads their library."""

from pathlib import Path

from pipeline.base.errors import UserError
from pipeline.base.files import read_json
from pipeline.config import VocabParams
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.tokens.words import Vocabulary, build_vocabulary

VOCABULARY_FILE = "vocabulary.json"


def words_from(origin: Path, corpus: Path, params: VocabParams) -> Vocabulary:
    """`origin` holds tables or a saved vocabulary. If that is one of pieces, `corpus` serves."""
    if not (origin / VOCABULARY_FILE).exists():
        return build_vocabulary(origin, params)
    saved = load_tokeniser(origin / VOCABULARY_FILE)
    return saved if isinstance(saved, Vocabulary) else build_vocabulary(corpus, params)


def pieces_from(origin: Path, corpus: Path, size: int) -> Tokeniser:
    """As `words_from`, for at most `size` pieces."""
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


def load_tokeniser(path: Path) -> Tokeniser:
    values = read_json(path)
    if not (isinstance(values, dict) and "merges" in values):
        return Vocabulary.load(path)
    from pipeline.tokens.pieces import Pieces

    return Pieces.from_saved(values, path)
