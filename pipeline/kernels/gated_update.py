"""The gated update of entity vectors (thesis eq. 4.15) through a whole window.

Shapes: B documents, T tokens, C referents, H the size of a state.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pipeline.kernels import arrays, can_compile, check_indices, check_shape


def updated(vectors: Tensor, states: Tensor, queries: Tensor) -> Tensor:
    """Return entity `vectors` with the hidden `states` blended in by a gate, at unit length.

    That is normalise(d e + (1 - d) h), where e is `vectors`, h is `states`, and the gate d =
    sigmoid(`queries` . e). All are [..., H], and so is the result.
    """
    keep = (queries * vectors).sum(-1, keepdim=True).sigmoid()
    mixed = torch.lerp(states, vectors, keep)
    return mixed / torch.linalg.vector_norm(mixed, dim=-1, keepdim=True)


def through_window(before: Tensor, states: Tensor, queries: Tensor, entity: Tensor) -> Tensor:
    """Return the vector of each token's entity just after a gate has blended that token in.

    The result is [document, token, hidden], like the tokens' `states` and the `queries` that set
    the gates. `entity` [document, token] has the entity ids, and `before`
    [document, entity, hidden] their starting vectors. Where `entity` is 0 (no mention), the result
    is just the state.
    """
    width, size = before.shape[1:]
    if not entity.any():
        return states
    if can_compile(size, before, states, queries):
        return _Compiled.apply(before, states, queries, entity)
    # Updates are sequential only within an entity, so all k-th updates run together.
    tokens, chains, round_sizes = _update_rounds(entity, width)
    inputs = (
        per_token.reshape(-1, size).index_select(0, tokens).split(round_sizes)
        for per_token in (states, queries)
    )
    vectors, results = before.reshape(-1, size).index_select(0, chains), []
    for round_states, round_queries in zip(*inputs, strict=True):
        vectors = updated(vectors[: len(round_states)], round_states, round_queries)
        results.append(vectors)
    return states.reshape(-1, size).index_copy(0, tokens, torch.cat(results)).view(states.shape)


def _update_rounds(entity: Tensor, width: int) -> tuple[Tensor, Tensor, list[int]]:
    """Return a schedule that runs different entities' updates side by side, like a packed sequence.

    `entity` [document, token] has ids below `width`, with 0 for no mention. A chain is the tokens
    of one entity in one document, and round k has the k-th token of every chain. The parts are the
    flat token indices round by round, each chain's document * `width` + entity with the longest
    first, and the number of chains in each round.
    """
    tokens = entity.flatten().nonzero()[:, 0]
    slots, order = (tokens // entity.shape[1] * width + entity.flatten()[tokens]).sort(stable=True)
    chains, chain, lengths = slots.unique_consecutive(return_inverse=True, return_counts=True)
    # A token's turn is its position in its chain, and so the round that it belongs to.
    turn = torch.arange(len(tokens), device=tokens.device) - (lengths.cumsum(0) - lengths)[chain]
    longest_first = lengths.argsort(descending=True, stable=True)
    packed = (turn * len(chains) + longest_first.argsort()[chain]).argsort()
    return tokens[order][packed], chains[longest_first], turn.bincount().tolist()


class _Compiled(torch.autograd.Function):
    """`through_window` by the compiled kernel, with its gradients."""

    @staticmethod
    def forward(
        ctx: Any, before: Tensor, states: Tensor, queries: Tensor, entity: Tensor
    ) -> Tensor:
        """Return the vector of each token's entity just after a gate has blended that token in.

        The result is [document, token, hidden], like `states`. The arguments are
        `through_window`'s.
        """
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
        """Return the gradients of `before`, `states` and `queries`, and None for `entity`."""
        from pipeline.kernels.compiled import gated_update

        pool, states = ctx.saved_tensors[:2]
        pool_grad, query_grad = pool.new_zeros(pool.shape), states.new_zeros(states.shape)
        slots = pool.shape[1] - states.shape[1]
        pool_grad[:, slots:] = grads[0]
        gated_update.backward(*arrays(*ctx.saved_tensors, pool_grad, query_grad))
        return pool_grad[:, :slots], pool_grad[:, slots:], query_grad, None
