"""A pretrained causal network, and the overlapping windows in which it reads a long text."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.backbones._fast_layers import FrozenLinear, speed_up
from pipeline.backbones._hub import open_checkpoint
from pipeline.base.errors import UserError
from pipeline.config import Section
from pipeline.tokens.pretrained import PretrainedTokens

log = logging.getLogger(__name__)

_LONGEST_DEFAULT_CONTEXT = 2048
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16_384}
_LOGITS_AT_ONCE = {"cpu": 1 << 23, "cuda": 1 << 28}
_PROBE = "The old ferry left at dawn, and nobody on the quay could say when it would come back."


class PretrainedOptions(Section):
    context: Annotated[int, Field(ge=2)] | None  # tokens in a window
    stride: Annotated[int, Field(ge=1)] | None  # tokens from one window to the next
    precision: Literal["float32", "bfloat16"]
    start_token: bool = True


class Stretch(NamedTuple):
    """A window reads tokens `start` to `stop` of a text, and forecasts after those from `new`."""

    text: int
    start: int
    new: int
    stop: int


def windows(text: int, size: int, context: int, stride: int) -> Iterator[Stretch]:
    """Their places do not depend on `size`, so appending text changes no score."""
    start = new = 0
    while new < size:
        yield Stretch(text, start, new, stop := min(start + context, size))
        start, new = start + stride, stop


class Network:
    reads_branches = False  # until `_branches.py` has seen it do so correctly

    def __init__(
        self, name: str, device: torch.device, options: PretrainedOptions, frozen: bool = True
    ) -> None:
        """Unless it is `frozen`, it keeps its own slower layers, which pass gradients on."""
        self.network, tokenizer, self.revision = open_checkpoint(name)
        self.name, self.device, self.precision = name, device, options.precision
        config = self.network.config.get_text_config()
        longest = getattr(config, "max_position_embeddings", None) or float("inf")
        self.context = options.context or int(min(longest, _LONGEST_DEFAULT_CONTEXT))
        self.stride = options.stride or self.context // 2
        if self.context > longest:
            raise UserError(f"The context is {self.context}, but {name} reads at most {longest}.")
        if self.stride >= self.context:
            raise UserError(f"The stride must be below the context of {self.context} tokens.")
        self.network.to(device)
        self.vocabulary = PretrainedTokens.of(
            tokenizer, self.network.get_output_embeddings().out_features
        )
        self._split_network(getattr(torch, options.precision))
        if frozen:
            speed_up(self.network.base_model, getattr(torch, options.precision))
        if self.revision:
            log.info("%s is at revision %s.", name.partition("@")[0], self.revision)

    @torch.no_grad()
    def _split_network(self, precision: torch.dtype) -> None:
        """Overlap that is only context needs no output layer, so that is applied by itself."""
        ids = self.vocabulary.split([_PROBE], [""]).ids[: self.context]
        probe = torch.tensor(ids[None], dtype=torch.long, device=self.device)
        body, head = self.network.base_model, self.network.get_output_embeddings()
        states, logits = body(probe, use_cache=False)[0][0], self.network(probe).logits[0]
        self._centre: Tensor | float = 0
        self._shift = 0.0
        self.body: Any = body
        self._head: nn.Module
        if states.shape[1] != head.in_features or not torch.allclose(
            head(states), logits, atol=1e-3
        ):
            self.body, self._head = self.network, nn.Identity()  # it scales or caps its logits
        else:
            # The states share a large mean, which would use up bfloat16's eight bits.
            self._centre = states.mean(0)
            bias = head(self._centre)
            self._shift = float(bias.max())
            self._head = FrozenLinear(head.weight, bias - self._shift, precision)

    def logits(self, final: Tensor) -> Tensor:
        """[R, V] for final states [R, D], up to a constant."""
        return self._head(final - self._centre)

    def read(
        self, tokens: Tensor, inner_layers: Sequence[int], **options: Any
    ) -> tuple[Tensor, Any]:
        """[B, T, F]: the states of `inner_layers`, then the final ones; and the whole result."""
        result = self.body(tokens, output_hidden_states=bool(inner_layers), **options)
        inner = [result.hidden_states[layer] for layer in inner_layers]
        return torch.cat([*inner, result[0]], dim=2) if inner else result[0], result

    def states(
        self, texts: Sequence[np.ndarray], inner_layers: Sequence[int] = ()
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """In parts and in any order: places among the tokens of all `texts`, and their states."""
        offsets = np.cumsum([0, *map(len, texts)])
        at_once = max(1, _LOGITS_AT_ONCE[self.device.type] // len(self.vocabulary))
        for batch in self._batches(texts):
            # Padding comes last, where no real token attends to it.
            parts = [torch.from_numpy(texts[w.text][w.start : w.stop]).long() for w in batch]
            tokens = nn.utils.rnn.pad_sequence(parts, batch_first=True).to(self.device)
            read = self.read(tokens, inner_layers, use_cache=False)[0]
            pairs = zip(read, batch, strict=True)
            states = torch.cat([row[w.new - w.start : w.stop - w.start] for row, w in pairs])
            places = np.concatenate([offsets[w.text] + np.arange(w.new, w.stop) for w in batch])
            for start in range(0, len(places), at_once):
                yield places[start : start + at_once], states[start : start + at_once]

    def _batches(self, texts: Sequence[np.ndarray]) -> Iterator[list[Stretch]]:
        waiting = [
            window
            for index, text in enumerate(texts)
            for window in windows(index, len(text), self.context, self.stride)
        ]
        waiting.sort(key=lambda window: window.stop - window.start)
        while waiting:
            lanes = max(
                1, _TOKENS_AT_ONCE[self.device.type] // (waiting[-1].stop - waiting[-1].start)
            )
            yield waiting[-lanes:]
            del waiting[-lanes:]

    # What a head needs

    def require_separable(self, inner_layers: Sequence[int]) -> None:
        if self.body is self.network:
            raise UserError(f"{self.name} scales or caps its logits, so no head can go on it.")
        depth = self.network.config.get_text_config().num_hidden_layers
        if max(inner_layers, default=0) >= depth:
            raise UserError(f"{self.name} has {depth} layers, so inner_layers must be below that.")

    def move_to(self, device: torch.device) -> None:
        """For a network that is not `frozen`."""
        if device != self.device:
            self.network.to(device)
            self.device = device
            self._split_network(getattr(torch, self.precision))

    def normaliser(self, final: Tensor) -> Tensor:
        """[R, 1]: the log-sum-exp of the logits of final states [R, D]."""
        return self.logits(final).logsumexp(1, keepdim=True) + self._shift

    def output_layer(self) -> dict[str, Tensor]:
        head = self.network.get_output_embeddings()
        bias = head.weight.new_zeros(head.out_features) if head.bias is None else head.bias
        return {"weight": head.weight.detach().contiguous(), "bias": bias.detach()}

    def output_digest(self) -> str:
        """It tells models apart where there is no revision, as in a folder."""
        return hashlib.sha256(self.output_layer()["weight"].cpu().numpy().data).hexdigest()

    @torch.inference_mode()
    def readings(
        self,
        texts: Sequence[np.ndarray],
        inner_layers: Sequence[int],
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """[token, F + 1]: as `read`, and then the log-sum-exp of the logits.

        With that, any one token's probability takes a dot product, and not the whole softmax.
        """
        width = self.network.get_output_embeddings().in_features
        if out is None:
            out = np.empty((sum(map(len, texts)), (len(inner_layers) + 1) * width + 1), np.float32)
        for places, states in self.states(texts, inner_layers):
            normaliser = self.normaliser(states[:, -width:])
            out[places] = torch.cat([states, normaliser], dim=1).cpu().numpy()
        return out
