"""What a `Model` asks of the network behind it: `RunScorer`, `CausalScorer` or `MaskedScorer`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import torch

from pipeline.base.errors import UserError
from pipeline.inference.branches import Branch, BranchOptions, Scores
from pipeline.inference.expectations import ScoreOptions
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import SamplingSettings
from pipeline.text.marks import Token
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.to_words import Rows
from pipeline.tokens.tokeniser import Tokeniser

if TYPE_CHECKING:
    from pipeline.backbones._network import Network


class CannotDoError(UserError):
    """This model cannot do what is asked. A task's stage says why, and goes on to the next run."""


class Scorer(Protocol):
    name: str
    reads_both_ways: bool  # if so, its losses are pseudo-surprisals, and sum to no probability
    tokeniser: Tokeniser
    about: dict[str, Any]  # a hub model's name, revision and options, which outputs record
    device: torch.device
    untouched_network: "Network | None"  # if its words are a pretrained network's, as that is

    @property
    def trained(self) -> TrainedModel:
        """The run that it is. A model that the pipeline did not train raises `UserError`."""

    def predict(self, documents: list[EncodedDocument], options: ScoreOptions) -> Rows:
        """For each document, the forecast before each token and one more after the last.

        The columns are those of `expectations`.
        """

    def continuations(
        self,
        documents: list[EncodedDocument],
        branches: Sequence[Sequence[Branch]],
        options: BranchOptions,
    ) -> list[Scores]:
        """The scores of every document's branches, in order."""

    def samples(
        self, requests: Sequence[tuple[Text, SamplingSettings]], advance: Callable[[int], object]
    ) -> list[list[Token]]:
        """Return the words that follow each prompt, with new entities numbered on from its highest.

        `advance` is told how many more samples are finished.
        """
