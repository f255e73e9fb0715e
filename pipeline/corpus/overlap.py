"""Telling whether a text shares a passage with training text, from digests of the latter.

Only letters and digits count, without their case, so another tokenisation hides nothing. Of all
stretches of 200 letters, each with the least hash among 51 neighbours is kept (Schleimer, Wilkerson
and Aiken 2003). So a shared passage of 250 letters, about 55 English words, is always found.
Model folders hold these digests, so how they are made must not change.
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

_LETTERS, _NEIGHBOURS = 200, 51
_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse in 64 bits
_WORDS_SHOWN = 8


class StoredSplit(NamedTuple):
    corpus: Path
    split: str
    label: str = ""  # what a message calls it


def digests_of(texts: Iterable[Sequence[str]]) -> np.ndarray:
    """Sorted, for texts that are each a list of words."""
    found = (_passages(words)[0] for words in texts)
    return np.unique(np.concatenate([np.empty(0, np.uint64), *found]))


def split_digests(*splits: StoredSplit) -> np.ndarray:
    documents = (each for split in splits for _, each in stored_documents(*split[:2]))
    return digests_of(document.words for document in documents)


def shared_from(words: Sequence[str], known: np.ndarray) -> int | None:
    """The word at which the first passage among the digests `known` starts, if there is one."""
    digests, places = _passages(words)
    if not len(known):
        return None
    shared = places[known.take(known.searchsorted(digests), mode="clip") == digests]
    ends = np.cumsum([len(_letters(word)) for word in words]) if len(shared) else None
    return None if ends is None else int(ends.searchsorted(shared[0], "right"))


def refuse_shared_passage(training: StoredSplit, held_out: StoredSplit) -> None:
    known = split_digests(held_out)
    for _, document in stored_documents(*training[:2]):
        if (word := shared_from(document.words, known)) is not None:
            own, others = digests_of([document.words]), stored_documents(*held_out[:2])
            other = next(each for _, each in others if shared_from(each.words, own) is not None)
            opening = " ".join(document.words[word : word + _WORDS_SHOWN])
            raise UserError(
                f"{quoted(document.name)} in {training.label} shares a passage with "
                f"{quoted(other.name)} in {held_out.label}. It has the words {quoted(opening)}. "
                "A model would be judged on text that it learned, so remove one of them."
            )


@lru_cache(maxsize=1 << 16)
def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


def _passages(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Their digests, and the letter at which each starts. A short text is one passage."""
    letters = "".join(map(_letters, words)).encode("utf-32-le")
    codes = np.frombuffer(letters, "<u4").astype(np.uint64)
    if len(codes) < _LETTERS + _NEIGHBOURS - 1:
        whole = np.frombuffer(hashlib.sha256(letters).digest(), "<u8")[: bool(letters)]
        return whole, np.zeros(len(whole), int)
    powers, inverses = (
        np.cumprod(np.full(len(codes), pow(_BASE, sign, 2**64), np.uint64)) for sign in (1, -1)
    )
    sums = np.insert(np.cumsum(codes * powers), 0, 0)
    hashes = (sums[_LETTERS:] - sums[:-_LETTERS]) * inverses[: len(sums) - _LETTERS]
    least = sliding_window_view(hashes, _NEIGHBOURS).min(1)
    places = np.flatnonzero(np.isin(hashes, least[np.diff(least, prepend=~least[0]) != 0]))
    return hashes[places], places
