"""A pretrained model's own tokens, and the word that each belongs to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_WORDS_AT_ONCE = 20_000  # the library keeps hundreds of bytes a token
_MARGIN = 16  # words on either side, so that a part is cut as the whole text would be


class OwnedTokens(NamedTuple):
    ids: np.ndarray
    word: np.ndarray  # the word in which the token starts, or before which it stands


class PretrainedTokens:
    splits_hyphens = False

    def __init__(self, tokenizer: Any, size: int) -> None:
        """`size` is that of the model's softmax, which may have unused rows."""
        self._tokenizer = tokenizer
        self.start: int | None = tokenizer.bos_token_id
        self.end: int | None = tokenizer.eos_token_id
        self.is_special = np.arange(size) >= len(tokenizer)
        self.is_special[[each for each in tokenizer.all_special_ids if each < size]] = True
        # Some tokenisers drop the space of a text's first token, so another one goes before.
        lead = self._encode("a")["input_ids"][:1]
        decoder = tokenizer.backend_tokenizer
        pairs = [[*lead, token] for token in range(size)]
        skip = len(decoder.decode(lead))
        self.spellings = [each[skip:] for each in decoder.decode_batch(pairs, False)]
        self.starts_with_blank = np.array([each[:1].isspace() for each in self.spellings])

    def __len__(self) -> int:
        return len(self.spellings)

    def _encode(self, text: str) -> Any:
        # A user's "<|endoftext|>" is text like any other.
        return self._tokenizer(
            text.encode(errors="replace").decode(),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            truncation=False,
            verbose=False,
        )

    def split(self, words: Sequence[str], gaps: Sequence[str]) -> OwnedTokens:
        """The tokens of the text in which each of `words` follows its gap."""
        ids, owners = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for start in range(0, len(words), _WORDS_AT_ONCE):
            stop = start + _WORDS_AT_ONCE
            seen = slice(max(0, start - _MARGIN), stop + _MARGIN)
            written = [gap + word for gap, word in zip(gaps[seen], words[seen], strict=True)]
            found = self._encode("".join(written))
            places = np.maximum.accumulate([0, *(first for first, _ in found["offset_mapping"])])
            ends = np.cumsum(list(map(len, written)))[:-1]
            owner = seen.start + ends.searchsorted(places[1:], "right")
            is_ours = (start <= owner) & (owner < stop)
            ids.append(np.array(found["input_ids"], np.int32)[is_ours])
            owners.append(owner[is_ours].astype(np.int32))
        return OwnedTokens(np.concatenate(ids), np.concatenate(owners))

    def text_of(self, ids: Sequence[int]) -> str:
        return self._tokenizer.backend_tokenizer.decode(list(ids))
