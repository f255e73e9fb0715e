"""Linear layers that multiply 8-bit integers, for a frozen network on an x86 processor.

Their products take half the time of those in float32. Rounding to eight bits is coarse, so a layer
y = W x + b takes three steps to lose little:

1. A few *channels*, which are the entries of x, are far larger than the others. So each is centred
   on its mean m and multiplied by a gain g, and the weights make up for that, as in SmoothQuant
   (Xiao et al. 2023): y = (W / g) z + (W m + b), where z = g (x - m).
2. Each row of W / g is rounded to whole multiples of a step of its own.
3. Each token's z is rounded to 256 levels, from its lowest entry to its highest.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones._fast_layers import FrozenLinear
from pipeline.kernels.onednn import HAS_ONEDNN

_HIGHEST_LEVEL = 255  # An input is rounded to an unsigned byte.
_LARGEST_WEIGHT = 127  # A weight is rounded to a signed byte.
# Each channel is taken to stray at least this far from its mean, since one that is quiet in a short
# sample need not be so in other text.
_LEAST_REACH = 2.0
_TINY = 1e-12  # Divisors are held above this, as a row or a column may be all zeros.


class _IntegerProduct:
    """Multiplies by a matrix [out, in] of signed bytes, each row of which has its own step."""

    def __init__(self, integers: Tensor, steps: Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), None)
        self._steps = steps
        self._zero_points = torch.zeros(len(steps), dtype=torch.long)

    def __call__(self, levels: Tensor) -> Tensor:
        """Return (`levels` @ integers.T) * steps as float32 [R, out], for uint8 levels [R, in]."""
        # Each operand is followed by its step and its zero point. `torch._int_mm` would be plainer,
        # but with AVX2 alone it is over forty times as slow as float32.
        inputs = levels, 1.0, 0
        weights = self._packed, self._steps, self._zero_points
        no_bias, outputs = None, (1.0, 0, torch.float32)
        no_activation: tuple[str, list[float], str] = "none", [], ""
        return torch.ops.onednn.qlinear_pointwise(
            *inputs, *weights, no_bias, *outputs, *no_activation
        )


@cache
def has_fast_int8() -> bool:
    """Return whether this processor and this build of torch multiply bytes fast and exactly.

    That takes AVX2 or better. Nothing is timed, so a machine always gives the same answer.
    """
    if not HAS_ONEDNN:
        return False
    # These are the largest weights and inputs that an `Int8Linear` can have.
    integers = torch.tensor([64.0, 64, 127, -127, -127, -1, 127, 0]).repeat(16, 8)
    levels = torch.full((16, 64), _HIGHEST_LEVEL, dtype=torch.uint8)
    try:
        product = _IntegerProduct(integers, torch.ones(16))(levels)
    except (AttributeError, RuntimeError):  # These operators are no public part of torch.
        return False
    return torch.equal(product, levels.float() @ integers.T)


class Int8Linear(nn.Module):
    """A linear layer with fixed weights, which rounds them and its inputs to eight bits."""

    def __init__(self, layer: FrozenLinear, sample: Tensor) -> None:
        """Round the weights of `layer`, for inputs that are like the rows of `sample` [R, in]."""
        super().__init__()
        mean = sample.mean(0)
        reach = (sample - mean).abs().amax(0).clamp_min(_LEAST_REACH)
        # With this gain, a channel's inputs and its column of weights are equally large.
        gain = (layer.weight.abs().amax(0).clamp_min(_TINY) / reach).sqrt()
        self._mean, self._gain = mean.numpy(), gain.numpy()
        self._bias = functional.linear(mean, layer.weight, layer.bias).numpy()

        weight = layer.weight / gain
        steps = _weight_steps(weight)
        integers = weight.div_(steps[:, None]).round_()
        self._weight_sums = (integers.sum(1) * steps).numpy()
        self._product = _IntegerProduct(integers, steps)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return nearly what the original layer gives, as float32 [..., out] for [..., in]."""
        # Importing numba takes half a second, which a text that is read in float32 should not pay.
        from pipeline.kernels.compiled.int8_rows import restore_outputs, round_to_levels

        rows = inputs.flatten(0, -2).contiguous().numpy()
        levels = np.empty(rows.shape, np.uint8)
        lowest, steps = np.empty((2, len(rows)), np.float32)
        round_to_levels(rows, self._mean, self._gain, levels, lowest, steps)
        outputs = self._product(torch.from_numpy(levels))
        restore_outputs(outputs.numpy(), lowest, steps, self._weight_sums, self._bias)
        return outputs.unflatten(0, inputs.shape[:-1])


def _weight_steps(weight: Tensor) -> Tensor:
    """Return the finest safe int8 quantisation step for each row of `weight` [output, input].

    AVX2 adds the products of two neighbouring weights in 16 bits, and clips what does not fit. With
    inputs up to 255, the two must therefore sum to at most 128 steps, of which rounding may take
    one. Newer processors have no such limit, but get the same steps.
    """
    pair_sums = weight[:, :-1:2] + weight[:, 1::2]
    largest = torch.maximum(weight.abs().amax(1), pair_sums.abs_().amax(1))
    return largest.clamp_min(_TINY) / _LARGEST_WEIGHT


def in_int8(network: nn.Module, read_sample: Callable[[], object]) -> nn.Module:
    """Return a copy of `network` with an `Int8Linear` in place of each `FrozenLinear`.

    `read_sample` must run `network` once on some ordinary text, which shows each layer's inputs.
    The copy shares all other weights with `network`, and that is left as it was.
    """
    # `deepcopy` takes an object's copy from this map, if it finds the object's id there.
    tensors = chain(network.parameters(), network.buffers())
    copies: dict[int, object] = {id(tensor): tensor for tensor in tensors}

    def round_layer(layer: FrozenLinear, arguments: tuple[Tensor]) -> None:
        copies[id(layer)] = Int8Linear(layer, arguments[0].flatten(0, -2))

    layers = [layer for layer in network.modules() if isinstance(layer, FrozenLinear)]
    hooks = [layer.register_forward_pre_hook(round_layer) for layer in layers]
    try:
        # The kernels take about as long to load as the weights to round, so another core does that.
        with ThreadPoolExecutor(1) as other_core:
            kernels = other_core.submit(_load_kernels)
            read_sample()
            kernels.result()
    finally:
        for hook in hooks:
            hook.remove()
    return deepcopy(network, copies)


def _load_kernels() -> None:
    """Load the kernels of `Int8Linear` now, before several threads can ask for them at once."""
    from pipeline.kernels.compiled.int8_rows import restore_outputs, round_to_levels

    round_to_levels.compile()
    restore_outputs.compile()
