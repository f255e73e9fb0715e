"""SetLM: Kunz and Hardmeier (2019), section 2.

It is YangLM with "no entity" as one more member of the set of entities, so that one softmax takes
the place of two decisions. An entity's vector is the backbone's state at its latest token, as
in YangLM.

Shapes: B documents, N places in each, C referents (none, new, then the known entities), H the
size of a state. `states` is the paper's h_{t-1}, and `memory` its set E.
"""

from torch import Tensor, nn

from pipeline.config import ModelSettings
from pipeline.models.core.entity_model import EntityModel, StoredState
from pipeline.models.core.layers import DistanceFeature, MentionWordLayer, learned_vectors
from pipeline.models.core.memory import Memory
from pipeline.models.core.values import Decisions


class Model(EntityModel):
    """SetLM, which chooses among no entity, a new one and the known ones in one softmax."""

    title = "SetLM"
    Options = StoredState

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)  # the backbone of eq. 1, and W_1
        size = settings.hidden
        self.none_and_new = learned_vectors(2, size)  # e_noentity and e_new
        self.attention = nn.Linear(size, size, bias=False)  # ATTN of eq. 2
        self.distance = DistanceFeature(settings.distance_buckets)  # off in the paper
        self.word_layer = MentionWordLayer(size)  # W_2 of the thesis's eq. 4.11

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return the learned embeddings of "no entity" and "a new entity".

        They are [document, 2, hidden], for a batch of `lanes` documents.
        """
        return self.none_and_new.expand(lanes, -1, -1)  # [B, 2, H]

    def predict_referent(self, states: Tensor, memory: Memory) -> Decisions:
        """Return the probabilities that the next word is in a mention, and of which entity.

        One softmax covers no entity, a new one and those in `memory`. `states`
        [document, N or 1, hidden] come before that word, for N tokens or hypotheses.
        """
        # Eq. 2: p(v) = ATTN(E, h), over no entity, the new one and the known ones.
        scores = memory.attend(self.attention(states), self.distance, with_none=True)  # [B, N, C]
        return Decisions.in_one_softmax(scores)

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """Return the word softmax's input: a tanh layer over the state and the entity's vector.

        Where `is_none` marks a word outside mentions, it is just the state. It is [..., hidden].
        """
        # Thesis eq. 4.11, for an entity: p(x) = softmax(W_1 tanh(W_2 [h, e_v])).
        # Thesis eq. 4.12, for none: p(x) = softmax(W_1 h).
        return self.word_layer(states, vectors, is_none)  # [..., H]
