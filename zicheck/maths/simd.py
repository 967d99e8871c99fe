"""Building blocks that let loops use SIMD lanes, which the C library's exp and log do not."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from zicheck.maths.compiler import formula

TILE = 256  # entries that a kernel works on at a time: its scratch stays in the first cache

_CACHE_LINE = 64
_LN2 = math.log(2)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_TWO_52 = 2.0**52
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))
_ATANH = tuple(2 / (2 * k + 1) for k in range(8))
_EXPM1 = tuple(1 / math.factorial(k) for k in range(1, 11))
_FUSED = ("contract",)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros whose records do not straddle cache lines."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE // 8)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + size].reshape(shape)


@intrinsic(prefer_literal=True)
def scratch(_: Any, tiles: Any, dtype: Any) -> Any:
    """`tiles` × TILE values on the stack, where LLVM knows that nothing overlaps them."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(dtype.dtype)
        values = cgutils.alloca_once(builder, element, size=tiles.literal_value * TILE)
        values.align = _CACHE_LINE
        return values

    return types.CPointer(dtype.dtype)(tiles, dtype), build


@intrinsic
def pointer(_: Any, array: Any, position: Any) -> Any:
    """The address of `array.flat[position]`: indexing it needs no test for negative indices."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.int64), build


@intrinsic(prefer_literal=True)
def add_record(_: Any, width: Any, target: Any, slot: Any, source: Any, position: Any) -> Any:
    """target[slot] += source[position] for records of `width` numbers, as one instruction."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record = ir.VectorType(
            context.get_data_type(target.dtype), width.literal_value
        ).as_pointer()
        add = builder.fadd if target.dtype == types.float64 else builder.add
        to, of = (
            builder.gep(builder.bitcast(base, record), [index])
            for base, index in (arguments[1:3], arguments[3:5])
        )
        total = add(builder.load(to, align=8), builder.load(of, align=8))
        builder.store(total, to, align=8)
        return context.get_dummy_value()

    return types.none(width, target, types.int64, source, types.int64), build


@intrinsic
def keep_largest(_: Any, target: Any, start: Any, value: Any) -> Any:
    """Inserts `value` into the descending target[start : start + 4], without a branch."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def lanes(first: Any, second: Any, *order: int) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), 4), order)
            return builder.shuffle_vector(first, second, mask)

        vector = ir.VectorType(ir.DoubleType(), 4)
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())
        held = builder.load(address, align=8)
        new = builder.insert_element(held, arguments[2], ir.IntType(32)(0))
        new, above = lanes(new, new, 0, 0, 0, 0), lanes(new, held, 0, 4, 5, 6)
        rival = builder.select(builder.fcmp_ordered("<", above, new), above, new)
        larger = builder.select(builder.fcmp_ordered(">", held, rival), held, rival)
        builder.store(larger, address, align=8)
        return context.get_dummy_value()

    return types.none(target, types.int64, types.float64), build


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), build


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Estrin's scheme, unrolled: its chains are shorter than Horner's. The constant is first."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, terms = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        while len(terms) > 1:
            pairs = [
                builder.fadd(builder.fmul(high, power, flags=_FUSED), low, flags=_FUSED)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            power, terms = builder.fmul(power, power), pairs + terms[2 * len(pairs) :]
        return terms[0]

    return types.float64(types.float64, coefficients), build


@formula
def reduce_log(value: float, minus_one: float) -> tuple[float, float]:
    """The first half of a logarithm. Two short loops overlap better than a long one."""
    bits = reinterpret(value, np.int64)
    biased = (bits - _SQRT_HALF_BITS + (1023 << 52)) >> 52 & 2047
    mantissa = reinterpret(bits - ((biased - 1023) << 52), np.float64)
    exponent = reinterpret(biased | _TWO_52_BITS, np.float64) - (_TWO_52 + 1023)
    excess = minus_one if biased == 1023 else mantissa - 1.0
    return exponent, excess / (2.0 + excess)


@formula
def finish_log(exponent: float, ratio: float) -> float:
    return exponent * _LN2 + ratio * polynomial(ratio * ratio, _ATANH)


@formula
def log(x: float) -> float:
    """For positive x; 0 gives -709."""
    return finish_log(*reduce_log(x, x - 1.0))


@formula
def log1p(x: float) -> float:
    return finish_log(*reduce_log(1.0 + x, x))


@formula
def exp_and_complement(x: float) -> tuple[float, float]:
    """exp(x) and 1 - exp(x), both to full relative precision, for x below 709."""
    power = np.rint(x * (1 / _LN2))
    rest = x - power * _LN2
    small = rest * polynomial(rest, _EXPM1)
    scale = reinterpret(reinterpret(power + (_TWO_52 + 1023), np.int64) << 52, np.float64)
    underflow = x < -708.0
    return (
        0.0 if underflow else scale + scale * small,
        1.0 if underflow else (1.0 - scale) - scale * small,
    )
