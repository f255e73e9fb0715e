"""Fast paths for the CPU. Each stands with its torch equal behind one function.

The files here choose the path and check the arguments. Those in compiled/ import numba, which
takes most of a second, so they are imported only where a kernel is about to be called.
"""

import os

import numpy as np
import torch
from torch import Tensor

from pipeline.base.errors import UserError

SIZE_STEP = 16  # a whole number of vectors on every processor


def are_on() -> bool:
    """False under `ENTITYLM_KERNELS=torch`."""
    choice = os.environ.get("ENTITYLM_KERNELS", "")
    if choice not in ("", "torch"):
        raise UserError(f"ENTITYLM_KERNELS is {choice!r}. Set it to `torch`, or unset it.")
    return not choice


def arithmetic() -> str:
    """What decides the rounding: `torch`, or how many numbers the kernels' vectors hold."""
    if not are_on():
        return "torch"
    from pipeline.kernels.compiled.vectors import WIDTH

    return f"vectors of {WIDTH}"


def can_compile(size: int, *tensors: Tensor) -> bool:
    """Whether the kernels are on, and take these tensors and states of this size."""
    are_plain = all(each.is_cpu and each.dtype == torch.float32 for each in tensors)
    return are_on() and are_plain and size % SIZE_STEP == 0


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """The tensors' own memory, or a copy of each one that is not contiguous."""
    return [each.detach().contiguous().numpy() for each in tensors]


def check_shape(tensor: Tensor | np.ndarray, *shape: int) -> None:
    """Compiled code checks no bounds, so its callers do."""
    if tensor.shape != shape:
        raise ValueError(f"Expected the shape {shape}, not {tuple(tensor.shape)}.")


def check_indices(indices: np.ndarray, size: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise IndexError(f"Indices from {indices.min()} to {indices.max()} into a size of {size}.")
