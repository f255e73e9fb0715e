"""An open vocabulary of byte-level BPE pieces, which are learned from the training split.

A word is its bytes as written, led by a space if one precedes it, and closed by an end-of-word
mark. No piece crosses the mark, so a word's surprisal is exactly the sum over its pieces.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, write_json
from pipeline.corpus.tables import stored_documents
from pipeline.tokens.tokeniser import COMMON_WORDS, TokenRoles

FORMAT_VERSION = 2
# Byte-level BPE writes each of the 256 bytes as a printable character. These two marks are not
# among those characters, so no text can be taken for them.
_WORD_END = "\u2581"
_BOUNDARY = "\u2016"  # It both starts a document and ends a sentence.
_TO_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def _byte_spelling(word: str, space_before: bool) -> str:
    """Return the word as BPE reads it: a character for each byte, and then the end-of-word mark."""
    text = f" {word}" if space_before else word
    text = text.encode(errors="replace").decode()  # A lone surrogate has no bytes, and becomes "?".
    return "".join(part for part, _ in _TO_BYTES.pre_tokenize_str(text)) + _WORD_END


class Pieces:
    """A tokeniser that spells any word in BPE pieces, so that no word is unknown."""

    def __init__(self, tokens: list[str], merges: list[list[str]], splits_hyphens: bool) -> None:
        self.tokens = tokens
        self.splits_hyphens = splits_hyphens
        self._merges = merges
        ids = {token: index for index, token in enumerate(tokens)}
        self._model = models.BPE(ids, [(left, right) for left, right in merges])
        unfinished = np.array([not token.endswith((_WORD_END, _BOUNDARY)) for token in tokens])
        boundary = ids[_BOUNDARY]
        self.roles = TokenRoles(start=boundary, end=boundary, unknown=None, unfinished=unfinished)

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, words: Sequence[str], space_before: Sequence[bool]) -> np.ndarray:
        """Return the ids of the pieces of all `words` in turn, as one int32 array.

        `space_before` says for each word whether a space precedes it, which changes its pieces.
        """
        forms = list(zip(words, space_before, strict=True))
        pieces = {form: self._model.tokenize(_byte_spelling(*form)) for form in set(forms)}
        return np.fromiter((piece.id for form in forms for piece in pieces[form]), dtype=np.int32)

    def names(self) -> list[str]:
        """Return each piece's text, by id. It ends in an ellipsis if the word goes on after it."""
        names = []
        for index, token in enumerate(self.tokens):
            ending = "" if token.endswith(_WORD_END) else "\u2026"
            names.append(self.join([index]) + ending)
        names[self.roles.end] = "</s>"
        return names

    def join(self, tokens: Sequence[int]) -> str:
        """Return the word that the pieces `tokens` spell, without its leading space.

        Sampled pieces may spell broken bytes, white space or nothing. U+FFFD stands for each.
        """
        spelling = "".join(self.tokens[token] for token in tokens).removesuffix(_WORD_END)
        word = decoders.ByteLevel().decode([spelling]).removeprefix(" ")
        return re.sub(r"^$|\s", "\ufffd", word)

    def save(self, path: Path) -> None:
        """Write the pieces and their merges to `path` as JSON."""
        header = {"format_version": FORMAT_VERSION, "splits_hyphens": self.splits_hyphens}
        write_json(path, header | {"tokens": self.tokens, "merges": self._merges})

    @classmethod
    def from_saved(cls, values: Any, path: Path) -> Self:
        """Return the tokeniser for `values`, the parsed JSON that `save` wrote to `path`."""
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        try:
            return cls(values["tokens"], values["merges"], values["splits_hyphens"])
        except Exception:  # The library raises nothing narrower.
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None


def train_pieces(corpus: Path, size: int) -> Pieces:
    """Return a tokeniser of at most `size` pieces, learned from the corpus's training split.

    It has fewer if every training word becomes a single piece before that size is reached.
    """
    counts: Counter[tuple[str, bool]] = Counter()
    for _, document in stored_documents(corpus, "train"):
        # A document's first word is spelled as if a space preceded it.
        space_before = [True, *document.spacing()[:-1]]
        counts.update(zip(document.words, space_before, strict=True))

    learner = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[_BOUNDARY],
        # Every byte gets a piece, even if training lacks it, so that any word can be spelled.
        initial_alphabet=[*pre_tokenizers.ByteLevel.alphabet(), _WORD_END],
        show_progress=False,
    )
    # The trainer takes no counts, so it gets each word as many times as that occurs.
    occurrences = ([_byte_spelling(*form)] * count for form, count in counts.items())
    learner.train_from_iterator(occurrences, trainer)

    learned = json.loads(learner.to_str())["model"]
    common_words = [word for (word, _), _ in counts.most_common(COMMON_WORDS)]
    return Pieces(
        tokens=sorted(learned["vocab"], key=learned["vocab"].get),
        merges=learned["merges"],
        splits_hyphens="-" in common_words,
    )
