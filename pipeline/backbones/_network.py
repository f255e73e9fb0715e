"""A pretrained causal network, which reads texts in overlapping windows.

Several shortcuts make reading cheaper: running the output layer apart from the rest, padding,
attention caches, packing windows into shared lanes (see `_windows.py`), and faster layers. But
architectures differ without saying so. Each shortcut is therefore tried on a *probe* of random
tokens against the network's own plain pass, and that pass is used wherever the two disagree.
Trials multiply in float32 whatever the weights' precision, so that rounding cannot fail them.

A *final state* is what the output layer reads. If that layer cannot run apart, the logits stand in
for the final states. A *head* is a small model that is trained on the network's states.

In shapes, B is the number of lanes, T the number of tokens, R a number of rows, V the size of the
vocabulary, D the network's width, and F = D * (number of inner layers asked for + 1).
"""

import hashlib
import logging
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from pipeline.backbones._bfloat16 import Bfloat16Linear, exact_products, rounds_states
from pipeline.backbones._fast_layers import FrozenLinear, speed_up
from pipeline.backbones._hub import longest_input, open_checkpoint
from pipeline.backbones._windows import (
    ContextWindow,
    Lane,
    packed_lanes,
    packed_visibility,
    window_spans,
)
from pipeline.base.errors import UserError
from pipeline.config import Section
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.pretrained import start_tokens

log = logging.getLogger(__name__)

# Unless the user asks for more, a window has at most this many tokens.
_LONGEST_DEFAULT_CONTEXT = 2048
# By type of device: how many tokens a batch has, and how many logits are held in memory at once.
_TOKENS_PER_BATCH = {"cpu": 1024, "mps": 4096, "cuda": 16_384}
_LOGITS_AT_ONCE = {"cpu": 1 << 23, "mps": 1 << 25, "cuda": 1 << 28}
# Packing is planned and tried for windows of at least this many tokens, if the context allows.
_LEAST_PACKED_WINDOW = 64
# These architectures have no local attention, so a short trial of packing speaks for any length.
_WITHOUT_LOCAL_ATTENTION = ("gpt2", "gpt_neox", "llama")
# How far a shortcut's vector may lie from the plain one, as a share of its length.
_TOLERANCE = 1e-4
# Ordinary text, from which the mean of the final states is estimated.
_SENTENCE = "The old ferry left at dawn, and nobody on the quay could say when it would come back."
# This is held while a hook is on an output layer, as it would act on another thread's pass too.
_HOOK_LOCK = threading.Lock()

# The network's attention caches, each under the tokens that it holds.
Caches = dict[tuple[int, ...], Any]


class PretrainedOptions(Section):
    """How a pretrained network reads a text."""

    # The number of tokens in a window. None means the network's limit, but at most 2,048.
    context: Annotated[int, Field(ge=2)] | None
    # The number of tokens from one window's start to the next. None means half of the context.
    stride: Annotated[int, Field(ge=1)] | None
    precision: Literal["float32", "bfloat16"]  # The precision of the weight matrices.
    start_token: bool = True  # Whether the network's start token is read before a text.


def shortcut_agrees(shortcut: Callable[[], Tensor], plain: Tensor) -> bool:
    """Return whether `shortcut()` gives the vectors `plain`, up to float32's rounding.

    The vectors lie along the last dimension. A shortcut that raises an error does not agree.
    """
    try:
        error = (shortcut() - plain).norm(dim=-1)
    except Exception:  # An architecture that cannot take a shortcut fails in its own way.
        return False
    return bool((error <= _TOLERANCE * plain.norm(dim=-1)).all())


def _padded(rows: Sequence[np.ndarray]) -> Tensor:
    """Return the rows as one integer tensor [row, longest row], padded at the end with zeros."""
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).long()


def _reading_cost(lanes: Sequence[Lane]) -> float:
    """Return the estimated time to run the network on these batch rows (lanes), in total.

    The unit is one token's time. A row of n tokens costs n, plus n * n / 4096 for attention.
    """
    lengths = (sum(lane.sizes) for lane in lanes)
    return sum(length * (1 + length / 4096) for length in lengths)


class Network:
    """A Hugging Face causal language model, with its tokeniser and the shortcuts that it allows."""

    # Opening the network, and finding out which shortcuts are exact.

    @torch.no_grad()
    def __init__(
        self, name: str, device: torch.device, options: PretrainedOptions, frozen: bool = True
    ) -> None:
        """Open the model `name`, which is a folder or a name on the hub, on `device`.

        Unless it is `frozen`, it keeps its own slower layers, which pass gradients on. Raise
        UserError if the model is not causal, or if the options do not fit it.
        """
        self.network, tokenizer, self.revision = open_checkpoint(name, options.precision, device)
        self.name = name
        self.precision = options.precision
        longest = longest_input(self.network)
        self.context = options.context or int(min(longest, _LONGEST_DEFAULT_CONTEXT))
        self.stride = options.stride or self.context // 2
        if self.context > longest:
            raise UserError(f"The context is {self.context}, but {name} reads at most {longest}.")
        if self.stride >= self.context:
            raise UserError(f"The stride must be below the context of {self.context} tokens.")

        self._start_ids = start_tokens(tokenizer) if options.start_token else []
        self.start_text = "".join(tokenizer.convert_ids_to_tokens(self._start_ids)) or None
        self._ordinary_ids = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        sentence_ids = tokenizer(_SENTENCE, add_special_tokens=False)["input_ids"]
        self._sentence_ids = sentence_ids[: self.context]
        self._packs_by_window_size: dict[int, bool] = {}

        # The probe's two rows differ only in their last four tokens. A causal network must
        # therefore give both the same logits before those.
        self._probe = torch.tensor(self._random_tokens(2, int(min(longest, 16))))
        self._probe[1, :-4] = self._probe[0, :-4]
        logits, states = self.move_to(device)
        if not shortcut_agrees(lambda: logits[1, :-4], logits[0, :-4]):
            raise UserError(
                f"{name} lets later words change what it predicts, so it does not read from left "
                "to right; give a causal language model such as openai-community/gpt2."
            )
        self.vocabulary = AlignedTokens.of(tokenizer, logits.shape[2], self._start_ids)

        if frozen:
            speed_up(self.network.base_model, getattr(torch, self.precision))
            with exact_products():
                is_unharmed = shortcut_agrees(lambda: self.read(self._probe)[0], states)
            if not is_unharmed:
                # The layers were replaced in place, so only opening the model again undoes that.
                log.info("%s keeps its own layers.", name)
                self.network = open_checkpoint(name, self.precision).network
                self.move_to(device)
        if self.revision:
            log.info("%s is at revision %s.", name.partition("@")[0], self.revision)

    def _random_tokens(self, *shape: int) -> np.ndarray:
        """Return an array of this shape with random token ids, none special. The seed is fixed."""
        return np.random.default_rng(0).choice(self._ordinary_ids, shape)

    @torch.no_grad()
    def move_to(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Move the network to `device`, and return its logits and states on a fixed test input.

        That input (the probe) is two rows of random tokens, read with no shortcut. The logits are
        [2, token, vocabulary], and the states are what `read` should give. It also sets the output
        layer apart if it can. That layer can then skip the tokens that are only context, and take
        the others a few at a time.
        """
        self.device = device
        self._probe = self._probe.to(device)
        self.network.to(device)
        has_rounding = self.precision == "bfloat16" and rounds_states(device)
        with exact_products():
            logits, states = self._plain_pass()
            has_plain_output = self._try_separate_output(logits, states)
            if not self._has_separate_output:
                return logits, logits
            if has_plain_output:
                self._centre_output(states[0], has_rounding)
        return logits, states

    def _plain_pass(self) -> tuple[Tensor, Tensor]:
        """Return the logits and final hidden states of a fixed test input, without any shortcut.

        The input is two rows of random tokens, so they are [2, token, vocabulary] and [2, token,
        width]. If the network calls no output layer, the logits stand in for the states.
        """
        layer = self.network.get_output_embeddings()
        if layer is None:
            logits = self.network(self._probe, use_cache=False).logits
            return logits, logits
        seen: list[Tensor] = []
        with _HOOK_LOCK, layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
            logits = self.network(self._probe, use_cache=False).logits
        return logits, seen[0] if seen else logits

    def _try_separate_output(self, logits: Tensor, states: Tensor) -> bool:
        """Return whether the logits are just a linear layer's output, with no scaling or cap.

        It also tests and records whether that layer can run apart from the rest of the network, and
        whether inputs can be padded. `logits` and `states` are an ordinary pass's on the fixed test
        input, from `_plain_pass`. Each pass reads all the weights, which is much of the time for a
        short text, so each one here answers two questions.
        """
        # `read` and `logits` consult these two, so the trials assume the shortcut that they test.
        self._has_separate_output = True
        self._fast_output: FrozenLinear | Bfloat16Linear | None = None

        # Padding must leave earlier states alone. If it does, `read` is also shown to work.
        ignores_padding = shortcut_agrees(lambda: self.read(self._probe[:, :3])[0], states[:, :3])
        can_read = ignores_padding or shortcut_agrees(lambda: self.read(self._probe)[0], states)

        # Some networks scale or cap the layer's logits. A cap shows only on large ones.
        final = states[0, -4:]
        try:
            apart, magnified = self.logits(torch.cat([final, final * 100])).chunk(2)
        except Exception:  # An architecture that cannot take the shortcut fails in its own way.
            self._has_separate_output = False
        else:
            self._has_separate_output = can_read and shortcut_agrees(lambda: apart, logits[0, -4:])

        # With LongRoPE padding matters too, but only past a length that the probe cannot show.
        has_longrope = "longrope" in str(self.network.config)
        self._can_pad = self._has_separate_output and ignores_padding and not has_longrope

        layer = self.network.get_output_embeddings()
        if not self._has_separate_output or type(layer) not in (torch.nn.Linear, Bfloat16Linear):
            return False
        return shortcut_agrees(lambda: layer(final * 100), magnified)

    def _centre_output(self, probe_states: Tensor, has_rounding: bool) -> None:
        """Set up a fast copy of the linear output layer, which takes hidden states less their mean.

        The states h share a large mean m, which would use up bfloat16's eight bits. So we use W h +
        b = W (h - m) + (W m + b), and take a constant off the second term. m is the mean of
        `probe_states` [token, width], the final states of a test input. If `has_rounding` says that
        products will be in bfloat16, it comes from an ordinary sentence instead.
        """
        layer = self.network.get_output_embeddings()
        states = probe_states
        if has_rounding:  # Only then is a better mean worth a pass over ordinary text.
            states = self.read(self._probe.new_tensor([self._sentence_ids or [0]]))[0][0]
        self._mean_state = states.mean(0)
        mean_logits = layer(self._mean_state)
        self._logit_offset = float(mean_logits.max())
        bias = mean_logits - self._logit_offset
        if isinstance(layer, Bfloat16Linear):
            weight = layer.narrow_weight.bfloat16() if has_rounding else layer.narrow_weight
            self._fast_output = Bfloat16Linear(weight, bias)
        else:
            self._fast_output = FrozenLinear(layer.weight, bias, torch.float32)

    @cached_property
    @exact_products()
    def _caches_exactly(self) -> bool:
        """Return whether reading in steps with an attention cache gives the plain pass's states."""

        def last_step() -> Tensor:
            cache = None
            for tokens in self._probe.tensor_split([2, 3], dim=1):
                states, cache = self.read(tokens, cache=cache, use_cache=True)
            return states

        return self._can_pad and shortcut_agrees(last_step, self.read(self._probe)[0][:, 3:])

    @exact_products()
    def _packs_exactly(self, window_size: int) -> bool:
        """Return whether two windows of this size keep their states when packed in one batch row.

        A network may ignore our attention mask, or let it override a sliding window. Only long
        windows show the latter, so the answer is found and kept for each size.
        """
        if window_size not in self._packs_by_window_size:
            # The two windows share only their first token.
            first, second = self._random_tokens(2, window_size)
            windows = [
                ContextWindow(first, 1),
                ContextWindow(np.append(first[0], second[1:]), window_size - 1),
            ]
            both = Lane([0, 1], [window_size, window_size - 1])
            second_alone = Lane([1], [window_size])
            plain = self._read_lanes([second_alone], windows)[0]
            self._packs_by_window_size[window_size] = shortcut_agrees(
                lambda: self._read_lanes([both], windows)[0][1:], plain
            )
        return self._packs_by_window_size[window_size]

    # One pass through the network.

    def read(
        self, tokens: Tensor, inner_layers: Sequence[int] = (), **options: Any
    ) -> tuple[Tensor, Any]:
        """Return the hidden states after `tokens` [batch, token], and the attention cache or None.

        The states are [batch, token, state size]. Each joins those of `inner_layers` and then the
        final one. If the output layer cannot run apart, it holds the logits instead. `options` go
        to the network's forward pass.
        """
        options = {"use_cache": False, "output_hidden_states": bool(inner_layers)} | options
        if not self._has_separate_output:
            return self.network(tokens, **options).logits, None
        final, result = self._intercept_output_layer(tokens, None, **options)
        inner = [result.hidden_states[layer] for layer in inner_layers]
        return torch.cat([*inner, final], dim=2), getattr(result, "cache", None)

    def logits(self, final: Tensor) -> Tensor:
        """Return logits [row, vocabulary] for final states [row, width], up to a constant."""
        if self._fast_output:
            return self._fast_output(final - self._mean_state)
        if not self._has_separate_output:
            return final  # `read` has returned the logits in place of the states.
        # The network changes its logits after the output layer, as by a multiplier or a cap. So it
        # reads one arbitrary token, whose final state is swapped for ours.
        token = torch.tensor(self._ordinary_ids[None, :1], device=self.device)
        _, result = self._intercept_output_layer(token, final, use_cache=False)
        return result.logits[0]

    def _intercept_output_layer(
        self, tokens: Tensor, replacement: Tensor | None, **options: Any
    ) -> tuple[Any, Any]:
        """Run the network, and return the states that reach its output layer, and its whole result.

        `tokens` are [batch, token], and the states [batch, token, width]. The output layer gets
        `replacement` [row, width] in their place, so the result's logits are [1, row, vocabulary].
        If that is None, the layer gets no tokens at all, and so costs nothing.
        """
        intercepted = []

        def swap(_layer: Any, arguments: tuple[Tensor]) -> Tensor:
            final = arguments[0]
            intercepted.append(final)
            return final[:, :0] if replacement is None else replacement[None]

        with _HOOK_LOCK, self.network.get_output_embeddings().register_forward_pre_hook(swap):
            result = self.network(tokens, **options)
        return intercepted[0], result

    # Reading whole texts, in windows.

    def with_start(self, text: np.ndarray) -> np.ndarray:
        """Return the token ids `text` as int32, with any missing start tokens put in front.

        A few networks start a document with several tokens, of which a text holds only the last. If
        those are [a, b], then [b, x] becomes [a, b, x]. A text that does not begin with b gains
        nothing.
        """
        has_start = len(text) > 0 and text[0] == self.vocabulary.start
        return np.insert(text.astype(np.int32), 0, self._start_ids[:-1] if has_start else [])

    def windows(self, text: np.ndarray, first: int = 0) -> list[ContextWindow]:
        """Cut the token ids `text` into overlapping windows that fit the network's context.

        Each token from index `first` on is among the last `wanted` tokens of just one window, which
        gives its state. A window's earlier tokens are only context.
        """
        tokens = self.with_start(text)
        added = len(tokens) - len(text)
        spans = window_spans(first + added, len(tokens), self.context, self.stride)
        return [ContextWindow(tokens[start:stop], stop - new) for start, new, stop in spans]

    def states(
        self,
        windows: Sequence[ContextWindow],
        inner_layers: Sequence[int] = (),
        advance: Callable[[float], object] | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Tensor]]:
        """Yield the hidden states of each window's last `wanted` tokens, as (places, rows, states).

        Number the wanted tokens of all windows in turn from 0. Token `places[i]` then has the state
        `states[rows[i]]`. `states` is [row, state size], with `inner_layers` before the final
        layer, and tokens that windows share may share a row. They come in parts in no useful order,
        each small enough for its logits to fit in memory.

        `advance` is told after each batch how much more of the work is done. Its arguments add up
        to the number of wanted tokens.
        """
        tokens_per_batch = _TOKENS_PER_BATCH[self.device.type]
        rows_at_once = max(64, _LOGITS_AT_ONCE[self.device.type] // len(self.vocabulary))
        bounds = np.cumsum([0, *(window.wanted for window in windows)])
        # A batch takes the longest lanes that are left, so that it needs little padding.
        lanes = sorted(self._plan_lanes(windows), key=lambda lane: sum(lane.sizes))
        # Time goes by the tokens that are read, including those that are only context.
        wanted_per_token_read = bounds[-1] / max(1, sum(sum(lane.sizes) for lane in lanes))
        while lanes:
            longest = sum(lanes[-1].sizes)
            batch_size = max(1, tokens_per_batch // longest) if self._can_pad else 1
            batch = lanes[-batch_size:]
            del lanes[-batch_size:]
            states, rows = self._read_lanes(batch, windows, inner_layers)
            indices = [index for lane in batch for index in lane.indices]
            places = np.concatenate([np.arange(bounds[i], bounds[i + 1]) for i in indices])
            for start in range(0, len(states), rows_at_once):
                stop = start + rows_at_once
                is_in_part = (start <= rows) & (rows < stop)
                yield places[is_in_part], rows[is_in_part] - start, states[start:stop]
            if advance:
                advance(wanted_per_token_read * sum(sum(lane.sizes) for lane in batch))

    def _plan_lanes(self, windows: Sequence[ContextWindow]) -> list[Lane]:
        """Return the batch rows (lanes) in which to read the windows, one or several to a row.

        Several are packed in a row, with shared prefixes read once, if that is exact for this
        network and saves more than testing it costs.
        """
        # The size is rounded up to a power of two, so that few sizes ever need a trial.
        least_size = min(_LEAST_PACKED_WINDOW, self.context)
        longest = max((len(window.tokens) for window in windows), default=0)
        rounded_up = 1 << (longest - 1).bit_length()
        window_size = min(max(least_size, rounded_up), self.context)

        plain = [Lane([index], [len(window.tokens)]) for index, window in enumerate(windows)]
        # No packed lane is longer than that of the trial, which holds two windows of this size.
        packed = packed_lanes(windows, 2 * window_size - 1)
        short_trial_suffices = self.network.config.model_type in _WITHOUT_LOCAL_ATTENTION
        trial_size = least_size if short_trial_suffices else window_size
        trial_cost = 3 * trial_size  # It reads two windows packed, and one of them alone.
        pays = self._can_pad and _reading_cost(packed) + trial_cost < _reading_cost(plain)
        if pays and self._packs_exactly(least_size) and self._packs_exactly(trial_size):
            return packed
        return plain

    def _read_lanes(
        self,
        lanes: Sequence[Lane],
        windows: Sequence[ContextWindow],
        inner_layers: Sequence[int] = (),
    ) -> tuple[Tensor, np.ndarray]:
        """Read batch rows (lanes), and return the states of each window's last `wanted` tokens.

        The results are the distinct states [row, state size], and each wanted token's row in them.
        The tokens are counted lane by lane, and within a lane window by window.
        """
        layouts = [lane.lay_out(windows) for lane in lanes]
        lane_tokens, lane_positions, lane_columns = zip(*layouts, strict=True)
        # Padding comes last, where no real token attends to it.
        tokens, positions = _padded(lane_tokens), _padded(lane_positions)
        options = {}
        if any(len(lane.indices) > 1 for lane in lanes):
            # The mask [B, 1, T, T] is added to the attention scores.
            is_visible = packed_visibility(positions.numpy())
            is_hidden = torch.from_numpy(~is_visible[:, None]).to(self.device)
            options["attention_mask"] = is_hidden * torch.finfo(torch.float32).min
            options["position_ids"] = positions.to(self.device)
        states = self.read(tokens.to(self.device), inner_layers, **options)[0]

        width = tokens.shape[1]
        wanted = np.concatenate([i * width + columns for i, columns in enumerate(lane_columns)])
        distinct, rows = np.unique(wanted, return_inverse=True)
        return states.flatten(0, 1)[distinct], rows

    def read_latest(
        self,
        tokens: Sequence[int],
        old: int,
        new: int,
        caches: tuple[Caches, Caches] | None,
        inner_layers: Sequence[int] = (),
    ) -> Tensor:
        """Return the hidden states [new, state size] of the `new` tokens just added to a text.

        `old` counts the tokens before them. `tokens` is the end of the text, with the new tokens
        and as much context as the network reads for them. `caches` are two maps from tokens to
        attention caches. One is taken out of the first and left, extended, in the second, so only
        new tokens are read. If `caches` is None, the context is read again, and gradients reach all
        of it.
        """
        uses_cache = caches is not None and self._caches_exactly
        old_caches, new_caches = caches or ({}, {})
        offset = old + new - len(tokens)  # The place of `tokens[0]` in the whole text.
        parts = []
        for start, first, stop in window_spans(old, old + new, self.context, self.stride):
            window = tuple(tokens[start - offset : stop - offset])
            context_size = first - start
            cache = old_caches.pop(window[:context_size], None)
            unread = window if cache is None else window[context_size:]
            options = {"cache": cache, "use_cache": True} if uses_cache else {}
            states, new_caches[window] = self.read(
                torch.tensor([unread]).to(self.device), inner_layers, **options
            )
            parts.append(states[0, -(stop - first) :])
        return torch.cat(parts)

    # What a head needs.

    def require_fit_for_head(self, inner_layers: Sequence[int]) -> None:
        """Raise UserError unless a small model (head) can be trained on this network's states.

        It needs logits that are neither scaled nor capped, one start token, and `inner_layers` that
        are below the network's depth.
        """
        if not self._fast_output:
            raise UserError(f"{self.name} scales or caps its logits, so no head can go on it.")
        if len(self._start_ids) != 1:
            raise UserError(
                f"A head needs one start token, and {self.name} has {len(self._start_ids)}."
            )
        depth = self.network.config.get_text_config().num_hidden_layers
        if max(inner_layers, default=0) >= depth:
            raise UserError(f"{self.name} has {depth} layers, so inner_layers must be below that.")

    def normaliser(self, final: Tensor) -> Tensor:
        """Return the log of the softmax's denominator [row, 1], for final states [row, width].

        That is the log-sum-exp of the true logits, without the constant shift that `logits` has.
        """
        return self.logits(final).logsumexp(1, keepdim=True) + self._logit_offset

    def output_layer(self) -> dict[str, Tensor]:
        """Return the output layer's "weight" [vocabulary, width] and "bias" (zeros if absent)."""
        layer = self.network.get_output_embeddings()
        bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
        return {"weight": layer.weight.detach().contiguous(), "bias": bias.detach()}

    def output_digest(self) -> str:
        """Return the SHA-256 of the output layer's weights, in hexadecimal.

        It tells models apart where there is no revision, as in a folder.
        """
        return hashlib.sha256(self.output_layer()["weight"].cpu().numpy().data).hexdigest()

    @torch.inference_mode()
    def frozen_states(
        self, windows: Sequence[ContextWindow], inner_layers: Sequence[int], first_scored: int = 0
    ) -> np.ndarray:
        """Return the network's hidden states for storing, for each window's last `wanted` tokens.

        Each such token has one row, in order, which holds the states of `inner_layers`, the final
        state, and the log-sum-exp of the logits. With that last number, any one token's probability
        takes a dot product, and not the whole softmax. It is costly, so rows before `first_scored`
        may have 0 in its place.
        """
        width = len(self._mean_state)
        shape = sum(window.wanted for window in windows), (len(inner_layers) + 1) * width + 1
        # The array lives in a file, so that memory does not grow with a text's length. The
        # mapping stays valid after the file is closed.
        with tempfile.TemporaryFile() as file:
            frozen_states = np.memmap(file, np.float32, "w+", shape=shape)
        for places, rows, states in self.states(windows, inner_layers):
            table = functional.pad(states, (0, 1))
            scored_rows = np.unique(rows[places >= first_scored])
            table[scored_rows, -1:] = self.normaliser(states[scored_rows, -width:])
            frozen_states[places] = table.cpu().numpy()[rows]
        return frozen_states
