"""A pretrained network's own word softmax, which stays frozen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones.core.base import OutputLayer
from pipeline.models.core.softmax import SoftmaxMethods


class PretrainedSoftmax(SoftmaxMethods, nn.Module):
    """softmax(W (final + S features) + b). S starts at zero, so a head starts as the backbone.

    Its methods take `TextState.for_output(features)`, which is [..., H + D + 1].
    """

    def __init__(self, layer: OutputLayer, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", layer.weight, persistent=False)
        self.register_buffer("bias", layer.bias, persistent=False)
        self._sizes = [size, layer.weight.shape[1], 1]
        self.shift = nn.Parameter(torch.zeros(self._sizes[:2])) if layer.is_shifted else None
        self._is_stored = not (layer.is_shifted or layer.is_tuned)

    def _final(self, features: Tensor) -> Tensor:
        own, final, _ = features.split(self._sizes, dim=-1)
        return final.contiguous() if self.shift is None else final + own @ self.shift

    def backbone_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """[B, T, L]: of `words` [B, L] by the backbone alone, with no pass over the vocabulary."""
        _, final, normaliser = features.detach().split(self._sizes, dim=-1)
        distinct, place = words.unique(return_inverse=True)
        logits = functional.linear(
            final, self.weight.index_select(0, distinct), self.bias[distinct]
        )
        return logits.gather(2, place[:, None].expand(-1, final.shape[1], -1)).sub_(normaliser)

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        return super().loss(self._final(features), targets, mask)

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        if self._is_stored:
            _, final, normaliser = features.detach().split(self._sizes, dim=-1)
            return (final * self.weight[words]).sum(1) + self.bias[words] - normaliser[:, 0]
        return super().target_log_probs(self._final(features), words)

    @torch.no_grad()
    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        if self._is_stored and words is not None:
            return self.target_log_probs(features, words)
        return super().log_probs(self._final(features), words)
