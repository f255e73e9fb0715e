"""What a `Model` asks about who is mentioned next: of its decisions, or of its wordings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.text.texts import Text


class Question(NamedTuple):
    text: int  # its index among the texts
    word: int  # who is mentioned from this word on? It may be the one after the last
    wording: Sequence[str] = ()  # that mention's words, if they are given


class Forecast(NamedTuple):
    """Each array has a new entity first, and then `entities`."""

    question: int
    entities: list[int]
    probability: np.ndarray  # given that a mention comes, and given any wording
    p_mention: float
    p_pronoun: np.ndarray | None = None  # that the entity, if it comes, is a pronoun


def answer_row(entities: list[int], entity: int) -> int:
    """Where a forecast over `entities` has `entity`."""
    return entities.index(entity) + 1 if entity in entities else 0


class Referents(Protocol):
    reads_nested: bool  # whether it can read the mentions that the rules drop
    about: dict[str, object]  # what outputs record of it

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[Forecast]:
        """In any order, given the kept mentions before each place.

        With `whole_phrases`, the question at "her dog" is about the dog, and never its owner.
        """
