"""An LSTM over a window of tokens. Its equivalent in torch is `nn.LSTM` itself.

Shapes: B documents, T tokens, H the size of a state, U distinct tokens.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pipeline.kernels import arrays, check_indices, check_shape


class _Recurrence(torch.autograd.Function):
    """The LSTM's recurrence by the kernels in compiled/lstm.py, with its gradients."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, place: Tensor, weight: Tensor, state: Tensor, cell: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run an LSTM from `state` and `cell`, and return all its hidden states and its last cell.

        They are [step + 1, batch, hidden], starting with `state`, and [batch, hidden]. `inputs`
        [distinct token, 4 * hidden] are the tokens' terms in the gates, and `place` [step, batch]
        says which row each step reads. `weight` is the recurrent weight.
        """
        from pipeline.kernels.compiled import lstm

        (steps, lanes), size = place.shape, weight.shape[1]
        check_shape(weight, 4 * size, size)
        check_shape(inputs, len(inputs), 4 * size)
        check_indices(place.numpy(), len(inputs))
        gates = inputs.new_empty(steps, lanes, 4 * size)
        states, cells = (inputs.new_empty(steps + 1, lanes, size) for _ in range(2))
        states[0], cells[0] = state, cell
        lstm.forward(*arrays(inputs, place, weight, gates, states, cells))
        ctx.save_for_backward(place, weight, gates, cells, states)
        ctx.input_shape = inputs.shape
        return states, cells[-1].clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of each argument of `forward`, in order, with None for `place`."""
        from pipeline.kernels.compiled import lstm

        place, weight, gates, cells, states = ctx.saved_tensors
        state_grad, cell_grad = (
            grad.clone(memory_format=torch.contiguous_format) for grad in grads
        )
        gate_grad, input_grad = torch.empty_like(gates), gates.new_zeros(ctx.input_shape)
        lstm.backward(
            *arrays(place, weight, gates, cells, state_grad, cell_grad, gate_grad, input_grad)
        )
        weight_grad = gate_grad.flatten(0, 1).T @ states[:-1].flatten(0, 1)
        return input_grad, None, weight_grad, state_grad[0], cell_grad


def read_tokens(
    lstm: nn.LSTM, embedding: nn.Module, tokens: Tensor, state: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a one-layer LSTM's hidden state after each of `tokens`, and its last cell.

    They are [document, token, hidden] and [document, hidden]. It starts from `state` and `cell`.
    About half of the tokens in a batch are repeats, so each distinct one is projected once.
    """
    input_weight, recurrent_weight, *biases = lstm.parameters()
    distinct, place = tokens.T.unique(return_inverse=True)
    inputs = torch.addmm(biases[0] + biases[1], embedding(distinct), input_weight.T)
    states, cell = _Recurrence.apply(inputs, place, recurrent_weight, state, cell)
    return states[1:].transpose(0, 1), cell
