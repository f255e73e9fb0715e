"""An LSTM over a window of tokens. Its torch equal is `nn.LSTM` itself."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pipeline.kernels import arrays, check_indices, check_shape


class _Recurrence(torch.autograd.Function):
    """See compiled/lstm.py. Returns the states [T + 1, B, H] and the last cell."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, place: Tensor, weight: Tensor, state: Tensor, cell: Tensor
    ) -> tuple[Tensor, Tensor]:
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
        from pipeline.kernels.compiled import lstm

        place, weight, gates, cells, states = ctx.saved_tensors
        of_states, of_cell = (each.clone(memory_format=torch.contiguous_format) for each in grads)
        of_gates, of_inputs = torch.empty_like(gates), gates.new_zeros(ctx.input_shape)
        lstm.backward(*arrays(place, weight, gates, cells, of_states, of_cell, of_gates, of_inputs))
        of_weight = of_gates.flatten(0, 1).T @ states[:-1].flatten(0, 1)
        return of_inputs, None, of_weight, of_states[0], of_cell


def read_tokens(
    lstm: nn.LSTM, embedding: nn.Module, tokens: Tensor, state: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The states [B, T, H] of one layer after `tokens` [B, T], and its last cell [B, H].

    About half of a window's tokens are repeats, so each distinct one is projected once.
    """
    of_inputs, of_states, *biases = lstm.parameters()
    distinct, place = tokens.T.unique(return_inverse=True)
    inputs = torch.addmm(biases[0] + biases[1], embedding(distinct), of_inputs.T)
    states, cell = _Recurrence.apply(inputs, place, of_states, state, cell)
    return states[1:].transpose(0, 1), cell
