"""A numba type for the processor's vector registers, which hold `WIDTH` float32 numbers.

In this file a vector is the content of one such register. `+ - * /` work between two vectors, or a
vector and a number.

An intrinsic is a function whose LLVM instructions we write ourselves. In Python it returns its
signature and a function `emit` that writes them. Its docstring says what a call in compiled code
does.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pipeline.kernels.compiled.jit import CPU_FEATURES, jit

# How many float32 numbers a register of this processor holds.
WIDTH = 16 if "+avx512f" in CPU_FEATURES else 8 if "+avx" in CPU_FEATURES else 4
FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
# `exp` clamps its argument to this. It is short of float32's 87, so that products do not become
# slow subnormal numbers.
EXP_LIMIT = 70.0
Vector = Any


class _VectorType(types.Type):
    """The type by which numba knows a vector."""

    pass


_vector = _VectorType("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """The rule by which numba stores a vector: as one LLVM value of `WIDTH` floats."""

    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, FLOATS)


# Writing instructions


def emit_spread(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """Write instructions that copy `number` to every place of a vector, and return that vector."""
    first = builder.insert_element(FLOATS(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def emit_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Write an instruction that loads a vector from `address`, and return that vector."""
    return builder.load(builder.bitcast(address, FLOATS.as_pointer()), align=4)


def emit_store(builder: ir.IRBuilder, vector: ir.Value, address: ir.Value) -> None:
    """Write an instruction that stores `vector` at `address`."""
    builder.store(vector, builder.bitcast(address, FLOATS.as_pointer()), align=4)


def emit_multiply_add(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
    """Write an instruction for a * b + c of the three vectors `operands`, and return its result."""
    signature = ir.FunctionType(FLOATS, [FLOATS] * 3)
    name = f"llvm.fmuladd.v{WIDTH}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Write an instruction that brings `address` into the second-level cache.

    `address` is an integer, and need not be valid.
    """
    pointer, number = builder.inttoptr(address, cgutils.voidptr_t), cgutils.int32_t
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, number(0), number(2), number(1)])


def _as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    """Return `value` if its type `kind` is the vector, or else a vector filled with that number."""
    if kind == _vector:
        return value
    return emit_spread(builder, context.cast(builder, value, kind, types.float32))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    """Return a pointer to `array[index]`, where those two are an intrinsic's first arguments.

    Raise TypeError unless the array is float32 and the index has a number for each axis.
    """
    kind, index_kind = signature.args[:2]
    is_tuple = isinstance(index_kind, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    if kind.dtype != types.float32 or len(index) != kind.ndim:
        raise TypeError(f"{index_kind} is no place for a vector in {kind}.")
    parts = zip(index, index_kind if is_tuple else [index_kind], strict=True)
    index = [context.cast(builder, *part, types.intp) for part in parts]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


# Loading and storing. An index is a number or a tuple, and the array's last axis is contiguous.


@intrinsic
def load(_: Any, array: Any, index: Any) -> tuple:
    """Return the vector of the `WIDTH` numbers that start at `array[index]`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit_load(builder, _address(context, builder, signature, values))

    return _vector(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> tuple:
    """Store `value`, a vector or a number, in the `WIDTH` places that start at `array[index]`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        vector = _as_vector(context, builder, values[2], value)
        emit_store(builder, vector, _address(context, builder, signature, values))

    return types.none(array, index, value), emit


# Arithmetic


def _elementwise(emit_on_vectors: Callable) -> Any:
    """Return an intrinsic of two operands, either of which may be a vector or a number.

    `emit_on_vectors` takes the builder and both operands as vectors, and writes the instructions.
    """

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> tuple:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            operands = zip(values, signature.args, strict=True)
            return emit_on_vectors(
                builder, *(_as_vector(context, builder, *operand) for operand in operands)
            )

        return _vector(left, right), emit

    return operation


def _define_operator(name: str, instruction: str) -> None:
    """Make the operator `name`, such as "add", and its in-place form work on vectors.

    `instruction` is LLVM's name for the operation, such as "fadd".
    """
    operation = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, "", _FUSED))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        overload(function)(
            lambda a, b: (lambda a, b: operation(a, b)) if _vector in (a, b) else None
        )


def _on_bits(instruction: str) -> Any:
    """Return an intrinsic that shifts the bits of each number in a vector by so many places.

    `instruction` is "shl" to shift left, or "lshr" to shift right.
    """

    def emit(builder: ir.IRBuilder, vector: ir.Value, places: ir.Value) -> ir.Value:
        operands = builder.bitcast(vector, _INTS), builder.fptosi(places, _INTS)
        return builder.bitcast(getattr(builder, instruction)(*operands), FLOATS)

    return _elementwise(emit)


# This flag lets LLVM fuse a product and a sum into one instruction.
_FUSED = ["contract"]
for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_names)
# `maximum` and `minimum` work place by place. With a NaN, they return their first operand.
maximum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
# This returns its second operand as a vector.
_second = _elementwise(lambda builder, a, b: b)
# This reads the bits of its first operand as integers, and returns those as floats.
_bits_as_number = _elementwise(
    lambda builder, a, _: builder.sitofp(builder.bitcast(a, _INTS), FLOATS)
)
_shift_left, _shift_right = _on_bits("shl"), _on_bits("lshr")


@jit
def spread(number: float) -> Vector:
    """Return a vector with `number` in every place."""
    return _second(0, number)


@intrinsic
def total(_: Any, vector: Any) -> tuple:
    """Return the sum of a vector's numbers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (sums,) = values
        # In each round, every place adds the place whose index differs from its own in one bit.
        for bit in reversed(range(WIDTH.bit_length() - 1)):
            partners = _INTS([place ^ 1 << bit for place in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(_vector), emit


_LOG_2 = math.log(2)
# The leading bits of log(2), which are so few that their multiples are exact.
_LOG_2_HEAD = 355 / 512
# Adding this rounds to a whole number, and leaves that as a biased exponent in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


@jit
def exp(x: Vector) -> Vector:
    """Return e to the power of each number in `x`, to a relative error of 3e-7.

    `x` is first clamped to ±`EXP_LIMIT`. NaN stays NaN.
    """
    x = minimum(maximum(x, -EXP_LIMIT), EXP_LIMIT)
    # exp(x) = 2^power * exp(r), where power is x / log(2) rounded, and r is what is left of x.
    rounded = x * (1 / _LOG_2) + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LOG_2_HEAD - power * (_LOG_2 - _LOG_2_HEAD)
    # Of all polynomials of its degree, this has the least relative error for |r| <= log(2) / 2.
    series = 1 + r * (
        0.99999971 + r * (0.49999150 + r * (0.1666764 + r * (0.0418979 + r * 0.0082903)))
    )
    # Shifted into the exponent's place, the lowest bits of `rounded` make 2^power.
    return series * _shift_left(rounded, 23)


@jit
def log(x: Vector) -> Vector:
    """Return the natural logarithm of each number in `x`, to 1e-7 plus a relative error of 2e-7.

    The numbers must be positive, and not subnormal.
    """
    exponent = _shift_right(x * math.sqrt(2), 23)
    mantissa = x / _shift_left(exponent, 23)  # between sqrt(1/2) and sqrt(2)
    power = _bits_as_number(exponent, 0) - 127
    # log(mantissa) = 2 (z + z^3 / 3 + z^5 / 5 + ...).
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return power * _LOG_2 + z * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@jit
def sigmoid(x: Vector) -> Vector:
    """Return 1 / (1 + exp(-x)) for each number in `x`."""
    return 1 / (1 + exp(0 - x))


@jit
def tanh(x: Vector) -> Vector:
    """Return the hyperbolic tangent of each number in `x`."""
    return 2 / (1 + exp(-2 * x)) - 1
