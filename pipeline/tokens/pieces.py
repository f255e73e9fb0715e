"""An open vocabulary: byte-level BPE pieces, trained on the training split.

A word is its bytes as written, led by a space if one precedes it, and closed by a mark. No piece
crosses the mark, so a word's surprisal is exactly the sum over its pieces.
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
# Neither is in the alphabet that stands for the 256 bytes, so no text can be taken for them.
_WORD_END, _BOUNDARY = "\u2581", "\u2016"
_TO_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def _as_bytes(word: str, space_before: bool) -> str:
    text = (f" {word}" if space_before else word).encode(errors="replace").decode()
    return "".join(part for part, _ in _TO_BYTES.pre_tokenize_str(text)) + _WORD_END


class Pieces:
    """One token both starts a document and ends a sentence."""

    def __init__(self, tokens: list[str], merges: list[list[str]], splits_hyphens: bool) -> None:
        self.tokens, self._merges, self.splits_hyphens = tokens, merges, splits_hyphens
        ids = {token: index for index, token in enumerate(tokens)}
        self._model = models.BPE(ids, [(left, right) for left, right in merges])
        unfinished = np.array([not token.endswith((_WORD_END, _BOUNDARY)) for token in tokens])
        self.roles = TokenRoles(ids[_BOUNDARY], ids[_BOUNDARY], None, unfinished)

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, words: Sequence[str], space_before: Sequence[bool]) -> np.ndarray:
        forms = list(zip(words, space_before, strict=True))
        pieces = {form: self._model.tokenize(_as_bytes(*form)) for form in set(forms)}
        return np.fromiter((piece.id for form in forms for piece in pieces[form]), dtype=np.int32)

    def names(self) -> list[str]:
        """A piece after which its word goes on ends in an ellipsis."""
        marks = ("" if token.endswith(_WORD_END) else "\u2026" for token in self.tokens)
        names = [self.join([token]) + mark for token, mark in enumerate(marks)]
        names[self.roles.end] = "</s>"
        return names

    def join(self, tokens: Sequence[int]) -> str:
        """A sample may spell broken bytes, blanks or nothing. U+FFFD stands for each."""
        spelled = "".join(self.tokens[token] for token in tokens).removesuffix(_WORD_END)
        return re.sub(r"^$|\s", "\ufffd", decoders.ByteLevel().decode([spelled]).removeprefix(" "))

    def save(self, path: Path) -> None:
        about = {"format_version": FORMAT_VERSION, "splits_hyphens": self.splits_hyphens}
        write_json(path, about | {"tokens": self.tokens, "merges": self._merges})

    @classmethod
    def from_saved(cls, values: Any, path: Path) -> Self:
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        try:
            return cls(values["tokens"], values["merges"], values["splits_hyphens"])
        except Exception:  # the library raises nothing narrower
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None


def train_pieces(corpus: Path, size: int) -> Pieces:
    """At most `size` tokens: fewer if every training word is one piece before that."""
    counts: Counter[tuple[str, bool]] = Counter()
    for _, document in stored_documents(corpus, "train"):
        counts.update(zip(document.words, [True, *document.spacing()[:-1]], strict=True))
    learner = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[_BOUNDARY],
        initial_alphabet=[*pre_tokenizers.ByteLevel.alphabet(), _WORD_END],
        show_progress=False,
    )
    learner.train_from_iterator(([_as_bytes(*form)] * n for form, n in counts.items()), trainer)
    learned = json.loads(learner.to_str())["model"]
    return Pieces(
        tokens=sorted(learned["vocab"], key=learned["vocab"].get),
        merges=learned["merges"],
        splits_hyphens="-" in (word for (word, _), _ in counts.most_common(COMMON_WORDS)),
    )
