"""The gated update of entity vectors (thesis eq. 4.15) through a whole window."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pipeline.kernels import arrays, can_compile, check_indices, check_shape


def updated(vectors: Tensor, states: Tensor, queries: Tensor) -> Tensor:
    """e <- normalise(d e + (1 - d) h) with d = sigmoid(`queries` . e). All are [..., H]."""
    keep = (queries * vectors).sum(-1, keepdim=True).sigmoid()
    mixed = torch.lerp(states, vectors, keep)
    return mixed / torch.linalg.vector_norm(mixed, dim=-1, keepdim=True)


def through_window(before: Tensor, states: Tensor, queries: Tensor, entity: Tensor) -> Tensor:
    """[B, T, H]: the vector of `entity` [B, T] after each token, from `before` [B, C, H].

    Where `entity` is 0, nothing is updated, and the result is the state.
    """
    width, size = before.shape[1:]
    if not entity.any():
        return states
    if can_compile(size, before, states, queries):
        return _Compiled.apply(before, states, queries, entity)
    # Updates are sequential only within an entity, so all k-th updates run together.
    tokens, chains, round_sizes = _update_rounds(entity, width)
    inputs = (
        x.reshape(-1, size).index_select(0, tokens).split(round_sizes) for x in (states, queries)
    )
    vectors, results = before.reshape(-1, size).index_select(0, chains), []
    for round_states, round_queries in zip(*inputs, strict=True):
        vectors = updated(vectors[: len(round_states)], round_states, round_queries)
        results.append(vectors)
    return states.reshape(-1, size).index_copy(0, tokens, torch.cat(results)).view(states.shape)


def _update_rounds(entity: Tensor, width: int) -> tuple[Tensor, Tensor, list[int]]:
    """Order a window's updates like a packed sequence. A chain is one entity in one lane.

    Returns the flat token indices round by round, the flat slots of the chains with the
    longest first, and the number of chains that take part in each round.
    """
    tokens = entity.flatten().nonzero()[:, 0]
    slots, order = (tokens // entity.shape[1] * width + entity.flatten()[tokens]).sort(stable=True)
    chains, chain, lengths = slots.unique_consecutive(return_inverse=True, return_counts=True)
    turn = torch.arange(len(tokens), device=tokens.device) - (lengths.cumsum(0) - lengths)[chain]
    longest_first = lengths.argsort(descending=True, stable=True)
    packed = (turn * len(chains) + longest_first.argsort()[chain]).argsort()
    return tokens[order][packed], chains[longest_first], turn.bincount().tolist()


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, before: Tensor, states: Tensor, queries: Tensor, entity: Tensor
    ) -> Tensor:
        from pipeline.kernels.compiled import gated_update

        check_shape(queries, *states.shape)
        check_shape(entity, *states.shape[:2])
        check_indices(entity.numpy(), before.shape[1])
        pool, source = (
            torch.cat([before, states], dim=1).contiguous(),
            entity.new_zeros(entity.shape),
        )
        kept = states.new_empty(*entity.shape, 2)
        gated_update.forward(*arrays(pool, queries, entity, source, kept))
        ctx.save_for_backward(pool, states, queries, source, kept)
        return pool[:, before.shape[1] :].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        from pipeline.kernels.compiled import gated_update

        pool, states = ctx.saved_tensors[:2]
        of_pool, of_queries = pool.new_zeros(pool.shape), states.new_zeros(states.shape)
        slots = pool.shape[1] - states.shape[1]
        of_pool[:, slots:] = grads[0]
        gated_update.backward(*arrays(*ctx.saved_tensors, of_pool, of_queries))
        return of_pool[:, :slots], of_pool[:, slots:], of_queries, None
