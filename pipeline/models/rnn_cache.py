"""A plain model with a continuous cache (Grave et al. 2017).

An earlier word is copied in proportion to exp(sharpness * h . h'), where h' is the state that
came before it. The backbone is trained without the cache, whose sharpness and fixed share are then
set on the development split.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from pipeline.config import ModelSettings, Section
from pipeline.models._copying import CopyingModel, History
from pipeline.models.core.language_model import WindowScores
from pipeline.models.core.window import Window


class Model(CopyingModel):
    """A backbone and a softmax, mixed with a cache of the document's latest words."""

    title = "{backbone}-{hidden} with cache"
    gate_sees_strength = False

    class Options(Section):
        """The setting that only the cache has."""

        span: PositiveInt  # how many of the latest tokens the cache holds

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        # The cache stays shut until `calibrate` opens it.
        self.offset.fill_(-torch.inf)

    def span(self) -> int:
        """Return how many tokens the cache holds, which is 1 in training, where it is not used."""
        return 1 if self.training else self.settings.options["span"]

    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        """Return `before` unchanged: a token's attention key is the state that predicted it."""
        return before

    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """Return each state's dot product with each cached state, and a logit for using the cache.

        They are [document, token, position] and [document, token, 1]. The logit is 0, so that the
        calibrated `offset` alone sets the cache's share. After a start token it is -inf, since
        there is nothing to copy.
        """
        is_empty = history.empty[:, -states.shape[1] :, None]
        gate = states.new_zeros(()).where(~is_empty, -torch.inf)
        return history.scores(states), gate

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """Return the summed negative log-likelihood under the softmax alone, without the cache."""
        return self.output.loss(scores.features, window.targets, window.mask)
