"""A backbone turns tokens into states, and hands a past of its own from one call to the next."""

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


class OutputLayer(NamedTuple):
    """A pretrained network's own.

    Its backbone follows each state with the D numbers that this layer reads, and with the
    log-sum-exp of their logits.
    """

    weight: Tensor  # [V, D]
    bias: Tensor
    is_shifted: bool  # whether the model may add to what the layer reads
    is_tuned: bool  # whether gradients go on into the network


class TokenReader(nn.Module, ABC):
    output_layer: OutputLayer | None = None
    embedding: Any  # a module from tokens to vectors, with a `weight` unless it is pretrained

    @abstractmethod
    def empty_past(self, lanes: int) -> Past:
        """Zeros, for `lanes` documents."""

    @abstractmethod
    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """The state after each of `tokens` [B, T], as [B, T, H], and the past after the last."""

    def with_readings(
        self, documents: list[EncodedDocument], states: Path | None = None
    ) -> list[EncodedDocument]:
        """Lets a frozen backbone read ahead, or look a corpus up in the folder of `states`.

        It then gets each token's row of `readings` as a third argument of `forward`.
        """
        return documents

    def prepare(
        self, train: list[EncodedDocument], dev: list[EncodedDocument], states: Path
    ) -> tuple[list[EncodedDocument], list[EncodedDocument]]:
        """Called once before training. Returns the two splits as training should read them."""
        return train, dev


class AnyBackbone(TokenReader):
    """What a file in pipeline/backbones defines as `Backbone`."""

    title: ClassVar[str]  # its name in reports
    Options: ClassVar[type[Section]] = Section  # the settings that only this backbone has
    fixed_settings: ClassVar[dict[str, object]] = {}  # shared ones that mean nothing to it
    open_tokeniser = staticmethod(load_tokeniser)

    @classmethod
    def check(cls, settings: ModelSettings) -> None:
        """Raise `UserError` for settings that do not fit together."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.dropout = nn.Dropout(settings.dropout)


class BaseBackbone(AnyBackbone):
    """A backbone's file defines `encode` and `empty_past`. This adds embeddings and dropout."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.embedding = nn.Embedding(vocabulary_size, settings.hidden)
        nn.init.uniform_(self.embedding.weight, -settings.embedding_range, settings.embedding_range)

    @abstractmethod
    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        """As `forward`, from the tokens' embeddings [B, T, H]. No state may see a later token."""

    def zeros(self, *shape: int) -> Tensor:
        """On the backbone's device, and in its precision."""
        return self.embedding.weight.new_zeros(shape)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        states, past = self.encode(self.input_dropout(self.embedding(tokens)), past)
        return self.dropout(states.contiguous()), past


def pick_lanes(past: Past, index: Tensor | slice) -> Past:
    return tuple(part[index] for part in past)


def carry_over(past: Past, starts_document: Tensor) -> Past:
    """For the next window: cut off from the graph, and empty where `starts_document` [B]."""
    return tuple(
        part.detach() * ~starts_document.view(-1, *[1] * (part.dim() - 1)) for part in past
    )


def backbones() -> list[str]:
    return names_in("backbones")


def backbone_class(name: object) -> type[AnyBackbone]:
    return find_class("backbones", name, "a backbone", "Backbone", AnyBackbone)
