"""A backbone that is a Hugging Face causal language model, with its states projected to a new size.

The small model that is trained on those states is called a *head*. The network is no part of the
torch module, so a model folder names the network and does not hold its weights.

A token's *frozen states* are a row of F + 1 numbers: the states of the chosen inner layers, the
final state, and the log-sum-exp of the logits. They are computed once and stored, unless LoRA
tunes the network, which must then read every window anew.

In shapes, B is the number of documents, T the number of tokens, H the head's hidden size, V the
size of the vocabulary, D the network's width, and F = D * (number of inner layers + 1).
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Annotated, ClassVar, cast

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

# The states' mean and standard deviation are estimated from at most this many training documents,
# and from at most this many tokens at the start of each.
_DOCUMENTS_FOR_SPREAD = 20
_TOKENS_FOR_SPREAD = 1000
# Standardised states are clipped at this many deviations. The start token's lie hundreds away.
_MOST_DEVIATIONS = 6
# The packages of the extra `lora`. peft imports accelerate.
_LORA_PACKAGES = ("peft", "accelerate")


def _open_network(source: PretrainedSource, device: torch.device, frozen: bool) -> Network:
    """Return a fresh copy of the pretrained language model that `source` names, on `device`.

    If `frozen`, it gets faster layers that cannot be trained. Raise UserError if its output layer
    no longer has the weights whose hash `source` recorded.
    """
    name = f"{source.name}@{source.revision}" if source.revision else source.name
    options = PretrainedOptions(context=source.context, stride=source.stride, precision="float32")
    network = Network(name, device, options, frozen)
    if network.output_digest() != source.output_digest:
        raise UserError(f"{source.name} no longer has the weights that this run was made on.")
    return network


@lru_cache(maxsize=2)
def _shared_network(source_json: str, device: torch.device) -> Network:
    """Return the frozen pretrained network on `device`, one copy for all models built on it.

    The `PretrainedSource` is given as JSON, so that it can be the key of the cache.
    """
    return _open_network(PretrainedSource.model_validate_json(source_json), device, frozen=True)


def _import_peft() -> ModuleType:
    """Return the module peft. Raise UserError if the optional packages for LoRA are missing."""
    try:
        import peft
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _LORA_PACKAGES:
            raise
        raise UserError(
            f"This run has a `lora_rank`, and LoRA needs the package {package}, which is not "
            'installed. Install it with `pip install "entitylm[lora]"`.'
        ) from None
    return peft


class _TokenVectors(nn.Module):
    """A head's token embeddings: a trained projection of the network's fixed `table` [V, D]."""

    table: Tensor

    def __init__(self, table: Tensor, size: int) -> None:
        super().__init__()
        # The table belongs to the network, so it is not saved with the head.
        self.register_buffer("table", table, persistent=False)
        self.project = WideLinear(table.shape[1], size)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the pretrained embeddings of `tokens`, normalised and projected: [..., hidden]."""
        return self.project(functional.layer_norm(self.table[tokens], self.table.shape[1:]))


class Backbone(AnyBackbone):
    """A pretrained network, whose states are standardised and projected to the head's size."""

    title = "pretrained"
    fixed_settings: ClassVar[dict[str, object]] = {
        "layers": 1,
        "embedding_range": 1.0,
        "tie_embeddings": False,
        "word_classes": None,
        "pieces": None,
        "word_vectors": "unused",
        "warm_start_epochs": 0,
        "max_mention_length": LONGEST_MENTION,
    }
    mean: Tensor  # [F]: the mean of the network's states on the training split.
    spread: Tensor  # [F]: their standard deviation.

    class Options(Section):
        """The settings that a run on this backbone must have."""

        network: PlainName  # The name of an entry under `pretrained` in params.yaml.
        shift_output: bool  # Whether the head may add to the state that the softmax reads.
        lora_rank: Annotated[int, Field(ge=1, le=1024)] | None  # None keeps the network frozen.

    @staticmethod
    def open_tokeniser(path: Path) -> Tokeniser:
        """Return the network's tokeniser, from the vocabulary file at `path`."""
        return cast(Tokeniser, AlignedTokens.from_saved(read_json(path), path))

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        if settings.source is None:
            raise UserError("A pretrained run needs its states. `dvc repro` makes them.")
        self.source = settings.source
        self.options = self.Options(**settings.backbone_options)
        state_size = (len(self.source.inner_layers) + 1) * self.source.width
        self.register_buffer("mean", torch.zeros(state_size))
        self.register_buffer("spread", torch.ones(state_size))
        self._caches: Caches = {}
        rank = self.options.lora_rank
        self._tuned_network = self._open_with_adapters(rank) if rank else None
        # Opening a network may draw random numbers. They are set aside, so that a seed gives the
        # same head whether or not the shared network was open already.
        with torch.random.fork_rng(devices=[]):
            layer = self.network().output_layer()
        self.output_layer = OutputLayer(
            layer["weight"],
            layer["bias"],
            is_shifted=self.options.shift_output,
            is_tuned=self._tuned_network is not None,
        )
        self.project = WideLinear(state_size, settings.hidden)
        self.embedding = _TokenVectors(layer["weight"], settings.hidden)

    def _open_with_adapters(self, rank: int) -> Network:
        """Return this run's own copy of the network, with LoRA adapters on its linear layers.

        The adapters' weights also become `self.adapters`, so they are trained and saved with the
        head. Raise UserError if the optional packages for LoRA are missing.
        """
        peft = _import_peft()
        network = _open_network(self.source, torch.device("cpu"), frozen=False)
        body = network.network.base_model
        config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear")
        with warnings.catch_warnings():
            # peft warns that GPT-2's layers need this setting, and then sets it itself.
            warnings.filterwarnings("ignore", "fan_in_fan_out")
            peft.inject_adapter_in_model(config, body)
        self.adapters = nn.ParameterList(
            parameter for parameter in body.parameters() if parameter.requires_grad
        )
        return network

    def network(self) -> Network:
        """Return the pretrained language model, on this module's device.

        It is this module's own copy if LoRA tunes it, and otherwise a frozen copy that is shared.
        """
        if self._tuned_network is None:
            return _shared_network(self.source.model_dump_json(), self.mean.device)
        # The network is no submodule, so it did not move when the head did.
        if self._tuned_network.device != self.mean.device:
            self._tuned_network.move_to(self.mean.device)
        return self._tuned_network

    def with_frozen_states(
        self, documents: list[EncodedDocument], states: Path | None = None
    ) -> list[EncodedDocument]:
        """Return copies of the documents, each with a function that opens the network's states.

        These frozen states have a row for the start token and then for each token: the chosen inner
        layers' states, the final state, and the log-sum-exp of the logits. They come from the
        folder `states` if it is given. Otherwise the network reads the documents now.
        """
        openers: list[Callable[[], np.ndarray]]
        if states:
            folder = states / self.options.network
            paths = [require(folder / f"{document.number}.npy") for document in documents]
            openers = [partial(np.load, path, mmap_mode="r") for path in paths]
        else:
            network = self.network()
            texts = [np.insert(document.tokens, 0, document.roles.start) for document in documents]
            windows = [window for text in texts for window in network.windows(text)]
            rows = network.frozen_states(windows, self.source.inner_layers)
            bounds = np.cumsum([0, *map(len, texts)]).tolist()
            openers = [partial(rows.__getitem__, slice(*span)) for span in pairwise(bounds)]
        return [
            replace(document, frozen_states=opener)
            for document, opener in zip(documents, openers, strict=True)
        ]

    def prepare(
        self, train: list[EncodedDocument], dev: list[EncodedDocument], states: Path
    ) -> tuple[list[EncodedDocument], list[EncodedDocument]]:
        """Return `train` and `dev` with the pretrained network's stored hidden states attached.

        Those come from the folder `states`. It also sets `mean` and `spread`, which standardise
        them, from a sample of the training ones. With LoRA the documents come back unchanged, since
        training changes the network.
        """
        stored_train = self.with_frozen_states(train, states)
        stored_dev = self.with_frozen_states(dev, states)
        step = math.ceil(len(train) / _DOCUMENTS_FOR_SPREAD)
        # The first row is the start token's, an outlier. The last column is the log-sum-exp.
        rows = [
            document.frozen_states()[1:_TOKENS_FOR_SPREAD, :-1]
            for document in stored_train[::step]
            if document.frozen_states
        ]
        sample = torch.from_numpy(np.concatenate(rows))
        self.mean.copy_(sample.mean(0))
        self.spread.copy_(sample.std(0, unbiased=False) + 1e-3)
        if self._tuned_network is not None:
            return train, dev
        return stored_train, stored_dev

    def empty_past(self, lanes: int) -> Past:
        """Return the memory of `lanes` unread documents: their latest tokens and a count of tokens.

        Both are zeros, of the shapes [document, context] and [document].
        """
        zeros = self.mean.new_zeros(lanes, self.source.context, dtype=torch.long)
        return zeros, zeros[:, 0]

    def forward(
        self, tokens: Tensor, past: Past, frozen_states: Tensor | None = None
    ) -> tuple[Tensor, Past]:
        """Return the state after each of `tokens` [document, token], and the updated `past`.

        A state is three things end to end: a trained projection of the pretrained network's states
        to the hidden size, that network's final state, and the log-sum-exp of its logits. `past` is
        the latest tokens and the count of those read. `frozen_states` [document, token, size] are
        the network's precomputed states. The network is run only on the documents in which those
        end in NaN, or on all if none are given.
        """
        earlier_tokens, tokens_read = past
        latest = torch.cat([earlier_tokens, tokens], dim=1)
        steps = tokens.shape[1]
        if frozen_states is None:
            frozen_states = self.mean.new_full((*tokens.shape, len(self.mean) + 1), torch.nan)
        unread_lanes = frozen_states[:, -1, -1].isnan().nonzero()[:, 0].tolist()
        if unread_lanes:
            frozen_states = frozen_states.clone()
            frozen_states[unread_lanes] = self._run_network(
                latest[unread_lanes], tokens_read[unread_lanes], steps
            )

        standardised = (frozen_states[..., :-1] - self.mean) / self.spread
        standardised = standardised.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        states = self.dropout(self.project(self.input_dropout(standardised)).tanh())
        for_softmax = frozen_states[..., -self.source.width - 1 :]
        new_past = latest[:, -self.source.context :], tokens_read + steps
        return torch.cat([states, for_softmax], dim=2), new_past

    def _run_network(self, latest: Tensor, tokens_read: Tensor, steps: int) -> Tensor:
        """Run the pretrained network, and return its states for each text's last `steps` tokens.

        They are [text, steps, size]: the chosen inner layers' states, the final state, and the
        log-sum-exp of the logits. `latest` [text, context + steps] holds the end of each text, and
        `tokens_read` [text] counts its tokens before the last `steps`.
        """
        network = self.network()
        # Only this call's caches are kept for the next. Training uses none, since its gradients
        # must reach the whole window.
        previous_caches, self._caches = self._caches, {}
        caches = None if torch.is_grad_enabled() else (previous_caches, self._caches)

        # Lanes with the same text are read only once. At the start, all lanes are the same.
        lanes = list(zip(map(tuple, latest.tolist()), tokens_read.tolist(), strict=True))
        states_of_lane = {
            (text, count): network.read_latest(text, count, steps, caches, self.source.inner_layers)
            for text, count in dict.fromkeys(lanes)
        }
        states = torch.stack([states_of_lane[lane] for lane in lanes])
        with torch.no_grad():
            normaliser = network.normaliser(states[..., -self.source.width :].flatten(0, 1))
        return torch.cat([states, normaliser.view(len(states), steps, 1)], dim=2)
