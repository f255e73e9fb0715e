"""EntityPointer: pointer.py, with an antecedent pointer that is trained on coreference.

A word that this pointer copies inherits the referent of the token that it was copied from. Any
other word gets its referent from one softmax over {none, new, known entities}, in which an entity
scores by the pointer's attention to its tokens and by how often and how lately it was mentioned.
Labels thus follow from the source of a word and never steer it. So p(words) has the same form as in
pointer.py, and no wrong decision can reach it. `word_loss` is that of the words with the decisions
summed out.

With pieces, a word's first piece settles its referent, and pointer.py predicts the later ones.

Shapes: B documents, N tokens of a window or hypotheses of a step, C referents, K referents that are
tried for each, L places of the history, W wanted words.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.models import pointer
from pipeline.models._copying import CopyScores, TextWithHistory, WantedWords, mix_in_copy, safe_log
from pipeline.models._entity_tokens import SALIENCE_FEATURES, EntityTokens
from pipeline.models.core.language_model import Decisions, TextState, WindowEnd, WindowScores
from pipeline.models.core.memory import Memory
from pipeline.models.core.values import GoldDecisions
from pipeline.models.core.window import Window
from pipeline.models.pointer import PointerForecast
from pipeline.tokens.encoding import NEW, NONE

# What is added to the attention on each entity, so that one beyond the span can return.
_LEAST_ATTENTION = 1e-4
# What is added to each known entity's score, so that together they start about level with none and
# new.
_KNOWN_START = -5
# A factor that damps the weights of the features, which multiply large logarithms.
_CONTROL_SCALE = 0.5


class ReferentProbabilities(NamedTuple):
    """Two distributions [B, N, C] over what the next word refers to, NONE included."""

    chosen: Tensor  # by the softmax over referents, used unless the antecedent pointer copies
    overall: Tensor  # with the word's source summed out


@dataclass(frozen=True)
class EntityScores(CopyScores):
    """A window's scores, with what is needed to condition its words on their referents."""

    memory: EntityTokens  # the memory at each token
    referents: ReferentProbabilities  # the prediction at each token


class Model(pointer.Model):
    """The pointer model, which also predicts each word's referent from the word's source."""

    title = "EntityPointer"
    has_entities = True
    baseline = "pointer"

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """Return the names of the settings that have no effect on a run with these `values`.

        For this model they always include "distance_buckets".
        """
        return super().unused_settings(values) | {"distance_buckets"}

    def _referents(self, forecast: PointerForecast, memory: EntityTokens) -> ReferentProbabilities:
        """Return two distributions over the next word's referent: none, new or a known entity.

        Each is [document, token or hypothesis, referent]. `chosen` is a softmax that scores
        entities by attention and by how often and how lately they were mentioned. `overall` also
        allows that the word is copied from an antecedent, and inherits its referent.
        """
        controls = forecast.referent_controls
        scalars = controls[..., :-SALIENCE_FEATURES]
        none_score, new_score, known_score, trust = scalars.split(1, dim=2)
        weights, strength = forecast.antecedents
        # The antecedent pointer's attention on each referent's tokens, [B, N, C].
        attended = memory.by_referent(weights)
        salience = memory.salience(controls.dtype) * controls[..., None, -SALIENCE_FEATURES:]
        scores = (1 + _CONTROL_SCALE * trust) * (attended + _LEAST_ATTENTION).log()
        scores = scores + _CONTROL_SCALE * salience.sum(3) + (strength + known_score + _KNOWN_START)
        slot = torch.arange(scores.shape[2], device=scores.device)
        scores = torch.where(slot == NONE, none_score, torch.where(slot == NEW, new_score, scores))
        chosen = scores.masked_fill(slot >= memory.known[..., None], -torch.inf).softmax(2)
        # The referent is inherited only if the word comes from the antecedent pointer.
        uncopied = mix_in_copy(chosen, attended, forecast.antecedent_log_odds)
        return ReferentProbabilities(chosen, mix_in_copy(uncopied, chosen, forecast.log_odds))

    def _given_referents(
        self,
        text: TextState,
        forecast: PointerForecast,
        memory: EntityTokens,
        referent_probs: ReferentProbabilities,
        referents: Tensor,
        words: Tensor | None,
    ) -> Tensor:
        """Return the next word's log-probability given each candidate referent, by Bayes' rule.

        `referents` is [document, N, candidate], for N tokens or hypotheses. The result has a
        further axis: of size 1 for `words` [document, N or 1], or over the vocabulary if `words` is
        None.
        """
        wanted = WantedWords(self, forecast, words)
        weights = forecast.antecedents.weights
        # `inherited` is the antecedent pointer's attention on places with this word and referent.
        if wanted.places is None:
            has_referent = memory.owners[:, :, None] == referents[..., None]  # [B, N, K, L]
            referent_weights = (weights[:, :, None] * has_referent).flatten(1, 2)
            inherited = wanted.copied(referent_weights).unflatten(1, referents.shape[1:])
        else:
            by_referent = memory.by_referent(weights * wanted.places)
            inherited = by_referent.gather(2, referents)[..., None]
        # p(word, referent) has two terms. If the word comes from the softmax or the copy pointer,
        # the referent is chosen apart from it. Otherwise both come from one place.
        from_softmax = (-forecast.antecedent_log_odds).sigmoid() * wanted.from_vocabulary
        from_copy = wanted.copied(forecast.weights)
        from_other_sources = mix_in_copy(from_softmax, from_copy, forecast.log_odds)
        chosen = referent_probs.chosen.gather(2, referents)[..., None]
        joint = chosen * from_other_sources[:, :, None]
        joint = joint + _inheritance_prob(forecast)[..., None] * inherited
        log_joint = safe_log(joint)
        log_referent = safe_log(referent_probs.overall.gather(2, referents))[..., None]
        given_referent = log_joint - log_referent
        if text.mid_word is None:
            return given_referent
        # Inside a word the referent is settled, and tells nothing about the next piece.
        regardless = safe_log(self.word_probs(forecast, wanted))[:, :, None]
        return regardless.where(text.mid_word[..., None, None], given_referent)

    # Whole windows

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> EntityScores:
        """Return the gold entity labels' losses in a stretch of text, and its word predictions.

        The latter are what `word_nll` needs: how likely each word is a copy and from where, and the
        entities' counts at each token. The result also has the state for the next `window`.
        """
        forecast, lanes = self.forecast(text), len(window.inputs)
        if memory is None:
            memory = EntityTokens.of(Memory.empty(self.none_and_new_vectors(lanes), 1), places=0)
        memory = cast(EntityTokens, memory).through(window, forecast.history.words.shape[1])
        referent_probs = self._referents(forecast, memory)
        # A decision falls at a word's first piece.
        decided = window.mask if text.mid_word is None else window.mask & ~text.mid_word
        gold = GoldDecisions.of(_as_decisions(referent_probs.overall), window.referent, decided)
        end = WindowEnd(text, memory.carried())
        return EntityScores(forecast.features, gold, end, forecast, memory, referent_probs)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return -log p(target | earlier tokens, gold entities) in nats, as [document, token]."""
        scores = cast(EntityScores, scores)
        log_probs = self._given_referents(
            scores.end.text,
            cast(PointerForecast, scores.forecast),
            scores.memory,
            scores.referents,
            window.referent[..., None],
            window.targets,
        )
        return -log_probs[..., 0, 0]

    # One step

    def start(self, lanes: int, hypotheses: int) -> tuple[TextState, Memory]:
        """Return the network's state and an empty entity memory before a document's first word.

        They cover a batch of `lanes` documents, each with a memory for each of its `hypotheses`
        (candidate labellings of the text).
        """
        text, empty = super().start(lanes, hypotheses)
        # The history has one place so far, which holds the start token.
        return text, EntityTokens.of(empty, places=1)

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        """Return the probabilities that the next token is in a mention, and of which entity.

        A token that continues a word is certain to have the same referent as the token before it.
        """
        referent_probs = self._referents(self.forecast(text), cast(EntityTokens, memory))
        predicted = _as_decisions(referent_probs.overall)
        if text.mid_word is None:
            return predicted
        return predicted.settled(text.mid_word, memory.current())

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Return the log-probability of the next token `words` [B] given each candidate referent.

        `referents` and the result are [document, hypothesis, candidate]. If `words` is None, a
        further axis covers the whole vocabulary.
        """
        forecast, memory = self.forecast(text), cast(EntityTokens, memory)
        referent_probs = self._referents(forecast, memory)
        targets = None if words is None else words[:, None]
        log_probs = self._given_referents(
            text, forecast, memory, referent_probs, referents, targets
        )
        return log_probs if words is None else log_probs[..., 0]

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        """Return `memory`, the entities' counts and recent tokens' labels, after one more token.

        That is the token that `text` has just read. `referent` [document, hypothesis] is its entity
        id, NEW or NONE in each candidate labelling of the text. `length` is ignored.
        """
        places = cast(TextWithHistory, text).history.words.shape[1]
        return cast(EntityTokens, memory).after_token(referent, places)


def _inheritance_prob(forecast: PointerForecast) -> Tensor:
    """Return the probability that the next word is copied from an antecedent.

    It is [document, token, 1]. Such a word inherits the referent of the token that it copies.
    """
    return (-forecast.log_odds).sigmoid() * forecast.antecedent_share


def _as_decisions(probs: Tensor) -> Decisions:
    """Return a distribution over referents as two decisions: mention or not, and then of whom.

    `probs` is [document, token or hypothesis, referent], with "no entity" first. The parts are log
    p(no mention), log p(mention), log p(referent | mention), and whether a mention is the likelier.
    """
    mentions = probs[..., NEW:]
    yes = mentions.sum(2)
    given_yes = (safe_log(mentions) - safe_log(yes)[..., None]).where(mentions > 0, -torch.inf)
    return Decisions(
        log_no=safe_log(probs[..., NONE]),
        log_yes=safe_log(yes),
        referent=functional.pad(given_yes, (1, 0), value=-torch.inf),
        says_yes=yes > 0.5,
    )
