"""Reading the many windows that branch off one long text, against an attention cache.

A packed lane (see `_windows.py`) computes attention between all pairs of its tokens, and its mask
then discards most of them. Here a text is read from left to right in short passes. Each pass packs
a few windows, without the first tokens that they all share. Those stand in a cache of keys and
values, from which the branches are dropped again after the pass:

    pass 1   windows "a b x" and "a b c y"        cache ""        lane "a b x c y"
    pass 2   windows "a b c d z" and "a b c d e"  cache "a b c"   lane "d z e"

So a token attends to little more than its own context, and no context is read twice.

In shapes, R is a number of rows, F the size of a state, T the number of tokens in a pass, and C the
number of tokens in the cache before it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from pipeline.backbones._bfloat16 import exact_products
from pipeline.backbones._network import (
    _LEAST_PACKED_WINDOW,
    _LOGITS_AT_ONCE,
    _WITHOUT_LOCAL_ATTENTION,
    Network,
    shortcut_agrees,
)
from pipeline.backbones._windows import (
    ContextWindow,
    common_prefix_size,
    packed_lanes,
    packed_visibility,
)

# By type of device: how many tokens a pass should add to the cached ones.
_TOKENS_PER_PASS = {"cpu": 512, "mps": 1024, "cuda": 2048}
# An empty cache is filled by a pass of its own if the windows share at least this many tokens.
# That pass needs no mask, and so skips the half of attention that looks ahead.
_LEAST_PLAIN_PASS = 128
# The size of the windows, and the number of branches, in the trial that every network gets.
_SHORT_TRIAL = 12


class CachedText:
    """The keys and values of the window that was read last, on which later windows can build.

    Any windows give the right states, but only those that begin alike are cheap.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._sliding_size = _sliding_size(network)
        # Without a configuration, every layer keeps all its tokens, even one with a sliding window.
        self._cache: Any = DynamicCache()
        self._tokens = np.zeros(0, np.int32)  # Those whose keys and values are in the cache.

    def states(
        self, windows: Sequence[ContextWindow]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Tensor]]:
        """Yield, in chunks, the hidden states of the last `window.wanted` tokens of each window.

        A chunk is (places, rows, states), and is small enough for its logits to fit in memory. With
        the wanted tokens of all windows numbered in turn from 0, token `places[i]` has the state
        `states[rows[i]]`. The windows are read in one pass, and the last of them stays in the
        attention cache.
        """
        states, rows = self.read(windows)
        device, vocabulary = self._network.device, self._network.vocabulary
        rows_at_once = max(64, _LOGITS_AT_ONCE[device.type] // len(vocabulary))
        for start in range(0, len(states), rows_at_once):
            stop = start + rows_at_once
            places = np.flatnonzero((start <= rows) & (rows < stop))
            yield places, rows[places] - start, states[start:stop]

    def read(self, windows: Sequence[ContextWindow]) -> tuple[Tensor, np.ndarray]:
        """Return the hidden states of each window's last `wanted` tokens, and an index into them.

        The states are [distinct token, state size], since windows may share tokens. The index gives
        the row of each wanted token, window by window. The last window stays in the cache.
        """
        last = windows[-1].tokens
        # The cache holds no states, so a wanted token is read even if all windows share it.
        shared = min(
            common_prefix_size(tokens[: len(tokens) - wanted], last) for tokens, wanted in windows
        )
        cached = common_prefix_size(self._tokens, last[:shared])
        if not cached and shared >= _LEAST_PLAIN_PASS:
            self._cache = DynamicCache()
            self._pass(last[:shared])
            cached = shared
        self._keep(np.arange(cached))

        remainders = [ContextWindow(tokens[cached:], wanted) for tokens, wanted in windows]
        (lane,) = packed_lanes(remainders, sum(len(window.tokens) for window in remainders))
        tokens, positions, lane_columns = lane.lay_out(remainders)
        is_visible = packed_visibility(positions[None])[0]
        states = self._pass(
            tokens,
            attention_mask=self._attention_mask(cached, positions, is_visible),
            position_ids=torch.tensor(cached + positions[None], device=self._network.device),
        )

        # The lane has its own order of windows. This puts their columns back into the given one.
        window_of_column = np.repeat(lane.indices, [windows[i].wanted for i in lane.indices])
        columns = lane_columns[window_of_column.argsort(kind="stable")]
        # What the last window's last token attends to is just that window.
        self._keep(np.append(np.arange(cached), cached + np.flatnonzero(is_visible[columns[-1]])))
        self._tokens = last
        distinct, rows = np.unique(columns, return_inverse=True)
        return states[distinct], rows

    def _pass(self, tokens: np.ndarray, **options: Any) -> Tensor:
        """Add `tokens` to the attention cache, and return their states [token, state size]."""
        lane = torch.tensor(tokens[None], device=self._network.device).long()
        return self._network.read(lane, cache=self._cache, use_cache=True, **options)[0][0]

    def _keep(self, columns: np.ndarray) -> None:
        """Drop all tokens from the cache but those at the rising indices `columns`."""
        if not len(columns):
            self._cache = DynamicCache()
            return
        is_prefix = columns[-1] == len(columns) - 1
        index = slice(len(columns)) if is_prefix else torch.tensor(columns)  # A slice copies none.
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys[:, :, index], layer.values[:, :, index]

    def _attention_mask(
        self, cached: int, positions: np.ndarray, is_visible: np.ndarray
    ) -> Tensor | dict[str, Tensor]:
        """Return the additive attention mask [1, 1, T, `cached` + T] for reading T new tokens.

        If layers differ in their sliding windows, it is a mask for each type of layer by its name.
        `positions` [T] count from the end of the `cached` tokens, and `is_visible` [T, T] says
        which tokens of the pass attend to which.
        """

        def additive(is_hidden: np.ndarray) -> Tensor:
            mask = torch.from_numpy(is_hidden[None, None]).to(self._network.device)
            return mask * torch.finfo(torch.float32).min

        is_hidden = np.pad(~is_visible, ((0, 0), (cached, 0)))
        if self._sliding_size is None:
            return additive(is_hidden)
        # Our mask replaces the network's own, so it must keep to the sliding window too.
        distances = positions[:, None] - np.append(np.arange(-cached, 0), positions)
        sliding_mask = additive(is_hidden | (distances >= self._sliding_size))
        if not getattr(self._network.network.config.get_text_config(), "layer_types", None):
            return sliding_mask
        return {"full_attention": additive(is_hidden), "sliding_attention": sliding_mask}


def _sliding_size(network: Network) -> int | None:
    """Return the size in tokens of the network's sliding attention window, or None for none."""
    if network.network.config.model_type in _WITHOUT_LOCAL_ATTENTION:
        return None  # These ignore the setting, even if a configuration has it.
    config = network.network.config.get_text_config()
    layer_types = getattr(config, "layer_types", None)
    if layer_types and "sliding_attention" not in layer_types:
        return None
    return getattr(config, "sliding_window", None) or None


class ContextSharing:
    """The ways in which a network's windows may share their first tokens, each with its trial.

    As in `_network.py`, a shortcut is tried on random tokens against the plain pass. Local
    attention shows only in long windows, so a trial is as long as the windows that it speaks for.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._caches_by_window_size: dict[int, bool] = {}

    @property
    def tokens_per_pass(self) -> int:
        """Return how many tokens one forward pass should add to an attention cache, at most.

        It depends on the device, and is 512 on a CPU.
        """
        return _TOKENS_PER_PASS[self._network.device.type]

    def empty_cache(self) -> CachedText:
        """Return a new `CachedText`, which reads token sequences and reuses their shared prefixes.

        Its attention cache starts empty. Ask `can_cache` first whether it suits the network.
        """
        return CachedText(self._network)

    def trial_cost(self, longest: int) -> int:
        """Return about how many tokens it costs to test attention caching on this network.

        The test is `can_cache(longest)`, for inputs of up to `longest` tokens. The cost is 0 if it
        has been run already.
        """
        size = self._cache_trial_size(longest)
        return 0 if size in self._caches_by_window_size else 3 * size

    def can_cache(self, longest: int) -> bool:
        """Return whether an attention cache leaves the states of windows unchanged on this network.

        `CachedText` is tried against an ordinary pass, for windows of up to `longest` tokens.
        """
        # With LongRoPE, a key depends on the length of its pass. Padding fails for that too.
        if not self._network._can_pad:
            return False
        short_size = min(_SHORT_TRIAL, self._network.context)
        return self._caches(short_size) and self._caches(self._cache_trial_size(longest))

    @torch.inference_mode()
    def can_pack(self, longest: int) -> bool:
        """Return whether windows may be packed into one batch row, with shared prefixes read once.

        They may if that leaves the states unchanged, for windows of up to `longest` tokens.
        """
        sizes = self._rounded_up(1), self._rounded_up(longest)
        return self._network._can_pad and all(map(self._network._packs_exactly, sizes))

    def _rounded_up(self, size: int) -> int:
        """Return the input length on which to test caching or packing, for inputs of `size` tokens.

        It is `size` rounded up to a power of two, and at least `_LEAST_PACKED_WINDOW`, but never
        more than the network's context.
        """
        power_of_two = 1 << (size - 1).bit_length()
        return min(max(_LEAST_PACKED_WINDOW, power_of_two), self._network.context)

    def _cache_trial_size(self, longest: int) -> int:
        """Return the input length on which to test attention caching, to cover `longest` tokens.

        It is a few tokens for architectures known to have no local attention. Otherwise it is
        `longest` rounded up to a power of two, within the network's context.
        """
        if self._network.network.config.model_type in _WITHOUT_LOCAL_ATTENTION:
            return min(_SHORT_TRIAL, self._network.context)
        return self._rounded_up(longest)

    @torch.inference_mode()
    @exact_products()
    def _caches(self, size: int) -> bool:
        """Return whether an attention cache gives the right hidden states on `size` random tokens.

        `CachedText` reads them among other inputs with the same prefix, and the result is compared
        with an ordinary pass. The answer is kept for each size.
        """
        if size in self._caches_by_window_size:
            return self._caches_by_window_size[size]
        network = self._network
        # A network may go by a token's index in the cache in place of its position. So the trial
        # has as many branches as a pass may, and the window that is checked comes after them all.
        branch_count = size if size <= _SHORT_TRIAL else self.tokens_per_pass
        tokens = network._random_tokens(size + branch_count)
        endings = [np.append(tokens[: size - 1], token) for token in tokens[size:]]
        endings.sort(key=np.ndarray.tobytes)
        text, half = endings[-1], size // 2
        passes = (
            [ContextWindow(np.append(text[:half], tokens[-1]), 1), ContextWindow(text[:half], 1)],
            [ContextWindow(ending, 1) for ending in endings],
        )

        def last_states() -> Tensor:
            cached_text = self.empty_cache()
            return torch.stack([states[rows[-1]] for states, rows in map(cached_text.read, passes)])

        plain = network.read(torch.tensor(text[None], device=network.device))[0][0]
        agrees = shortcut_agrees(last_states, plain[[half - 1, -1]])
        self._caches_by_window_size[size] = agrees
        return agrees
