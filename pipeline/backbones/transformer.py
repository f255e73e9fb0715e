"""A small causal Transformer, with layer norm before each block and rotary positions.

In each layer a token attends to the latest `attention_span` tokens, itself included. Their keys
and values pass from window to window, as in Transformer-XL, so a document costs linear time and
its states do not depend on how it is cut into windows.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones.core.base import BaseBackbone, Past
from pipeline.base.errors import UserError
from pipeline.config import ModelSettings, Section

_ROTARY_BASE = 10_000  # Su et al.'s


def _rotated(vectors: Tensor, turn: tuple[Tensor, Tensor]) -> Tensor:
    """Each pair of dimensions of `vectors` [..., D], turned by an angle's cosine and sine."""
    (x, y), (cos, sin) = vectors.chunk(2, dim=-1), turn
    return torch.cat([x * cos - y * sin, x * sin + y * cos], dim=-1)


class Layer(nn.Module):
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
        self, states: Tensor, cache: Tensor, turn: tuple[Tensor, Tensor], visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`states` is [B, T, H]. `cache` is [B, 2, head, S, D]: earlier keys, and their values."""
        projected = self.to_heads(states).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each [B, head, T, D]
        cache = torch.cat([cache, torch.stack([_rotated(keys, turn), values], dim=1)], dim=3)
        attended = functional.scaled_dot_product_attention(
            _rotated(queries, turn), cache[:, 0], cache[:, 1], attn_mask=visible
        )
        states = states + self.from_heads(attended.transpose(1, 2).flatten(2))
        return states + self.feed_forward(states), cache[:, :, :, states.shape[1] :]


class Backbone(BaseBackbone):
    title = "Transformer"

    class Options(Section):
        heads: PositiveInt
        attention_span: PositiveInt
        feed_forward_factor: PositiveInt

    @classmethod
    def check(cls, settings: ModelSettings) -> None:
        if settings.hidden % (step := 2 * settings.backbone_options["heads"]):
            raise UserError(
                f"hidden is {settings.hidden}, but rotary positions need an even size for each "
                f"head. Give a multiple of {step}, or change heads."
            )

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size, self.options = settings.hidden, self.Options(**settings.backbone_options)
        self.head_size = size // self.options.heads
        inner_size = size * self.options.feed_forward_factor
        self.layers = nn.ModuleList(
            Layer(size, self.options.heads, inner_size, settings.dropout)
            for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(size)

    def empty_past(self, lanes: int) -> Past:
        """The number of tokens read [B], then each layer's cache."""
        cached = self.options.attention_span - 1
        cache = self.zeros(lanes, 2, self.options.heads, cached, self.head_size)
        return self.zeros(lanes).long(), *[cache] * len(self.layers)

    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        (read, *caches), steps, span = past, inputs.shape[1], self.options.attention_span
        # Places count from this call's first token, so those in the cache are below zero.
        key_place = torch.arange(1 - span, steps, device=inputs.device)
        distance = key_place[-steps:, None] - key_place  # [T, S + T]
        visible = (distance >= 0) & (distance < span) & (key_place >= -read[:, None, None, None])

        # In double precision, so that a novel's last words are placed as exactly as its first.
        pairs = torch.arange(0, self.head_size, 2, dtype=torch.float64, device=inputs.device)
        position = (read[:, None] + key_place[-steps:])[:, None, :, None]
        angle = position * _ROTARY_BASE ** (-pairs / self.head_size)  # [B, 1, T, D / 2]
        turn = angle.cos().to(inputs.dtype), angle.sin().to(inputs.dtype)

        # Embeddings start small, and the layers' outputs would drown them (Vaswani et al., 3.4).
        states = inputs * inputs.shape[2] ** 0.5
        for index, layer in enumerate(self.layers):
            states, caches[index] = layer(states, caches[index], turn, visible)
        return self.norm(states), (read + steps, *caches)
