"""Linear layers by oneDNN's matrix product, which beats MKL's on AMD processors."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Whether this build of torch and this processor offer that product.
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
# Fewer rows than this do not repay the kernel that oneDNN compiles for each shape.
_FEWEST_ROWS = 64


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `rows @ weight.T + bias`, by oneDNN where it can. Do not rely on it for gradients."""
    if HAS_ONEDNN and rows.is_cpu and rows.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


class _Product(torch.autograd.Function):
    """`linear` with gradients, whose own products also go through oneDNN."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return `rows @ weight.T + bias`."""
        ctx.save_for_backward(rows, weight)
        return linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the rows (None if not needed), the weight and the bias."""
        (rows, weight), grad = ctx.saved_tensors, grads[0].contiguous()
        row_grad = linear(grad, weight.T) if ctx.needs_input_grad[0] else None
        return row_grad, linear(grad.T, rows.T), grad.sum(0)


class WideLinear(nn.Linear):
    """An `nn.Linear` that uses oneDNN, for layers so wide that products are most of the cost."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return what `nn.Linear` would, by oneDNN if `inputs` have many rows on the CPU."""
        if not inputs.is_cpu or inputs.shape[:-1].numel() < _FEWEST_ROWS:
            return super().forward(inputs)
        outputs = _Product.apply(inputs.flatten(0, -2), self.weight, self.bias)
        return outputs.unflatten(0, inputs.shape[:-1])
