"""A pretrained network's own word softmax, which stays frozen.

A head is a small model on the network's states. Shapes: H is the size of the head's state, D that
of the network's final state, and R counts rows. values.py explains the others.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones.core.base import OutputLayer
from pipeline.models.core.softmax import SoftmaxMethods


class PretrainedSoftmax(SoftmaxMethods, nn.Module):
    """The layer softmax(W (final + S h) + b), in which only the shift S is learned, if there is
    one.

    S starts at zero, so a head starts with the network's own distribution. The methods take
    `features` [..., H + D + 1] from `TextState.for_output`: the head's h, the network's final
    state, and the log-sum-exp of the network's logits.
    """

    def __init__(self, layer: OutputLayer, size: int) -> None:
        super().__init__()
        self.register_buffer("weight", layer.weight, persistent=False)
        self.register_buffer("bias", layer.bias, persistent=False)
        self._sizes = [size, layer.weight.shape[1], 1]
        self.shift = nn.Parameter(torch.zeros(self._sizes[:2])) if layer.is_shifted else None
        # If nothing can move the logits, the log-sum-exp in the features is still the right one.
        self._is_stored = not (layer.is_shifted or layer.is_tuned)

    def _final(self, features: Tensor) -> Tensor:
        """Return the input [..., D] of the pretrained network's frozen output layer.

        It is the network's last hidden state, taken from `features`, plus a learned linear map of
        the state of the small model on top (the shift), if there is one.
        """
        head_features, final, _ = features.split(self._sizes, dim=-1)
        return final.contiguous() if self.shift is None else final + head_features @ self.shift

    def backbone_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """Return the pretrained network's own log-probability that each of `words` comes next.

        `words` is [document, L], and the result [document, token, L]. It ignores what the model on
        top adds to the logits, and so needs no pass over the vocabulary.
        """
        _, final, normaliser = features.detach().split(self._sizes, dim=-1)
        distinct, place = words.unique(return_inverse=True)
        logits = functional.linear(
            final, self.weight.index_select(0, distinct), self.bias[distinct]
        )
        return logits.gather(2, place[:, None].expand(-1, final.shape[1], -1)).sub_(normaliser)

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Return the sum of -log p(`targets` [...] | `features`) where `mask` is True."""
        return super().loss(self._final(features), targets, mask)

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """Return the log-probability of each word id in `words`, given its row of `features`.

        It has gradients only if the network is tuned, or a model on top shifts its logits.
        """
        if self._is_stored:
            _, final, normaliser = features.detach().split(self._sizes, dim=-1)
            return (final * self.weight[words]).sum(1) + self.bias[words] - normaliser[:, 0]
        return super().target_log_probs(self._final(features), words)

    @torch.no_grad()
    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        """Return the log-probability of each word id in `words`, given its row of `features`.

        If `words` is None, the result is [row, vocabulary], for all words. It has no gradients.
        """
        if self._is_stored and words is not None:
            return self.target_log_probs(features, words)
        return super().log_probs(self._final(features), words)
