"""EntityPointer: `pointer.py`, with a second pointer that coreference teaches to find antecedents.

A word that this pointer copies refers to what its source referred to. Any other word gets its
referent from one softmax over {none, new, known entities}, in which an entity scores by the
pointer's attention to its tokens and by how often and how lately it was mentioned. Labels thus
follow from the source of a word and never steer it, so p(words) has the form of `pointer.py`'s,
and no wrong decision can reach it. `word_loss` is that of the words with the decisions summed out.

With pieces, a word's first piece settles its referent, and the later ones are the twin's.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.models import pointer
from pipeline.models._copying import CopyScores, TextWithHistory, WantedWords, mixed, safe_log
from pipeline.models._entity_tokens import SALIENCE_FEATURES, EntityTokens
from pipeline.models.core.language_model import Decisions, TextState, WindowEnd, WindowScores
from pipeline.models.core.memory import Memory
from pipeline.models.core.values import GoldDecisions
from pipeline.models.core.window import Window
from pipeline.models.pointer import PointerForecast
from pipeline.tokens.encoding import NEW, NONE

_LEAST_ATTENTION = 1e-4  # so that an entity beyond the span can return
_KNOWN_START = -5  # so that the known entities together start about level with none and new
_CONTROL_SCALE = 0.5  # damps the weights of the features, which multiply large logarithms


class ReferentProbabilities(NamedTuple):
    """Probabilities over referents, [B, N, C]."""

    chosen: Tensor  # given that the second pointer does not copy
    overall: Tensor


@dataclass(frozen=True)
class EntityScores(CopyScores):
    memory: EntityTokens
    referents: ReferentProbabilities


class Model(pointer.Model):
    title = "EntityPointer"
    has_entities = True
    baseline = "pointer"

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        return super().unused_settings(values) | {"distance_buckets"}

    def _referents(self, forecast: PointerForecast, memory: EntityTokens) -> ReferentProbabilities:
        controls = forecast.referent_controls
        none, new, known, trust = controls[..., :-SALIENCE_FEATURES].split(1, dim=2)
        weights, strength = forecast.antecedents
        attended = memory.by_referent(weights)
        salience = memory.salience(controls.dtype) * controls[..., None, -SALIENCE_FEATURES:]
        scores = (1 + _CONTROL_SCALE * trust) * (attended + _LEAST_ATTENTION).log()
        scores = scores + _CONTROL_SCALE * salience.sum(3) + (strength + known + _KNOWN_START)
        slot = torch.arange(scores.shape[2], device=scores.device)
        scores = torch.where(slot == NONE, none, torch.where(slot == NEW, new, scores))
        chosen = scores.masked_fill(slot >= memory.known[..., None], -torch.inf).softmax(2)
        uncopied = mixed(chosen, attended, forecast.antecedent_log_odds)
        return ReferentProbabilities(chosen, mixed(uncopied, chosen, forecast.log_odds))

    def _given_referents(
        self,
        text: TextState,
        forecast: PointerForecast,
        memory: EntityTokens,
        found: ReferentProbabilities,
        referents: Tensor,
        words: Tensor | None,
    ) -> Tensor:
        """[B, N, K, W]: log p(word | `referents` [B, N, K]), by Bayes' rule."""
        wanted, weights = WantedWords(self, forecast, words), forecast.antecedents.weights
        if wanted.places is None:
            own = weights[:, :, None] * (memory.owners[:, :, None] == referents[..., None])
            inherited = wanted.copied(own.flatten(1, 2)).unflatten(1, referents.shape[1:])
        else:
            by_referent = memory.by_referent(weights * wanted.places)
            inherited = by_referent.gather(2, referents)[..., None]
        softmax = (-forecast.antecedent_log_odds).sigmoid() * wanted.from_vocabulary
        others = mixed(softmax, wanted.copied(forecast.weights), forecast.log_odds)
        joint = found.chosen.gather(2, referents)[..., None] * others[:, :, None]
        joint = joint + _inherited(forecast)[..., None] * inherited
        given = safe_log(joint) - safe_log(found.overall.gather(2, referents))[..., None]
        if text.mid_word is None:
            return given
        regardless = safe_log(self.word_probs(forecast, wanted))[:, :, None]
        return regardless.where(text.mid_word[..., None, None], given)

    # Whole windows

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> EntityScores:
        forecast, lanes = self.forecast(text), len(window.inputs)
        memory = memory or EntityTokens.of(Memory.empty(self.none_and_new_vectors(lanes), 1), 0)
        memory = cast(EntityTokens, memory).through(window, forecast.history.words.shape[1])
        found = self._referents(forecast, memory)
        decided = window.mask if text.mid_word is None else window.mask & ~text.mid_word
        gold = GoldDecisions.of(_as_decisions(found.overall), window.referent, decided)
        end = WindowEnd(text, memory.carried())
        return EntityScores(forecast.features, gold, end, forecast, memory, found)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        own, gold = cast(EntityScores, scores), window.referent[..., None]
        seen = own.end.text, cast(PointerForecast, own.forecast), own.memory, own.referents
        return -self._given_referents(*seen, gold, window.targets)[..., 0, 0]

    # One step

    def start(self, lanes: int, hypotheses: int) -> tuple[TextState, Memory]:
        text, empty = super().start(lanes, hypotheses)
        return text, EntityTokens.of(empty, places=1)

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        found = self._referents(self.forecast(text), cast(EntityTokens, memory))
        free = _as_decisions(found.overall)
        return free if text.mid_word is None else free.settled(text.mid_word, memory.current())

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        forecast, owners = self.forecast(text), cast(EntityTokens, memory)
        seen = text, forecast, owners, self._referents(forecast, owners)
        if words is None:
            return self._given_referents(*seen, referents, None)
        return self._given_referents(*seen, referents, words[:, None])[..., 0]

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        places = cast(TextWithHistory, text).history.words.shape[1]
        return cast(EntityTokens, memory).after_token(referent, places)


def _inherited(forecast: PointerForecast) -> Tensor:
    """[B, T, 1]: the probability that the word and its referent come from the second pointer."""
    return (-forecast.log_odds).sigmoid() * forecast.antecedent_share


def _as_decisions(probs: Tensor) -> Decisions:
    mentions = probs[..., NEW:]
    yes = mentions.sum(2)
    given_yes = (safe_log(mentions) - safe_log(yes)[..., None]).where(mentions > 0, -torch.inf)
    return Decisions(
        log_no=safe_log(probs[..., NONE]),
        log_yes=safe_log(yes),
        referent=functional.pad(given_yes, (1, 0), value=-torch.inf),
        says_yes=yes > 0.5,
    )
