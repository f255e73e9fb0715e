"""Both views of an entity model, built from the few equations that a model file gives.

A model file defines `own_vectors`, `decide` and `word_features`. Each is written once, for
states [B, N or 1, H], and serves windows (N tokens) and steps (N hypotheses) alike.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from pipeline.corpus.encoding import NONE
from pipeline.models.core.language_model import Context, Decisions, GoldDecisions, LanguageModel
from pipeline.models.core.memory import Memory, at
from pipeline.models.core.window import Window


class EntityModel(LanguageModel, ABC):
    has_entities = True

    @abstractmethod
    def own_vectors(self, lanes: int) -> Tensor:
        """[B, 2, H]: the vectors of NONE and NEW."""

    @abstractmethod
    def decide(self, states: Tensor, memory: Memory) -> Decisions:
        """The next token's decisions when no mention is in progress."""

    @abstractmethod
    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """What the word softmax reads, given the `vectors` in focus. All are [..., H]."""

    def focus(self, memory: Memory, referents: Tensor) -> Tensor:
        """Whose vector the word sees, for `referents` [B, N, K]."""
        return referents

    def decide_length(self, states: Tensor, memory: Memory, referent: Tensor) -> Tensor:
        """[B, N, L] log-probabilities of a starting mention's length."""
        return states.new_zeros(*referent.shape, 1)

    def written_in_window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """[B, T, H]: the vector of `entity` [B, T] after each token, from `before` [B, C, H]."""
        return states

    def written_in_step(
        self, states: Tensor, memory: Memory, referent: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The new vectors [B, U, H], and which of them each hypothesis writes [B, N]."""
        return states, torch.zeros_like(referent)

    # Whole windows

    def _follow_gold(
        self, context: Context, memory: Memory | None, window: Window
    ) -> tuple[Tensor, GoldDecisions, Memory]:
        states, referent = context.states, window.referent
        own_vectors = self.own_vectors(len(states))
        memory = memory or Memory.empty(own_vectors, 1)
        before = memory.vectors_before(window, own_vectors)
        written = self.written_in_window(states, before, window.input_entity)
        memory = memory.replay(window, before, written)

        free = self.decide(states, memory)
        lengths = self.decide_length(states, memory, referent)
        decided = window.real & ~window.continues if self.has_lengths else window.real
        chosen = decided & (referent != NONE)
        length_nll = lengths[..., 0]  # all 0 where the only length is 1
        if self.has_lengths:
            length_nll = -at(lengths, (window.length - 1).clamp_min(0)).where(chosen, 0)
        gold = GoldDecisions(
            mention_nll=-torch.where(chosen, free.log_yes, free.log_no).where(decided, 0),
            choice_nll=-at(free.referent, referent).where(chosen, 0),
            length_nll=length_nll,
            free=free,
            lengths=lengths,
        )
        focus = self.focus(memory, referent[..., None])[..., 0]
        features = self.word_features(states, memory.vector_of(focus), focus == NONE)
        return features, gold, memory.carried()

    # One step. Inside a mention of known length nothing is decided, so each outcome is certain.

    def decisions(self, context: Context, memory: Memory) -> Decisions:
        free = self.decide(context.states, memory)
        if not self.has_lengths:
            return free
        inside = memory.remaining > 0
        return Decisions(
            log_no=free.log_no.where(~inside, -torch.inf),
            log_yes=free.log_yes.where(~inside, 0),
            referent=_certain_where(inside, memory.last, free.referent),
            says_yes=free.says_yes | inside,
        )

    def length_log_probs(self, context: Context, memory: Memory, referent: Tensor) -> Tensor:
        free = self.decide_length(context.states, memory, referent)
        if not self.has_lengths:
            return free
        return _certain_where(memory.remaining > 0, memory.remaining - 1, free)

    def word_log_probs(
        self, context: Context, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        # One softmax per distinct vector, however many hypotheses look at it.
        rows = memory.slots.gather(2, self.focus(memory, referents)).flatten(1)
        needed = torch.zeros_like(memory.written_at).scatter_(1, rows, 1)
        lane, row = needed.nonzero(as_tuple=True)
        places = (needed.flatten().cumsum(0) - 1).view(needed.shape).gather(1, rows)
        features = self.word_features(
            context.states[lane, 0], memory.vectors[lane, row], row == NONE
        )
        log_probs = self.output.log_probs(features, None if words is None else words[lane])
        return log_probs[places.view(referents.shape)]

    def remember(
        self, context: Context, memory: Memory, referent: Tensor, length: Tensor
    ) -> Memory:
        return memory.step(
            referent, length, *self.written_in_step(context.states, memory, referent)
        )


def _certain_where(condition: Tensor, outcome: Tensor, log_probs: Tensor) -> Tensor:
    """`log_probs` [B, N, C], with all mass on `outcome` [B, N] where `condition` holds."""
    is_outcome = torch.arange(log_probs.shape[2], device=outcome.device) == outcome[..., None]
    return torch.where(condition[..., None], torch.where(is_outcome, 0, -torch.inf), log_probs)
