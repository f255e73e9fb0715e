"""Words to ids. The vocabulary comes from the training split alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from pipeline.config import VocabParams
from pipeline.corpus import tables
from pipeline.errors import UserError
from pipeline.files import check_format, read_json, write_json

FORMAT_VERSION = 1
RESERVED = ("<unk>", "<s>", "</s>", "<num>")
UNKNOWN, START, END, NUMBER = range(len(RESERVED))
_NUMBER = re.compile(r"[+-]?\d+(?:[,.:/-]\d+)*")


class Vocabulary:
    """The reserved tokens, then the words. A word spelled like a reserved token is just a word."""

    def __init__(self, words: Iterable[str], lowercase: bool, fold_numbers: bool) -> None:
        self.lowercase, self.fold_numbers = lowercase, fold_numbers
        self._ids = {word: index for index, word in enumerate(words, len(RESERVED))}
        self.tokens = [*RESERVED, *self._ids]

    def __len__(self) -> int:
        return len(self.tokens)

    def normalise(self, word: str) -> str | None:
        """The word as the vocabulary spells it; None for a number."""
        if self.fold_numbers and _NUMBER.fullmatch(word):
            return None
        return word.lower() if self.lowercase else word

    def encode(self, words: Iterable[str]) -> np.ndarray:
        forms = map(self.normalise, words)
        ids = [NUMBER if form is None else self._ids.get(form, UNKNOWN) for form in forms]
        return np.array(ids, dtype=np.int32)

    def save(self, path: Path) -> None:
        settings = {"lowercase": self.lowercase, "fold_numbers": self.fold_numbers}
        write_json(path, {"format_version": FORMAT_VERSION, **settings, "tokens": self.tokens})

    @classmethod
    def load(cls, path: Path) -> Self:
        values = read_json(path)
        try:
            check_format(path, values["format_version"], FORMAT_VERSION)
            words = values["tokens"][len(RESERVED) :]
            return cls(words, values["lowercase"], values["fold_numbers"])
        except (KeyError, TypeError):
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None


def split_documents(corpus: Path, split: str) -> np.ndarray:
    """The numbers of a split's documents, ascending."""
    rows = tables.read_table(corpus / "documents.parquet").select(["document", "split"]).to_pylist()
    return np.array([row["document"] for row in rows if row["split"] == split], dtype=np.int32)


def token_batches(corpus: Path, documents: np.ndarray) -> Iterator[pa.RecordBatch]:
    """The token rows of `documents`, a part at a time, with `word` dictionary-encoded."""
    columns = ["document", "sentence", "word"]
    for rows in tables.read_groups(corpus / "tokens.parquet", columns, read_dictionary=["word"]):
        for batch in rows.combine_chunks().to_batches():
            yield batch.filter(np.isin(batch["document"].to_numpy(), documents))


def build_vocabulary(corpus: Path, params: VocabParams) -> Vocabulary:
    normalise = Vocabulary((), params.lowercase, params.fold_numbers).normalise
    counts: Counter[str] = Counter()
    for batch in token_batches(corpus, split_documents(corpus, "train")):
        spellings = batch["word"].dictionary.to_pylist()
        for index, count in enumerate(np.bincount(batch["word"].indices.to_numpy()).tolist()):
            if count and (form := normalise(spellings[index])) is not None:
                counts[form] += count
    words = [word for word, count in counts.items() if count >= params.min_count]
    if not words:
        raise UserError(
            f"No training word occurs {params.min_count} times, so every word would be <unk>. "
            "Lower vocab.min_count or use a larger corpus."
        )
    words.sort(key=lambda word: (-counts[word], word))
    return Vocabulary(words, params.lowercase, params.fold_numbers)
