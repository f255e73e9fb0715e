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
    title = "{backbone}-{hidden} with cache"
    gate_sees_strength = False

    class Options(Section):
        span: PositiveInt

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.offset.fill_(-torch.inf)

    def span(self) -> int:
        return 1 if self.training else self.settings.options["span"]  # training has no use for it

    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        return before

    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        is_empty = history.empty[:, -states.shape[1] :, None]
        return history.scores(states), states.new_zeros(()).where(~is_empty, -torch.inf)

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        return self.output.loss(scores.features, window.targets, window.mask)
