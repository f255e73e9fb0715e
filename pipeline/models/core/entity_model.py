"""The base class of a model that keeps a vector for each entity.

A model's file gives three methods: `none_and_new_vectors`, `predict_referent` and `word_features`.
From them this class builds both views that language_model.py describes. Each method is written
once, for states [B, N or 1, H], and serves windows (N tokens) and steps (N hypotheses) alike. The
methods need not know about pieces: a word's decision is made at its first token, and this class
holds it for the rest.

values.py explains the terms and shapes.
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
from pipeline.models.core.memory import Memory, pick_entries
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
    """The option that says which of the backbone's states becomes an entity's vector."""

    # The thesis stores the state after an entity's token, and the authors' code the one before.
    stored_state: Literal["before", "after"] = "after"


class EntityModel(LanguageModel, ABC):
    """A model that decides what the next word refers to, and predicts the word from that entity."""

    has_entities = True

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        # This is how an entity's vector changes. A model may put another rule in its place.
        self.update = EntityUpdate()

    # What a model's file gives

    @abstractmethod
    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return the embeddings that stand for "no entity" and for "a new entity".

        They are [document, 2, hidden], for a batch of `lanes` documents.
        """

    @abstractmethod
    def predict_referent(self, states: Tensor, memory: Memory) -> Decisions:
        """Return the probabilities that the next word is in a mention, and of which entity.

        They assume that no mention is in progress. `states` [document, N or 1, hidden] are the
        network's states before that word, for N tokens or hypotheses (candidate labellings).
        """

    @abstractmethod
    def word_features(self, states: Tensor, vectors: Tensor, is_none: Tensor) -> Tensor:
        """Return the word softmax's input, made from the hidden state and an entity's vector.

        `states` come before the word, and `vectors` are of the entities that it is conditioned on.
        Both are [..., hidden], as is the result. `is_none` [...] is True where there is no entity.
        """

    # What it may give

    def focus(self, memory: Memory, referents: Tensor) -> Tensor:
        """Return the id of the entity whose vector helps predict the word, for each of `referents`.

        `referents` [document, hypothesis or token, candidate] are ids of what the next word may
        refer to. By default they are returned unchanged.
        """
        return referents

    def predict_length(self, states: Tensor, memory: Memory, referent: Tensor) -> Tensor:
        """Return log-probabilities of the length of a new mention of the entity id `referent`.

        They are [document, token or hypothesis, length], with entry k for k + 1 words. A model that
        `has_lengths` overrides this. By default there is one entry, so a mention lasts one word.
        """
        return states.new_zeros(*referent.shape, 1)

    def read(self, text: TextState, words: Tensor) -> TextState:
        """Return the network's state after reading the token ids `words` [document, token].

        If the option `stored_state` is "before", the result's `before` also holds the hidden state
        from before each token, to update the entities' vectors with.
        """
        after = super().read(text, words)
        if self.settings.options.get("stored_state") != "before":
            return after
        return replace(after, before=torch.cat([text.states[:, -1:], after.states[:, :-1]], dim=1))

    # Whole windows

    def written_in_window(self, states: Tensor, before: Tensor, entity: Tensor) -> Tensor:
        """Return the vector of each token's entity just after that token has updated it.

        The result is [document, token, hidden], like the hidden `states` that make the updates.
        `entity` [document, token] has the entity ids, and `before` [document, entity, hidden] their
        vectors before the first token.
        """
        return self.update.window(states, before, entity)

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> WindowScores:
        """Return the word softmax's inputs and the entity labels' losses for a stretch of text.

        The result also has the state to carry on from. `text` has read the inputs of `window`.
        `memory` holds the entities' vectors from the window before, or is None at first.
        """
        states, referent = text.states, window.referent
        none_and_new = self.none_and_new_vectors(len(states))
        if memory is None:
            memory = Memory.empty(none_and_new, 1)
        # The labels are given, so the memory at every token can be built at once.
        before = memory.vectors_before(window, none_and_new)
        written = self.written_in_window(text.to_store, before, window.input_entity)
        memory = memory.replay(window, before, written)

        predicted = self.predict_referent(states, memory)
        # A decision falls at a word's first piece.
        decided = window.mask if text.mid_word is None else window.mask & ~text.mid_word
        if self.has_lengths:
            lengths = self.predict_length(states, memory, referent)
            # A mention's first word settles its later ones, so nothing is decided at those.
            in_later_word = decided & window.continues
            decided = decided & ~window.continues
            gold = GoldDecisions.of(predicted, referent, decided, lengths, window.length)
            if self.repeats_choice:
                repeated = -pick_entries(predicted.referent, referent).where(in_later_word, 0)
                gold = replace(gold, repeated_choice_nll=repeated)
        else:
            gold = GoldDecisions.of(predicted, referent, decided)
        focus = self.focus(memory, referent[..., None])[..., 0]
        features = self.word_features(states, memory.vector_of(focus), focus == NONE)
        return WindowScores(text.for_output(features), gold, WindowEnd(text, memory.carried()))

    # One step. Inside a word, or a mention of known length, each outcome is certain.

    def _is_settled(self, text: TextState, memory: Memory) -> Tensor:
        """Return whether the next token's referent is already fixed, as [document, hypothesis].

        It is fixed if the token goes on with a word, or with a mention of known length.
        """
        in_mention = memory.remaining > 0
        return in_mention if text.mid_word is None else in_mention | text.mid_word

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        """Return the distribution over the next token's referent, for each hypothesis.

        Inside a word or a mention of known length, the latest token's referent is certain.
        """
        predicted = self.predict_referent(text.states, memory)
        if not self.has_lengths and text.mid_word is None:
            return predicted
        return predicted.settled(self._is_settled(text, memory), memory.current())

    def length_log_probs(self, text: TextState, memory: Memory, referent: Tensor) -> Tensor:
        """Return log-probabilities of how many words the next token's mention has to go.

        They are [document, hypothesis, length], given `referent` [document, hypothesis]. Entry k is
        for k + 1 words, the token's own included. Inside a word or a mention, the number is
        certain.
        """
        predicted = self.predict_length(text.states, memory, referent)
        if not self.has_lengths:
            return predicted
        # `remaining` leaves out the latest word, which still counts while it is unfinished.
        words_to_go = memory.remaining + (0 if text.mid_word is None else text.mid_word)
        return certain_where(self._is_settled(text, memory), words_to_go - 1, predicted)

    def _distinct_features(
        self, text: TextState, memory: Memory, referents: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the word softmax's input once for each distinct entity vector in use.

        `referents` is [document, hypothesis, candidate]. The parts are the U inputs [U, H], the
        document of each [U], and in the shape of `referents` the index of each one's input. One
        softmax can then serve all hypotheses that see the same vector.
        """
        # Mark the rows of the pool that any hypothesis needs, and number them across all lanes.
        rows = memory.slots.gather(2, self.focus(memory, referents)).flatten(1)
        needed = torch.zeros_like(memory.written_at).scatter_(1, rows, 1)
        lane, row = needed.nonzero(as_tuple=True)
        places = (needed.flatten().cumsum(0) - 1).view(needed.shape).gather(1, rows)
        features = self.word_features(text.states[lane, 0], memory.vectors[lane, row], row == NONE)
        return text.for_output(features[:, None], lane)[:, 0], lane, places.view(referents.shape)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Return the log-probability of the next token `words` [B] given each candidate referent.

        `referents` and the result are [document, hypothesis, candidate]. If `words` is None, a
        further axis covers the whole vocabulary.
        """
        features, lane, places = self._distinct_features(text, memory, referents)
        return self.output.log_probs(features, None if words is None else words[lane])[places]

    def word_log_probs_and_mixture(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return log p(`words` | each of `referents`), and a mixed next-token distribution.

        The first is [document, hypothesis, candidate], like `referents`. The second,
        [document, word], sums the distributions of the first P hypotheses with `weights`
        [document, P, candidate]. Both results come from one softmax per distinct entity vector.
        """
        # The shortcut below would ignore a subclass's own word distribution.
        if type(self).word_log_probs is not EntityModel.word_log_probs:
            return super().word_log_probs_and_mixture(text, memory, referents, words, weights)
        features, lane, places = self._distinct_features(text, memory, referents)
        # A vector's share of the mixture is the summed weight of the hypotheses that see it.
        shares = weights.new_zeros(len(weights), len(lane))
        shares.scatter_add_(1, places[:, : weights.shape[1]].flatten(1), weights.flatten(1))
        mixture = weights.new_zeros(len(weights), self.vocabulary_size)
        target_log_probs = []
        for rows in row_blocks(features, self.vocabulary_size):
            log_probs, block_lanes = self.output.log_probs(features[rows], None), lane[rows]
            target_log_probs.append(log_probs.gather(1, words[block_lanes, None])[:, 0])
            # The rows are in order of lane, so a block covers one range of lanes.
            lanes = slice(int(block_lanes[0]), int(block_lanes[-1]) + 1)
            mixture[lanes].addmm_(shares[lanes, rows], log_probs.exp_())
        return torch.cat(target_log_probs)[places], mixture

    def written_in_step(
        self, states: Tensor, memory: Memory, referent: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the updated entity vectors after one token, and which each hypothesis takes.

        They are [document, U, H], and indices into U as [document, hypothesis]. `states` [B, 1, H]
        is the token's hidden state, and `referent` is whom it refers to in each hypothesis.
        """
        return self.update.step(states, memory, referent)

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        """Return the entity vectors in `memory`, updated with the token that `text` has just read.

        `referent` is that token's entity id, NEW or NONE. `length` is how many words its mention
        had to go, its own included. Both are [document, hypothesis], an entry per candidate
        labelling.
        """
        return memory.step(referent, length, *self.written_in_step(text.to_store, memory, referent))
