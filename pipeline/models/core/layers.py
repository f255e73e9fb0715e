"""Layers that more than one model can use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.core.memory import Memory, at, distinct_rows, take_rows
from pipeline.tokens.encoding import NEW, NONE


def learned_vectors(count: int, size: int) -> nn.Parameter:
    """[count, size], each of about unit length."""
    return nn.Parameter(torch.randn(count, size) / size**0.5)


class MentionWordLayer(nn.Module):
    """h outside mentions (thesis eq. 4.12), and tanh(W2 [h, m]) inside them (eq. 4.11)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.combine = nn.Linear(2 * size, size)

    def forward(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        combined = self.combine(torch.cat([states, vectors], dim=-1)).tanh()
        # At weights 0 and 1 this is `where`, which is several times slower on the CPU.
        return torch.lerp(combined, states, is_none[..., None].to(states.dtype))


class DistanceFeature(nn.Module):
    """A learned score per log2 bucket of the tokens since an entity's last, and one for NEW.

    The last bucket is open-ended, and NONE gets no score. With `buckets` None, the feature is off.
    """

    def __init__(self, buckets: int | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(buckets + 1)) if buckets else None

    def forward(self, scores: Tensor, memory: Memory) -> Tensor:
        """`scores` [B, N or 1, M] over the pool, with the feature added."""
        if self.weight is None:
            return scores
        exponent = torch.frexp(memory.distance().float()).exponent  # floor(log2) + 1, exactly
        bucket = exponent.clamp_max(len(self.weight) - 1).long()
        bucket[..., NEW] = 0
        feature = self.weight.index_select(0, bucket.flatten()).view(bucket.shape)
        feature[..., NONE] = 0
        return scores + feature


class EntityUpdate:
    """How an entity's vector follows a token of its own. Here e <- h, the latest state."""

    def step(self, states: Tensor, memory: Memory, referent: Tensor) -> tuple[Tensor, Tensor]:
        """The new vectors [B, U, H], and which of them each hypothesis writes [B, N]."""
        return self._vectors_from(states), torch.zeros_like(referent)

    def window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """[B, T, H]: the vector of `entity` [B, T] after each token, from `before` [B, C, H]."""
        return self._vectors_from(states)

    def _vectors_from(self, states: Tensor) -> Tensor:
        return states


class LatestState(EntityUpdate):
    """e <- normalise(h): `GatedUpdate` with the gate taken out."""

    def _vectors_from(self, states: Tensor) -> Tensor:
        return functional.normalize(states, dim=-1)


class GatedUpdate(EntityUpdate, nn.Module):
    """e <- normalise(d e + (1 - d) h) with d = sigmoid(h W e) (thesis eq. 4.15)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(size, size, bias=False)

    @staticmethod
    def _update(vectors: Tensor, states: Tensor, gate_queries: Tensor) -> Tensor:
        keep = (gate_queries * vectors).sum(-1, keepdim=True).sigmoid()
        mixed = torch.lerp(states, vectors, keep)
        return mixed / torch.linalg.vector_norm(mixed, dim=-1, keepdim=True)

    def step(self, states: Tensor, memory: Memory, referent: Tensor) -> tuple[Tensor, Tensor]:
        """Hypotheses that update the same vector share the result."""
        rows, places = distinct_rows(at(memory.slots, referent), memory.vectors.shape[1])
        return self._update(take_rows(memory.vectors, rows), states, self.gate(states)), places

    def window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """Updates are sequential only within an entity, so all k-th updates run together."""
        width, size = before.shape[1:]
        tokens, chains, round_sizes = _update_rounds(entity, width)
        if not round_sizes:
            return states
        flat_states = states.reshape(-1, size)
        inputs = flat_states.index_select(0, tokens)
        vectors, results = before.reshape(-1, size).index_select(0, chains), []
        rounds = zip(inputs.split(round_sizes), self.gate(inputs).split(round_sizes), strict=True)
        for round_states, queries in rounds:
            vectors = self._update(vectors[: len(round_states)], round_states, queries)
            results.append(vectors)
        return flat_states.index_copy(0, tokens, torch.cat(results)).view(states.shape)


def _update_rounds(entity: Tensor, width: int) -> tuple[Tensor, Tensor, list[int]]:
    """Order a window's updates like a packed sequence. A chain is one entity in one lane.

    Returns the flat token indices round by round, the flat slots of the chains with the
    longest first, and the number of chains that take part in each round.
    """
    tokens = (entity.flatten() != NONE).nonzero()[:, 0]
    slots, order = (tokens // entity.shape[1] * width + entity.flatten()[tokens]).sort(stable=True)
    chains, chain, lengths = slots.unique_consecutive(return_inverse=True, return_counts=True)
    turn = torch.arange(len(tokens), device=tokens.device) - (lengths.cumsum(0) - lengths)[chain]
    longest_first = lengths.argsort(descending=True, stable=True)
    packed = (turn * len(chains) + longest_first.argsort()[chain]).argsort()
    return tokens[order][packed], chains[longest_first], turn.bincount().tolist()
