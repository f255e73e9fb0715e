"""The recurrence of an LSTM, and its gradients. Gates are in torch's order: in, forget, new, out.

Shapes: T steps, B lanes, H the size of a state, U distinct inputs.
"""

from pipeline.kernels.compiled.jit import Floats2, Floats3, Ints2, Kernel, Matrix, jit
from pipeline.kernels.compiled.products import (
    PANEL,
    add_scaled,
    aligned,
    multiply_ahead,
    set_scaled,
)
from pipeline.kernels.compiled.vectors import WIDTH, load, sigmoid, store, tanh

# How many rows of a panel are multiplied at a time, so that they fit the first-level cache.
_DEPTH = 64


@jit
def _panels(matrix: Matrix) -> Floats2:
    """Return `matrix` cut into panels of `PANEL` columns, which are stacked one below the other."""
    rows, columns = matrix.shape
    panels = aligned(-(-columns // PANEL) * rows, PANEL)
    for first in range(0, columns, PANEL):
        part, panel = matrix[:, first : first + PANEL], panels[first // PANEL * rows :]
        for row in range(rows):
            for column in range(part.shape[1]):
                panel[row, column] = part[row, column]
    return panels


@jit
def _add_product(out: Floats2, left: Floats2, panels: Floats2, step: int) -> None:
    """Add to `out` the product of `left` and the matrix that `_panels` cut into `panels`.

    An odd `step` takes the panels backwards, so that each starts with those still in the cache.
    """
    depth = left.shape[1]
    count, direction = len(panels) // depth, -1 if step % 2 else 1
    for turn in range(count):
        panel = count - 1 - turn if step % 2 else turn
        part = out[:, panel * PANEL : (panel + 1) * PANEL]
        for first in range(0, depth, _DEPTH):
            top, last = panel * depth + first, first + _DEPTH
            # The rows that come next are prefetched: those further down, or the next panel's first.
            ahead = top + _DEPTH if last < depth else (panel + direction) % count * depth
            upcoming = panels[ahead : ahead + _DEPTH]
            multiply_ahead(part, left[:, first:last], panels[top:], True, upcoming)


@Kernel
def forward(
    inputs: Floats2, place: Ints2, weight: Floats2, gates: Floats3, states: Floats3, cells: Floats3
) -> None:
    """Run an LSTM, filling `states` and `cells` [step + 1, batch, hidden] after their first row.

    `inputs` [distinct input, 4 * hidden] are already multiplied by the input weight, and `place`
    [step, batch] says which row each step reads. `weight` is the recurrent weight. `gates`
    [step, batch, 4 * hidden] gets the gates' values after their sigmoid or tanh.
    """
    panels, size = _panels(weight.T), weight.shape[1]
    for step in range(len(gates)):
        for lane in range(gates.shape[1]):
            set_scaled(gates[step, lane], 1, inputs[place[step, lane]])
        _add_product(gates[step], states[step], panels, step)
        for lane in range(gates.shape[1]):
            for offset in range(0, 4 * size, WIDTH):
                logits, is_new = load(gates, (step, lane, offset)), 2 * size <= offset < 3 * size
                store(gates, (step, lane, offset), tanh(logits) if is_new else sigmoid(logits))
            # c = forget * c + in * new, and h = out * tanh(c).
            for offset in range(0, size, WIDTH):
                cell = load(gates, (step, lane, size + offset)) * load(cells, (step, lane, offset))
                cell += load(gates, (step, lane, offset)) * load(
                    gates, (step, lane, 2 * size + offset)
                )
                store(cells, (step + 1, lane, offset), cell)
                store(
                    states,
                    (step + 1, lane, offset),
                    load(gates, (step, lane, 3 * size + offset)) * tanh(cell),
                )


@Kernel
def backward(
    place: Ints2,
    weight: Floats2,
    gates: Floats3,
    cells: Floats3,
    state_grad: Floats3,
    cell_grad: Floats2,
    gate_grad: Floats3,
    input_grad: Floats2,
) -> None:
    """Backpropagate through an LSTM's T steps, in place.

    `state_grad` [T + 1, B, H] and `cell_grad` [B, H] come as the gradients of the states and the
    last cell. Afterwards `state_grad[0]` and `cell_grad` are those of the first state and cell. It
    also fills `gate_grad` [T, B, 4H], which is of the gates' logits, and adds to `input_grad`
    [U, 4H], which is of the distinct projected inputs that `place` picks among.
    """
    panels, size = _panels(weight), weight.shape[1]
    for step in range(len(gates) - 1, -1, -1):
        for lane in range(gates.shape[1]):
            for offset in range(0, size, WIDTH):
                in_gate, forget = (
                    load(gates, (step, lane, offset)),
                    load(gates, (step, lane, size + offset)),
                )
                new, out_gate = (
                    load(gates, (step, lane, 2 * size + offset)),
                    load(gates, (step, lane, 3 * size + offset)),
                )
                tanh_c, c_before = (
                    tanh(load(cells, (step + 1, lane, offset))),
                    load(cells, (step, lane, offset)),
                )
                h_grad = load(state_grad, (step + 1, lane, offset))
                c_grad = load(cell_grad, (lane, offset)) + h_grad * out_gate * (1 - tanh_c * tanh_c)
                store(cell_grad, (lane, offset), c_grad * forget)
                store(gate_grad, (step, lane, offset), c_grad * new * in_gate * (1 - in_gate))
                store(
                    gate_grad,
                    (step, lane, size + offset),
                    c_grad * c_before * forget * (1 - forget),
                )
                store(
                    gate_grad, (step, lane, 2 * size + offset), c_grad * in_gate * (1 - new * new)
                )
                store(
                    gate_grad,
                    (step, lane, 3 * size + offset),
                    h_grad * tanh_c * out_gate * (1 - out_gate),
                )
            add_scaled(input_grad[place[step, lane]], 1, gate_grad[step, lane])
        _add_product(state_grad[step], gate_grad[step], panels, step)
