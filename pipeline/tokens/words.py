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
# The first ids stand for an unknown word, a document's start, a sentence's end and a number.
RESERVED = ("<unk>", "<s>", "</s>", "<num>")
UNKNOWN, START, END, NUMBER = range(len(RESERVED))
WHOLE_WORDS = TokenRoles(START, END, UNKNOWN, unfinished=None)
# It matches numbers such as "-3", "1,000.5", "12:30" and "1/2".
_NUMBER_PATTERN = re.compile(r"[+-]?\d+(?:[,.:/-]\d+)*")


class Vocabulary:
    """A tokeniser with one token for each word.

    The reserved tokens come first, and then the words, commonest first. A word that is spelled
    like a reserved token is just a word.
    """

    roles = WHOLE_WORDS

    def __init__(self, words: Iterable[str], lowercase: bool, fold_numbers: bool) -> None:
        self.lowercase = lowercase
        self.fold_numbers = fold_numbers  # Whether every number is read as <num>.
        self._ids = {word: index for index, word in enumerate(words, len(RESERVED))}
        self.tokens = [*RESERVED, *self._ids]
        self.splits_hyphens = "-" in self.tokens[: len(RESERVED) + COMMON_WORDS]

    def __len__(self) -> int:
        return len(self.tokens)

    def normalise(self, word: str) -> str | None:
        """Return the word as it is looked up: in lower case if the vocabulary has `lowercase` set.

        Return None for a number if `fold_numbers` is set, since that is read as <num>.
        """
        if self.fold_numbers and _NUMBER_PATTERN.fullmatch(word):
            return None
        return word.lower() if self.lowercase else word

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """Return each word's token id as an int32 array. A word that it lacks gets `UNKNOWN`."""
        id_of_word = {}
        for word in set(words):
            form = self.normalise(word)
            id_of_word[word] = NUMBER if form is None else self._ids.get(form, UNKNOWN)
        return np.array([id_of_word[word] for word in words], dtype=np.int32)

    def comparison_key(self) -> object:
        """Return a hashable key that is equal for vocabularies with the same words and settings.

        Such vocabularies read the same words as <unk>, even if they number their words differently.
        """
        return frozenset(self.tokens), self.lowercase, self.fold_numbers

    def names(self) -> list[str]:
        """Return each token's spelling, in the order of the ids."""
        return self.tokens

    def join(self, tokens: Sequence[int]) -> str:
        """Return the spelling of the first of `tokens`, since a word has only one token."""
        return self.tokens[tokens[0]]

    def save(self, path: Path) -> None:
        """Write the tokens and the settings to `path` as JSON."""
        settings = {"lowercase": self.lowercase, "fold_numbers": self.fold_numbers}
        write_json(path, {"format_version": FORMAT_VERSION, **settings, "tokens": self.tokens})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the vocabulary that `save` wrote to `path`. Raise UserError for any other file."""
        saved = read_json(path)
        try:
            check_format(path, saved["format_version"], FORMAT_VERSION)
            words = saved["tokens"][len(RESERVED) :]
            return cls(words, saved["lowercase"], saved["fold_numbers"])
        except (KeyError, TypeError):
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None


def build_vocabulary(corpus: Path, params: VocabParams) -> Vocabulary:
    """Return the vocabulary of the words that occur at least `params.min_count` times in training.

    `corpus` is the folder of a corpus's tables. Raise UserError if no word is that common.
    """
    spelling_counts = Counter(
        word for _, document in stored_documents(corpus, "train") for word in document.words
    )
    normalise = Vocabulary((), params.lowercase, params.fold_numbers).normalise
    counts: Counter[str] = Counter()
    for spelling, count in spelling_counts.items():
        form = normalise(spelling)
        if form is not None:
            counts[form] += count
    words = [word for word, count in counts.items() if count >= params.min_count]
    if not words:
        raise UserError(
            f"No training word occurs {params.min_count} times, so every word would be <unk>. "
            "Lower vocab.min_count or use a larger corpus."
        )
    # Ties are broken by spelling, so the ids do not depend on the order of the documents.
    words.sort(key=lambda word: (-counts[word], word))
    return Vocabulary(words, params.lowercase, params.fold_numbers)
