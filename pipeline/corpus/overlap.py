"""Finding a passage that training text shares with held-out text.

Only letters and digits count, without their case, so another tokenisation hides nothing.
"""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.errors import UserError, quoted
from pipeline.corpus import tables
from pipeline.corpus.split_rows import split_words

PASSAGE_LETTERS = 250  # about 55 English words
_HELD_OUT_STEP = 5  # words from one remembered passage to the next, to save memory
_WORDS_SHOWN = 8


class Split(NamedTuple):
    corpus: Path
    split: str
    label: str  # what a message calls it


class _Text(NamedTuple):
    document: int
    words: np.ndarray
    letters: str
    starts: list[int]  # of the words in `letters`, as long as a whole passage follows


def shared_passage(training: Split, held_out: Split) -> str | None:
    """A sentence that says where the first one is."""
    known = {
        hash(text.letters[start : start + PASSAGE_LETTERS]): text.document
        for text in _texts(held_out)
        for start in text.starts[::_HELD_OUT_STEP]
    }
    for text in _texts(training):
        for word, start in enumerate(text.starts):
            if (
                other := known.get(hash(text.letters[start : start + PASSAGE_LETTERS]))
            ) is not None:
                opening = " ".join(text.words[word : word + _WORDS_SHOWN])
                return (
                    f"{_place(training, text.document)} shares a passage with "
                    f"{_place(held_out, other)}. It has the words {quoted(opening)}."
                )
    return None


def refuse_shared_passage(training: Split, held_out: Split) -> None:
    if found := shared_passage(training, held_out):
        raise UserError(
            f"{found} A model would be judged on text that it learned, so remove one of them."
        )


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def _texts(source: Split) -> Iterator[_Text]:
    for part in split_words(source.corpus, source.split):
        written = np.array(part.spellings, dtype=object)
        plain = np.array(list(map(_letters, part.spellings)), dtype=object)
        lengths = np.array(list(map(len, plain)), dtype=np.int64)
        numbers, firsts = np.unique(part.document, return_index=True)
        for number, own in zip(numbers, np.split(part.spelling, firsts)[1:], strict=True):
            letters, starts = "".join(plain[own]), np.cumsum(lengths[own]) - lengths[own]
            starts = starts[starts + PASSAGE_LETTERS <= len(letters)]
            yield _Text(int(number), written[own], letters, starts.tolist())


def _place(source: Split, document: int) -> str:
    name = tables.read_table(source.corpus / "documents.parquet")["name"][document].as_py()
    return f"{quoted(name)} in {source.label}"
