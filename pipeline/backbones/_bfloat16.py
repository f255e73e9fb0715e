"""Running a network whose weights are kept in bfloat16, at half the memory of float32.

bfloat16 has only eight significant bits, and a network that also keeps its states in it loses much
accuracy. So here the states stay in float32, and only the inner layers' matrices, which are most
of a network's size, are rounded to bfloat16.

To *widen* a matrix is to copy it into float32 for one use. Hardware that has bfloat16 multiplies
faster if it rounds the states instead. Other hardware would emulate that slowly, so it widens.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from transformers.pytorch_utils import Conv1D

from pipeline.kernels import onednn

# A large matrix is widened in blocks of about this many numbers, which are 16 MB.
_NUMBERS_WIDENED_AT_ONCE = 1 << 22
# oneDNN compiles a kernel for each shape of input, which fewer rows than this do not repay.
_FEWEST_ROWS_FOR_ONEDNN = 64
# These are the names of processors' bfloat16 instructions: Intel's and AMD's two, and Arm's.
_BFLOAT16_INSTRUCTIONS = ("amx_bf16", "avx512_bf16", "bf16")

_must_widen = ContextVar("must_widen", default=False)


class Bfloat16Linear(nn.Module):
    """A linear layer from float32 to float32, whose fixed weights [out, in] are kept narrow.

    They are in bfloat16, but for those of an output layer that was stored more exactly.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.narrow_weight = weight
        self.bias: Tensor | None
        self.register_buffer("bias", None if bias is None else bias.detach().float())

    @property
    def weight(self) -> Tensor:
        """Return a float32 copy of the weights, for architectures that read them directly."""
        return self.narrow_weight.float()

    def forward(self, inputs: Tensor) -> Tensor:
        """Return `inputs` @ weight.T + bias as float32 [..., out], for inputs [..., in]."""
        if self.narrow_weight.dtype == torch.bfloat16 and rounds_states(inputs.device):
            outputs = functional.linear(inputs.bfloat16(), self.narrow_weight).float()
        else:
            outputs = self._widened_product(inputs.float())
        return outputs if self.bias is None else outputs.add_(self.bias)

    def _widened_product(self, inputs: Tensor) -> Tensor:
        """Return `inputs` @ weight.T [..., out], multiplied in float32."""
        row_count = inputs.shape[:-1].numel()
        if not row_count:
            return inputs.new_empty(*inputs.shape[:-1], len(self.narrow_weight))
        linear = onednn.linear if row_count >= _FEWEST_ROWS_FOR_ONEDNN else functional.linear
        blocks = self.narrow_weight.split(max(1, _NUMBERS_WIDENED_AT_ONCE // inputs.shape[-1]))
        products = [linear(inputs, block.float()) for block in blocks]
        return products[0] if len(products) == 1 else torch.cat(products, dim=-1)


class _Widened(nn.Module):
    """What makes a parameter in bfloat16 appear as float32 each time that it is read."""

    def forward(self, weight: Tensor) -> Tensor:
        """Return a float32 copy of `weight`."""
        return weight.float()


def restore_sensitive_weights(network: Any, files: list[Path]) -> None:
    """Reload the weights that suffer most from rounding, in the precision that `files` have.

    They are the embeddings, the output layer and one-dimensional weights such as biases. The
    network must have been loaded from those files in bfloat16, and is changed in place. Rounding
    these few weights too would more than double GPT-2's error.
    """
    output_layer = network.get_output_embeddings()
    sensitive = [
        parameter
        for layer in network.modules()
        for parameter in layer.parameters(recurse=False)
        if parameter.ndim < 2 or isinstance(layer, nn.Embedding) or layer is output_layer
    ]
    # transformers renames some weights as it loads them. So each is found by its shape and first
    # numbers, and then by all its values.
    by_start: dict[tuple[Any, ...], list[nn.Parameter]] = {}
    for parameter in sensitive:
        if parameter.ndim and parameter.dtype == torch.bfloat16:
            by_start.setdefault((*parameter.shape, *_first_numbers(parameter)), []).append(
                parameter
            )
    for path in files:
        with safe_open(path, "pt") as tensors:
            for name in list(tensors.keys()):
                part = tensors.get_slice(name)
                if part.get_dtype() not in ("F32", "F16") or not part.get_shape():
                    continue
                for parameter in by_start.get((*part.get_shape(), *_first_numbers(part)), ()):
                    stored = tensors.get_tensor(name)
                    if parameter.dtype == torch.bfloat16 and stored.bfloat16().equal(parameter):
                        parameter.data = stored
                        break


def _first_numbers(weights: Any) -> list[float]:
    """Return up to eight numbers from the start of a tensor, rounded to bfloat16."""
    return weights[:8].flatten()[:8].bfloat16().tolist()


def keep_states_in_float32(module: Any) -> None:
    """Make a network that was loaded in bfloat16 compute in float32, in place.

    Its matrices keep their precision. Its vectors, such as biases, are small and become float32.
    """
    for name, child in module.named_children():
        # The types must match exactly, since a subclass may compute something else.
        if type(child) is nn.Linear:
            setattr(module, name, Bfloat16Linear(child.weight, child.bias))
        elif type(child) is Conv1D:
            # Despite its name, GPT-2's Conv1D is a linear layer with a transposed weight.
            weight = nn.Parameter(child.weight.T.contiguous(), requires_grad=False)
            setattr(module, name, Bfloat16Linear(weight, child.bias))
        else:
            keep_states_in_float32(child)

    if isinstance(module, nn.Embedding):
        # Only the rows that were looked up are widened, and not the whole table.
        module.register_forward_hook(lambda _layer, _tokens, rows: rows.float())
        return
    for name, buffer in list(module.named_buffers(recurse=False)):
        if buffer.dtype == torch.bfloat16:
            setattr(module, name, buffer.float())
    for name, parameter in list(module.named_parameters(recurse=False)):
        if parameter.dtype not in (torch.bfloat16, torch.float16):
            continue
        if parameter.ndim < 2:
            parameter.data = parameter.data.float()
        else:  # Such are the weights of a mixture's experts, which are most of its size.
            parametrize.register_parametrization(module, name, _Widened(), unsafe=True)


def rounds_states(device: torch.device) -> bool:
    """Return whether matrix products on `device` now round their inputs to bfloat16.

    If not, they copy their weights to float32 and multiply in that.
    """
    return not _must_widen.get() and _has_bfloat16(device.type)


@contextmanager
def exact_products() -> Iterator[None]:
    """Make bfloat16 layers multiply in float32 within the block, without rounding their inputs.

    Two passes then differ only as they would in float32.
    """
    token = _must_widen.set(True)
    try:
        yield
    finally:
        _must_widen.reset(token)


@cache
def _has_bfloat16(device_type: str) -> bool:
    """Return whether this kind of device multiplies in bfloat16 without emulating it."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device_type != "cpu":
        return True
    if hasattr(torch.cpu, "get_capabilities"):
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in _BFLOAT16_INSTRUCTIONS)
    return torch.cpu._is_avx512_bf16_supported()  # Older releases of torch have only this.
