"""Telling whether a text shares a passage with other texts, of which only digests are kept.

Only letters and digits count, without their case, so another tokenisation hides nothing. A
*passage* is a stretch of 200 such letters, and its *digest* is a 64-bit hash. Of all passages, each
that has the least hash among 51 neighbours is kept (Schleimer, Wilkerson and Aiken 2003). So a
shared stretch of 250 letters, about 55 English words, is always found.

Model folders hold the digests of their training text, so how they are made must not change.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.base.errors import UserError, quoted
from pipeline.corpus.tables import stored_documents

_PASSAGE_LETTERS = 200
_NEIGHBOURS = 51
_HASH_BASE = 0x9E3779B97F4A7C15  # It is odd, so that it has an inverse modulo 2**64.
_WORDS_SHOWN = 8  # An error quotes this many words of a shared passage.


class StoredSplit(NamedTuple):
    """One split of a parsed corpus."""

    corpus: Path  # This folder holds the corpus's tables.
    split: str
    label: str = ""  # An error message calls the split by this name.


def refuse_shared_passage(training: StoredSplit, held_out: StoredSplit) -> None:
    """Raise UserError if a training document shares a passage with a held-out document.

    A shared run of 250 letters and digits, about 55 English words, is always found.
    """
    held_out_digests = split_passage_digests(held_out)
    for _, document in stored_documents(training.corpus, training.split):
        position = first_shared_word(document.words, held_out_digests)
        if position is None:
            continue
        # Digests do not say which document they came from, so that is searched for.
        document_digests = passage_digests([document.words])
        held_out_document = next(
            candidate
            for _, candidate in stored_documents(held_out.corpus, held_out.split)
            if first_shared_word(candidate.words, document_digests) is not None
        )
        excerpt = " ".join(document.words[position : position + _WORDS_SHOWN])
        raise UserError(
            f"{quoted(document.name)} in {training.label} shares a passage with "
            f"{quoted(held_out_document.name)} in {held_out.label}. "
            f"It has the words {quoted(excerpt)}. "
            "A model would be judged on text that it learned, so remove one of them."
        )


def first_shared_word(words: Sequence[str], known: np.ndarray) -> int | None:
    """Return the position of the word at which a text is first found to repeat others, or None.

    `known` holds the other texts' fingerprints: the sorted hashes of 200-letter stretches that
    `passage_digests` returns.
    """
    if not len(known):
        return None
    digests, starts = _kept_passages(words)
    is_known = known.take(known.searchsorted(digests), mode="clip") == digests
    if not is_known.any():
        return None
    first_letter = starts[is_known][0]
    word_ends = np.cumsum([len(_letters(word)) for word in words])
    return int(word_ends.searchsorted(first_letter, "right"))


def split_passage_digests(*splits: StoredSplit) -> np.ndarray:
    """Return fingerprints of these splits' documents, by which to find text that repeats them.

    They are the sorted, distinct uint64 hashes of a sample of 200-letter stretches (passages).
    """
    return passage_digests(
        document.words
        for split in splits
        for _, document in stored_documents(split.corpus, split.split)
    )


def passage_digests(texts: Iterable[Sequence[str]]) -> np.ndarray:
    """Return fingerprints of texts, each a list of words, by which to find text that repeats them.

    They are the sorted, distinct uint64 hashes of a sample of 200-letter stretches (passages).
    """
    digests_by_text = [_kept_passages(words)[0] for words in texts]
    return np.unique(np.concatenate([np.empty(0, np.uint64), *digests_by_text]))


def _kept_passages(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of a sample of a text's 200-letter passages, and each one's first letter.

    A passage is kept if it has the least hash among 51 successive ones. Its start is an offset
    among the text's letters and digits. A text of under 250 letters counts as one passage, and a
    text without letters has none.
    """
    encoded = "".join(map(_letters, words)).encode("utf-32-le")
    codes = np.frombuffer(encoded, "<u4").astype(np.uint64)
    if len(codes) == 0:
        return np.empty(0, np.uint64), np.empty(0, int)
    if len(codes) < _PASSAGE_LETTERS + _NEIGHBOURS - 1:
        return np.frombuffer(hashlib.sha256(encoded).digest(), "<u8")[:1], np.zeros(1, int)

    # With the base B, the passage that starts at letter i has the hash
    #     sum(codes[i + k] * B**k for k in range(200))  modulo 2**64.
    # That is a difference of two prefix sums of codes[j] * B**(j + 1), divided by B**(i + 1).
    powers = np.cumprod(np.full(len(codes), _HASH_BASE, np.uint64))
    inverse_powers = np.cumprod(np.full(len(codes), pow(_HASH_BASE, -1, 2**64), np.uint64))
    prefix_sums = np.insert(np.cumsum(codes * powers), 0, 0)
    passage_sums = prefix_sums[_PASSAGE_LETTERS:] - prefix_sums[:-_PASSAGE_LETTERS]
    hashes = passage_sums * inverse_powers[: len(passage_sums)]

    # Successive windows mostly have the same minimum, so only its changes are looked up.
    minima = sliding_window_view(hashes, _NEIGHBOURS).min(1)
    is_change = np.diff(minima, prepend=~minima[0]) != 0
    starts = np.flatnonzero(np.isin(hashes, minima[is_change]))
    return hashes[starts], starts


@lru_cache(maxsize=1 << 16)
def _letters(word: str) -> str:
    """Return a word's letters and digits, in lower case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))
