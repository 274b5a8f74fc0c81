"""Explicit SIMD arithmetic for Numba.

Numba's `exp` is scalar, and its vectoriser does not keep a tile in registers. A `Vector` has 256 bytes (64
float32 or 32 float64 lanes), which LLVM splits into the registers of the target CPU. Scalar operands are
broadcast. Offsets count the elements of a C-ordered array and are not checked.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

VECTOR_BYTES = 256
# Powers of 2 are clipped at these exponents, so that later products are not denormal, which is slow.
MIN_FLOAT32_EXPONENT, MIN_FLOAT64_EXPONENT = -60.0, -300.0

# Callers omit an intrinsic's first argument, which Numba's type hints do not express.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), vector_type.lane_count), None)
    first_lane = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, undefined, zero_indices)


def _define_elementwise(
    emit_operation: Callable[..., Any], *operand_types: Any, result_type: Any = None
) -> Any:
    """Return the signature and the code generator of `emit_operation(builder, *broadcast_operands)`."""
    vector_type = next(each for each in operand_types if isinstance(each, Vector))

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        pairs = zip(operands, operand_types, strict=True)
        return emit_operation(
            builder, *(_emit_broadcast(context, builder, *pair, vector_type) for pair in pairs)
        )

    return (result_type or vector_type)(*operand_types), generate_code


def _emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    llvm_type = vectors[0].type
    full_name = f"llvm.{name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    signature = ir.FunctionType(llvm_type, [llvm_type] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), vectors)


def _emit_select(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _make_constant(template: Any, value: float) -> Any:
    return ir.Constant(template.type, [value] * template.type.count)


def _emit_address(context: Any, builder: Any, array: Any, array_type: Any, offset: Any, count: int) -> Any:
    start = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(start, ir.VectorType(context.get_value_type(array_type.dtype), count).as_pointer())


def _define_load(array: Any, vector_type: Vector) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        address = _emit_address(context, builder, operands[0], array, operands[1], vector_type.lane_count)
        loaded = builder.load(address, align=4)
        if array.dtype == vector_type.dtype:
            return loaded
        return builder.fpext(loaded, context.get_value_type(vector_type))

    return vector_type(array, types.intp), generate_code


@intrinsic
def load_vector(_: Any, array: Any, offset: Any) -> Any:
    return _define_load(array, Vector(array.dtype))


@intrinsic
def load_float64_vector(_: Any, array: Any, offset: Any) -> Any:
    """Return 32 elements of `array` from `offset`, converted to float64."""
    return _define_load(array, Vector(types.float64))


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to `array` from `offset`, rounded to the precision of `array`."""

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> None:
        address = _emit_address(context, builder, operands[0], array, operands[1], vector.lane_count)
        stored_type = ir.VectorType(context.get_value_type(array.dtype), vector.lane_count)
        value = operands[2] if array.dtype == vector.dtype else builder.fptrunc(operands[2], stored_type)
        builder.store(value, address, align=4)

    return types.void(array, types.intp, vector), generate_code


@intrinsic
def broadcast_like(_: Any, array: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane, in the precision of `array`."""
    vector_type = Vector(array.dtype)

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return _emit_broadcast(context, builder, operands[1], scalar, vector_type)

    return vector_type(array, scalar), generate_code


@intrinsic
def add_vectors(_: Any, a: Any, b: Any) -> Any:
    return _define_elementwise(lambda builder, a, b: builder.fadd(a, b), a, b)


@intrinsic
def multiply_vectors(_: Any, a: Any, b: Any) -> Any:
    return _define_elementwise(lambda builder, a, b: builder.fmul(a, b), a, b)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, fused where the CPU supports it."""
    return _define_elementwise(lambda builder, *vectors: _emit_call(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def select_minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller of `a` and `b`, or `b` if either is NaN."""
    return _define_elementwise(lambda builder, a, b: _emit_select(builder, "<", a, b), a, b)


@intrinsic
def select_maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of `a` and `b`, or `b` if either is NaN."""
    return _define_elementwise(lambda builder, a, b: _emit_select(builder, ">", a, b), a, b)


@intrinsic
def is_greater(_: Any, a: Any, b: Any) -> Any:
    """Return 1 in the lanes where `a > b`, and 0 in the others."""

    def emit_comparison(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), _make_constant(a, 1), _make_constant(a, 0))

    return _define_elementwise(emit_comparison, a, b)


@intrinsic
def get_greater_mask(_: Any, a: Any, b: Any) -> Any:
    """Return an int64 whose bit i is set if `a > b` in lane i."""

    def emit_mask(builder: Any, a: Any, b: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
        return builder.zext(mask, ir.IntType(64))

    return _define_elementwise(emit_mask, a, b, result_type=types.int64)


@intrinsic
def compute_sqrt(_: Any, a: Any) -> Any:
    return _define_elementwise(lambda builder, a: _emit_call(builder, "sqrt", a), a)


def _fit_exp2_polynomial(term_count: int) -> list[float]:
    """Return the coefficients, highest degree first, of (2^f - 1) / f on [-1/2, 1/2]."""
    nodes = np.cos(np.pi * (np.arange(term_count) + 0.5) / term_count) / 2
    return np.linalg.solve(np.vander(nodes), np.expm1(nodes * np.log(2)) / nodes).tolist()


def _emit_shifted_exp2(builder: Any, distance: Any, scale: Any, offset: Any) -> Any:
    if distance.type.element == ir.FloatType():
        bit_count, mantissa_bits, exponent_bias = 32, 23, 127
        term_count, min_exponent = 6, MIN_FLOAT32_EXPONENT
    else:
        bit_count, mantissa_bits, exponent_bias = 64, 52, 1023
        term_count, min_exponent = 10, MIN_FLOAT64_EXPONENT
    # Adding this constant rounds to an integer, and leaves its biased exponent in the lowest bits.
    rounding_constant = _make_constant(scale, 1.5 * 2**mantissa_bits + exponent_bias)
    distance = _emit_select(builder, "<", distance, builder.fdiv(_make_constant(scale, min_exponent), scale))
    rounded = _emit_call(builder, "fmuladd", distance, scale, rounding_constant)
    fraction = _emit_call(builder, "fmuladd", distance, scale, builder.fsub(rounding_constant, rounded))
    bits = builder.bitcast(rounded, ir.VectorType(ir.IntType(bit_count), scale.type.count))
    power = builder.bitcast(builder.shl(bits, _make_constant(bits, mantissa_bits)), scale.type)
    series, *coefficients = (_make_constant(scale, value) for value in _fit_exp2_polynomial(term_count))
    for coefficient in coefficients:
        series = _emit_call(builder, "fmuladd", series, fraction, coefficient)
    return _emit_call(builder, "fmuladd", series, builder.fmul(fraction, power), builder.fsub(power, offset))


@intrinsic
def compute_shifted_exp2(_: Any, distance: Any, scale: Any, offset: Any) -> Any:
    """Return 2^(scale * distance) - offset for `scale < 0`. With `offset = 1` it is as accurate as expm1."""
    return _define_elementwise(_emit_shifted_exp2, distance, scale, offset)


@intrinsic
def compute_tanh(_: Any, a: Any) -> Any:
    def emit_tanh(builder: Any, a: Any) -> Any:
        scale, one = _make_constant(a, -2 / math.log(2)), _make_constant(a, 1)
        expm1 = _emit_shifted_exp2(builder, _emit_call(builder, "fabs", a), scale, one)
        return _emit_call(
            builder, "copysign", builder.fdiv(expm1, builder.fadd(expm1, _make_constant(a, 2))), a
        )

    return _define_elementwise(emit_tanh, a)


@intrinsic
def multiply_add_scalars(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` with the same rounding as `multiply_add`."""

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        llvm_type = operands[0].type
        signature = ir.FunctionType(llvm_type, [llvm_type] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [llvm_type], signature), operands
        )

    return a(a, a, a), generate_code


@intrinsic
def get_float_bits(_: Any, value: Any) -> Any:
    """Return the bits of a float32 as an int32, whose maximum vectorises and orders non-negative floats."""

    def generate_code(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return builder.bitcast(operands[0], ir.IntType(32))

    return types.int32(types.float32), generate_code
