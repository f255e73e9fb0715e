"""`pointer.py`, handed the gold coreference of the past. It shows what there is to gain.

Gold labels leak the future: a closed mention says that it has ended and, where singletons are not
annotated, that its entity will return. So this oracle sees a mention only after one more token,
and an entity only after its second mention. Text without labels gives it nothing to see.
"""

from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.models import pointer
from pipeline.models._copying import CopyScores, TextWithHistory
from pipeline.models.core.language_model import TextState, WindowEnd
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import NONE

_FEATURES = 5
_WEIGHT_SCALE = 0.3


@dataclass(frozen=True)
class GoldPast:
    entity: Tensor  # [B, L] of each place in the history

    def lanes(self, index: Tensor | slice) -> Self:
        return type(self)(self.entity[index])


class Model(pointer.Model):
    title = "Oracle pointer"
    baseline = "pointer"
    is_oracle = True

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        # For each pointer, and for a mention's first token and its later ones.
        self.salience = nn.Linear(settings.hidden, 2 * 2 * _FEATURES)
        nn.init.zeros_(self.salience.weight)
        nn.init.zeros_(self.salience.bias)

    def _score_window(self, text: TextState, memory: Any, window: Window) -> CopyScores:
        before = (
            memory.entity * ~window.starts_document[:, None]
            if memory
            else window.input_entity[:, :0]
        )
        places = cast(TextWithHistory, text).history.words.shape[1]
        entity = torch.cat([before, window.input_entity], dim=1)[:, -places:]
        forecast = self.forecast(text, [self._hint(text.states, entity, window.referents)])
        end = WindowEnd(text, cast(Any, GoldPast(entity)))
        return CopyScores(forecast.features, None, end, forecast)

    def _hint(self, states: Tensor, entity: Tensor, referents: int) -> pointer.Hint:
        """A place in a mention scores by how often and how lately its entity was mentioned."""
        steps, place = states.shape[1], torch.arange(entity.shape[1], device=entity.device)
        previous = functional.pad(entity, (1, -1))
        ended = previous.where(previous != entity, NONE)  # whose mention is seen from here on
        is_own = ended[..., None] == torch.arange(referents, device=entity.device)  # [B, L, C]
        so_far = is_own.cumsum(1)
        count = so_far[:, -steps:] - so_far[:, (place[-steps:] - self.span()).clamp_min(0)]
        count[..., NONE] = 0
        seen_at = (is_own * place[:, None]).cummax(1).values[:, -steps:] * (count > 1)
        age, rank = place[-steps:, None] - seen_at, seen_at.argsort(2, True).argsort(2)
        amounts = torch.stack([count, age, rank], dim=3).to(states.dtype).log1p()
        features = torch.cat([amounts, torch.stack([rank == 0, count > 1], dim=3)], dim=3)
        weights = _WEIGHT_SCALE * self.salience(states).unflatten(2, (4, _FEATURES))
        scores = (weights @ features.mT).unflatten(2, (2, 2)).flatten(3)  # [B, T, pointer, 2 C]

        is_seen = place < seen_at.gather(2, entity[:, None].expand(-1, steps, -1))  # [B, T, L]
        column = (entity + referents * (previous == entity))[:, None].expand_as(is_seen)
        first, second = (each.gather(2, column) * is_seen for each in scores.unbind(2))
        return first, second
