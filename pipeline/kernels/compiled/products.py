"""Products of vectors and small matrices. Each row's length is a multiple of `WIDTH`.

A tile is a block of a product that is small enough for its sums to stay in the processor's
registers. A panel is a strip of a matrix that is as wide as a full tile.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pipeline.kernels.compiled.jit import CPU_FEATURES, Matrix, jit, jit_once
from pipeline.kernels.compiled.vectors import (
    FLOATS,
    WIDTH,
    emit_load,
    emit_multiply_add,
    emit_prefetch,
    emit_spread,
    emit_store,
    load,
    spread,
    store,
    total,
)

# Six rows of this many vectors fill the registers, of which these two kinds of processor have 32.
_TILE_VECTORS = 4 if "+avx512f" in CPU_FEATURES or "+neon" in CPU_FEATURES else 2
# How many columns a full tile has.
PANEL = _TILE_VECTORS * WIDTH
# How many steps a tile takes per turn of its loop. A narrow tile's step is too short to hide the
# loop's own cost.
_UNROLLED = 4 if _TILE_VECTORS == 2 else 1


@jit
def aligned(rows: int, columns: int) -> np.ndarray:
    """Return an uninitialised float32 matrix that starts at a cache line of 64 bytes.

    No vector register is then loaded from two lines at once.
    """
    room = np.empty(rows * columns + 16, np.float32)
    start = -np.int64(room.ctypes.data // 4) % 16
    return room[start : start + rows * columns].reshape(rows, columns)


@jit
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the dot product of `left` with the first `len(left)` numbers of `right`."""
    sums = spread(0)
    for offset in range(0, len(left), WIDTH):
        sums += load(left, offset) * load(right, offset)
    return total(sums)


@jit
def add_scaled(out: np.ndarray, factor: float, row: np.ndarray) -> None:
    """Add `factor * row` to `out`, in place."""
    for offset in range(0, len(out), WIDTH):
        store(out, offset, load(out, offset) + factor * load(row, offset))


@jit
def set_scaled(out: np.ndarray, factor: float, row: np.ndarray) -> None:
    """Set `out` to `factor * row`, without the temporary array that numba would make."""
    for offset in range(0, len(out), WIDTH):
        store(out, offset, factor * load(row, offset))


def _emit_tile(builder: ir.IRBuilder, height: int, width: int, arguments: Any) -> None:
    """Write LLVM instructions for a block of a matrix product whose sums stay in registers.

    The block (a tile) is `height` rows by `width` vector registers. `arguments` are those of
    `_tile`, with the three matrices unpacked.
    """
    out, left, right, add, ahead, pace = arguments
    integer = cgutils.intp_t

    def address(matrix: Any, row: ir.Value, column: ir.Value) -> ir.Value:
        """Return a pointer to the entry of `matrix` at this row and column."""
        down, across = cgutils.unpack_tuple(builder, matrix.strides)
        # Only `left` may be transposed. In the others, neighbours in a row are 4 bytes apart.
        across = across if matrix is left else integer(4)
        offset = builder.add(builder.mul(row, down), builder.mul(column, across))
        start = builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [offset])
        return builder.bitcast(start, matrix.data.type)

    def step(k: ir.Value) -> None:
        """Write the instructions that add column k of `left` times row k of `right` to the sums."""
        row = [emit_load(builder, address(right, k, integer(j * WIDTH))) for j in range(width)]
        for i in range(height):
            factor = emit_spread(builder, builder.load(address(left, integer(i), k)))
            for j in range(width):
                before = builder.load(sums[i, j])
                builder.store(emit_multiply_add(builder, factor, row[j], before), sums[i, j])

    cells = list(product(range(height), range(width)))
    places = {(i, j): address(out, integer(i), integer(j * WIDTH)) for i, j in cells}
    sums = {cell: cgutils.alloca_once_value(builder, FLOATS(None)) for cell in cells}
    # The sums start at zero, or with `add` at what `out` holds.
    with builder.if_then(add):
        for cell in cells:
            builder.store(emit_load(builder, places[cell]), sums[cell])
    depth, done = builder.extract_value(left.shape, 1), integer(0)
    # A tall tile runs an unrolled loop that also prefetches. The plain loop takes the rest.
    if height > 2:
        done = builder.and_(depth, integer(-_UNROLLED))
        with cgutils.for_range_slice(builder, integer(0), done, integer(_UNROLLED)) as (k, _):
            for line in range(2):
                offset = builder.add(builder.mul(k, pace), integer(64 * line))
                emit_prefetch(builder, builder.add(ahead, offset))
            for later in range(_UNROLLED):
                step(builder.add(k, integer(later)))
    with cgutils.for_range_slice(builder, done, depth, integer(1)) as (k, _):
        step(k)
    for cell in cells:
        emit_store(builder, builder.load(sums[cell]), places[cell])


@intrinsic
def _tile(_: Any, out: Any, left: Any, right: Any, add: Any, ahead: Any, pace: Any) -> tuple:
    """In compiled code, set a small block `out` to `left @ right`, or with `add` add that.

    `out` has 1, 2, 4 or 6 rows and up to `PANEL` columns. Each step prefetches `pace` more bytes
    from the address `ahead`. Like every intrinsic, the Python function returns its signature and a
    function that writes its instructions.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        typed = zip(signature.args[:3], values[:3], strict=True)
        matrices = [context.make_array(kind)(context, builder, value) for kind, value in typed]
        rows, columns = cgutils.unpack_tuple(builder, matrices[0].shape)
        # There is code for every size of tile, and the shape of `out` picks one at run time.
        for height, width in product((6, 4, 2, 1), range(_TILE_VECTORS, 0, -1)):
            has_height = builder.icmp_signed("==", rows, rows.type(height))
            has_width = builder.icmp_signed("==", columns, rows.type(width * WIDTH))
            with builder.if_then(builder.and_(has_height, has_width)):
                _emit_tile(builder, height, width, [*matrices, *values[3:]])

    return types.none(out, left, right, types.boolean, types.intp, types.intp), emit


@jit_once
def multiply_ahead(out: Matrix, left: Matrix, right: Matrix, add: bool, upcoming: Matrix) -> None:
    """Set `out` to `left @ right`, or with `add` add that to it, tile by tile.

    All three may be slices, and `left` may be transposed. It is fastest when `PANEL` columns of
    `right` fit the first-level cache.

    Meanwhile the contiguous rows of `upcoming` are brought into the cache for the next call.
    """
    (rows, columns), depth = out.shape, left.shape[1]
    steps = -(-rows // 6) * -(-columns // PANEL) * depth
    ahead = np.intp(upcoming.ctypes.data)
    pace = -(-len(upcoming) * upcoming.strides[0] // max(steps, 1))
    for first in range(0, columns, PANEL):
        last, top = first + PANEL, 0
        while top < rows:
            rest = rows - top
            # Eight remaining rows are cut into 4 and 4, and not into 6 and 2.
            height = 6 if rest >= 6 and rest != 8 else 4 if rest >= 4 else min(rest, 2)
            part = out[top : top + height, first:last]
            _tile(part, left[top:], right[:, first:last], add, ahead, pace)
            top, ahead = top + height, ahead + pace * depth
