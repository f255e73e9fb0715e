"""A plain language model: a backbone, then a softmax. Every other model builds on it.

A model offers two views of one distribution, and a test holds them equal:

- `forward` reads whole windows with the gold decisions given, for training and `gold` scoring.
- One step serves N hypotheses of each of B documents: `next_referent`, `length_log_probs` and
  `word_log_probs` predict, then `read` and `remember` take the outcome in.

values.py explains the shapes.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.backbones.core.base import TokenReader, backbone_class
from pipeline.config import ModelSettings, Section
from pipeline.models.core.class_softmax import ClassFactoredSoftmax
from pipeline.models.core.memory import Memory
from pipeline.models.core.pretrained_softmax import PretrainedSoftmax
from pipeline.models.core.softmax import WordSoftmax
from pipeline.models.core.values import Decisions, TextState, WindowEnd, WindowScores
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, NEW
from pipeline.tokens.tokeniser import TokenRoles
from pipeline.tokens.words import WHOLE_WORDS

PROBABILITIES_AT_ONCE = 1 << 22


class LanguageModel(nn.Module):
    title: ClassVar[str] = "{kind}"  # in reports; may use {kind}, {backbone}, {hidden} and options
    Options: ClassVar[type[Section]] = Section  # the settings that only this kind has

    # What a model is. Its base class sets these, and others ask them in place of its name.
    has_entities: ClassVar[bool] = False
    has_lengths: bool = False  # whether it decides a mention's length at its start
    repeats_choice: bool = False  # whether it then predicts the entity at the later words too
    baseline: ClassVar[str] = "rnn"  # the kind that is this model without its addition
    is_entity_twin: ClassVar[bool] = False  # if so, it gets a warm start when entity models do
    is_counted: ClassVar[bool] = False  # whether `count` fits it, in place of gradient descent
    is_oracle: ClassVar[bool] = False  # whether gold labels of the past inform its words

    backbone: TokenReader
    output: WordSoftmax | ClassFactoredSoftmax | PretrainedSoftmax
    roles: TokenRoles = WHOLE_WORDS
    _unfinished: Tensor | None

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.settings, self.vocabulary_size = settings, vocabulary_size
        self.backbone = backbone = backbone_class(settings.backbone)(settings, vocabulary_size)
        if backbone.output_layer:
            self.output = PretrainedSoftmax(backbone.output_layer, settings.hidden)
        elif settings.word_classes:
            self.output = ClassFactoredSoftmax(
                settings.hidden, vocabulary_size, settings.word_classes
            )
        else:
            self.output = WordSoftmax(settings.hidden, vocabulary_size)
        if settings.tie_embeddings:
            self.output.weight = backbone.embedding.weight
        self.use_tokens(WHOLE_WORDS)

    def use_tokens(self, roles: TokenRoles) -> None:
        self.roles = roles
        unfinished = None if roles.unfinished is None else torch.from_numpy(roles.unfinished)
        self.register_buffer("_unfinished", unfinished, persistent=False)

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """The keys of `model` and `train` that cannot affect a run with these settings."""
        unused = set() if cls.has_lengths else {"length_weight"}
        # GPT-2's logits lie near -100, where bfloat16's steps are half a nat.
        if values["word_classes"] or values["backbone"] == "pretrained":
            unused.add("softmax_precision")
        if not cls.has_entities:
            unused |= {"mention_weight", "yes_weight", "missed_weight", "choice_weight"}
            unused |= {"distance_buckets"} | (
                set() if cls.is_entity_twin else {"warm_start_epochs"}
            )
        return unused

    @classmethod
    def uses_mentions(cls) -> bool:
        return cls.has_entities or cls.is_oracle

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    @property
    def is_untouched(self) -> bool:
        """Whether it is a pretrained network as it came, with nothing that training could move."""
        layer = self.backbone.output_layer
        has_own = len(list(self.parameters())) > len(list(self.backbone.parameters()))
        return layer is not None and not (layer.is_tuned or has_own)

    def parameter_count(self) -> int:
        """Without those of a pretrained network."""
        return 0 if self.is_untouched else sum(parameter.numel() for parameter in self.parameters())

    def count(self, documents: Sequence[np.ndarray]) -> None:
        """Fit a model that `is_counted` to the tokens of the training documents."""
        raise NotImplementedError

    def calibrate(self, held_out: Iterable[tuple[WindowScores, Window]]) -> None:
        """After training, set on the development split what the training split would misjudge."""

    def read(self, text: TextState, words: Tensor) -> TextState:
        """Advance by the tokens `words` [B, T]."""
        stored = () if text.readings is None else (text.readings,)
        states, past = self.backbone(words, text.past, *stored)
        final = None
        if self.backbone.output_layer:
            states, final = states.tensor_split([self.settings.hidden], dim=2)
        mid_word = None if self._unfinished is None else self._unfinished[words]
        return TextState(states, mid_word, past, final=final)

    def _no_text(self, lanes: int) -> TextState:
        states = self.output.weight.new_zeros(lanes, 1, self.settings.hidden)
        return TextState(states, None, self.backbone.empty_past(lanes))

    # Whole windows

    def forward(self, window: Window, carry: WindowEnd | None) -> WindowScores:
        """`carry` is the `end` of the window before, or None for the first."""
        if carry is None:
            carry = WindowEnd(self._no_text(len(window.inputs)), None)
        elif window.previous_lane is not None:
            carry = carry.lanes(window.previous_lane)
        text = self.read(
            carry.text.carried(window.starts_document).knowing(window.readings), window.inputs
        )
        return self._score_window(text, carry.memory, window)

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> WindowScores:
        return WindowScores(text.for_output(text.states), None, WindowEnd(text, None))

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """The tokens' summed negative log-likelihood, to train on."""
        return self.output.loss(scores.features, window.targets, window.mask)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """The same per token, [B, T], without gradients."""
        log_probs = self.output.log_probs(scores.features.flatten(0, 1), window.targets.flatten())
        return -log_probs.view(window.targets.shape)

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        """[B, T, V], given the earlier tokens alone. A model that needs the filter is not asked."""
        log_probs = self.output.log_probs(scores.features.flatten(0, 1), None)
        return log_probs.exp_().unflatten(0, scores.features.shape[:2])

    # One step

    def start(self, lanes: int, hypotheses: int) -> tuple[TextState, Memory]:
        """Before the first word of a document."""
        tokens = torch.full((lanes, 1), self.roles.start, device=self.device)
        text = self.read(self._no_text(lanes), tokens)
        return text, Memory.empty(self.none_and_new_vectors(lanes), hypotheses)

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """[B, 2, H]: what the memory holds for "no entity" and for "a new entity"."""
        return self.output.weight.new_zeros(lanes, FIRST_ENTITY, self.settings.hidden)

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        certain = memory.vectors.new_zeros(memory.known.shape)
        referent = certain.new_full(memory.slots.shape, -torch.inf)
        referent[..., NEW] = 0
        return Decisions(certain, certain - torch.inf, referent, certain.bool())

    def length_log_probs(self, text: TextState, memory: Memory, referent: Tensor) -> Tensor:
        """[B, N, L]: entry k is log p(the mention has k + 1 words to go | `referent` [B, N]).

        A model without a length variable decides anew at each word, so its L is 1.
        """
        return memory.vectors.new_zeros(*referent.shape, 1)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Given K `referents` [B, N, K] per hypothesis, log p of each lane's token in `words` [B].

        The result is [B, N, K]. With `words` None it covers the vocabulary: [B, N, K, V].
        """
        log_probs = self.output.log_probs(text.for_output(text.states)[:, 0], words)[:, None, None]
        return log_probs.expand(*referents.shape, *log_probs.shape[3:])

    def word_log_probs_and_mixture(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`word_log_probs`, and [B, V]: the distributions of the first P hypotheses, summed with
        `weights` [B, P, K].
        """
        lanes, mixed, options = weights.shape
        mixture = weights.new_zeros(lanes, self.vocabulary_size)
        at_once = max(1, PROBABILITIES_AT_ONCE // (options * mixture.numel()))
        for part in torch.arange(mixed, device=self.device).split(at_once):
            some = memory.hypotheses(part.expand(lanes, -1))
            each = self.word_log_probs(text, some, referents[:, part], None).exp()
            mixture += (weights[:, part].flatten(1)[:, None] @ each.flatten(1, 2))[:, 0]
        return self.word_log_probs(text, memory, referents, words), mixture

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        """The memory after a token with these decisions [B, N], which `text` has just read."""
        return memory
