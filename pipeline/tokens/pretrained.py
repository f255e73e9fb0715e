"""A pretrained model's own tokens, and the word that each belongs to."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from tokenizers import Encoding, Tokenizer

from pipeline.base.errors import UserError
from pipeline.base.files import check_format, write_json

FORMAT_VERSION = 2
_WORDS_AT_ONCE = 20_000  # the library keeps hundreds of bytes a token
_MARGIN = 16  # words on either side, so that a part is cut as the whole text would be
# What stands before a document in pretraining. Where a model has no start, the last one's end does.
_DOCUMENT_MARKERS = (
    *("<|begin_of_text|>", "<|startoftext|>", "<bos>", "<s>"),
    *("<|endoftext|>", "<|end_of_text|>", "</s>"),
)
_TURN_MARKER = re.compile("im_start|turn|header|user|system|assistant", re.IGNORECASE)


class OwnedTokens(NamedTuple):
    ids: np.ndarray
    word: np.ndarray  # the word in which the token starts, or before which it stands


def start_tokens(tokenizer: Any) -> list[int]:
    """Return the tokens that start a document, for one of transformers' tokenisers.

    They are what it puts before a text or, if nothing, its `bos_token`. But tuning for chat may
    have made that the marker of a turn, after which a model expects "user" or "system".
    """
    found = tokenizer("The ferry left.", return_special_tokens_mask=True)
    added = found["input_ids"][: np.argmin(found["special_tokens_mask"])]
    if not added and tokenizer.bos_token_id is None:
        return []
    tokens = added or [tokenizer.bos_token_id]
    last = tokenizer.convert_ids_to_tokens(tokens[-1])
    is_in_chats = not added and last in str(tokenizer.chat_template or "")
    if last in _DOCUMENT_MARKERS or not (is_in_chats or _TURN_MARKER.search(last)):
        return tokens
    vocabulary = tokenizer.get_vocab()
    return [vocabulary[marker] for marker in _DOCUMENT_MARKERS if marker in vocabulary][:1]


class PretrainedTokens:
    splits_hyphens = False

    def __init__(
        self, tokenizer: str, size: int, start: int | None, end: int | None, special: list[int]
    ) -> None:
        """`tokenizer` is JSON. `size` is that of the softmax, which may have unused rows."""
        marks = {"start": start, "end": end, "special": special}
        self._saved = {"size": size, **marks, "tokenizer": tokenizer}
        self._tokenizer, self.start, self.end = Tokenizer.from_str(tokenizer), start, end
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # a user's "<|endoftext|>" is text too
        self.is_special = np.arange(size) >= self._tokenizer.get_vocab_size()
        self.is_special[[each for each in special if each < size]] = True

    @classmethod
    def of(cls, tokenizer: Any, size: int, start: list[int]) -> Self:
        """From one of transformers' tokenisers. `start` is what is read before a text."""
        special = sorted({*tokenizer.all_special_ids, *start})
        marks = start[-1] if start else None, tokenizer.eos_token_id, special
        return cls(tokenizer.backend_tokenizer.to_str(), size, *marks)

    def save(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **self._saved})

    @classmethod
    def from_saved(cls, values: dict[str, Any], path: Path) -> Self:
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        try:
            return cls(**{key: value for key, value in values.items() if key != "format_version"})
        except Exception:  # the library raises nothing narrower
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None

    def __len__(self) -> int:
        return len(self.is_special)

    @cached_property
    def spellings(self) -> list[str]:
        # Some tokenisers drop the space of a text's first token, so another one goes before.
        lead = self._encode("a").ids[:1]
        pairs = [[*lead, token] for token in range(len(self))]
        skip = len(self._tokenizer.decode(lead))
        return [each[skip:] for each in self._tokenizer.decode_batch(pairs, False)]

    @cached_property
    def starts_with_blank(self) -> np.ndarray:
        return np.array([each[:1].isspace() for each in self.spellings])

    def _encode(self, text: str) -> Encoding:
        return self._tokenizer.encode(text.encode(errors="replace").decode(), None, False, False)

    def split(self, words: Sequence[str], gaps: Sequence[str]) -> OwnedTokens:
        """The tokens of the text in which each of `words` follows its gap."""
        ids, owners = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for start in range(0, len(words), _WORDS_AT_ONCE):
            stop = start + _WORDS_AT_ONCE
            seen = slice(max(0, start - _MARGIN), stop + _MARGIN)
            written = [gap + word for gap, word in zip(gaps[seen], words[seen], strict=True)]
            found = self._encode("".join(written))
            places = np.maximum.accumulate([0, *(first for first, _ in found.offsets)])
            ends = np.cumsum(list(map(len, written)))[:-1]
            owner = seen.start + ends.searchsorted(places[1:], "right")
            is_ours = (start <= owner) & (owner < stop)
            ids.append(np.array(found.ids, np.int32)[is_ours])
            owners.append(owner[is_ours].astype(np.int32))
        return OwnedTokens(np.concatenate(ids), np.concatenate(owners))

    def text_of(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(list(ids))
