"""The word softmax as a layer. pipeline/kernels/softmax.py has its arithmetic."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.kernels import softmax


class SoftmaxMethods:
    """softmax(W features + b) over the vocabulary."""

    weight: Tensor
    bias: Any
    training: bool
    training_precision: torch.dtype | None = None  # None: that of the weights

    def _operands(self, features: Tensor) -> list[Tensor]:
        precision = self.training_precision if self.training else None
        return [each.to(dtype=precision) for each in (features, self.weight, self.bias)]

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """-log p(`targets` [...] | `features` [..., H]), summed where `mask`."""
        rows, weight, bias = self._operands(features.flatten(0, -2))
        return softmax.summed_nll(rows, weight, bias, targets.flatten(), mask.flatten())

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """log p(`words` [R] | `features` [R, H]), with gradients. `loss` is faster for a sum."""
        return softmax.target_log_probs(*self._operands(features), words).to(features.dtype)

    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        """For `features` [R, H]: log p of `words` [R] as [R], or with None of all as [R, V]."""
        return softmax.log_probs(features, self.weight, self.bias, words)


class WordSoftmax(SoftmaxMethods, nn.Linear):
    """With weights that are trained."""
