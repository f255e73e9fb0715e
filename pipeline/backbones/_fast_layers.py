"""Faster stand-ins for a frozen network's layers. They compute the same, without gradients."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import FastGELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from pipeline.kernels.onednn import HAS_ONEDNN

_FEWEST_ROWS = 32  # fewer do not repay the kernel that oneDNN compiles for each shape


class FrozenLinear(nn.Module):
    """Multiplies in `precision`, and takes and gives float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = weight.detach().to(precision).contiguous(), bias
        self._by_onednn = HAS_ONEDNN and weight.is_cpu and precision == torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        if self._by_onednn and inputs.shape[:-1].numel() >= _FEWEST_ROWS:
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self.weight, self.bias, "none", [], ""
            )
        if self.weight.dtype == inputs.dtype:
            return functional.linear(inputs, self.weight, self.bias)
        outputs = functional.linear(inputs.to(self.weight.dtype), self.weight).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


def speed_up(module: Any, precision: torch.dtype) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, FrozenLinear(child.weight, child.bias, precision))
        elif type(child) is Conv1D:
            setattr(module, name, FrozenLinear(child.weight.T, child.bias, precision))
        elif type(child) in (NewGELUActivation, FastGELUActivation):
            setattr(module, name, nn.GELU("tanh"))  # one pass in place of eight
        else:
            speed_up(child, precision)
