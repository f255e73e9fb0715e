"""Layers that more than one entity model can use. values.py explains the terms and shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels import gated_update
from pipeline.models.core.memory import Memory, distinct_rows, pick_entries, take_rows
from pipeline.tokens.encoding import NEW, NONE


def learned_vectors(count: int, size: int) -> nn.Parameter:
    """Return a parameter [count, size] of random vectors, each of about unit length."""
    return nn.Parameter(torch.randn(count, size) / size**0.5)


class MentionWordLayer(nn.Module):
    """The layer through which YangLM and SetLM show an entity's vector to the word softmax."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.combine = nn.Linear(2 * size, size)

    def forward(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """Return the word softmax's input: the hidden state h, joined with the entity's vector e.

        That is tanh(W_2 [h, e]) (thesis eq. 4.11), or just h where `is_none` marks a word outside
        mentions (eq. 4.12). h is `states` and e is `vectors`. Both are [..., H], as is the result.
        """
        combined = self.combine(torch.cat([states, vectors], dim=-1)).tanh()
        # At weights 0 and 1 this is `where`, which is several times slower on the CPU.
        return torch.lerp(combined, states, is_none[..., None].to(states.dtype))


class DistanceFeature(nn.Module):
    """A learned score for how long ago an entity was mentioned (w_dist . f(e) of thesis eq. 4.17).

    There is a score per log2 bucket of the tokens since the entity's latest, and one for NEW. The
    last bucket is open-ended, and NONE gets no score. With `buckets` None, the feature is off.
    """

    def __init__(self, buckets: int | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(buckets + 1)) if buckets else None

    def forward(self, scores: Tensor, memory: Memory) -> Tensor:
        """Return the entities' attention `scores`, plus a learned score for how recent each is.

        `scores` is [document, N or 1, vector], over the entity vectors stored in `memory`, for N
        tokens or hypotheses. Recency is the log2 bucket of the tokens since a vector was written.
        """
        if self.weight is None:
            return scores
        exponent = torch.frexp(memory.distance().float()).exponent  # floor(log2) + 1, exactly
        bucket = exponent.clamp_max(len(self.weight) - 1).long()
        # Distances start at 1, which is bucket 1, so bucket 0 is free for NEW.
        bucket[..., NEW] = 0
        feature = self.weight.index_select(0, bucket.flatten()).view(bucket.shape)
        feature[..., NONE] = 0
        return scores + feature


class RawDistance(nn.Module):
    """The distance feature of the authors' code: one learned weight on the distance in tokens.

    For NEW, the distance is that from the document's start. Their bias is left out, since a softmax
    ignores what is added to all its scores.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(1))

    def forward(self, scores: Tensor, memory: Memory) -> Tensor:
        """Return the entities' attention `scores`, minus a learned slope times their age.

        `scores` is [document, N or 1, vector], over the entity vectors stored in `memory`, for N
        tokens or hypotheses. A vector's age is how many tokens ago it was written.
        """
        return scores - self.slope * memory.distance()


class EntityUpdate:
    """The rule by which an entity's vector follows its tokens. Here e <- h, the latest state."""

    def step(self, states: Tensor, memory: Memory, referent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the updated entity vectors after one token, and which each hypothesis takes.

        They are [document, U, H], and indices into U as [document, hypothesis]. Here all take the
        same vector, made from the token's hidden state `states` [B, 1, H], so U is 1.
        """
        return self._vectors_from(states), torch.zeros_like(referent)

    def window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """Return the vector of each token's entity just after that token has updated it.

        It is [document, token, hidden]. Here it is made from the token's hidden state in `states`
        alone, so the entity ids `entity` and their earlier vectors `before` are ignored.
        """
        return self._vectors_from(states)

    def _vectors_from(self, states: Tensor) -> Tensor:
        """Return the entity vectors for `states` [..., H], which here are the states themselves."""
        return states


class LatestState(EntityUpdate):
    """The rule e <- normalise(h), which is `GatedUpdate` with the gate taken out."""

    def _vectors_from(self, states: Tensor) -> Tensor:
        """Return `states` [..., H], each scaled to unit length."""
        return functional.normalize(states, dim=-1)


class GatedUpdate(EntityUpdate, nn.Module):
    """The rule e <- normalise(d e + (1 - d) h), with d = sigmoid(h W e) (thesis eq. 4.15)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(size, size, bias=False)

    def step(self, states: Tensor, memory: Memory, referent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the updated entity vectors after one token, and which each hypothesis takes.

        They are [document, U, H], and indices into U as [document, hypothesis]. A gate blends the
        token's hidden state into the vector of `referent`. Hypotheses whose referent has the same
        old vector share the new one.
        """
        rows, places = distinct_rows(pick_entries(memory.slots, referent), memory.vectors.shape[1])
        vectors = take_rows(memory.vectors, rows)
        return gated_update.updated(vectors, states, self.gate(states)), places

    def window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """Return the vector of each token's entity just after a gate has blended that token in.

        The result is [document, token, hidden], like the tokens' `states`. `entity`
        [document, token] has the entity ids, and `before` [document, entity, hidden] their starting
        vectors. A token outside mentions just gets its own state.
        """
        return gated_update.through_window(before, states, self.gate(states), entity)
