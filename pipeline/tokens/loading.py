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
    """Return the tokeniser saved at `path`: BPE `Pieces`, or else a whole-word `Vocabulary`."""
    saved = read_json(path)
    if not (isinstance(saved, dict) and "merges" in saved):
        return Vocabulary.load(path)
    from pipeline.tokens.pieces import Pieces

    return Pieces.from_saved(saved, path)


def word_vocabulary_from(origin: Path, corpus: Path, params: VocabParams) -> Vocabulary:
    """Return the whole-word vocabulary saved in the folder `origin`, or else build one.

    If `origin` has no saved vocabulary, one is built from the training split of the corpus there.
    If it has a saved BPE tokeniser instead, one is built from the corpus in the folder `corpus`.
    """
    if not (origin / VOCABULARY_FILE).exists():
        return build_vocabulary(origin, params)
    saved = load_tokeniser(origin / VOCABULARY_FILE)
    return saved if isinstance(saved, Vocabulary) else build_vocabulary(corpus, params)


def piece_tokeniser_from(origin: Path, corpus: Path, size: int) -> Tokeniser:
    """Return the BPE tokeniser saved in the folder `origin`, or else train one.

    If `origin` has no saved vocabulary, one is trained on the corpus there. If it has a whole-word
    vocabulary instead, one is trained on the corpus in the folder `corpus`. There are at most
    `size` subword pieces, and UserError is raised if the saved ones are more.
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
