"""The `Scorer` of a Hugging Face causal language model. Importing this loads transformers."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.backbones._network import Network
from pipeline.base.errors import UserError
from pipeline.base.terminal import progress
from pipeline.inference.branches import Branch, BranchOptions, Scores
from pipeline.inference.causal_sampling import sample_words
from pipeline.inference.expectations import ScoreOptions
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.pretrained import Pretrained
from pipeline.inference.pretrained_branches import score_causal
from pipeline.inference.sampling import SamplingSettings
from pipeline.text.marks import Token
from pipeline.text.texts import Text
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.to_words import Rows
from pipeline.tokens.tokeniser import Tokeniser


class CausalScorer:
    reads_both_ways = False

    def __init__(self, network: Pretrained) -> None:
        self.name, self._network, self._tokens = network.name, network, network.vocabulary
        self.tokeniser: Tokeniser = network.vocabulary
        facts = "revision", "context", "stride", "precision"
        self.about = {name: getattr(network, name) for name in facts}
        self.about["start_token"] = self._tokens.start is not None
        self.about["starts_with"] = network.start_text
        self.device = network.device
        self.untouched_network: Network | None = network
        self._start = np.array([] if self._tokens.start is None else [self._tokens.start], np.int32)

    @property
    def trained(self) -> TrainedModel:
        raise UserError(
            f"{self.name} is no model that the pipeline trained. `score --against` sets it beside "
            "another. For the report's measures, make it a run: in a project, `entitylm add "
            "gpt2 && dvc repro` writes data/models/gpt2-1."
        )

    def predict(self, documents: list[EncodedDocument], options: ScoreOptions) -> Rows:
        texts = [np.append(self._start, each.tokens) for each in documents]
        with progress(sum(map(len, texts))) as bar:
            rows = self._network.forecasts(texts, options.top, bar.update)
        rows["nll_marginal"] = rows.pop("nll")
        if len(self._start):
            return rows
        starts = np.cumsum([0, *map(len, texts[:-1])])  # nothing foretells a first token
        return {
            name: np.insert(values, starts, np.nan if values.dtype.kind == "f" else 0, axis=0)
            for name, values in rows.items()
        }

    def continuations(
        self,
        documents: list[EncodedDocument],
        branches: Sequence[Sequence[Branch]],
        options: BranchOptions,
    ) -> list[Scores]:
        start = self._start[: options.start_token]
        texts = [np.append(start, each.tokens) for each in documents]
        shifted = [[Branch(len(start) + b.place, b.tokens) for b in own] for own in branches]
        return score_causal(self._network, texts, shifted)

    def samples(
        self, requests: Sequence[tuple[Text, SamplingSettings]], advance: Callable[[int], object]
    ) -> list[list[Token]]:
        return sample_words(self._network, requests, advance)
