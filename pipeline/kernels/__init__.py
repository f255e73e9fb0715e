"""Fast paths for the CPU: the word softmax, the LSTM, the gated update and the particle filter.

A kernel is a function that numba compiles. Each has an equivalent in torch, which runs where the
kernel cannot. The files here choose between the two and check the arguments. Those in compiled/
import numba, which takes most of a second, so they are imported only where a kernel is about to be
called.
"""

import os

import numpy as np
import torch
from torch import Tensor

from pipeline.base.errors import UserError

# Kernels take only states whose size is a multiple of this, which is a whole number of vector
# registers on every processor.
SIZE_STEP = 16


def are_on() -> bool:
    """Return whether the numba-compiled CPU routines (kernels) may be used in place of torch.

    They may unless the environment variable `ENTITYLM_KERNELS` is `torch`. Raise UserError if it is
    set to anything else.
    """
    choice = os.environ.get("ENTITYLM_KERNELS", "")
    if choice not in ("", "torch"):
        raise UserError(f"ENTITYLM_KERNELS is {choice!r}. Set it to `torch`, or unset it.")
    return not choice


def arithmetic() -> str:
    """Return a name for the arithmetic in use, on which floating-point rounding depends.

    It is "torch" if the compiled CPU kernels are off, or else one such as "vectors of 16". The
    number is how many float32 values their vector registers hold on this processor.
    """
    if not are_on():
        return "torch"
    from pipeline.kernels.compiled.vectors import WIDTH

    return f"vectors of {WIDTH}"


def can_compile(size: int, *tensors: Tensor) -> bool:
    """Return whether a kernel can take these `tensors` and states of this `size`.

    The kernels must be on, the tensors float32 on the CPU, and the size a multiple of `SIZE_STEP`.
    """
    are_cpu_floats = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)
    return are_on() and are_cpu_floats and size % SIZE_STEP == 0


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Return each tensor as a numpy array that shares its memory, or a copy if not contiguous."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def check_shape(tensor: Tensor | np.ndarray, *shape: int) -> None:
    """Raise ValueError unless `tensor` has this shape. Compiled code checks no bounds itself."""
    if tensor.shape != shape:
        raise ValueError(f"Expected the shape {shape}, not {tuple(tensor.shape)}.")


def check_indices(indices: np.ndarray, size: int) -> None:
    """Raise IndexError unless all `indices` are at least 0 and below `size`."""
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise IndexError(f"Indices from {indices.min()} to {indices.max()} into a size of {size}.")
