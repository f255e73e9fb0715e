"""A small causal Transformer, with layer norm before each block and rotary positions.

In each layer a token attends to the latest `attention_span` tokens, itself included. Their keys
and values pass from window to window, as in Transformer-XL, so a document costs linear time and
its states do not depend on how it is cut into windows.

In shapes, B is the number of documents, T the number of tokens in a call, H the hidden size, D
the size of a head, and S the number of cached tokens, which is `attention_span` - 1.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones.core.base import BaseBackbone, Past
from pipeline.base.errors import UserError
from pipeline.config import ModelSettings, Section

_ROTARY_BASE = 10_000  # The base of the rotation frequencies, as in Su et al.


def _rotated(vectors: Tensor, rotation: tuple[Tensor, Tensor]) -> Tensor:
    """Return queries or keys `vectors` [..., head size] with rotary position encoding applied.

    Each dimension in the first half is paired with its like in the second, and the pair is rotated
    by its angle. `rotation` holds the cosines and the sines, each [..., head size / 2].
    """
    x, y = vectors.chunk(2, dim=-1)
    cos, sin = rotation
    return torch.cat([x * cos - y * sin, x * sin + y * cos], dim=-1)


class _TransformerLayer(nn.Module):
    """Self-attention and then a feed-forward block, each of which is added to its input."""

    def __init__(self, size: int, heads: int, inner_size: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.to_heads = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size, bias=False))
        self.from_heads = nn.Sequential(nn.Linear(size, size), nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, inner_size),
            nn.GELU(),
            nn.Linear(inner_size, size),
            nn.Dropout(dropout),
        )

    def forward(
        self, states: Tensor, cache: Tensor, rotation: tuple[Tensor, Tensor], visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `states` after self-attention and a feed-forward block, and the updated `cache`.

        States are [document, token, hidden]. The cache holds the rotated keys and the values of the
        latest tokens, as [document, 2, head, cached token, head size]. `rotation` holds the cosines
        and sines of the rotary positions, each [document, 1, token, head size / 2]. `visible`
        [document, 1, token, cached + new tokens] says which tokens each one attends to.
        """
        projected = self.to_heads(states).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # Each is [B, head, T, D].
        new_entries = torch.stack([_rotated(keys, rotation), values], dim=1)
        cache = torch.cat([cache, new_entries], dim=3)
        attended = functional.scaled_dot_product_attention(
            _rotated(queries, rotation), cache[:, 0], cache[:, 1], attn_mask=visible
        )
        states = states + self.from_heads(attended.transpose(1, 2).flatten(2))
        # The cache drops as many old tokens as it gained new ones, so its size is constant.
        return states + self.feed_forward(states), cache[:, :, :, states.shape[1] :]


class Backbone(BaseBackbone):
    """A stack of Transformer layers, each of which attends over a sliding span of tokens."""

    title = "Transformer"

    class Options(Section):
        """The settings that a run on this backbone must have."""

        heads: PositiveInt
        attention_span: PositiveInt  # How many tokens a token attends to, itself included.
        feed_forward_factor: PositiveInt  # The feed-forward block's width, as a multiple of H.

    @classmethod
    def check(cls, settings: ModelSettings) -> None:
        """Raise UserError unless the hidden size splits into heads of an even size."""
        divisor = 2 * settings.backbone_options["heads"]
        if settings.hidden % divisor:
            raise UserError(
                f"hidden is {settings.hidden}, but rotary positions need an even size for each "
                f"head. Give a multiple of {divisor}, or change heads."
            )

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.options = self.Options(**settings.backbone_options)
        size = settings.hidden
        self.head_size = size // self.options.heads
        inner_size = size * self.options.feed_forward_factor
        self.layers = nn.ModuleList(
            _TransformerLayer(size, self.options.heads, inner_size, settings.dropout)
            for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(size)

    def empty_past(self, lanes: int) -> Past:
        """Return the memory of `lanes` unread documents: a token count, then each layer's cache.

        All are zeros. The count is [document], and a cache of keys and values is [document, 2,
        head, `attention_span` - 1, head size].
        """
        cached_tokens = self.options.attention_span - 1
        cache = self.zeros(lanes, 2, self.options.heads, cached_tokens, self.head_size)
        return self.zeros(lanes).long(), *(cache for _ in self.layers)

    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the top layer's states for the embeddings `inputs`, and the updated `past`.

        Both tensors are [document, token, hidden]. `past` is the count of tokens read, and each
        layer's cache of keys and values.
        """
        tokens_read, *caches = past
        steps, span = inputs.shape[1], self.options.attention_span

        # Places count from this call's first token, so those in the cache are below zero.
        key_place = torch.arange(1 - span, steps, device=inputs.device)
        query_place = key_place[-steps:]
        distance = query_place[:, None] - key_place  # [T, S + T]
        # Near a document's start, the older slots of the cache hold no token yet.
        is_filled = key_place >= -tokens_read[:, None, None, None]
        visible = (distance >= 0) & (distance < span) & is_filled

        # Pair i turns by position * base^(-2i / D). This is computed in double precision, so that
        # a novel's last words are placed as exactly as its first.
        pairs = torch.arange(0, self.head_size, 2, dtype=torch.float64, device=inputs.device)
        position = (tokens_read[:, None] + query_place)[:, None, :, None]
        angle = position * _ROTARY_BASE ** (-pairs / self.head_size)  # [B, 1, T, D / 2]
        rotation = angle.cos().to(inputs.dtype), angle.sin().to(inputs.dtype)

        # Embeddings start small, and the layers' outputs would drown them (Vaswani et al., 3.4).
        states = inputs * inputs.shape[2] ** 0.5
        for index, layer in enumerate(self.layers):
            states, caches[index] = layer(states, caches[index], rotation, visible)
        return self.norm(states), (tokens_read + steps, *caches)
