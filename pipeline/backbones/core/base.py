"""The interface of a backbone: the part of a model that turns tokens into states.

A *state* is the vector that sums up a text after one of its tokens. A backbone reads a text in
several calls, and the *past* is what it carries from one call to the next. A *lane* is one row of
a batch, and holds one document. *Frozen states* are those of a pretrained network that training
does not change, so they can be computed once and stored.

In shapes, B is the number of lanes, T the number of tokens in a call, H the model's hidden size,
V the size of the vocabulary, and D the width of a pretrained network.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from pipeline.base.plugins import find_class, names_in
from pipeline.config import ModelSettings, Section
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.loading import load_tokeniser

# What a backbone keeps of the tokens so far. Each tensor has a row per document, and a row of
# zeros is an empty past, so others can pick and clear documents without knowing what it holds.
Past = tuple[Tensor, ...]


def pick_lanes(past: Past, index: Tensor | slice) -> Past:
    """Return a backbone's memory of earlier tokens (`past`) for only the batch rows `index`.

    They come in the order that `index` gives.
    """
    return tuple(part[index] for part in past)


def carry_over(past: Past, starts_document: Tensor) -> Past:
    """Return a backbone's memory (`past`) for the next window, detached from the autograd graph.

    It is zeroed in each batch row for which the boolean `starts_document` [batch] is true.
    """
    carried = []
    for part in past:
        trailing_ones = [1] * (part.dim() - 1)
        goes_on = ~starts_document.view(-1, *trailing_ones)
        carried.append(part.detach() * goes_on)
    return tuple(carried)


class OutputLayer(NamedTuple):
    """The linear layer by which a pretrained network turns its final state into logits.

    A backbone that has one returns states [B, T, H + D + 1]: the model's own state, then the
    network's final state, which this layer reads, and then the log-sum-exp of its logits.
    """

    weight: Tensor  # [V, D]
    bias: Tensor  # [V]
    is_shifted: bool  # Whether the model may add to the final state before this layer reads it.
    is_tuned: bool  # Whether gradients go on into the network, as they do with LoRA.


class TokenReader(nn.Module, ABC):
    """All that a model asks of whatever reads its tokens, be it a backbone or an n-gram history."""

    output_layer: OutputLayer | None = None  # Only a pretrained backbone has one.
    embedding: Any  # A module from tokens to vectors. It has a `weight` unless it is pretrained.

    @abstractmethod
    def empty_past(self, lanes: int) -> Past:
        """Return the memory of earlier tokens (the past) for `lanes` unread documents: zeros."""

    @abstractmethod
    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the hidden state after each of `tokens` [document, token], and the updated `past`.

        The states are [document, token, hidden]. `past` is the memory of the tokens read before.
        """

    def with_frozen_states(
        self, documents: list[EncodedDocument], states: Path | None = None
    ) -> list[EncodedDocument]:
        """Return the documents with a fixed pretrained network's hidden (frozen) states attached.

        By default there is no such network, and the documents come back unchanged. A pretrained
        backbone computes the states now, or looks them up in the folder `states` if that is given.
        Its `forward` then gets each token's frozen states as a third argument.
        """
        return documents

    def prepare(
        self, train: list[EncodedDocument], dev: list[EncodedDocument], states: Path
    ) -> tuple[list[EncodedDocument], list[EncodedDocument]]:
        """Return the training and development documents as training should read them.

        It is called once before training, and by default changes nothing. `states` is the folder in
        which a pretrained network's hidden states for the corpus are stored.
        """
        return train, dev


class AnyBackbone(TokenReader):
    """The base of the class `Backbone` that each file in pipeline/backbones defines."""

    title: ClassVar[str]  # The backbone's name in reports.
    Options: ClassVar[type[Section]] = Section  # The settings that only this backbone has.
    # The general settings that mean nothing to this backbone, and the value that each is held at.
    fixed_settings: ClassVar[dict[str, object]] = {}
    open_tokeniser = staticmethod(load_tokeniser)  # It opens a run's vocabulary.json.

    @classmethod
    def check(cls, settings: ModelSettings) -> None:
        """Raise UserError if the settings do not fit together. By default, all of them do."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.dropout = nn.Dropout(settings.dropout)


class BaseBackbone(AnyBackbone):
    """A backbone that is trained from scratch. This class supplies its embeddings and dropout.

    A subclass defines `encode` and `empty_past`.
    """

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.embedding = nn.Embedding(vocabulary_size, settings.hidden)
        nn.init.uniform_(self.embedding.weight, -settings.embedding_range, settings.embedding_range)

    @abstractmethod
    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the hidden states for the embeddings `inputs`, and the updated `past`.

        Both tensors are [document, token, hidden], and `past` is the memory of the tokens read
        before. No state may depend on a later token.
        """

    def zeros(self, *shape: int) -> Tensor:
        """Return zeros of this shape, on the backbone's device and in its precision."""
        return self.embedding.weight.new_zeros(shape)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the hidden state after each of `tokens` [document, token], and the updated `past`.

        The states are [document, token, hidden]. `past` is the memory of the tokens read before. In
        training, dropout is applied both to the embeddings and to the states.
        """
        inputs = self.input_dropout(self.embedding(tokens))
        states, past = self.encode(inputs, past)
        return self.dropout(states.contiguous()), past


def backbones() -> list[str]:
    """Return the names of the available backbones, which are the names of their files."""
    return names_in("backbones")


def backbone_class(name: object) -> type[AnyBackbone]:
    """Return the class `Backbone` of the file with this name. Raise UserError if there is none."""
    return find_class("backbones", name, "a backbone", "Backbone", AnyBackbone)
