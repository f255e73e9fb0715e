"""A model with two trained pointers into the document: EntityPointer without coreference.

The next word is copied by the first pointer, else by the second, else it comes from the softmax.
The first looks for earlier words in a like context, as in Merity et al. (2017). The second is
the one that `entity_pointer.py` teaches to find antecedents. Here only the words train it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings, Section
from pipeline.models._copying import (
    Attention,
    CopyingModel,
    History,
    TextWithHistory,
    WantedWords,
    WordForecast,
    mixed,
)
from pipeline.models._entity_tokens import SALIENCE_FEATURES
from pipeline.models.core.language_model import TextState
from pipeline.models.core.pretrained_softmax import PretrainedSoftmax

# MERGED: What a pretrained backbone adds to a pointer's scores.
# MERGED: The backbone already copies well, so a pointer mostly has to raise or lower what it expects.
_LONGEST_MATCH = 4  # tokens
_LEAST_LOG_PROB = -20
# The cues' first weights favour rare words, as a cache does. A pointer that starts with no gain,
# or with its gate shut, shuts it for good before it has learned anything.
_TRUST, _MATCH, _COUNT = 0.7, 0.5, -1
_OPENING = 3


class BackboneCues(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(size, 4)
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, states: Tensor, history: History, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """[B, T, L] for each pointer. `log_probs` is the backbone's, of the word at each place."""
        trust, antecedent_trust, match, count = self.weights(states).split(1, 2)
        log_probs, steps = log_probs.clamp_min(_LEAST_LOG_PROB), states.shape[1]
        first = (_TRUST + trust) * log_probs + (_MATCH + match) * _matched(history, steps)
        first = first + (_COUNT + count) * _uses(history, steps).to(states.dtype).log()
        return first + _OPENING, (_TRUST + antecedent_trust) * log_probs + _OPENING


def _matched(history: History, steps: int) -> Tensor:
    """[B, T, L]: how many more tokens than one are the same before a place as before the next."""
    words = history.words.masked_fill(history.empty, -1)
    earlier, places = functional.pad(words, (_LONGEST_MATCH, 0), value=-1), words.shape[1]
    latest = earlier[:, 1 - steps - _LONGEST_MATCH :]
    same = latest.where(latest >= 0, -2)[..., None] == earlier[:, None]
    *further, run = (same[:, n : n + steps, n : n + places] for n in range(_LONGEST_MATCH))
    run = run & (history.distance(steps) <= history.span - _LONGEST_MATCH)
    total = torch.zeros_like(run, dtype=torch.int8)
    for step in reversed(further):
        run = run & step
        total += run
    return total


def _uses(history: History, steps: int) -> Tensor:
    """[B, T, L]: at how many of the places in sight the word at each place stands; at least 1."""
    distance, words = history.distance(steps), history.words.contiguous()
    in_sight = ((distance >= 1) & (distance <= history.span) & ~history.empty[:, None]).float()
    group = torch.searchsorted(words.sort(1).values, words)[:, None].expand_as(in_sight)
    return torch.zeros_like(in_sight).scatter_add_(2, group, in_sight).gather(2, group).clamp_min(1)


_QUERY_SCALE, _PRETRAINED_QUERY_SCALE = 0.25, 0.1
BIAS_SCALE = 5  # a lone number under Adam and weight decay would move too little without it
_GATE_START = -7  # about minus the log of the number of places, so that no source starts out shut
_NEAR_BUCKETS = 7
_REFERENT_CONTROLS = 4 + SALIENCE_FEATURES

Hint = tuple[Tensor, Tensor]  # [B, T, L] to add to the scores of each pointer


class DistanceBias(nn.Module):
    """A score per log2 bucket of short distances, and a power law that reaches past training's."""

    def __init__(self) -> None:
        super().__init__()
        self.buckets = nn.Parameter(torch.zeros(_NEAR_BUCKETS))
        self.slope = nn.Parameter(torch.tensor(0.1))

    def forward(self, distance: Tensor) -> Tensor:
        distance = distance.clamp_min(1).to(self.slope.dtype)
        bucket = torch.frexp(distance).exponent.clamp_max(_NEAR_BUCKETS).long() - 1
        near = self.buckets.index_select(0, bucket.flatten()).view(bucket.shape)
        return BIAS_SCALE * (near - self.slope * (distance / 2 ** (_NEAR_BUCKETS - 1)).log())


@dataclass(frozen=True)
class PointerForecast(WordForecast):
    antecedents: Attention  # the second pointer
    antecedent_log_odds: Tensor  # [B, T, 1] that it copies, if the first does not
    referent_controls: Tensor  # [B, T, R] for EntityPointer's decisions; no word depends on them

    @property
    def antecedent_share(self) -> Tensor:
        return self.antecedent_log_odds.sigmoid()


class Model(CopyingModel):
    title = "Pointer"
    is_entity_twin = True
    gate_sees_strength = True

    class Options(Section):
        span: PositiveInt
        training_span: PositiveInt

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size = settings.hidden
        self.copy_query, self.antecedent_query = (
            nn.Linear(size, 2 * size),
            nn.Linear(size, 2 * size),
        )
        self.copy_distance, self.antecedent_distance = DistanceBias(), DistanceBias()
        self.burstiness = nn.Parameter(torch.zeros(vocabulary_size))
        self.copy_controls = nn.Linear(size, 2)
        self.antecedent_controls = nn.Linear(size, 1 + _REFERENT_CONTROLS)
        self._query_scale = _QUERY_SCALE
        if isinstance(self.output, PretrainedSoftmax):
            self.cues, self._query_scale = BackboneCues(size), _PRETRAINED_QUERY_SCALE
            self._start_as_a_cache()

    def _start_as_a_cache(self) -> None:
        """Random scores would drown the cues. The first pointer starts by matching states."""
        layers = self.antecedent_query, self.copy_controls, self.antecedent_controls
        for weights in (self.copy_query.bias, *nn.ModuleList(layers).parameters()):
            nn.init.zeros_(weights)
        nn.init.eye_(self.copy_query.weight)

    def span(self) -> int:
        return self.settings.options["training_span" if self.training else "span"]

    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        """The first pointer reads the first two parts, and the second the last two."""
        return torch.cat([before, self.backbone.embedding(words), after], dim=2)

    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        steps, words = states.shape[1], history.words
        gate, repeat = self.copy_controls(states).split(1, dim=2)
        burstiness = BIAS_SCALE * self.burstiness.index_select(0, words.flatten())
        follows_same_word = functional.pad(history.holds(words[:, -steps:]), (1, -1))
        scores = history.scores(self._query_scale * self.copy_query(states))
        scores += self.copy_distance(history.distance(steps))
        scores += burstiness.view(len(words), 1, -1)
        return scores.addcmul_(follows_same_word.to(scores.dtype), repeat + 1), gate + _GATE_START

    def antecedent_scores(self, states: Tensor, history: History) -> Tensor:
        scores = history.scores(self._query_scale * self.antecedent_query(states), states.shape[2])
        return scores.add_(self.antecedent_distance(history.distance(states.shape[1])))

    def forecast(self, text: TextState, hints: Sequence[Hint] = ()) -> PointerForecast:
        states, history = text.states, cast(TextWithHistory, text).history
        if isinstance(self.output, PretrainedSoftmax):
            expected = self.output.backbone_log_probs(text.for_output(states), history.words)
            hints = [*hints, self.cues(states, history, expected)]
        copy_scores, copy_gate = self.copy_scores(states, history)
        scores = self.antecedent_scores(states, history)
        for to_first, to_second in hints:
            copy_scores += to_first
            scores += to_second
        first = self.forecast_from(text, copy_scores, copy_gate)
        antecedents = Attention.of(scores)
        gate, for_referents = self.antecedent_controls(states).tensor_split([1], dim=2)
        return PointerForecast(
            **vars(first),
            antecedents=antecedents,
            antecedent_log_odds=gate + antecedents.strength + _GATE_START,
            referent_controls=for_referents,
        )

    def uncopied(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        own = cast(PointerForecast, forecast)
        copied = wanted.copied(own.antecedents.weights)
        return mixed(wanted.from_vocabulary, copied, own.antecedent_log_odds)
