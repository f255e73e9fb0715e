"""The compiled loops that come before and after the product of an `Int8Linear`.

Each finishes a row while that is in the fastest cache. PyTorch's operators would pass over the
whole matrix eight times. A row belongs to one token, and there are R of them.
"""

from typing import Annotated

import numpy as np
from numba import types

from pipeline.kernels.compiled.jit import Floats, Floats2, Kernel

_Bytes2 = Annotated[np.ndarray, types.uint8[:, ::1]]


@Kernel
def round_to_levels(
    inputs: Floats2, mean: Floats, gain: Floats, levels: _Bytes2, lowest: Floats, steps: Floats
) -> None:
    """Quantise each row of `inputs` [row, in] to bytes, which go into `levels`.

    `lowest` and `steps` get a number per row. The row's z = gain * (inputs - mean) is then lowest +
    step * levels, to within half a step. The levels 0 to 255 span its entries, and zero.
    """
    width = inputs.shape[1]
    z, ends = np.empty(width, np.float32), np.empty(2, np.float32)
    # The compiler vectorises a maximum of integers, but not of floats. Read as signed integers, the
    # highest float has the highest bits. Read as unsigned ones, the most negative float has.
    signed, unsigned = z.view(np.int32), z.view(np.uint32)
    for row in range(len(inputs)):
        for column in range(width):
            z[column] = gain[column] * (inputs[row, column] - mean[column])
        lowest_bits, highest_bits = np.uint32(1 << 31), np.int32(0)  # These are -0.0 and 0.0.
        for column in range(width):
            lowest_bits = max(lowest_bits, unsigned[column])
            highest_bits = max(highest_bits, signed[column])
        ends.view(np.uint32)[0], ends.view(np.int32)[1] = lowest_bits, highest_bits

        low = ends[0]
        step = max(ends[1] - low, np.float32(1e-12)) / np.float32(255)
        levels_per_unit = np.float32(1) / step
        for column in range(width):
            levels[row, column] = np.int32((z[column] - low) * levels_per_unit + np.float32(0.5))
        lowest[row], steps[row] = low, step


@Kernel
def restore_outputs(
    products: Floats2, lowest: Floats, steps: Floats, weight_sums: Floats, bias: Floats
) -> None:
    """Turn `products` [row, out] of quantised inputs into a linear layer's outputs, in place.

    They come as W levels, and become W z + bias. As the input z = lowest + step * levels, W z =
    step * (W levels) + lowest * `weight_sums`, the sums of W's rows.
    """
    for row in range(len(products)):
        outputs, step, low = products[row], steps[row], lowest[row]
        for unit in range(len(outputs)):
            outputs[unit] = step * outputs[unit] + (low * weight_sums[unit] + bias[unit])
