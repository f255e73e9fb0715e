"""A type for the processor's vector registers, which hold `WIDTH` float32 numbers.

`+ - * /` work between two vectors, or a vector and a number. Each intrinsic returns its signature
and a function that writes its LLVM instructions.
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

WIDTH = 16 if "+avx512f" in CPU_FEATURES else 8 if "+avx" in CPU_FEATURES else 4
FLOATS, _INTS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
EXP_LIMIT = 70.0  # short of float32's 87, so that products do not become slow subnormal numbers
Vector = Any


class _VectorType(types.Type):
    pass


_vector = _VectorType("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, FLOATS)


# Writing instructions


def emit_spread(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    first = builder.insert_element(FLOATS(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def emit_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(address, FLOATS.as_pointer()), align=4)


def emit_store(builder: ir.IRBuilder, vector: ir.Value, address: ir.Value) -> None:
    builder.store(vector, builder.bitcast(address, FLOATS.as_pointer()), align=4)


def emit_multiply_add(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(FLOATS, [FLOATS] * 3)
    name = f"llvm.fmuladd.v{WIDTH}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Into the second-level cache. `address` is an integer, and need not be valid."""
    pointer, number = builder.inttoptr(address, cgutils.voidptr_t), cgutils.int32_t
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, number(0), number(2), number(1)])


def _as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    if kind == _vector:
        return value
    return emit_spread(builder, context.cast(builder, value, kind, types.float32))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    """Of `array[index]`, which are the first two arguments."""
    kind, index_kind = signature.args[:2]
    is_tuple = isinstance(index_kind, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    if kind.dtype != types.float32 or len(index) != kind.ndim:
        raise TypeError(f"{index_kind} is no place for a vector in {kind}.")
    parts = zip(index, index_kind if is_tuple else [index_kind], strict=True)
    index = [context.cast(builder, *part, types.intp) for part in parts]
    array = context.make_array(kind)(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


# Memory. An index is a number or a tuple, and the array's last stride is one number.


@intrinsic
def load(_: Any, array: Any, index: Any) -> tuple:
    """The vector that starts at `array[index]`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit_load(builder, _address(context, builder, signature, values))

    return _vector(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> tuple:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        vector = _as_vector(context, builder, values[2], value)
        emit_store(builder, vector, _address(context, builder, signature, values))

    return types.none(array, index, value), emit


# Arithmetic


def _elementwise(emit_on_vectors: Callable) -> Any:
    """An intrinsic of two operands, either of which may be a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> tuple:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            operands = zip(values, signature.args, strict=True)
            return emit_on_vectors(builder, *(_as_vector(context, builder, *o) for o in operands))

        return _vector(left, right), emit

    return operation


def _define_operator(name: str, instruction: str) -> None:
    operation = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, "", _FUSED))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        overload(function)(
            lambda a, b: (lambda a, b: operation(a, b)) if _vector in (a, b) else None
        )


def _on_bits(instruction: str) -> Any:
    """Shifts a vector's bits by a whole number of places."""

    def emit(builder: ir.IRBuilder, vector: ir.Value, places: ir.Value) -> ir.Value:
        operands = builder.bitcast(vector, _INTS), builder.fptosi(places, _INTS)
        return builder.bitcast(getattr(builder, instruction)(*operands), FLOATS)

    return _elementwise(emit)


_FUSED = ["contract"]  # a product and a sum may be one instruction
for _names in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_names)
# With a NaN, these two return their first operand.
maximum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_second = _elementwise(lambda builder, a, b: b)
_bits_as_number = _elementwise(
    lambda builder, a, _: builder.sitofp(builder.bitcast(a, _INTS), FLOATS)
)
_shift_left, _shift_right = _on_bits("shl"), _on_bits("lshr")


@jit
def spread(number: float) -> Vector:
    """A vector with this number in every place."""
    return _second(0, number)


@intrinsic
def total(_: Any, vector: Any) -> tuple:
    """The sum of a vector's numbers."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (sums,) = values
        for bit in reversed(range(WIDTH.bit_length() - 1)):
            partners = _INTS([place ^ 1 << bit for place in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(_vector), emit


_LOG_2 = math.log(2)
_LOG_2_HEAD = 355 / 512  # so short that its multiples are exact
# Adding this rounds to a whole number, and leaves that as a biased exponent in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


@jit
def exp(x: Vector) -> Vector:
    """To a relative 3e-7, with `x` clamped to ±`EXP_LIMIT`. NaN stays NaN."""
    x = minimum(maximum(x, -EXP_LIMIT), EXP_LIMIT)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    power = rounded - _ROUNDER
    r = x - power * _LOG_2_HEAD - power * (_LOG_2 - _LOG_2_HEAD)
    # The polynomial of this degree with the least relative error for |r| <= log(2) / 2
    series = 1 + r * (
        0.99999971 + r * (0.49999150 + r * (0.1666764 + r * (0.0418979 + r * 0.0082903)))
    )
    return series * _shift_left(rounded, 23)


@jit
def log(x: Vector) -> Vector:
    """For positive, normal numbers, to 1e-7 plus a relative 2e-7."""
    exponent = _shift_right(x * math.sqrt(2), 23)
    mantissa = x / _shift_left(exponent, 23)  # between sqrt(1/2) and sqrt(2)
    power = _bits_as_number(exponent, 0) - 127
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return power * _LOG_2 + z * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@jit
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@jit
def tanh(x: Vector) -> Vector:
    return 2 / (1 + exp(-2 * x)) - 1
