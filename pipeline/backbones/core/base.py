"""A backbone turns tokens into states, and hands a past of its own from one call to the next."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from pipeline.backbones.core.dropout import Dropout
from pipeline.config import ModelSettings, Section
from pipeline.plugins import find_class, names_in

# What a backbone keeps of the tokens so far. Each tensor has a row per document, and a row of
# zeros is an empty past, so others can pick and clear documents without knowing what it holds.
Past = tuple[Tensor, ...]


class Reader(nn.Module, ABC):
    @abstractmethod
    def empty_past(self, lanes: int) -> Past:
        """Zeros, for `lanes` documents."""

    @abstractmethod
    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """The state after each of `tokens` [B, T], as [B, T, H], and the past after the last."""


class BaseBackbone(Reader):
    """A backbone's file defines `encode` and `empty_past`. This adds embeddings and dropout."""

    title: ClassVar[str]  # its name in reports
    Options: ClassVar[type[Section]] = Section  # the settings that only this backbone has

    @classmethod
    def check(cls, settings: ModelSettings) -> None:
        """Raise `UserError` for settings that do not fit together."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(vocabulary_size, settings.hidden)
        nn.init.uniform_(self.embedding.weight, -settings.embedding_range, settings.embedding_range)
        self.input_dropout = Dropout(settings.input_dropout)
        self.dropout = Dropout(settings.dropout)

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


def carry_over(past: Past, fresh: Tensor) -> Past:
    """For the next window: cut off from the graph, and empty in the `fresh` [B] lanes."""
    return tuple(part.detach() * ~fresh.view(-1, *[1] * (part.dim() - 1)) for part in past)


def backbones() -> list[str]:
    return names_in("backbones")


def backbone_class(name: object) -> type[BaseBackbone]:
    return find_class("backbones", name, "a backbone", "Backbone", BaseBackbone)
