"""A pretrained causal network, which reads texts in overlapping windows.

Architectures differ without saying so. Each shortcut is therefore tried against the network's own
plain pass, and that pass is used wherever the two disagree.
"""

import hashlib
import logging
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from pipeline.backbones._fast_layers import FrozenLinear, speed_up
from pipeline.backbones._hub import longest_input, open_checkpoint
from pipeline.backbones._windows import ContextWindow, Lane, in_sight, packed_lanes, window_spans
from pipeline.base.errors import UserError
from pipeline.config import Section
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.pretrained import start_tokens

log = logging.getLogger(__name__)

_LONGEST_DEFAULT_CONTEXT = 2048
# By device: how many tokens a batch has, and how many logits are held.
_AT_ONCE = {"cpu": (1024, 1 << 23), "mps": (4096, 1 << 25), "cuda": (16_384, 1 << 28)}
_LEAST_DEPTH = 64  # of a packed lane, which is twice as wide as it is deep
_WITHOUT_LOCAL_ATTENTION = ("gpt2", "gpt_neox", "llama")  # so a short trial speaks for any length
_ROUNDING = {"float32": 1e-4, "bfloat16": 0.05}  # as a share of a vector's length
_PROBE = "The old ferry left at dawn, and nobody on the quay could say when it would come back."
_HOOKED = threading.Lock()  # a hook would act on another thread's pass too

Caches = dict[tuple[int, ...], Any]  # the network's attention caches, by the tokens that they hold
StateBatch = tuple[
    np.ndarray, np.ndarray, Tensor
]  # places of wanted tokens, the row of each, and rows


class PretrainedOptions(Section):
    context: Annotated[int, Field(ge=2)] | None  # tokens in a window
    stride: Annotated[int, Field(ge=1)] | None  # tokens from one window to the next
    precision: Literal["float32", "bfloat16"]
    start_token: bool = True


def _agrees(shortcut: Callable[[], Tensor], plain: Tensor, precision: str = "float32") -> bool:
    try:
        error = (shortcut() - plain).norm(dim=-1)
    except Exception:  # an architecture that cannot take a shortcut fails in its own way
        return False
    return bool((error <= _ROUNDING[precision] * plain.norm(dim=-1)).all())


class Network:
    @torch.no_grad()
    def __init__(
        self, name: str, device: torch.device, options: PretrainedOptions, frozen: bool = True
    ) -> None:
        """Unless it is `frozen`, it keeps its own slower layers, which pass gradients on."""
        self.network, tokenizer, self.revision = open_checkpoint(name)
        self.name, self.precision = name, options.precision
        longest = longest_input(self.network)
        self.context = options.context or int(min(longest, _LONGEST_DEFAULT_CONTEXT))
        self.stride = options.stride or self.context // 2
        if self.context > longest:
            raise UserError(f"The context is {self.context}, but {name} reads at most {longest}.")
        if self.stride >= self.context:
            raise UserError(f"The stride must be below the context of {self.context} tokens.")
        self._start = start_tokens(tokenizer) if options.start_token else []
        self.start_text = "".join(tokenizer.convert_ids_to_tokens(self._start)) or None
        self._ordinary = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        self._probe = torch.tensor(self._random(2, int(min(longest, 16))))
        self._probe[1, :-4] = self._probe[0, :-4]
        self._sentence = tokenizer(_PROBE, add_special_tokens=False)["input_ids"][: self.context]
        self._packs: dict[int, bool] = {}
        logits = self.move_to(device)
        if not _agrees(lambda: logits[1, :-4], logits[0, :-4]):
            raise UserError(
                f"{name} lets later words change what it predicts, so it does not read from left "
                "to right; give a causal language model such as openai-community/gpt2."
            )
        self.vocabulary = AlignedTokens.of(tokenizer, logits.shape[2], self._start)
        states = self.read(self._probe)[0]
        # Whether padding leaves earlier states alone. Past some length, LongRoPE does not.
        self._pads = self._is_split and "longrope" not in str(self.network.config)
        self._pads &= _agrees(lambda: self.read(self._probe[:, :3])[0], states[:, :3])
        if frozen:
            speed_up(self.network.base_model, getattr(torch, self.precision))
            if not _agrees(lambda: self.read(self._probe)[0], states, self.precision):
                log.info("%s keeps its own layers, in float32.", name)
                self.network = open_checkpoint(name).network.to(device)
        if self.revision:
            log.info("%s is at revision %s.", name.partition("@")[0], self.revision)

    def _random(self, *shape: int) -> np.ndarray:
        return np.random.default_rng(0).choice(self._ordinary, shape)

    @torch.no_grad()
    def move_to(self, device: torch.device) -> Tensor:
        """Sets the output layer apart on `device`, and returns the probe's own logits.

        Apart, it can skip tokens that are only context, and take a few tokens at a time.
        """
        self.device, self._probe = device, self._probe.to(device)
        logits = self.network.to(device)(self._probe, use_cache=False).logits
        self._is_split, self._linear = True, None
        self._is_split = _agrees(lambda: self.logits(self.read(self._probe)[0][0]), logits[0])
        head = self.network.get_output_embeddings()
        if self._is_split and type(head) is torch.nn.Linear:
            states = self.read(self._probe.new_tensor([self._sentence or [0]]))[0][0]
            if _agrees(lambda: head(states * 100), self.logits(states * 100)):  # a cap would show
                # The states share a large mean, which would use up bfloat16's eight bits.
                self._centre = states.mean(0)
                self._shift = float((bias := head(self._centre)).max())
                precision = getattr(torch, self.precision)
                self._linear = FrozenLinear(head.weight, bias - self._shift, precision)
        return logits

    @cached_property
    def _caches_exactly(self) -> bool:
        def last_step() -> Tensor:
            cache = None
            for tokens in self._probe.tensor_split([2, 3], dim=1):
                states, cache = self.read(tokens, cache=cache, use_cache=True)
            return states

        return self._pads and _agrees(last_step, self.read(self._probe)[0][:, 3:], self.precision)

    def _packs_exactly(self, depth: int) -> bool:
        """A mask of ours may be ignored, or lift a sliding window, so it is tried at full size."""
        if depth not in self._packs:
            first, second = self._random(2, depth)
            windows = [
                ContextWindow(first, 1),
                ContextWindow(np.append(first[0], second[1:]), depth - 1),
            ]
            packed = partial(self._read_lanes, [Lane([0, 1], [depth, depth - 1])], windows)
            plain = self._read_lanes([Lane([1], [depth])], windows)[0]
            self._packs[depth] = _agrees(lambda: packed()[0][1:], plain, self.precision)
        return self._packs[depth]

    # Reading

    def _intercept(self, tokens: Tensor, final: Tensor | None, **options: Any) -> tuple[Any, Any]:
        """The output layer's input, and the result of a pass in which it gets `final` instead."""
        inputs = []

        def swap(_: Any, given: tuple[Tensor]) -> Tensor:
            inputs.append(given[0])
            return given[0][:, :0] if final is None else final[None]

        with _HOOKED, self.network.get_output_embeddings().register_forward_pre_hook(swap):
            result = self.network(tokens, **options)
        return inputs[0], result

    def read(
        self, tokens: Tensor, inner_layers: Sequence[int] = (), **options: Any
    ) -> tuple[Tensor, Any]:
        """[B, T, F]: the states of `inner_layers`, then the final ones; and any cache."""
        options = {"use_cache": False, "output_hidden_states": bool(inner_layers)} | options
        if not self._is_split:
            return self.network(tokens, **options).logits, None
        final, result = self._intercept(tokens, None, **options)
        inner = [result.hidden_states[layer] for layer in inner_layers]
        return torch.cat([*inner, final], dim=2), getattr(result, "cache", None)

    def logits(self, final: Tensor) -> Tensor:
        """[R, V] for final states [R, D], up to a constant."""
        if self._linear:
            return self._linear(final - self._centre)
        if not self._is_split:
            return final
        token = torch.tensor(self._ordinary[None, :1], device=self.device)
        return self._intercept(token, final, use_cache=False)[1].logits[0]  # it scales or caps them

    def with_start(self, text: np.ndarray) -> np.ndarray:
        """`text`, with any tokens that the tokeniser puts before its start token."""
        has_start = len(text) and text[0] == self.vocabulary.start
        return np.insert(text.astype(np.int32), 0, self._start[:-1] if has_start else [])

    def windows(self, text: np.ndarray, first: int = 0) -> list[ContextWindow]:
        """The windows that want the states of the tokens of `text` from `first` on."""
        read = self.with_start(text)
        spans = window_spans(first + len(read) - len(text), len(read), self.context, self.stride)
        return [ContextWindow(read[start:stop], stop - new) for start, new, stop in spans]

    def states(
        self, windows: Sequence[ContextWindow], inner_layers: Sequence[int] = ()
    ) -> Iterator[StateBatch]:
        """The wanted states, in any order, in parts that are small enough for their logits."""
        tokens_at_once, logits_at_once = _AT_ONCE[self.device.type]
        rows_at_once = max(64, logits_at_once // len(self.vocabulary))
        bounds = np.cumsum([0, *(each.wanted for each in windows)])
        lanes = sorted(self._lanes(windows), key=lambda lane: sum(lane.sizes))
        while lanes:
            count = max(1, tokens_at_once // sum(lanes[-1].sizes)) if self._pads else 1
            batch, lanes[-count:] = lanes[-count:], []
            states, rows = self._read_lanes(batch, windows, inner_layers)
            indices = [index for lane in batch for index in lane.indices]
            places = np.concatenate([np.arange(bounds[i], bounds[i + 1]) for i in indices])
            for start in range(0, len(states), rows_at_once):
                own = (start <= rows) & (rows < start + rows_at_once)
                yield places[own], rows[own] - start, states[start : start + rows_at_once]

    def _lanes(self, windows: Sequence[ContextWindow]) -> list[Lane]:
        """Packed, if that is exact and saves more than its trial costs. Else a lane per window."""

        def cost(lanes: list[Lane]) -> float:  # in tokens; attention grows with the square
            return sum(sum(lane.sizes) * (1 + sum(lane.sizes) / 4096) for lane in lanes)

        least = min(_LEAST_DEPTH, self.context)
        deepest = max((len(each.tokens) for each in windows), default=0)
        depth = min(max(least, 1 << (deepest - 1).bit_length()), self.context)
        plain = [Lane([index], [len(each.tokens)]) for index, each in enumerate(windows)]
        packed = packed_lanes(windows, 2 * depth - 1)
        tried = least if self.network.config.model_type in _WITHOUT_LOCAL_ATTENTION else depth
        pays = self._pads and cost(packed) + 3 * tried < cost(plain)
        return packed if pays and all(map(self._packs_exactly, (least, tried))) else plain

    def _read_lanes(
        self,
        lanes: Sequence[Lane],
        windows: Sequence[ContextWindow],
        inner_layers: Sequence[int] = (),
    ) -> tuple[Tensor, np.ndarray]:
        """The distinct wanted states, and the row of each wanted token among them."""
        *laid_out, columns = zip(*(lane.lay_out(windows) for lane in lanes), strict=True)
        # Padding comes last, where no real token attends to it.
        tokens, positions = (pad_sequence([*map(torch.tensor, x)], True).long() for x in laid_out)
        options = {}
        if any(len(lane.indices) > 1 for lane in lanes):
            is_hidden = torch.from_numpy(~in_sight(positions.numpy())[:, None]).to(self.device)
            options["attention_mask"] = is_hidden * torch.finfo(torch.float32).min
            options["position_ids"] = positions.to(self.device)
        states = self.read(tokens.to(self.device), inner_layers, **options)[0]
        wanted = np.concatenate([i * tokens.shape[1] + own for i, own in enumerate(columns)])
        distinct, rows = np.unique(wanted, return_inverse=True)
        return states.flatten(0, 1)[distinct], rows

    def read_on(
        self,
        tokens: Sequence[int],
        old: int,
        new: int,
        caches: tuple[Caches, Caches] | None,
        inner_layers: Sequence[int] = (),
    ) -> Tensor:
        """[new, F]: the states of a text's `new` latest tokens, after `old` earlier ones.

        `tokens` is the end of that text. A cache is taken from the first of `caches` and left in
        the second, so a step costs one token. Without them, gradients reach the whole window.
        """
        keeps, dropped, parts = bool(caches and self._caches_exactly), old + new - len(tokens), []
        taken, left = caches or ({}, {})
        for start, first, stop in window_spans(old, old + new, self.context, self.stride):
            window = tuple(tokens[start - dropped : stop - dropped])
            cache = taken.pop(window[: first - start], None)
            unread = torch.tensor([window[first - start if cache is not None else 0 :]])
            options = {"cache": cache, "use_cache": True} if keeps else {}
            states, left[window] = self.read(unread.to(self.device), inner_layers, **options)
            parts.append(states[0, first - stop :])
        return torch.cat(parts)

    # What a head needs

    def require_fit_for_head(self, inner_layers: Sequence[int]) -> None:
        if not self._linear:
            raise UserError(f"{self.name} scales or caps its logits, so no head can go on it.")
        if len(self._start) != 1:
            raise UserError(
                f"A head needs one start token, and {self.name} has {len(self._start)}."
            )
        depth = self.network.config.get_text_config().num_hidden_layers
        if max(inner_layers, default=0) >= depth:
            raise UserError(f"{self.name} has {depth} layers, so inner_layers must be below that.")

    def normaliser(self, final: Tensor) -> Tensor:
        """[R, 1]: the log-sum-exp of the logits of final states [R, D]."""
        return self.logits(final).logsumexp(1, keepdim=True) + self._shift

    def output_layer(self) -> dict[str, Tensor]:
        head = self.network.get_output_embeddings()
        bias = head.weight.new_zeros(len(head.weight)) if head.bias is None else head.bias
        return {"weight": head.weight.detach().contiguous(), "bias": bias.detach()}

    def output_digest(self) -> str:
        """It tells models apart where there is no revision, as in a folder."""
        return hashlib.sha256(self.output_layer()["weight"].cpu().numpy().data).hexdigest()

    @torch.inference_mode()
    def readings(
        self, windows: Sequence[ContextWindow], inner_layers: Sequence[int], first_scored: int = 0
    ) -> np.ndarray:
        """[wanted token, F + 1]: as `read`, and from `first_scored` on the logits' log-sum-exp.

        With that, any one token's probability takes a dot product, and not the whole softmax.
        """
        width = len(self._centre)
        shape = sum(each.wanted for each in windows), (len(inner_layers) + 1) * width + 1
        with tempfile.TemporaryFile() as file:  # so that memory is flat in a text's length
            found = np.memmap(file, np.float32, "w+", shape=shape)
        for places, rows, states in self.states(windows, inner_layers):
            table, scored = functional.pad(states, (0, 1)), np.unique(rows[places >= first_scored])
            table[scored, -1:] = self.normaliser(states[scored, -width:])
            found[places] = table.cpu().numpy()[rows]
        return found
