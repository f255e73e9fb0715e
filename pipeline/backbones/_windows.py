"""Where a pretrained network's windows lie in a text, and how several share a lane of a batch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class ContextWindow(NamedTuple):
    tokens: np.ndarray
    wanted: int  # how many of its last tokens need their states; the others are only context


class Lane(NamedTuple):
    """Windows end to end, each without the first tokens that it shares with the one before it."""

    indices: list[int]
    sizes: list[int]  # what is left of each

    def lay_out(self, windows: Sequence[ContextWindow]) -> tuple[np.ndarray, ...]:
        """Its tokens, their positions in their windows, and the columns of the wanted ones."""
        parts, path, used = [], np.arange(0), 0
        for index, size in zip(self.indices, self.sizes, strict=True):
            tokens, wanted = windows[index]
            shared = len(tokens) - size
            path = np.append(path[:shared], used + np.arange(size))
            parts.append((tokens[shared:], shared + np.arange(size), path[-wanted:]))
            used += size
        return tuple(map(np.concatenate, zip(*parts, strict=True)))


def window_spans(first: int, size: int, context: int, stride: int) -> Iterator[tuple[int, ...]]:
    """(start, new, stop) of the windows that give the states of a text's tokens from `first` on.

    A token belongs to the first window that reaches it, so appending text changes no score.
    """
    while first < size:
        start = max(0, (first - context) // stride + 1) * stride
        yield start, first, (first := min(start + context, size))


def packed_lanes(windows: Sequence[ContextWindow], most_tokens: int) -> list[Lane]:
    """Lanes that are prefix trees, in depth-first order."""
    lanes: list[Lane] = []
    previous, room = np.arange(0), 0
    for index in sorted(range(len(windows)), key=lambda index: windows[index].tokens.tobytes()):
        tokens = windows[index].tokens
        is_same = tokens[: len(previous)] == previous[: len(tokens)]
        size = len(tokens) - int(np.append(is_same, False).argmin())
        if size > room:
            lanes.append(Lane([], []))
            size, room = len(tokens), most_tokens
        lanes[-1].indices.append(index)
        lanes[-1].sizes.append(size)
        previous, room = tokens, room - size
    return lanes


def in_sight(positions: np.ndarray) -> np.ndarray:
    """[B, T, T]: a token is seen until another takes its position or an earlier one."""
    replaces = np.tril(positions[:, :, None] <= positions[:, None], -1)
    return np.tril(~np.logical_or.accumulate(replaces, axis=1))
