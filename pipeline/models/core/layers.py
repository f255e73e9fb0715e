"""Layers that more than one model can use."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels import gated_update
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

    def step(self, states: Tensor, memory: Memory, referent: Tensor) -> tuple[Tensor, Tensor]:
        """Hypotheses that update the same vector share the result."""
        rows, places = distinct_rows(at(memory.slots, referent), memory.vectors.shape[1])
        vectors = take_rows(memory.vectors, rows)
        return gated_update.updated(vectors, states, self.gate(states)), places

    def window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        return gated_update.through_window(before, states, self.gate(states), entity)
