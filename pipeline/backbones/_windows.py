"""How a text is cut into a pretrained network's windows, and how windows are packed together.

A *window* is a stretch of tokens that the network reads in one pass. A *lane* is one row of a
batch. Windows that begin with the same tokens can be *packed* into one lane, in which the shared
tokens stand only once. Packed together, the windows "a b c" and "a b d e" give

    tokens     a b c d e
    positions  0 1 2 2 3

and an attention mask hides "c" from "d" and "e".
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class ContextWindow(NamedTuple):
    """The tokens of one window, of which only the last ones need their states."""

    tokens: np.ndarray
    wanted: int  # How many of the last tokens need their states. The others are only context.


def window_spans(first: int, size: int, context: int, stride: int) -> Iterator[tuple[int, ...]]:
    """Yield (start, new, stop) for each window needed for a text's tokens from `first` on.

    The text has `size` tokens. A window reads the tokens [start, stop), and gives the states of
    [new, stop). Windows start at multiples of `stride`, and have at most `context` tokens.

    A token belongs to the first window that reaches it, so appending text changes no score.
    """
    new = first
    while new < size:
        # This is the least multiple of the stride for which start + context > new.
        start = max(0, (new - context) // stride + 1) * stride
        stop = min(start + context, size)
        yield start, new, stop
        new = stop


class Lane(NamedTuple):
    """Windows laid end to end, each without the first tokens that it shares with the one before."""

    indices: list[int]  # Each window's index in the list of all windows.
    sizes: list[int]  # How many tokens each window adds to the lane.

    def lay_out(self, windows: Sequence[ContextWindow]) -> tuple[np.ndarray, ...]:
        """Return the arrays for reading this batch row (lane), which holds some of the `windows`.

        They are its tokens, each token's position in its own window, and the indices in the row of
        each window's last `wanted` tokens, whose states are needed. The windows "a b c" and "a b
        d", with one wanted token each, give "a b c d", [0, 1, 2, 2] and [2, 3].
        """
        tokens, positions, wanted_columns = [], [], []
        columns = np.arange(0)  # Where in the lane each token of the current window stands.
        lane_size = 0
        for index, size in zip(self.indices, self.sizes, strict=True):
            window = windows[index]
            shared = len(window.tokens) - size
            columns = np.append(columns[:shared], lane_size + np.arange(size))
            tokens.append(window.tokens[shared:])
            positions.append(shared + np.arange(size))
            wanted_columns.append(columns[-window.wanted :])
            lane_size += size
        return np.concatenate(tokens), np.concatenate(positions), np.concatenate(wanted_columns)


def common_prefix_size(tokens: np.ndarray, other: np.ndarray) -> int:
    """Return how many first tokens the two arrays have in common."""
    is_same = tokens[: len(other)] == other[: len(tokens)]
    return int(np.append(is_same, False).argmin())  # The place of the first difference.


def packed_lanes(windows: Sequence[ContextWindow], most_tokens: int) -> list[Lane]:
    """Pack the windows into batch rows (lanes) in which shared prefixes stand only once.

    Each lane is a prefix tree of its windows in depth-first order, of at most `most_tokens` tokens.
    """
    # Sorting makes neighbours of the windows that begin alike.
    order = sorted(range(len(windows)), key=lambda index: windows[index].tokens.tobytes())
    lanes: list[Lane] = []
    previous = np.arange(0)
    room = 0
    for index in order:
        tokens = windows[index].tokens
        shared = common_prefix_size(tokens, previous)
        size = len(tokens) - shared
        if size > room:
            # A new lane has nothing to share, so it takes the whole window.
            lanes.append(Lane([], []))
            size = len(tokens)
            room = most_tokens
        lanes[-1].indices.append(index)
        lanes[-1].sizes.append(size)
        previous = tokens
        room -= size
    return lanes


def packed_visibility(positions: np.ndarray) -> np.ndarray:
    """Return which tokens may attend to which, in batch rows that each pack several windows.

    It is a boolean [row, token i, token j], true if i may attend to j. `positions` [row, token]
    holds each token's position in its window. A token is visible until a later one takes the same
    position or an earlier one, since that one starts another window's branch.
    """
    replaces = np.tril(positions[:, :, None] <= positions[:, None], -1)
    has_been_replaced = np.logical_or.accumulate(replaces, axis=1)
    return np.tril(~has_been_replaced)
