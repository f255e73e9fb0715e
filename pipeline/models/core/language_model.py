"""The model interface, and the LSTM that every model reads words with.

A model offers two views of one distribution:

- `forward`: whole windows with the gold decisions given, for training and `gold` scoring.
- one step for N hypotheses of each of B documents: `decisions`, `length_log_probs`,
  `word_log_probs`, then `read` and `remember`.

This class makes no decisions, so it is a plain language model. `EntityModel` adds them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.config import ModelSettings, Section
from pipeline.corpus.encoding import FIRST_ENTITY, NEW
from pipeline.corpus.vocabulary import START
from pipeline.models.core.class_softmax import ClassFactoredSoftmax
from pipeline.models.core.layers import Dropout
from pipeline.models.core.memory import Memory
from pipeline.models.core.softmax import WordSoftmax
from pipeline.models.core.window import Window


@dataclass(frozen=True)
class Context:
    """What the words alone determine, so that all hypotheses share it."""

    states: Tensor  # [B, T, H] the LSTM's output after each word just read; T is 1 in a step
    hidden: Tensor  # [layers, B, H]
    cell: Tensor  # [layers, B, H]

    def lanes(self, index: Tensor | slice) -> Self:
        return type(self)(self.states[index], self.hidden[:, index], self.cell[:, index])


@dataclass(frozen=True)
class Decisions:
    """The distribution over what the next token refers to."""

    log_no: Tensor  # [B, N] it is in no mention
    log_yes: Tensor  # [B, N]
    referent: Tensor  # [B, N, C] log p(referent | yes); -inf at NONE
    says_yes: Tensor  # [B, N] the model's best guess


@dataclass(frozen=True)
class Carry:
    """What one window hands to the next."""

    context: Context
    memory: Memory | None

    def lanes(self, index: Tensor) -> Self:
        return type(self)(self.context.lanes(index), self.memory and self.memory.lanes(index))


@dataclass(frozen=True)
class GoldDecisions:
    """How a window's gold decisions fare. The losses are [B, T], and 0 where nothing is decided."""

    mention_nll: Tensor
    choice_nll: Tensor
    length_nll: Tensor
    free: Decisions  # as if no mention were in progress
    lengths: Tensor  # [B, T, L] log p(length | gold referent)


@dataclass(frozen=True)
class WindowScores:
    features: Tensor  # [B, T, H] for `word_loss` and `word_nll`
    decisions: GoldDecisions | None
    carry: Carry


class LanguageModel(nn.Module):
    Options: ClassVar[type[Section]] = Section  # the settings that only this kind has
    title: ClassVar[str] = "{kind}"  # its name in reports; may use {kind}, {hidden} and options
    has_entities: ClassVar[bool] = False
    is_entity_twin: ClassVar[bool] = False  # if so, it gets a warm start when entity models do
    is_counted: ClassVar[bool] = False  # whether `count` fits it, in place of gradient descent
    has_lengths: bool = False  # whether it decides a mention's length at its start

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """The keys of `model` and `train` that cannot affect a run with these settings."""
        unused = set() if cls.has_lengths else {"length_weight"}
        if not cls.has_entities:
            unused |= {"mention_weight", "yes_weight", "missed_weight", "choice_weight"}
            unused |= {"distance_buckets"} | (
                set() if cls.is_entity_twin else {"warm_start_epochs"}
            )
        return unused

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(vocabulary_size, settings.hidden)
        nn.init.uniform_(self.embedding.weight, -settings.embedding_range, settings.embedding_range)
        size, layers = settings.hidden, settings.layers
        between_layers = settings.dropout if layers > 1 else 0
        self.input_dropout = Dropout(settings.input_dropout)
        self.lstm = nn.LSTM(size, size, layers, batch_first=True, dropout=between_layers)
        self.dropout = Dropout(settings.dropout)
        self.output = (
            ClassFactoredSoftmax(size, vocabulary_size, settings.word_classes)
            if settings.word_classes
            else WordSoftmax(size, vocabulary_size)
        )
        if settings.tie_embeddings:
            self.output.weight = self.embedding.weight

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def count(self, documents: Sequence[np.ndarray]) -> None:
        """Fit a model that `is_counted` to the tokens of the training documents."""
        raise NotImplementedError

    def calibrate(self, held_out: Iterable[tuple[WindowScores, Window]]) -> None:
        """After training, set on the development split what the training split would misjudge."""

    def read(self, context: Context, words: Tensor) -> Context:
        """Advance by `words` [B, T]."""
        state = context.hidden.contiguous(), context.cell.contiguous()
        states, (hidden, cell) = self.lstm(self.input_dropout(self.embedding(words)), state)
        return Context(self.dropout(states.contiguous()), hidden, cell)

    def _blank_context(self, lanes: int) -> Context:
        zeros = self.output.weight.new_zeros(self.settings.layers, lanes, self.settings.hidden)
        return Context(zeros[0, :, None], zeros, zeros)

    # Whole windows

    def forward(self, window: Window, carry: Carry | None) -> WindowScores:
        """`carry` is None for the first window."""
        if carry is None:
            context = self._blank_context(len(window.inputs))
        else:
            carry = carry if window.previous_lane is None else carry.lanes(window.previous_lane)
            context, old = carry.context, ~window.fresh[:, None]
            context = Context(context.states, context.hidden * old, context.cell * old)
        context = self.read(context, window.inputs)
        features, decisions, memory = self._follow_gold(
            context, carry.memory if carry else None, window
        )
        ending = (context.states[:, -1:], context.hidden, context.cell)
        return WindowScores(
            features, decisions, Carry(Context(*map(Tensor.detach, ending)), memory)
        )

    def _follow_gold(
        self, context: Context, memory: Memory | None, window: Window
    ) -> tuple[Tensor, GoldDecisions | None, Memory | None]:
        return context.states, None, None

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """The words' summed negative log-likelihood, to train on."""
        return self.output.loss(scores.features, window.targets, window.real)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """The same per token, [B, T], without gradients."""
        log_probs = self.output.log_probs(scores.features.flatten(0, 1), window.targets.flatten())
        return -log_probs.view(window.targets.shape)

    # One step

    def start(self, lanes: int, hypotheses: int) -> tuple[Context, Memory]:
        """Before the first word of a document."""
        words = torch.full((lanes, 1), START, device=self.device)
        context = self.read(self._blank_context(lanes), words)
        return context, Memory.empty(self.own_vectors(lanes), hypotheses)

    def own_vectors(self, lanes: int) -> Tensor:
        """[B, 2, H]: the vectors of NONE and NEW."""
        return self.output.weight.new_zeros(lanes, FIRST_ENTITY, self.settings.hidden)

    def decisions(self, context: Context, memory: Memory) -> Decisions:
        certain = context.states.new_zeros(memory.known.shape)
        referent = context.states.new_full(memory.slots.shape, -torch.inf)
        referent[..., NEW] = 0
        return Decisions(certain, certain - torch.inf, referent, certain.bool())

    def length_log_probs(self, context: Context, memory: Memory, referent: Tensor) -> Tensor:
        """[B, N, L]: entry k is log p(the mention has k + 1 tokens to go | `referent` [B, N]).

        A model without a length variable decides anew at each token, so its L is 1.
        """
        return context.states.new_zeros(*referent.shape, 1)

    def word_log_probs(
        self, context: Context, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Given K `referents` [B, N, K] per hypothesis, log p of each lane's word in `words` [B].

        The result is [B, N, K]. With `words` None it covers the vocabulary: [B, N, K, V].
        """
        log_probs = self.output.log_probs(context.states[:, 0], words)[:, None, None]
        return log_probs.expand(*referents.shape, *log_probs.shape[3:])

    def remember(
        self, context: Context, memory: Memory, referent: Tensor, length: Tensor
    ) -> Memory:
        """The memory after a token with these decisions [B, N], which `context` has just read."""
        return memory
