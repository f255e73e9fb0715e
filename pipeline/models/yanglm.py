"""YangLM: Yang et al. (2016), as in section 4.2.1 of Kunz's thesis (the paper's eq. 2-4).

At each word the model attends over the entities, and what it finds tells it whether a mention
comes. An entity's vector is the backbone's state at its latest token: see `StoredState`.

Shapes: B documents, N places in each, C referents (none, new, then the known entities), H the
size of a state. `states` is the thesis's h_{t-1}, and `memory` its set h^e.
"""

import torch
from torch import Tensor, nn

from pipeline.config import ModelSettings
from pipeline.models.core.entity_model import EntityModel, StoredState
from pipeline.models.core.layers import DistanceFeature, MentionWordLayer, learned_vectors
from pipeline.models.core.memory import Memory
from pipeline.models.core.values import Decisions


class Model(EntityModel):
    """YangLM, which attends over the entities and then decides whether a mention comes."""

    title = "YangLM"
    Options = StoredState

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)  # the backbone of eq. 4.7, and W_1
        size = settings.hidden
        self.new = learned_vectors(1, size)  # e_new
        self.attention = nn.Linear(size, size, bias=False)  # ATTN of eq. 4.8
        self.distance = DistanceFeature(settings.distance_buckets)  # off in the paper
        self.mention_from_state = nn.Linear(size, 1)  # W of eq. 4.10: its half for h
        self.mention_from_entities = nn.Linear(size, 1, bias=False)  # and its half for d
        self.word_layer = MentionWordLayer(size)  # W_2 of eq. 4.11

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return zeros for "no entity", and the learned embedding of "a new entity".

        They are [document, 2, hidden], for a batch of `lanes` documents. YangLM never reads the
        zeros.
        """
        return torch.cat([torch.zeros_like(self.new), self.new]).expand(lanes, -1, -1)

    def predict_referent(self, states: Tensor, memory: Memory) -> Decisions:
        """Return the probabilities that the next word is in a mention, and of which entity.

        These are the thesis's p(z) and p(v). `states` [document, N or 1, hidden] come before that
        word, for N tokens or hypotheses. The entity is a new one, or one of those in `memory`.
        """
        # Eq. 4.8: p(v) = ATTN(h^e, h), over the new entity and the known ones.
        scores = memory.attend(self.attention(states), self.distance)  # [B, N, C]
        p_v = scores.softmax(2)
        # Eq. 4.9: d = sum_v p(v) h^e_v. Eq. 4.10: p(z) = sigmoid(W [h, d]).
        from_d = memory.weighted_sum(p_v, through=self.mention_from_entities)  # [B, N]
        from_h = self.mention_from_state(states)[..., 0]  # [B, N]
        return Decisions.in_two_steps(from_h + from_d, scores)

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """Return the word softmax's input: a tanh layer over the state and the entity's vector.

        Where `is_none` marks a word outside mentions, it is just the state. It is [..., hidden].
        """
        # Eq. 4.11, if z = 1: p(x) = softmax(W_1 tanh(W_2 [h, h^e_v])).
        # Eq. 4.12, if z = 0: p(x) = softmax(W_1 h).
        return self.word_layer(states, vectors, is_none)  # [..., H]
