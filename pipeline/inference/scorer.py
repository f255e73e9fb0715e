"""The interfaces through which a `Predictor` questions a model.

A `Scorer` answers about words. It is a `RunScorer`, a `CausalScorer` or a `MaskedScorer`.
`Referents` answers who is mentioned next, from a model's decisions or from its scores of wordings.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from pipeline.base.errors import UserError
from pipeline.inference.branches import Branch, BranchOptions, BranchScores
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.sampling import SamplingSettings
from pipeline.text.raw import Token
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.to_words import ColumnArrays
from pipeline.tokens.tokeniser import Tokeniser

if TYPE_CHECKING:
    from pipeline.backbones._network import Network


class CannotDoError(UserError):
    """This model cannot do what is asked. A task's stage says why, and goes on to the next run."""


class Scorer(Protocol):
    """A language model that can score texts, score continuations and draw samples."""

    name: str
    reads_both_ways: bool  # if so, its losses are pseudo-surprisals, and sum to no probability
    tokeniser: Tokeniser
    about: dict[str, Any]  # a hub model's name, revision and options, which outputs record
    device: torch.device
    untouched_network: "Network | None"  # if its words are a pretrained network's, as that is

    def predict(
        self, documents: list[EncodedDocument], runs: Sequence[FilterSettings], top: int
    ) -> ColumnArrays:
        """Return each token's loss `nll_marginal` in nats, and a summary of its distribution.

        The columns are those of `expectations`, such as the `entropy` and the `top` likeliest
        tokens. They have a row per token, and one more after each document. `runs` set up the
        particle filter, if the model needs one.
        """

    def continuations(
        self,
        documents: list[EncodedDocument],
        branches: Sequence[Sequence[Branch]],
        options: BranchOptions,
    ) -> list[BranchScores]:
        """Return the log probability of each continuation (branch) of all documents, in order."""

    def samples(
        self, requests: Sequence[tuple[Text, SamplingSettings]], advance: Callable[[int], object]
    ) -> list[list[Token]]:
        """Return the words that follow each prompt, with new entities numbered on from its highest.

        `advance` is told how many more samples are finished.
        """


class Question(NamedTuple):
    """A place in a text at which to ask who is mentioned next."""

    text: int  # its index among the texts
    word: int  # who is mentioned from this word on? It may be the one after the last
    wording: Sequence[str] = ()  # that mention's words, if they are given


class ReferentForecast(NamedTuple):
    """The answer to a `Question`. Each array has a new entity first, and then `entities`."""

    question: int  # its index among the questions
    entities: list[int]
    probability: np.ndarray  # given that a mention comes, and given any wording
    p_mention: float
    p_pronoun: np.ndarray | None = None  # that the entity, if it comes, is a pronoun


def answer_row(entities: list[int], entity: int) -> int:
    """Return the index of `entity` in the list [a new entity, *entities], so 0 if it is new."""
    return entities.index(entity) + 1 if entity in entities else 0


class Referents(Protocol):
    """A way to forecast which entity a mention will refer to."""

    reads_nested: bool  # whether it can read the mentions that the rules drop
    about: dict[str, object]  # what outputs record of it

    def at(
        self, texts: Sequence[Text], questions: Sequence[Question], whole_phrases: bool
    ) -> Iterator[ReferentForecast]:
        """Yield each question's distribution over referents: a new entity or an earlier one.

        A question is a position in one of `texts`, and the model is given the mentions before it
        that the mention rules keep. The order is arbitrary. With `whole_phrases`, the question at
        "her dog" is about the dog, and never its owner.
        """
