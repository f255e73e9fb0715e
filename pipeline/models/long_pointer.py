"""`pointer.py` with a memory of all the document's words, however far beyond its span they lie.

The memory raises logits in the word softmax, so the state still chooses among what it holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.base.errors import UserError
from pipeline.config import ModelSettings
from pipeline.models import pointer
from pipeline.models._copying import Forecast, TextWithHistory
from pipeline.models._word_memory import CONTEXTS, WordMemory
from pipeline.models.core.softmax import WordSoftmax
from pipeline.models.core.values import TextState

_FORMS = 2  # a word's gain has a part that all words share, and a part of its own
_CONTROL_SCALE = 0.25  # damps the weights, which multiply large logarithms


@dataclass(frozen=True)
class LongText(TextWithHistory):
    word_memory: WordMemory

    def lanes(self, index: Tensor | slice) -> Self:
        return replace(super().lanes(index), word_memory=self.word_memory.lanes(index))

    def carried(self, starts_document: Tensor) -> Self:
        return replace(
            super().carried(starts_document), word_memory=self.word_memory.carried(starts_document)
        )


@dataclass(frozen=True)
class LongForecast(pointer.PointerForecast):
    text: LongText


class Model(pointer.Model):
    title = "Long pointer"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        if type(self.output) is not WordSoftmax:
            raise UserError(
                f"{settings.kind} adds to a plain word softmax, so it takes neither word_classes "
                "nor a pretrained backbone."
            )
        self.use_controls = nn.Linear(settings.hidden, 2 * _FORMS)
        self.follower_controls = nn.Linear(settings.hidden, 2 * CONTEXTS)
        self.own_form = nn.Parameter(torch.zeros(vocabulary_size))
        for controls in (self.use_controls, self.follower_controls):
            nn.init.zeros_(controls.weight)
            nn.init.ones_(controls.bias)

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        return super().unused_settings(values) | {"softmax_precision"}

    def _no_text(self, lanes: int) -> LongText:
        text = super()._no_text(lanes)
        return LongText(**vars(text), word_memory=WordMemory(text.history.words.int()))

    def read(self, text: TextState, words: Tensor) -> LongText:
        memory = cast(LongText, text).word_memory.extended(words)
        return LongText(**vars(super().read(text, words)), word_memory=memory)

    def forecast(self, text: TextState, hints: Sequence[pointer.Hint] = ()) -> LongForecast:
        return LongForecast(**vars(super().forecast(text, hints)), text=cast(LongText, text))

    def logits(self, text: LongText) -> Tensor:
        """[B, T, V]"""
        states, memory = text.states, text.word_memory
        forms = torch.stack([torch.ones_like(self.own_form), pointer.BIAS_SCALE * self.own_form])
        logits = functional.linear(states, self.output.weight, self.output.bias)
        logits = memory.raise_by_uses(logits, _CONTROL_SCALE * self.use_controls(states), forms)
        cells, counts = memory.followers(*logits.shape[1:])
        amounts = torch.cat([counts.clamp_max(1), counts.clamp_min(1).to(states.dtype).log()], 1)
        weights = _CONTROL_SCALE * self.follower_controls(states).flatten(0, 1)
        gains = (weights.index_select(0, cells // logits.shape[2]) * amounts).sum(1)
        return logits.flatten().index_add(0, cells, gains).view(logits.shape)

    def softmax_log_probs(self, forecast: Forecast, words: Tensor | None) -> Tensor:
        logits = self.logits(cast(LongForecast, forecast).text).flatten(0, 1)
        if words is None:
            return logits.log_softmax(1)
        return -functional.cross_entropy(logits, words.flatten(), reduction="none")
