"""A closed vocabulary of whole words, as in the paper. It comes from the training split alone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, read_json, write_json
from pipeline.config import VocabParams
from pipeline.corpus.tables import stored_documents
from pipeline.tokens.tokeniser import COMMON_WORDS, TokenRoles

FORMAT_VERSION = 1
RESERVED = ("<unk>", "<s>", "</s>", "<num>")
UNKNOWN, START, END, NUMBER = range(len(RESERVED))
WHOLE_WORDS = TokenRoles(START, END, UNKNOWN, unfinished=None)
_NUMBER = re.compile(r"[+-]?\d+(?:[,.:/-]\d+)*")


class Vocabulary:
    """The reserved tokens, then the words. A word spelled like a reserved token is just a word."""

    roles = WHOLE_WORDS

    def __init__(self, words: Iterable[str], lowercase: bool, fold_numbers: bool) -> None:
        self.lowercase, self.fold_numbers = lowercase, fold_numbers
        self._ids = {word: index for index, word in enumerate(words, len(RESERVED))}
        self.tokens = [*RESERVED, *self._ids]
        self.splits_hyphens = "-" in self.tokens[: len(RESERVED) + COMMON_WORDS]

    def __len__(self) -> int:
        return len(self.tokens)

    def normalise(self, word: str) -> str | None:
        """The word as the vocabulary spells it; None for a number."""
        if self.fold_numbers and _NUMBER.fullmatch(word):
            return None
        return word.lower() if self.lowercase else word

    def encode(self, words: Sequence[str]) -> np.ndarray:
        forms = {word: self.normalise(word) for word in set(words)}
        ids = {w: NUMBER if f is None else self._ids.get(f, UNKNOWN) for w, f in forms.items()}
        return np.array([ids[word] for word in words], dtype=np.int32)

    def what_it_knows(self) -> object:
        """Equal for two vocabularies that read the same words as <unk>."""
        return frozenset(self.tokens), self.lowercase, self.fold_numbers

    def names(self) -> list[str]:
        return self.tokens

    def join(self, tokens: Sequence[int]) -> str:
        return self.tokens[tokens[0]]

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


def build_vocabulary(corpus: Path, params: VocabParams) -> Vocabulary:
    normalise = Vocabulary((), params.lowercase, params.fold_numbers).normalise
    counts: Counter[str] = Counter()
    spelled = Counter(word for _, each in stored_documents(corpus, "train") for word in each.words)
    for word, count in spelled.items():
        if (form := normalise(word)) is not None:
            counts[form] += count
    words = [word for word, count in counts.items() if count >= params.min_count]
    if not words:
        raise UserError(
            f"No training word occurs {params.min_count} times, so every word would be <unk>. "
            "Lower vocab.min_count or use a larger corpus."
        )
    words.sort(key=lambda word: (-counts[word], word))
    return Vocabulary(words, params.lowercase, params.fold_numbers)
