"""YangLM: Yang et al. (2016), as in Kunz and Hardmeier's eq. 2-4.

An entity's vector is the LSTM's state just after its latest token. At every token the model
attends over the entities, and the result tells it whether a mention comes next.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.corpus.encoding import NEW
from pipeline.models.core.entity_model import EntityModel
from pipeline.models.core.language_model import Decisions
from pipeline.models.core.layers import DistanceFeature, MentionWordLayer, learned_vectors
from pipeline.models.core.memory import Memory


class Model(EntityModel):
    title = "YangLM"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size = settings.hidden
        self.new = learned_vectors(1, size)
        self.attention = nn.Linear(size, size, bias=False)
        self.distance = DistanceFeature(settings.distance_buckets)
        self.mention_from_state = nn.Linear(size, 1)
        self.mention_from_entities = nn.Linear(size, 1, bias=False)
        self.word_layer = MentionWordLayer(size)

    def own_vectors(self, lanes: int) -> Tensor:
        unused_none = torch.zeros_like(self.new)
        return torch.cat([unused_none, self.new]).expand(lanes, -1, -1)

    def decide(self, states: Tensor, memory: Memory) -> Decisions:
        similarity = memory.similarity(self.attention(states))  # eq. 2
        scores = memory.candidates(self.distance(similarity, memory), first=NEW)
        # Eq. 3-4 need only w.d, so the weighted sum is taken over scalars, not vectors.
        votes = memory.per_slot(self.mention_from_entities(memory.vectors).transpose(1, 2))
        logit = self.mention_from_state(states)[..., 0] + (scores.softmax(2) * votes).sum(2)
        return Decisions(
            log_no=functional.logsigmoid(-logit),
            log_yes=functional.logsigmoid(logit),
            referent=scores.log_softmax(2),
            says_yes=logit > 0,
        )

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        return self.word_layer(states, vectors, is_none)
