"""A Hugging Face causal language model, whose states are projected to the size of a run's head.

The network is no part of this module, so a model folder names it and does not hold it.
"""

import math
import warnings
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones._network import Caches, Network, PretrainedOptions
from pipeline.backbones.core.base import AnyBackbone, OutputLayer, Past
from pipeline.base.errors import UserError
from pipeline.base.files import read_json, require
from pipeline.config import ModelSettings, PlainName, PretrainedSource, Section
from pipeline.kernels.onednn import WideLinear
from pipeline.tokens.aligned import LONGEST_MENTION, AlignedTokens
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.tokeniser import Tokeniser

_DOCUMENTS_FOR_SPREAD, _TOKENS_FOR_SPREAD = 20, 1000
_MOST_DEVIATIONS = 6  # the start token's states lie hundreds away


def _open(source: PretrainedSource, device: torch.device, frozen: bool) -> Network:
    name = f"{source.name}@{source.revision}" if source.revision else source.name
    options = PretrainedOptions(context=source.context, stride=source.stride, precision="float32")
    network = Network(name, device, options, frozen)
    if network.output_digest() != source.output_digest:
        raise UserError(f"{source.name} no longer has the weights that this run was made on.")
    return network


@lru_cache(maxsize=2)
def _shared(source: str, device: torch.device) -> Network:
    return _open(PretrainedSource.model_validate_json(source), device, frozen=True)


class _TokenVectors(nn.Module):
    """The network's own, projected. They take the place of trained embeddings."""

    table: Tensor

    def __init__(self, table: Tensor, size: int) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)
        self.project = WideLinear(table.shape[1], size)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.project(functional.layer_norm(self.table[tokens], self.table.shape[1:]))


class Backbone(AnyBackbone):
    title = "pretrained"
    fixed_settings: ClassVar[dict[str, object]] = {
        **{"layers": 1, "embedding_range": 1.0, "tie_embeddings": False, "word_classes": None},
        **{"pieces": None, "word_vectors": "unused", "warm_start_epochs": 0},
        "max_mention_length": LONGEST_MENTION,
    }
    mean: Tensor  # of the network's states, in training
    spread: Tensor

    class Options(Section):
        network: PlainName  # an entry of `pretrained` in params.yaml
        shift_output: bool
        lora_rank: Annotated[int, Field(ge=1, le=1024)] | None

    @staticmethod
    def open_tokeniser(path: Path) -> Tokeniser:
        return cast(Tokeniser, AlignedTokens.from_saved(read_json(path), path))

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        if settings.source is None:
            raise UserError("A pretrained run needs its states. `dvc repro` makes them.")
        self.source, self.options = settings.source, self.Options(**settings.backbone_options)
        width = (len(self.source.inner_layers) + 1) * self.source.width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self._caches: Caches = {}
        self._tuned = self._with_adapters(rank) if (rank := self.options.lora_rank) else None
        with torch.random.fork_rng(devices=[]):  # a seed gives one head, loaded before or not
            layer = self.network().output_layer()
        self.output_layer = OutputLayer(
            layer["weight"], layer["bias"], self.options.shift_output, bool(self._tuned)
        )
        self.project = WideLinear(width, settings.hidden)
        self.embedding = _TokenVectors(layer["weight"], settings.hidden)

    def _with_adapters(self, rank: int) -> Network:
        import peft

        network = _open(self.source, torch.device("cpu"), frozen=False)
        body = network.network.base_model
        config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # which it then sets itself
            peft.inject_adapter_in_model(config, body)
        self.adapters = nn.ParameterList(p for p in body.parameters() if p.requires_grad)
        return network

    def network(self) -> Network:
        if self._tuned is None:
            return _shared(self.source.model_dump_json(), self.mean.device)
        if self._tuned.device != self.mean.device:
            self._tuned.move_to(self.mean.device)
        return self._tuned

    def with_readings(
        self, documents: list[EncodedDocument], states: Path | None = None
    ) -> list[EncodedDocument]:
        openers: list[Any]
        if states:
            paths = (states / self.options.network / f"{each.number}.npy" for each in documents)
            openers = [partial(np.load, require(path), mmap_mode="r") for path in paths]
        else:
            texts = [np.insert(each.tokens, 0, each.roles.start) for each in documents]
            bounds, network = np.cumsum([0, *map(len, texts)]).tolist(), self.network()
            windows = [window for text in texts for window in network.windows(text)]
            rows = network.readings(windows, self.source.inner_layers)
            openers = [partial(rows.__getitem__, slice(*each)) for each in pairwise(bounds)]
        return [replace(d, readings=opener) for d, opener in zip(documents, openers, strict=True)]

    def prepare(
        self, train: list[EncodedDocument], dev: list[EncodedDocument], states: Path
    ) -> tuple[list[EncodedDocument], list[EncodedDocument]]:
        stored = self.with_readings(train, states), self.with_readings(dev, states)
        some = stored[0][:: math.ceil(len(train) / _DOCUMENTS_FOR_SPREAD)]
        rows = [each.readings()[1:_TOKENS_FOR_SPREAD, :-1] for each in some if each.readings]
        sample = torch.from_numpy(np.concatenate(rows))
        self.mean.copy_(sample.mean(0))
        self.spread.copy_(sample.std(0, False) + 1e-3)
        return (train, dev) if self._tuned else stored

    def empty_past(self, lanes: int) -> Past:
        """The latest tokens [B, context], and how many there have been [B]."""
        zeros = self.mean.new_zeros(lanes, self.source.context, dtype=torch.long)
        return zeros, zeros[:, 0]

    def forward(
        self, tokens: Tensor, past: Past, readings: Tensor | None = None
    ) -> tuple[Tensor, Past]:
        """[B, T, H + D + 1]. The network itself reads only the lanes whose `readings` are NaN."""
        latest, count = torch.cat([past[0], tokens], dim=1), past[1]
        if readings is None:
            readings = self.mean.new_full((*tokens.shape, len(self.mean) + 1), torch.nan)
        if lanes := readings[:, -1, -1].isnan().nonzero()[:, 0].tolist():
            readings = readings.clone()
            readings[lanes] = self._read(latest[lanes], count[lanes], tokens.shape[1])
        standard = ((readings[..., :-1] - self.mean) / self.spread).clamp(
            -_MOST_DEVIATIONS, _MOST_DEVIATIONS
        )
        states = self.dropout(self.project(self.input_dropout(standard)).tanh())
        after = latest[:, -self.source.context :], count + tokens.shape[1]
        return torch.cat([states, readings[..., -self.source.width - 1 :]], dim=2), after

    def _read(self, latest: Tensor, counts: Tensor, new: int) -> Tensor:
        network, layers = self.network(), self.source.inner_layers
        before, self._caches = self._caches, {}
        caches = None if torch.is_grad_enabled() else (before, self._caches)
        lanes = list(zip(map(tuple, latest.tolist()), counts.tolist(), strict=True))
        read = {  # once for lanes that are alike, as all are at the start
            lane: network.read_on(*lane, new, caches, layers) for lane in dict.fromkeys(lanes)
        }
        states = torch.stack([read[lane] for lane in lanes])
        with torch.no_grad():
            normaliser = network.normaliser(states[..., -self.source.width :].flatten(0, 1))
        return torch.cat([states, normaliser.view(len(states), new, 1)], dim=2)
