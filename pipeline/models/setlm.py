"""SetLM: Kunz and Hardmeier (2019), section 2.

YangLM's memory and word layers, with one softmax over {none, new, known entities} in place
of its two decisions.
"""

from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.corpus.encoding import NEW, NONE
from pipeline.models.core.entity_model import EntityModel
from pipeline.models.core.language_model import Decisions
from pipeline.models.core.layers import DistanceFeature, MentionWordLayer, learned_vectors
from pipeline.models.core.memory import Memory


class Model(EntityModel):
    title = "SetLM"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.none_and_new = learned_vectors(2, settings.hidden)
        self.attention = nn.Linear(settings.hidden, settings.hidden, bias=False)
        self.distance = DistanceFeature(settings.distance_buckets)
        self.word_layer = MentionWordLayer(settings.hidden)

    def own_vectors(self, lanes: int) -> Tensor:
        return self.none_and_new.expand(lanes, -1, -1)

    def decide(self, states: Tensor, memory: Memory) -> Decisions:
        similarity = memory.similarity(self.attention(states))
        none = similarity[..., NONE]
        scores = memory.candidates(self.distance(similarity, memory), first=NEW)
        # The single softmax, split exactly into p(yes) and p(referent | yes).
        referent = scores.log_softmax(2)
        logit = scores[..., NEW] - referent[..., NEW] - none
        return Decisions(
            log_no=functional.logsigmoid(-logit),
            log_yes=functional.logsigmoid(logit),
            referent=referent,
            says_yes=scores.detach().amax(2) > none,
        )

    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        return self.word_layer(states, vectors, is_none)
