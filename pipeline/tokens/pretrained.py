"""A pretrained model's own tokens, and the word of a text to which each belongs.

A *gap* is the white space that stands before a word, and may be empty. In shapes, V is the size of
the model's softmax and T the number of tokens in a text.
"""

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
# A long text is tokenised in parts of this many words, as the library keeps hundreds of bytes for
# each token.
_WORDS_AT_ONCE = 20_000
# A part is read with this many more words on either side, so it is cut as the whole text would be.
_MARGIN_WORDS = 16
# The tokens that stand before a document in pretraining, in order of preference. In a model with
# no start token, the end of the previous document stands there.
_DOCUMENT_MARKERS = (
    "<|begin_of_text|>",
    "<|startoftext|>",
    "<bos>",
    "<s>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "</s>",
)
# It matches the tokens that open a speaker's turn in a chat.
_TURN_MARKER = re.compile("im_start|turn|header|user|system|assistant", re.IGNORECASE)


def start_tokens(tokenizer: Any) -> list[int]:
    """Return the ids of the tokens that start a document, for one of transformers' tokenisers.

    They are what it puts before a text or, if that is nothing, its `bos_token`. But tuning for chat
    may have made that the marker of a turn, after which a model expects "user" or "system". A
    marker of documents is then taken from the vocabulary. The list is empty if nothing fits.
    """
    encoded = tokenizer("The ferry left.", return_special_tokens_mask=True)
    first_ordinary = np.argmin(encoded["special_tokens_mask"])
    added = encoded["input_ids"][:first_ordinary]
    if not added and tokenizer.bos_token_id is None:
        return []
    tokens = added or [tokenizer.bos_token_id]
    last_token = tokenizer.convert_ids_to_tokens(tokens[-1])
    is_only_in_chats = not added and last_token in str(tokenizer.chat_template or "")
    marks_a_turn = is_only_in_chats or _TURN_MARKER.search(last_token)
    if last_token in _DOCUMENT_MARKERS or not marks_a_turn:
        return tokens
    vocabulary = tokenizer.get_vocab()
    return [vocabulary[marker] for marker in _DOCUMENT_MARKERS if marker in vocabulary][:1]


class OwnedTokens(NamedTuple):
    """A text's tokens, each with the word to which it belongs."""

    ids: np.ndarray  # [T]
    word: np.ndarray  # [T]: the index of the word in which, or in whose gap, the token starts.


class PretrainedTokens:
    """A pretrained model's tokeniser, which can be saved and opened without transformers."""

    splits_hyphens = False

    def __init__(
        self, tokenizer: str, size: int, start: int | None, end: int | None, special: list[int]
    ) -> None:
        """Build the tokeniser from `tokenizer`, which is the text of a tokenizer.json.

        `size` is that of the model's softmax, which may have more rows than there are tokens.
        `start` and `end` are the ids that start and end a document, or None if there are none.
        `special` holds the ids of the tokens that are not text.
        """
        self._saved = {
            "size": size,
            "start": start,
            "end": end,
            "special": special,
            "tokenizer": tokenizer,
        }
        self.start = start
        self.end = end
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A user's "<|endoftext|>" is text too.
        # [V]: the softmax's unused rows count as special too, since they spell nothing.
        self.is_special = np.arange(size) >= self._tokenizer.get_vocab_size()
        self.is_special[[token for token in special if token < size]] = True

    @classmethod
    def of(cls, tokenizer: Any, size: int, start: list[int]) -> Self:
        """Return an instance that tokenises as the transformers `tokenizer` does.

        `size` is the model's number of logits, which may exceed the number of tokens. `start` holds
        the ids that are read before a text, and the last of them becomes the start token.
        """
        special = sorted({*tokenizer.all_special_ids, *start})
        start_token = start[-1] if start else None
        as_json = tokenizer.backend_tokenizer.to_str()
        return cls(as_json, size, start_token, tokenizer.eos_token_id, special)

    def save(self, path: Path) -> None:
        """Write the tokeniser to `path` as JSON."""
        write_json(path, {"format_version": FORMAT_VERSION, **self._saved})

    @classmethod
    def from_saved(cls, values: dict[str, Any], path: Path) -> Self:
        """Return the tokeniser for `values`, the parsed JSON that `save` wrote to `path`."""
        check_format(path, values.get("format_version"), FORMAT_VERSION)
        try:
            return cls(**{key: value for key, value in values.items() if key != "format_version"})
        except Exception:  # The library raises nothing narrower.
            raise UserError(f"{path} is not a vocabulary that this pipeline wrote.") from None

    def __len__(self) -> int:
        return len(self.is_special)

    @cached_property
    def spellings(self) -> list[str]:
        """Return each token's text by id, as it reads inside a text, with any leading space."""
        # Some tokenisers drop the space of a text's first token, so another one goes before.
        lead = self._encode("a").ids[:1]
        lead_length = len(self._tokenizer.decode(lead))
        pairs = [[*lead, token] for token in range(len(self))]
        texts = self._tokenizer.decode_batch(pairs, skip_special_tokens=False)
        return [text[lead_length:] for text in texts]

    @cached_property
    def starts_with_blank(self) -> np.ndarray:
        """Return a boolean array by token id: whether the token's text starts with white space."""
        return np.array([spelling[:1].isspace() for spelling in self.spellings])

    def _encode(self, text: str) -> Encoding:
        """Return the library's encoding of `text`, with ids and offsets, and no added tokens."""
        text = text.encode(errors="replace").decode()  # A lone surrogate becomes "?".
        return self._tokenizer.encode(text, add_special_tokens=False)

    def split(self, words: Sequence[str], gaps: Sequence[str]) -> OwnedTokens:
        """Return the token ids of a text, and for each the index of the word that it belongs to.

        The text is each of `words` after its gap, which is the white space in `gaps`.
        """
        ids, owners = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for start in range(0, len(words), _WORDS_AT_ONCE):
            stop = start + _WORDS_AT_ONCE
            part = slice(max(0, start - _MARGIN_WORDS), stop + _MARGIN_WORDS)
            written = [gap + word for gap, word in zip(gaps[part], words[part], strict=True)]
            encoding = self._encode("".join(written))

            # Both arrays count characters. The running maximum keeps the tokens' words in order,
            # even if an offset goes backwards.
            token_starts = np.maximum.accumulate([0, *(first for first, _ in encoding.offsets)])[1:]
            word_ends = np.cumsum(list(map(len, written)))[:-1]
            owner = part.start + word_ends.searchsorted(token_starts, "right")

            is_outside_margins = (start <= owner) & (owner < stop)
            ids.append(np.array(encoding.ids, np.int32)[is_outside_margins])
            owners.append(owner[is_outside_margins].astype(np.int32))
        return OwnedTokens(np.concatenate(ids), np.concatenate(owners))

    def text_of(self, ids: Sequence[int]) -> str:
        """Return the text that the tokens `ids` spell, leaving out special tokens."""
        return self._tokenizer.decode(list(ids))
