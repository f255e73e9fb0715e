"""Both views of an entity model, built from the three methods that a model's file gives.

Each is written once, for states [B, N or 1, H], and serves windows (N tokens) and steps (N
hypotheses) alike. They need not know about pieces: a word's decision is made at its first token,
and this class holds it for the rest.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from pipeline.config import ModelSettings, Section
from pipeline.kernels.softmax import row_blocks
from pipeline.models.core.language_model import LanguageModel
from pipeline.models.core.layers import EntityUpdate
from pipeline.models.core.memory import Memory, at
from pipeline.models.core.values import (
    Decisions,
    GoldDecisions,
    TextState,
    WindowEnd,
    WindowScores,
    certain_where,
)
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import NONE


class StoredState(Section):
    """The option of a model whose entity vectors are states of the backbone."""

    # The thesis stores the state after an entity's token, and the authors' code the one before.
    stored_state: Literal["before", "after"] = "after"


class EntityModel(LanguageModel, ABC):
    has_entities = True

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.update = EntityUpdate()  # a model may put another in its place

    # What a model's file gives

    @abstractmethod
    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """[B, 2, H]: what the memory holds for "no entity" and for "a new entity"."""

    @abstractmethod
    def predict_referent(self, states: Tensor, memory: Memory) -> Decisions:
        """What the next word refers to, when no mention is in progress."""

    @abstractmethod
    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """What the word softmax reads, given the `vectors` in focus. All are [..., H]."""

    # What it may give

    def focus(self, memory: Memory, referents: Tensor) -> Tensor:
        """Whose vector the word sees, for `referents` [B, N, K]."""
        return referents

    def predict_length(self, states: Tensor, memory: Memory, referent: Tensor) -> Tensor:
        """[B, N, L] log-probabilities of a starting mention's length, if it `has_lengths`."""
        return states.new_zeros(*referent.shape, 1)

    def read(self, text: TextState, words: Tensor) -> TextState:
        after = super().read(text, words)
        if self.settings.options.get("stored_state") != "before":
            return after
        return replace(after, before=torch.cat([text.states[:, -1:], after.states[:, :-1]], dim=1))

    # Whole windows

    def written_in_window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """[B, T, H]: the vector of `entity` [B, T] after each token, from `before` [B, C, H]."""
        return self.update.window(states, before, entity)

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> WindowScores:
        states, referent = text.states, window.referent
        none_and_new = self.none_and_new_vectors(len(states))
        memory = memory or Memory.empty(none_and_new, 1)
        before = memory.vectors_before(window, none_and_new)
        written = self.written_in_window(text.to_store, before, window.input_entity)
        memory = memory.replay(window, before, written)

        free = self.predict_referent(states, memory)
        decided = window.mask if text.mid_word is None else window.mask & ~text.mid_word
        if self.has_lengths:
            lengths = self.predict_length(states, memory, referent)
            later, decided = decided & window.continues, decided & ~window.continues
            gold = GoldDecisions.of(free, referent, decided, lengths, window.length)
            if self.repeats_choice:
                repeated = -at(free.referent, referent).where(later, 0)
                gold = replace(gold, repeated_choice_nll=repeated)
        else:
            gold = GoldDecisions.of(free, referent, decided)
        focus = self.focus(memory, referent[..., None])[..., 0]
        features = self.word_features(states, memory.vector_of(focus), focus == NONE)
        return WindowScores(text.for_output(features), gold, WindowEnd(text, memory.carried()))

    # One step. Inside a word, or a mention of known length, each outcome is certain.

    def _is_settled(self, text: TextState, memory: Memory) -> Tensor:
        in_mention = memory.remaining > 0
        return in_mention if text.mid_word is None else in_mention | text.mid_word

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        free = self.predict_referent(text.states, memory)
        if not self.has_lengths and text.mid_word is None:
            return free
        return free.settled(self._is_settled(text, memory), memory.current())

    def length_log_probs(self, text: TextState, memory: Memory, referent: Tensor) -> Tensor:
        free = self.predict_length(text.states, memory, referent)
        if not self.has_lengths:
            return free
        words_to_go = memory.remaining + (0 if text.mid_word is None else text.mid_word)
        return certain_where(self._is_settled(text, memory), words_to_go - 1, free)

    def _distinct_features(
        self, text: TextState, memory: Memory, referents: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One softmax serves all hypotheses that look at the same vector.

        Returns the features [U, H], the lane of each [U], and the one for each of `referents`.
        """
        rows = memory.slots.gather(2, self.focus(memory, referents)).flatten(1)
        needed = torch.zeros_like(memory.written_at).scatter_(1, rows, 1)
        lane, row = needed.nonzero(as_tuple=True)
        places = (needed.flatten().cumsum(0) - 1).view(needed.shape).gather(1, rows)
        features = self.word_features(text.states[lane, 0], memory.vectors[lane, row], row == NONE)
        return text.for_output(features[:, None], lane)[:, 0], lane, places.view(referents.shape)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        features, lane, places = self._distinct_features(text, memory, referents)
        return self.output.log_probs(features, None if words is None else words[lane])[places]

    def word_log_probs_and_mixture(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both come from one softmax per vector."""
        if type(self).word_log_probs is not EntityModel.word_log_probs:  # it has words of its own
            return super().word_log_probs_and_mixture(text, memory, referents, words, weights)
        features, lane, places = self._distinct_features(text, memory, referents)
        shares = weights.new_zeros(len(weights), len(lane))
        shares.scatter_add_(1, places[:, : weights.shape[1]].flatten(1), weights.flatten(1))
        mixture, found = weights.new_zeros(len(weights), self.vocabulary_size), []
        for rows in row_blocks(features, self.vocabulary_size):
            log_probs, own = self.output.log_probs(features[rows], None), lane[rows]
            found.append(log_probs.gather(1, words[own, None])[:, 0])
            lanes = slice(int(own[0]), int(own[-1]) + 1)  # the rows are in order of lane
            mixture[lanes].addmm_(shares[lanes, rows], log_probs.exp_())
        return torch.cat(found)[places], mixture

    def written_in_step(
        self, states: Tensor, memory: Memory, referent: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The new vectors [B, U, H], and which of them each hypothesis writes [B, N]."""
        return self.update.step(states, memory, referent)

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        return memory.step(referent, length, *self.written_in_step(text.to_store, memory, referent))
