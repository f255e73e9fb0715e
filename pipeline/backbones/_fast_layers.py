"""Faster replacements for the layers of a frozen network, which is one that is not trained.

They compute the same functions as the layers that they replace, but their weights get no gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.kernels.onednn import HAS_ONEDNN

# oneDNN compiles a kernel for each shape of input, which fewer rows than this do not repay.
_FEWEST_ROWS = 32


class FrozenLinear(nn.Module):
    """A linear layer with fixed weights [out, in], which multiplies in the given precision."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: torch.dtype) -> None:
        super().__init__()
        self.weight = weight.detach().to(precision).contiguous()
        self.bias = bias
        self._uses_onednn = HAS_ONEDNN and weight.is_cpu and precision == torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        """Return `inputs` @ weight.T + bias as float32 [..., out], for float32 inputs [..., in]."""
        if self._uses_onednn and inputs.shape[:-1].numel() >= _FEWEST_ROWS:
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self.weight, self.bias, "none", [], ""
            )
        if self.weight.dtype == inputs.dtype:
            return functional.linear(inputs, self.weight, self.bias)
        # Only the product is in the lower precision. The bias is added in float32.
        outputs = functional.linear(inputs.to(self.weight.dtype), self.weight).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


def speed_up(module: Any, precision: torch.dtype) -> None:
    """Replace the linear layers and GELUs anywhere inside `module` by faster ones, in place.

    The new linear layers multiply in `precision`.
    """
    # The import takes seconds, which those who only need the class above should not pay.
    from transformers.activations import FastGELUActivation, NewGELUActivation
    from transformers.pytorch_utils import Conv1D

    # The types must match exactly, since a subclass may compute something else.
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, FrozenLinear(child.weight, child.bias, precision))
        elif type(child) is Conv1D:
            # Despite its name, GPT-2's Conv1D is a linear layer with a transposed weight.
            setattr(module, name, FrozenLinear(child.weight.T, child.bias, precision))
        elif type(child) in (NewGELUActivation, FastGELUActivation):
            # These spell the tanh approximation out in about eight passes. PyTorch's takes one.
            setattr(module, name, nn.GELU("tanh"))
        else:
            speed_up(child, precision)
