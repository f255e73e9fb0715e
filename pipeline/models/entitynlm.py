"""EntityNLM: Ji et al. (2017), as in eq. 4.14-4.19 of Kunz's thesis.

Outside a mention it decides whether one starts (R), of which entity (E) and how long (L), and
then nothing more until the mention ends. Every word sees the entity that was mentioned last.
"""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings, Section
from pipeline.corpus.encoding import NEW, NONE
from pipeline.models.core.entity_model import EntityModel
from pipeline.models.core.language_model import Decisions
from pipeline.models.core.layers import DistanceFeature, GatedUpdate, LatestState, learned_vectors
from pipeline.models.core.memory import Memory


class Model(EntityModel):
    title = "EntityNLM"
    has_lengths = True

    class Options(Section):
        new_entity_noise: NonNegativeFloat
        entity_weight_std: PositiveFloat
        predict_length: bool
        gated_update: bool
        entity_outside_mentions: bool

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        return set() if values["predict_length"] else {"length_weight"}

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size, self.options = settings.hidden, self.Options(**settings.options)
        self.r = learned_vectors(2, size)
        self.default_entity = learned_vectors(1, size)  # what words see before any mention
        self.default_entity.requires_grad_(self.options.entity_outside_mentions)
        self.mention_query = nn.Linear(size, size, bias=False)
        self.entity_query = nn.Linear(size, size, bias=False)
        self.distance = DistanceFeature(settings.distance_buckets)
        self.has_lengths = self.options.predict_length
        if self.has_lengths:
            self.length_from_state = nn.Linear(size, settings.max_mention_length)
            self.length_from_entity = nn.Linear(size, settings.max_mention_length, bias=False)
        self.update = GatedUpdate(size) if self.options.gated_update else LatestState()
        self.entity_to_word = nn.Linear(size, size, bias=False)
        # Entity vectors have unit length. With PyTorch's small initial weights they hardly reach
        # the words, and the gate learns to stay shut before the memory is of any use.
        nn.init.normal_(self.entity_to_word.weight, std=self.options.entity_weight_std)

    def own_vectors(self, lanes: int) -> Tensor:
        new = self.r[1:].expand(lanes, -1, -1)  # eq. 4.16, with one draw per lane and window
        if self.training:
            new = new + self.options.new_entity_noise * torch.randn_like(new)
        default = self.default_entity.expand(lanes, -1, -1)
        return torch.cat([default, functional.normalize(new, dim=2)], dim=1)

    def decide(self, states: Tensor, memory: Memory) -> Decisions:
        # Eq. 4.14 is a softmax over two scores, so only their difference matters.
        logit = (states @ self.mention_query(self.r[1] - self.r[0])).expand(memory.known.shape)
        scores = self.distance(memory.similarity(self.entity_query(states)), memory)  # eq. 4.17
        return Decisions(
            log_no=functional.logsigmoid(-logit),
            log_yes=functional.logsigmoid(logit),
            referent=memory.candidates(scores, first=NEW).log_softmax(2),
            says_yes=logit > 0,
        )

    def decide_length(self, states: Tensor, memory: Memory, referent: Tensor) -> Tensor:
        if not self.has_lengths:
            return super().decide_length(states, memory, referent)
        from_entity = self.length_from_entity(memory.vector_of(referent))
        return (self.length_from_state(states) + from_entity).log_softmax(2)  # eq. 4.18

    def focus(self, memory: Memory, referents: Tensor) -> Tensor:
        if not self.options.entity_outside_mentions:
            return referents
        return torch.where(referents == NONE, memory.last[..., None], referents)

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        if not self.options.entity_outside_mentions:
            vectors = vectors * ~is_none[..., None]
        return states + self.entity_to_word(vectors)  # eq. 4.19

    def written_in_window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        return self.update.window(states, before, entity)

    def written_in_step(
        self, states: Tensor, memory: Memory, referent: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.update.step(states, memory, referent)
