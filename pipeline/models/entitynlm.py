"""EntityNLM: Ji et al. (2017), as in section 4.2.2 of Kunz's thesis.

Outside a mention it decides whether one starts (R), of which entity (E) and how long (L), and
then nothing more until the mention ends. Every word sees the entity that was mentioned last.

Shapes: B documents, N places in each, C referents (none, new, then the known entities), H the
size of a state, L the longest mention. `states` is the thesis's h_{t-1}, and `memory` its set E_t.
"""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings, Section
from pipeline.models.core.entity_model import EntityModel
from pipeline.models.core.layers import (
    DistanceFeature,
    GatedUpdate,
    LatestState,
    RawDistance,
    learned_vectors,
)
from pipeline.models.core.memory import Memory
from pipeline.models.core.values import Decisions
from pipeline.tokens.encoding import NONE


class Model(EntityModel):
    """EntityNLM, which decides a mention's entity and length at its start."""

    title = "EntityNLM"
    has_lengths = True

    class Options(Section):
        """The settings that only EntityNLM has."""

        new_entity_noise: NonNegativeFloat  # sigma of eq. 4.16a
        entity_weight_std: PositiveFloat  # the spread of the initial weights W_e of eq. 4.19
        # The next three are true in the thesis. False takes that part of the model out.
        predict_length: bool  # whether a mention's length is decided at its start (eq. 4.18)
        gated_update: bool  # whether an entity's vector keeps part of its old value (eq. 4.15)
        entity_outside_mentions: bool  # whether all other words see the entity mentioned last
        # Whether it is also trained and scored on the entity at a mention's later words, as in the
        # authors' code. The thesis chooses once.
        choose_at_every_word: bool = False
        # Whether the distance feature is one weight on the raw distance, as in the authors' code.
        # That takes the place of `distance_buckets`.
        raw_distance: bool = False

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)  # the backbone of eq. 4.13, and the softmax
        size, self.options = settings.hidden, self.Options(**settings.options)
        self.r = learned_vectors(2, size)  # r_0 and r_1 of eq. 4.14
        self.default_entity = learned_vectors(1, size)  # e_curr before any mention
        self.default_entity.requires_grad_(self.options.entity_outside_mentions)
        self.mention_query = nn.Linear(size, size, bias=False)  # W_r of eq. 4.14
        self.entity_query = nn.Linear(size, size, bias=False)  # W_ent of eq. 4.17
        # w_dist . f(e) of eq. 4.17
        is_raw = self.options.raw_distance
        self.distance = RawDistance() if is_raw else DistanceFeature(settings.distance_buckets)
        self.has_lengths = self.options.predict_length
        self.repeats_choice = self.options.choose_at_every_word
        if self.has_lengths:  # W_len of eq. 4.18: its half for h, and its half for e
            self.length_from_state = nn.Linear(size, settings.max_mention_length)
            self.length_from_entity = nn.Linear(size, settings.max_mention_length, bias=False)
        # Eq. 4.15, after each token of a mention:
        # delta = sigmoid(h W_delta e), and e <- normalise(delta e + (1 - delta) h).
        self.update = GatedUpdate(size) if self.options.gated_update else LatestState()
        self.entity_to_word = nn.Linear(size, size, bias=False)  # W_e of eq. 4.19
        # Entity vectors have unit length. With PyTorch's small initial weights they hardly reach
        # the words, and the gate learns to stay shut before the memory is of any use.
        nn.init.normal_(self.entity_to_word.weight, std=self.options.entity_weight_std)

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return the entity embedding that words see before any mention, and that of a new entity.

        They are [document, 2, hidden], for a batch of `lanes` documents. The new entity's vector
        has unit length, and is noisy in training only.
        """
        # Eq. 4.16: a new entity is normalise(u), with u ~ N(r_1, sigma^2 I) drawn once a window.
        u = self.r[1:].expand(lanes, -1, -1)  # [B, 1, H]
        if self.training:
            u = u + self.options.new_entity_noise * torch.randn_like(u)
        default = self.default_entity.expand(lanes, -1, -1)
        return torch.cat([default, functional.normalize(u, dim=2)], dim=1)  # [B, 2, H]

    def predict_referent(self, states: Tensor, memory: Memory) -> Decisions:
        """Return the probabilities that a mention starts at the next word, and of which entity.

        These are the thesis's p(R) and p(E). `states` [document, N or 1, hidden] come before that
        word, for N tokens or hypotheses. The entity is a new one, or one of those in `memory`.
        """
        # Eq. 4.14: p(R = r) = softmax(h W_r r). Of its two scores, only the difference matters.
        logit = states @ self.mention_query(self.r[1] - self.r[0])  # [B, N or 1]
        # Eq. 4.17: p(E = e | R = 1) = softmax(h W_ent e + w_dist . f(e)).
        scores = memory.attend(self.entity_query(states), self.distance)  # [B, N, C]
        return Decisions.in_two_steps(logit.expand(scores.shape[:2]), scores)

    def predict_length(self, states: Tensor, memory: Memory, referent: Tensor) -> Tensor:
        """Return log-probabilities of the length of a new mention of the entity id `referent`.

        They are [document, token or hypothesis, length], where entry k is for k + 1 words. With the
        option `predict_length` off, there is one entry, and it is certain.
        """
        if not self.has_lengths:
            return super().predict_length(states, memory, referent)
        # Eq. 4.18: p(L = l) = softmax(W_len [h, e]).
        from_entity = self.length_from_entity(memory.vector_of(referent))  # [B, N, L]
        return (self.length_from_state(states) + from_entity).log_softmax(2)

    def focus(self, memory: Memory, referents: Tensor) -> Tensor:
        """Return the entity whose vector helps predict the word, for each of `referents`.

        It is the referent itself, or outside mentions the entity mentioned last (the thesis's
        e_curr). With the option `entity_outside_mentions` off, `referents` are returned unchanged.
        """
        if not self.options.entity_outside_mentions:
            return referents
        return torch.where(referents == NONE, memory.last[..., None], referents)

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """Return the word softmax's input [..., H]: `states` plus a linear map of `vectors`.

        `vectors` are those of the current entity, so this is the thesis's h + W_e e_curr.
        """
        if not self.options.entity_outside_mentions:
            vectors = vectors * ~is_none[..., None]
        # Eq. 4.19: p(X = x) = softmax(W (h + W_e e_curr)).
        return states + self.entity_to_word(vectors)  # [..., H]

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """Return the names of the settings that have no effect on a run with these `values`.

        For example, "length_weight" is among them if `predict_length` is off.
        """
        unused = super().unused_settings(values)
        if not values["predict_length"]:
            unused.add("length_weight")
        if values.get("raw_distance"):
            unused.add("distance_buckets")
        return unused
