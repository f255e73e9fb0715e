"""A pretrained network reading tokens as they come, in the same windows as a whole text."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pipeline.backbones._network import Network

Caches = dict[tuple[int, ...], Any]  # the network's attention caches, by the tokens that they hold


def read_on(
    network: Network,
    inner_layers: Sequence[int],
    tokens: list[int],
    old: int,
    new: int,
    caches: tuple[Caches, Caches] | None,
) -> Tensor:
    """[new, F]: the states of a text's `new` latest tokens, after `old` earlier ones.

    `tokens` is the end of that text. A cache is taken from the first of `caches` and left in
    the second, so a step costs one token. Without them, gradients reach the whole window.
    """
    context, stride, size = network.context, network.stride, old + new
    parts = []
    while old < size:
        start = 0 if old < context else ((old - context) // stride + 1) * stride
        stop = min(start + context, size)
        window = tuple(tokens[len(tokens) - size + start : len(tokens) - size + stop])
        cache = caches[0].pop(window[: old - start], None) if caches else None
        unread = torch.tensor([window if cache is None else window[old - start :]])
        states, result = network.read(
            unread.to(network.device), inner_layers, cache=cache, use_cache=bool(caches)
        )
        if caches:
            caches[1][window] = getattr(result, "cache", None)
        parts.append(states[0, old - stop :])
        old = stop
    return torch.cat(parts)
