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

_DEPTH = 64  # rows of a panel at a time, which fit the first-level cache


@jit
def _panels(matrix: Matrix) -> Floats2:
    """The columns of `matrix`, `PANEL` at a time, one panel below the other."""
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
    """Odd steps take the panels backwards, so that each starts with those still in the cache."""
    depth = left.shape[1]
    count, direction = len(panels) // depth, -1 if step % 2 else 1
    for turn in range(count):
        panel = count - 1 - turn if step % 2 else turn
        part = out[:, panel * PANEL : (panel + 1) * PANEL]
        for first in range(0, depth, _DEPTH):
            top, last = panel * depth + first, first + _DEPTH
            ahead = top + _DEPTH if last < depth else (panel + direction) % count * depth
            upcoming = panels[ahead : ahead + _DEPTH]
            multiply_ahead(part, left[:, first:last], panels[top:], True, upcoming)


@Kernel
def forward(
    inputs: Floats2, place: Ints2, weight: Floats2, gates: Floats3, states: Floats3, cells: Floats3
) -> None:
    """Fills `gates` [T, B, 4H], and `states` and `cells` [T + 1, B, H] after their first step.

    `inputs` [U, 4H] are already projected, and `place` [T, B] picks among them.
    """
    panels, size = _panels(weight.T), weight.shape[1]
    for t in range(len(gates)):
        for b in range(gates.shape[1]):
            set_scaled(gates[t, b], 1, inputs[place[t, b]])
        _add_product(gates[t], states[t], panels, t)
        for b in range(gates.shape[1]):
            for at in range(0, 4 * size, WIDTH):
                logits, is_new = load(gates, (t, b, at)), 2 * size <= at < 3 * size
                store(gates, (t, b, at), tanh(logits) if is_new else sigmoid(logits))
            for at in range(0, size, WIDTH):
                cell = load(gates, (t, b, size + at)) * load(cells, (t, b, at))
                cell += load(gates, (t, b, at)) * load(gates, (t, b, 2 * size + at))
                store(cells, (t + 1, b, at), cell)
                store(states, (t + 1, b, at), load(gates, (t, b, 3 * size + at)) * tanh(cell))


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
    """Takes `state_grad` [T + 1, B, H] and the last cell's `cell_grad` back to the first step.

    Fills `gate_grad`, which is of the gates' logits, and adds to `input_grad`.
    """
    panels, size = _panels(weight), weight.shape[1]
    for t in range(len(gates) - 1, -1, -1):
        for b in range(gates.shape[1]):
            for at in range(0, size, WIDTH):
                take, keep = load(gates, (t, b, at)), load(gates, (t, b, size + at))
                new, show = load(gates, (t, b, 2 * size + at)), load(gates, (t, b, 3 * size + at))
                squashed, before = tanh(load(cells, (t + 1, b, at))), load(cells, (t, b, at))
                of_state = load(state_grad, (t + 1, b, at))
                of_cell = load(cell_grad, (b, at)) + of_state * show * (1 - squashed * squashed)
                store(cell_grad, (b, at), of_cell * keep)
                store(gate_grad, (t, b, at), of_cell * new * take * (1 - take))
                store(gate_grad, (t, b, size + at), of_cell * before * keep * (1 - keep))
                store(gate_grad, (t, b, 2 * size + at), of_cell * take * (1 - new * new))
                store(gate_grad, (t, b, 3 * size + at), of_state * squashed * show * (1 - show))
            add_scaled(input_grad[place[t, b]], 1, gate_grad[t, b])
        _add_product(state_grad[t], gate_grad[t], panels, t)
