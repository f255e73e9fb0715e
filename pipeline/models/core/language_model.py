"""A plain language model: a backbone, then a softmax. Every other model builds on it.

A model offers two views of one distribution, and a test holds them equal:

- `forward` reads whole windows with the gold decisions given, for training and `gold` scoring.
- One step serves N hypotheses of each of B documents: `next_referent`, `length_log_probs` and
  `word_log_probs` predict, then `read` and `remember` take the outcome in.

values.py explains the terms and shapes.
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

# About how many next-token probabilities are computed together, which bounds the memory in use.
PROBABILITIES_AT_ONCE = 1 << 22


class LanguageModel(nn.Module):
    """A model without entities: p(word) = softmax(W h), where h is the backbone's state (eq. 1).

    It answers the questions about entities too, always with "no mention", so that callers can treat
    all models alike.
    """

    # The model's name in reports. It may use {kind}, {backbone}, {hidden} and the options.
    title: ClassVar[str] = "{kind}"
    # The schema of the settings that only this kind of model has.
    Options: ClassVar[type[Section]] = Section

    # Other code asks the attributes below what a model is, and never looks at its name.

    # Whether it decides what each word refers to.
    has_entities: ClassVar[bool] = False
    # Whether it decides a mention's length at the mention's start.
    has_lengths: bool = False
    # Whether a model with lengths also predicts the entity at a mention's later words.
    repeats_choice: bool = False
    # The kind that it is compared with: the same model without what this one adds.
    baseline: ClassVar[str] = "rnn"
    # Whether it is an entity model's network without coreference. If so, it gets a warm start
    # whenever entity models do.
    is_entity_baseline: ClassVar[bool] = False
    # Whether `count` fits it, in place of gradient descent.
    is_counted: ClassVar[bool] = False
    # Whether it predicts words with the help of the gold labels of earlier text.
    is_oracle: ClassVar[bool] = False

    backbone: TokenReader
    output: WordSoftmax | ClassFactoredSoftmax | PretrainedSoftmax
    roles: TokenRoles = WHOLE_WORDS
    # [V] whether each token leaves its word unfinished, or None if every token is a whole word.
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
        """Tell the model which tokens start a document and which leave a word unfinished."""
        self.roles = roles
        unfinished = None if roles.unfinished is None else torch.from_numpy(roles.unfinished)
        # As a buffer it moves to the model's device, but it is not saved with the weights.
        self.register_buffer("_unfinished", unfinished, persistent=False)

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """Return the names of the model and training settings that have no effect on this run.

        `values` holds the run's settings by name. For example, "length_weight" is unused by a model
        that predicts no mention lengths.
        """
        unused = set() if cls.has_lengths else {"length_weight"}
        # GPT-2's logits lie near -100, where bfloat16's steps are half a nat.
        if values["word_classes"] or values["backbone"] == "pretrained":
            unused.add("softmax_precision")
        if not cls.has_entities:
            unused |= {"mention_weight", "yes_weight", "missed_weight", "choice_weight"}
            unused.add("distance_buckets")
            if not cls.is_entity_baseline:
                unused.add("warm_start_epochs")
        return unused

    @classmethod
    def uses_mentions(cls) -> bool:
        """Return whether the model reads gold mentions, as an entity model or an oracle does."""
        return cls.has_entities or cls.is_oracle

    @property
    def device(self) -> torch.device:
        """Return the device that holds the model's weights."""
        return self.output.weight.device

    @property
    def is_untouched(self) -> bool:
        """Return whether it is a pretrained network as it came, with nothing to train on top."""
        layer = self.backbone.output_layer
        has_own_parameters = len(list(self.parameters())) > len(list(self.backbone.parameters()))
        return layer is not None and not (layer.is_tuned or has_own_parameters)

    def parameter_count(self) -> int:
        """Return how many numbers the model learns, leaving out a pretrained network's weights."""
        return 0 if self.is_untouched else sum(parameter.numel() for parameter in self.parameters())

    def count(self, documents: Sequence[np.ndarray]) -> None:
        """Fit a count-based model, such as an n-gram, to the training documents' token ids.

        Other models raise NotImplementedError.
        """
        raise NotImplementedError

    def calibrate(self, held_out: Iterable[tuple[WindowScores, Window]]) -> None:
        """Tune on held-out text what training would misjudge, such as how often to copy a word.

        `held_out` yields the model's scores for each window of the development split, with that
        window. By default there is nothing to fit.
        """

    def read(self, text: TextState, words: Tensor) -> TextState:
        """Return the network's state after reading the token ids `words` [document, token].

        It goes on from `text`, and holds the hidden state after each of these tokens.
        """
        frozen_states = () if text.frozen_states is None else (text.frozen_states,)
        states, past = self.backbone(words, text.past, *frozen_states)
        final = None
        if self.backbone.output_layer:
            # A pretrained backbone follows each state with what its own output layer reads.
            states, final = states.tensor_split([self.settings.hidden], dim=2)
        mid_word = None if self._unfinished is None else self._unfinished[words]
        return TextState(states, mid_word, past, final=final)

    def _no_text(self, lanes: int) -> TextState:
        """Return the zero state of a batch of `lanes` documents, before even their start token."""
        states = self.output.weight.new_zeros(lanes, 1, self.settings.hidden)
        return TextState(states, None, self.backbone.empty_past(lanes))

    # Whole windows

    def forward(self, window: Window, carry: WindowEnd | None) -> WindowScores:
        """Run the model on a window, a stretch of tokens with gold labels in each document.

        Return the word softmax's inputs, the losses of the gold entity labels if the model predicts
        any, and the state for the next window. `carry` is the `end` of the result for the window
        before, or None for the first window.
        """
        if carry is None:
            carry = WindowEnd(self._no_text(len(window.inputs)), None)
        elif window.previous_lane is not None:
            # Some lanes have run out of documents, so the batch has shrunk.
            carry = carry.lanes(window.previous_lane)
        text_before = carry.text.carried(window.starts_document).knowing(window.frozen_states)
        text = self.read(text_before, window.inputs)
        return self._score_window(text, carry.memory, window)

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> WindowScores:
        """Return the word softmax's inputs for a window, and the state for the next window.

        `text` has read the window's inputs. A plain model has no entity losses to add.
        """
        return WindowScores(text.for_output(text.states), None, WindowEnd(text, None))

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """Return the training loss of the words: the targets' summed -log p, in nats."""
        return self.output.loss(scores.features, window.targets, window.mask)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return -log p(target | earlier tokens, gold entity labels) in nats, as [document, token].

        It is for scoring, and carries no gradients. Entries on padding mean nothing.
        """
        log_probs = self.output.log_probs(scores.features.flatten(0, 1), window.targets.flatten())
        return -log_probs.view(window.targets.shape)

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        """Return p(next token | earlier tokens) at each position, as [document, token, vocabulary].

        It is not called for a model whose entity labels must be summed out by the particle filter.
        """
        log_probs = self.output.log_probs(scores.features.flatten(0, 1), None)
        return log_probs.exp_().unflatten(0, scores.features.shape[:2])

    # One step

    def start(self, lanes: int, hypotheses: int) -> tuple[TextState, Memory]:
        """Return the network's state and an empty entity memory before a document's first word.

        They cover a batch of `lanes` documents, each with a memory for each of its `hypotheses`
        (candidate labellings of the text). The start token has been read.
        """
        tokens = torch.full((lanes, 1), self.roles.start, device=self.device)
        text = self.read(self._no_text(lanes), tokens)
        return text, Memory.empty(self.none_and_new_vectors(lanes), hypotheses)

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return zeros as the embeddings of "no entity" and "a new entity", in a plain model.

        They are [document, 2, hidden], for a batch of `lanes` documents.
        """
        return self.output.weight.new_zeros(lanes, FIRST_ENTITY, self.settings.hidden)

    def next_referent(self, text: TextState, memory: Memory) -> Decisions:
        """Return the distribution over the next token's referent: here, certainly no mention."""
        log_one = memory.vectors.new_zeros(memory.known.shape)
        referent = log_one.new_full(memory.slots.shape, -torch.inf)
        # "Yes" never happens, but the referent given "yes" must still be a distribution.
        referent[..., NEW] = 0
        return Decisions(log_one, log_one - torch.inf, referent, log_one.bool())

    def length_log_probs(self, text: TextState, memory: Memory, referent: Tensor) -> Tensor:
        """Return log-probabilities of how many words the next token's mention has to go.

        They are [document, hypothesis, length], with entry k for k + 1 words. A model without a
        length variable decides anew at each word, so here there is one entry, which is 0.
        """
        return memory.vectors.new_zeros(*referent.shape, 1)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Return the log-probability of the next token `words` [B] given each candidate referent.

        `referents` and the result are [document, hypothesis, candidate], and a plain model gives
        all candidates the same value. If `words` is None, a further axis covers the vocabulary.
        """
        log_probs = self.output.log_probs(text.for_output(text.states)[:, 0], words)[:, None, None]
        return log_probs.expand(*referents.shape, *log_probs.shape[3:])

    def word_log_probs_and_mixture(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return log p(`words` | each of `referents`), and a mixed next-token distribution.

        The first is [document, hypothesis, candidate], like `referents`. The second,
        [document, word], sums the distributions of the first P hypotheses with `weights`
        [document, P, candidate].
        """
        lanes, hypotheses, referents_each = weights.shape
        mixture = weights.new_zeros(lanes, self.vocabulary_size)
        at_once = max(1, PROBABILITIES_AT_ONCE // (referents_each * mixture.numel()))
        for part in torch.arange(hypotheses, device=self.device).split(at_once):
            part_memory = memory.hypotheses(part.expand(lanes, -1))
            probs = self.word_log_probs(text, part_memory, referents[:, part], None).exp()
            mixture += (weights[:, part].flatten(1)[:, None] @ probs.flatten(1, 2))[:, 0]
        return self.word_log_probs(text, memory, referents, words), mixture

    def remember(self, text: TextState, memory: Memory, referent: Tensor, length: Tensor) -> Memory:
        """Return `memory` unchanged, since a plain model keeps no record of entities.

        Entity models update it with the token that `text` has just read. `referent` is that token's
        entity id, and `length` how many words its mention had to go, its own included. Both are
        [document, hypothesis].
        """
        return memory
