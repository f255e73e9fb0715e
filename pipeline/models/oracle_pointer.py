"""pointer.py, handed the gold coreference of the past. It shows what there is to gain.

Gold labels leak the future: a closed mention says that it has ended and, where singletons are not
annotated, that its entity will return. So this oracle sees a mention only after one more token, and
an entity only after its second mention. Text without labels gives it nothing to see.

Shapes: B documents, T tokens of a window, L places of the history, C referents.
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

# How many features describe an entity. `Model._hint` lists them.
_FEATURES = 5
# A factor that damps the weights of those features.
_WEIGHT_SCALE = 0.3


@dataclass(frozen=True)
class GoldPast:
    """The gold labels of the history, which pass from window to window in place of a memory."""

    entity: Tensor  # [B, L] the entity of the token at each place of the history, or NONE

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the recent tokens' gold entity ids, for only the batch rows that `index` picks."""
        return type(self)(self.entity[index])


class Model(pointer.Model):
    """The pointer model, whose pointers also score a place by its gold entity."""

    title = "Oracle pointer"
    baseline = "pointer"
    is_oracle = True

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        # The features' weights for each pointer, and for a mention's first and later tokens.
        self.salience = nn.Linear(settings.hidden, 2 * 2 * _FEATURES)
        nn.init.zeros_(self.salience.weight)
        nn.init.zeros_(self.salience.bias)

    def _score_window(self, text: TextState, memory: Any, window: Window) -> CopyScores:
        """Return how likely each target is a copy, and from where, given past gold coreference.

        `memory` holds the earlier tokens' gold entities, or is None for the first window.
        """
        if memory is None:
            before = window.input_entity[:, :0]
        else:
            before = memory.entity * ~window.starts_document[:, None]
        places = cast(TextWithHistory, text).history.words.shape[1]
        entity = torch.cat([before, window.input_entity], dim=1)[:, -places:]
        forecast = self.forecast(text, [self._hint(text.states, entity, window.referents)])
        end = WindowEnd(text, cast(Any, GoldPast(entity)))
        return CopyScores(forecast.features, None, end, forecast)

    def _hint(self, states: Tensor, entity: Tensor, referents: int) -> pointer.Hint:
        """Return two bonuses for copying from each earlier position, by its gold entity.

        Each is [document, token, position]: one for the copy pointer, one for the antecedent
        pointer. A position in a mention scores by how often and how lately its `entity`
        [document, position] was mentioned. It gets 0 outside mentions, and until its mention has
        ended and its entity has had two. `referents` exceeds every entity's number.
        """
        steps = states.shape[1]
        place = torch.arange(entity.shape[1], device=entity.device)
        step_place = place[-steps:]  # [T] the place of the token just read

        # A mention is seen from the place after its last token, where it is known to have ended.
        previous = functional.pad(entity, (1, -1))
        ended = previous.where(previous != entity, NONE)
        has_ended = ended[..., None] == torch.arange(referents, device=entity.device)  # [B, L, C]

        # The features of each entity at each step, [B, T, C]: its mentions within the span, the
        # tokens since the latest, its rank by recency, whether it ranks first, and if it shows.
        ended_so_far = has_ended.cumsum(1)
        span_start = (step_place - self.span()).clamp_min(0)
        count = ended_so_far[:, -steps:] - ended_so_far[:, span_start]
        count[..., NONE] = 0
        # An entity shows only after its second mention. Until then, `seen_at` is 0.
        seen_at = (has_ended * place[:, None]).cummax(1).values[:, -steps:] * (count > 1)
        age = step_place[:, None] - seen_at
        rank = seen_at.argsort(2, descending=True).argsort(2)
        amounts = torch.stack([count, age, rank], dim=3).to(states.dtype).log1p()
        features = torch.cat([amounts, torch.stack([rank == 0, count > 1], dim=3)], dim=3)
        weights = _WEIGHT_SCALE * self.salience(states).unflatten(2, (4, _FEATURES))
        scores = (weights @ features.mT).unflatten(2, (2, 2)).flatten(3)  # [B, T, pointer, 2 C]

        # Each place takes its entity's score: one of the first C columns at a mention's first
        # token, and one of the other C at its later tokens.
        is_seen = place < seen_at.gather(2, entity[:, None].expand(-1, steps, -1))  # [B, T, L]
        column = (entity + referents * (previous == entity))[:, None].expand_as(is_seen)
        for_copy, for_antecedent = (
            pointer_scores.gather(2, column) * is_seen for pointer_scores in scores.unbind(2)
        )
        return for_copy, for_antecedent
