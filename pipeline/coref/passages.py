"""A document as the resolver reads it: in passages, with what is known of each word."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.text.document import Document
from pipeline.text.quotations import turns

# Stored weights are indexed by these classes. In another language, the encoder's states must tell.
_PRONOUNS = (
    "i me my mine myself",
    "we us our ours ourselves",
    "you your yours yourself yourselves thou thee thy",
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "they them their theirs themselves",
    "this that these those",
)
PRONOUN_CLASSES = len(_PRONOUNS) + 1  # 0 is no pronoun
_CLASS_OF = {word: index for index, words in enumerate(_PRONOUNS, 1) for word in words.split()}
_NO_SPEAKER = (None, "", "-", "_")


class Passage(NamedTuple):
    """Tensors have a row for each of its W words."""

    start: int  # in the document
    states: Tensor  # [W, F] the encoder's
    sentence: Tensor
    spelling: Tensor  # a hash of the word in lower case
    pronoun: Tensor  # its class
    speaker: Tensor  # 0 if unknown
    turn: Tensor  # of a dialogue: how many have begun
    is_quoted: Tensor
    genre: int  # 0 if unknown


def passages(
    document: Document, states: Iterable[Tensor], size: int, genres: Sequence[str]
) -> Iterator[Passage]:
    """Of about `size` words. `states` may come in any parts, and is read only as far as needed."""
    words = [word.lower() for word in document.words]
    speakers: dict[str | None, int] = dict.fromkeys(_NO_SPEAKER, 0)
    columns = torch.tensor(
        [
            list(document.sentence_numbers()),
            [zlib.crc32(word.encode(errors="replace")) for word in words],
            [_CLASS_OF.get(word, 0) for word in words],
            [speakers.setdefault(s, len(speakers)) for s in document.speakers or [""] * len(words)],
            *zip(*turns(document), strict=True),
        ]
    )
    genre = genres.index(document.genre) + 1 if document.genre in genres else 0
    parts = iter(states)
    held: list[Tensor] = []
    for start, stop in pairwise(_bounds(document, size)):
        while sum(map(len, held)) < stop - start:
            held.append(next(parts))
        own, *held = torch.cat(held).tensor_split([stop - start])
        yield Passage._make([start, own, *columns[:, start:stop].to(own.device), genre])


def _bounds(document: Document, size: int) -> list[int]:
    """Even cuts, each moved back to the start of its sentence if that is near."""
    words, starts = len(document.words), np.array(document.sentence_starts)
    cuts = np.linspace(0, words, max(1, round(words / size)) + 1).astype(int)[:-1]
    moved = starts[starts.searchsorted(cuts, "right") - 1]
    return [*np.where(cuts - moved < size // 2, moved, cuts).tolist(), words]
