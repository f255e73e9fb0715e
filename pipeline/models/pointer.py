"""A model with two trained pointers into the document: EntityPointer without coreference.

A pointer attends over the places of the history (see _copying.py), and copies the word at one. The
next word comes from the copy pointer, else from the antecedent pointer, else from the softmax. The
copy pointer looks for earlier words in a like context, as in Merity et al. (2017). The antecedent
pointer is the one that entity_pointer.py teaches to find antecedents. Here only the words train it.

On a pretrained backbone, the pointers also get cues: scores made from what that network expects.

Shapes: B documents, T tokens just read, L places of the history, H the size of a state, W wanted
words.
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
    mix_in_copy,
)
from pipeline.models._entity_tokens import SALIENCE_FEATURES
from pipeline.models.core.language_model import TextState
from pipeline.models.core.pretrained_softmax import PretrainedSoftmax

# Factors that damp the queries, for a backbone that is trained here and for a pretrained one.
_QUERY_SCALE, _PRETRAINED_QUERY_SCALE = 0.25, 0.1
# A factor on the learned biases. Without it, a lone number would move too little under Adam and
# weight decay.
BIAS_SCALE = 5
# What is added to each gate. It is about minus the log of the number of places, so that no source
# of words starts out shut.
_GATE_START = -7
# How many log2 buckets of distance have a score of their own. The last is open-ended.
_NEAR_BUCKETS = 7
# How many numbers EntityPointer reads from the state: scores for none, new and the known entities,
# a weight for the attention, and a weight for each feature of salience.
_REFERENT_CONTROLS = 4 + SALIENCE_FEATURES

# The longest run of matching tokens that the cues count.
_LONGEST_MATCH = 4
# The floor on a pretrained backbone's log-probabilities, as the cues see them.
_LEAST_LOG_PROB = -20
# The first weights of the three cues, and a term that opens the gates. They favour rare words, as a
# cache does. A pointer that starts with no gain, or with its gate shut, shuts it for good before it
# has learned anything.
_TRUST_START, _MATCH_START, _COUNT_START = 0.7, 0.5, -1
_GATE_OPENING = 3

# Two tensors [B, T, L], to add to the scores of the copy pointer and of the antecedent pointer.
Hint = tuple[Tensor, Tensor]


class BackboneCues(nn.Module):
    """The scores that a pretrained backbone adds to both pointers.

    The backbone already copies well, so a pointer mostly has to raise or lower what it expects.
    There are three cues for a place: the backbone's log-probability of its word, how far its
    context matches the present one, and how often its word occurs. The state sets their weights.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(size, 4)
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, states: Tensor, history: History, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return two bonuses for copying from each earlier position, on a pretrained backbone.

        Each is [document, token, position], like `log_probs`, the backbone's log-probability of the
        word at each position. The second, for the antecedent pointer, weighs only that. The first,
        for the copy pointer, also weighs how far the contexts match and how often the word occurs.
        """
        trust, antecedent_trust, match, count = self.weights(states).split(1, 2)
        log_probs, steps = log_probs.clamp_min(_LEAST_LOG_PROB), states.shape[1]
        for_copy = (_TRUST_START + trust) * log_probs
        for_copy = for_copy + (_MATCH_START + match) * _further_matches(history, steps)
        log_uses = _uses_in_sight(history, steps).to(states.dtype).log()
        for_copy = for_copy + (_COUNT_START + count) * log_uses + _GATE_OPENING
        for_antecedent = (_TRUST_START + antecedent_trust) * log_probs + _GATE_OPENING
        return for_copy, for_antecedent


def _further_matches(history: History, steps: int) -> Tensor:
    """Return how far the tokens before each earlier position match the latest tokens.

    The result is [document, step, position], for the last `steps` tokens. It is the length of the
    match minus one, from 0 to `_LONGEST_MATCH` - 1, and 0 without a match. So after "a b c", the
    position of "x" in an earlier "a b c x" gets 2. The first matching token is left out, since
    `Model.copy_scores` already rewards it.
    """
    places = history.words.shape[1]
    words = history.words.masked_fill(history.empty, -1)
    earlier = functional.pad(words, (_LONGEST_MATCH, 0), value=-1)
    latest = earlier[:, 1 - steps - _LONGEST_MATCH :]
    # An empty place is -2 on one side and -1 on the other, so that two of them do not match.
    is_same = latest.where(latest >= 0, -2)[..., None] == earlier[:, None]
    # Each slice compares the tokens at one distance back. The nearest comes last.
    *further_back, still_matches = (
        is_same[:, shift : shift + steps, shift : shift + places] for shift in range(_LONGEST_MATCH)
    )
    # A match counts only where all the tokens that it could take in lie within the span.
    still_matches = still_matches & (history.distance(steps) <= history.span - _LONGEST_MATCH)
    total = torch.zeros_like(still_matches, dtype=torch.int8)
    for matches_here in reversed(further_back):
        still_matches = still_matches & matches_here
        total += still_matches
    return total


def _uses_in_sight(history: History, steps: int) -> Tensor:
    """Return how often each earlier position's word occurs among the tokens that can be copied.

    The result is [document, step, position], for the last `steps` tokens, and is at least 1.
    """
    distance, words = history.distance(steps), history.words.contiguous()
    in_sight = ((distance >= 1) & (distance <= history.span) & ~history.empty[:, None]).float()
    # A word's first position in sorted order numbers it below L, which spares a table of size V.
    word_number = torch.searchsorted(words.sort(1).values, words)[:, None].expand_as(in_sight)
    uses = torch.zeros_like(in_sight).scatter_add_(2, word_number, in_sight)
    return uses.gather(2, word_number).clamp_min(1)


class DistanceBias(nn.Module):
    """A score per log2 bucket of short distances, and a power law that reaches past training's."""

    def __init__(self) -> None:
        super().__init__()
        self.buckets = nn.Parameter(torch.zeros(_NEAR_BUCKETS))
        self.slope = nn.Parameter(torch.tensor(0.1))

    def forward(self, distance: Tensor) -> Tensor:
        """Return a learned attention bias for each `distance` in tokens, in the same shape.

        A distance below 1 counts as 1.
        """
        distance = distance.clamp_min(1).to(self.slope.dtype)
        # frexp's exponent is exactly floor(log2) + 1.
        bucket = torch.frexp(distance).exponent.clamp_max(_NEAR_BUCKETS).long() - 1
        near = self.buckets.index_select(0, bucket.flatten()).view(bucket.shape)
        return BIAS_SCALE * (near - self.slope * (distance / 2 ** (_NEAR_BUCKETS - 1)).log())


@dataclass(frozen=True)
class PointerForecast(WordForecast):
    """The forecast of both pointers. The inherited fields are the copy pointer's."""

    antecedents: Attention  # the antecedent pointer's attention over the places
    antecedent_log_odds: Tensor  # [B, T, 1] that it copies, given that the copy pointer does not
    referent_controls: Tensor  # [B, T, ...] for EntityPointer's decisions; no word depends on them

    @property
    def antecedent_share(self) -> Tensor:
        """Return the probability that the next word is copied from an antecedent.

        It is [document, token, 1]. The model has two attention heads that copy, and this is the
        second's probability given that the first (the copy pointer) does not copy.
        """
        return self.antecedent_log_odds.sigmoid()


class Model(CopyingModel):
    """A mixture of the copy pointer, the antecedent pointer and the word softmax."""

    title = "Pointer"
    is_entity_baseline = True
    gate_sees_strength = True

    class Options(Section):
        """The settings that only the pointer models have."""

        span: PositiveInt  # how many of the latest tokens can be copied when the model scores
        training_span: PositiveInt  # how many can be copied in training

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size = settings.hidden
        self.copy_query = nn.Linear(size, 2 * size)
        self.antecedent_query = nn.Linear(size, 2 * size)
        self.copy_distance = DistanceBias()
        self.antecedent_distance = DistanceBias()
        # A score per word, for how readily it is repeated.
        self.burstiness = nn.Parameter(torch.zeros(vocabulary_size))
        # The copy pointer's gate, and its reward for a place that follows the token just read.
        self.copy_controls = nn.Linear(size, 2)
        # The antecedent pointer's gate, and the numbers that EntityPointer decides by.
        self.antecedent_controls = nn.Linear(size, 1 + _REFERENT_CONTROLS)
        self._query_scale = _QUERY_SCALE
        if isinstance(self.output, PretrainedSoftmax):
            self.cues = BackboneCues(size)
            self._query_scale = _PRETRAINED_QUERY_SCALE
            self._start_as_a_cache()

    def _start_as_a_cache(self) -> None:
        """Initialise the weights so that copying favours words that followed a similar state.

        That is how a continuous cache works. The other query and gate layers start at zero, since
        random scores would drown those that come from the pretrained network.
        """
        layers = self.antecedent_query, self.copy_controls, self.antecedent_controls
        for weights in (self.copy_query.bias, *nn.ModuleList(layers).parameters()):
            nn.init.zeros_(weights)
        nn.init.eye_(self.copy_query.weight)

    def span(self) -> int:
        """Return how many tokens can be copied: `training_span` in training, or else `span`."""
        return self.settings.options["training_span" if self.training else "span"]

    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        """Return an attention key for each token of `words`, by which it can later be copied.

        The result is [document, token, 3 * hidden]. A key joins the token's state before, its
        embedding and its state after. The copy pointer reads the first two parts, and the
        antecedent pointer the last two.
        """
        return torch.cat([before, self.backbone.embedding(words), after], dim=2)

    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """Return a score for copying from each earlier position, and a logit for copying at all.

        They are the copy pointer's, as [document, token, position] and [document, token, 1].
        """
        steps, words = states.shape[1], history.words
        gate, follower_reward = self.copy_controls(states).split(1, dim=2)
        burstiness = BIAS_SCALE * self.burstiness.index_select(0, words.flatten())
        # Shifted by one, the places that hold the token just read become those that follow it.
        follows_same_word = functional.pad(history.holds(words[:, -steps:]), (1, -1))
        scores = history.scores(self._query_scale * self.copy_query(states))
        scores += self.copy_distance(history.distance(steps))
        scores += burstiness.view(len(words), 1, -1)
        scores.addcmul_(follows_same_word.to(scores.dtype), follower_reward + 1)
        return scores, gate + _GATE_START

    def antecedent_scores(self, states: Tensor, history: History) -> Tensor:
        """Return attention scores for each earlier position as the next word's antecedent.

        They are [document, token, position], from a match of query and key plus a distance bias.
        """
        queries = self._query_scale * self.antecedent_query(states)
        scores = history.scores(queries, first_column=states.shape[2])
        return scores.add_(self.antecedent_distance(history.distance(states.shape[1])))

    def forecast(self, text: TextState, hints: Sequence[Hint] = ()) -> PointerForecast:
        """Return how likely the next word is a copy of an earlier one, and from which positions.

        It has both for each of two attention heads, the copy pointer and the antecedent pointer.
        Each of `hints` is a pair of bonuses [document, token, position], added to their scores.
        """
        states, history = text.states, cast(TextWithHistory, text).history
        if isinstance(self.output, PretrainedSoftmax):
            backbone_log_probs = self.output.backbone_log_probs(
                text.for_output(states), history.words
            )
            hints = [*hints, self.cues(states, history, backbone_log_probs)]
        copy_scores, copy_gate = self.copy_scores(states, history)
        antecedent_scores = self.antecedent_scores(states, history)
        for for_copy, for_antecedent in hints:
            copy_scores += for_copy
            antecedent_scores += for_antecedent
        copy_forecast = self.forecast_from(text, copy_scores, copy_gate)
        antecedents = Attention.of(antecedent_scores)
        gate, for_referents = self.antecedent_controls(states).tensor_split([1], dim=2)
        return PointerForecast(
            **vars(copy_forecast),
            antecedents=antecedents,
            antecedent_log_odds=gate + antecedents.strength + _GATE_START,
            referent_controls=for_referents,
        )

    def uncopied(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        """Return p(word | the first of two copy heads does not copy), as [document, token, word].

        It mixes the second head, which copies from an antecedent, with the vocabulary softmax. The
        `wanted` words are the target, or the whole vocabulary.
        """
        pointers = cast(PointerForecast, forecast)
        copied = wanted.copied(pointers.antecedents.weights)
        return mix_in_copy(wanted.from_vocabulary, copied, pointers.antecedent_log_odds)
