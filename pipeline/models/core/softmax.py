"""The word softmax as a layer. pipeline/kernels/softmax.py has its arithmetic.

Shapes: R rows of features, H the size of a state, V the vocabulary.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.kernels import softmax


class SoftmaxMethods:
    """The methods of softmax(W features + b), for a module with a `weight` [V, H] and a `bias`."""

    weight: Tensor
    bias: Any
    training: bool
    # The type in which the softmax is computed in training. None means that of the weights.
    training_precision: torch.dtype | None = None

    def _operands(self, features: Tensor) -> list[Tensor]:
        """Return `features`, the weight and the bias, cast to `training_precision` in training."""
        precision = self.training_precision if self.training else None
        return [operand.to(dtype=precision) for operand in (features, self.weight, self.bias)]

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Return the sum of -log p(`targets` [...] | `features` [..., H]) where `mask` is True."""
        rows, weight, bias = self._operands(features.flatten(0, -2))
        return softmax.summed_nll(rows, weight, bias, targets.flatten(), mask.flatten())

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """Return log p(`words` [R] | `features` [R, H]) as [R], with gradients.

        If only their sum is needed, `loss` is faster.
        """
        return softmax.target_log_probs(*self._operands(features), words).to(features.dtype)

    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        """Return log p(`words` [R] | `features` [R, H]) as [R], without gradients.

        If `words` is None, return the log-probabilities of the whole vocabulary, as [R, V].
        """
        return softmax.log_probs(features, self.weight, self.bias, words)


class WordSoftmax(SoftmaxMethods, nn.Linear):
    """A softmax over the vocabulary whose weights are trained with the model."""
