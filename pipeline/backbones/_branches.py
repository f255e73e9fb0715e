"""A pretrained network reading many short continuations of one text, and that text only once."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._network import Network
from pipeline.base.errors import UserError

_TOKENS_AT_ONCE = 1024

Twig = tuple[int, np.ndarray]  # how many tokens of the text come before it, and its own


def branch_states(
    network: Network, text: np.ndarray, twigs: Sequence[Twig], inner_layers: Sequence[int]
) -> list[Tensor]:
    """[token, F] for each of `twigs`, read in the window that its last token would have."""
    if longest := max((len(tokens) for _, tokens in twigs), default=0):
        _require_room(network, longest)
    found = [torch.empty(0, 0)] * len(twigs)
    for start, group in _groups(network, twigs):
        own = [(twigs[index][0] - start, twigs[index][1]) for index in group]
        states = _read_together(network, text[start:], own, inner_layers)
        for index, each in zip(group, states, strict=True):
            found[index] = each
    return found


def _require_room(network: Network, tokens: int) -> None:
    if tokens > network.context - network.stride:
        raise UserError(
            f"A continuation has {tokens} tokens, more than the windows of {network.name} share. "
            "Give it a longer context or a shorter stride."
        )


def _groups(network: Network, twigs: Sequence[Twig]) -> Iterator[tuple[int, list[int]]]:
    def window(index: int) -> int:
        beyond = twigs[index][0] + len(twigs[index][1]) - network.context
        return max(0, -(-beyond // network.stride)) * network.stride

    waiting = sorted((i for i, (_, tokens) in enumerate(twigs) if len(tokens)), key=window)
    for start, indices in groupby(waiting, window):
        same = np.array(list(indices))
        batch = np.cumsum([len(twigs[index][1]) for index in same]) // _TOKENS_AT_ONCE
        yield from ((start, same[batch == each].tolist()) for each in np.unique(batch))


def _read_together(
    network: Network, text: np.ndarray, twigs: Sequence[Twig], inner_layers: Sequence[int]
) -> Sequence[Tensor]:
    """As one sequence, in which a token attends to its own twig and to the text before that."""
    size, sizes = max(place for place, _ in twigs), [len(tokens) for _, tokens in twigs]
    tokens = np.concatenate([text[:size], *(own for _, own in twigs)])
    owner = np.repeat(np.arange(len(twigs) + 1), [size, *sizes])
    fork = np.array([0, *(place for place, _ in twigs)])[owner]
    position = fork + np.concatenate(list(map(np.arange, [size, *sizes])))
    is_own = (owner == owner[:, None]) & (position <= position[:, None])
    is_seen = is_own | ((owner == 0) & (position < fork[:, None]))
    ids, positions, seen = (
        torch.from_numpy(each[None]).to(network.device) for each in (tokens, position, is_seen)
    )
    mask = torch.where(seen[None], 0, torch.finfo(torch.float32).min)
    options = {"position_ids": positions, "attention_mask": mask, "use_cache": False}
    states = network.read(ids.long(), inner_layers, **options)[0][0, size:].split(sizes)
    if len(twigs) > 1 and not network.reads_branches:
        _check(network, np.append(text[: twigs[-1][0]], twigs[-1][1]), states[-1], inner_layers)
    return states


def _check(network: Network, text: np.ndarray, found: Tensor, inner_layers: Sequence[int]) -> None:
    """Some architectures ignore a mask or the positions, and would be wrong in silence."""
    ids = torch.from_numpy(text[None]).long().to(network.device)
    expected = network.read(ids, inner_layers, use_cache=False)[0][0, -len(found) :]
    if (found - expected).norm() > 0.02 * expected.norm():
        raise UserError(f"{network.name} cannot read several continuations of a text at once.")
    network.reads_branches = True
