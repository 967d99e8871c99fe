"""Pointers, scratch and vector instructions for the kernels' inner loops."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from zicheck.maths.compiler import formula
from zicheck.maths.lanes import LANES, Lanes, cast

TILE = 256  # entries that a kernel works on at a time: its scratch stays in the first cache

_CACHE_LINE = 64
_FUSED = ("contract",)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts a cache line, so that its lanes and records do not straddle two."""
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory = allocate(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))  # quicker than `.ctypes`
    return np.ndarray(shape, dtype, memory, -address % _CACHE_LINE)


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


@intrinsic
def as_pointer_to(_: Any, address: Any, dtype: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(address, dtype), build


@intrinsic(prefer_literal=True)
def add_record(_: Any, width: Any, target: Any, slot: Any, source: Any, position: Any) -> Any:
    """target[slot] += source[position] for records of `width` numbers, as one instruction."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(kind: Any, base: Any, index: Any) -> Any:
            record = ir.VectorType(context.get_data_type(kind.dtype), width.literal_value)
            return builder.gep(builder.bitcast(base, record.as_pointer()), [index])

        to = address(target, *arguments[1:3])
        held, new = (builder.load(at, align=4) for at in (to, address(source, *arguments[3:5])))
        new = new if source.dtype == target.dtype else builder.fpext(new, held.type)
        total = (builder.fadd if target.dtype == types.float64 else builder.add)(held, new)
        builder.store(total, to, align=8)
        return context.get_dummy_value()

    return types.none(width, target, types.int64, source, types.int64), build


@intrinsic
def prefetch(_: Any, values: Any, position: Any) -> Any:
    """Starts to fetch values[position]. An address past the array's end does no harm."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data
        return context.get_dummy_value()

    return types.none(values, types.int64), build


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), build


@intrinsic
def count_bits(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Estrin's scheme, unrolled: its chains are shorter than Horner's. The constant is first."""
    kind = x if isinstance(x, Lanes) else coefficients.dtype

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, terms = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        terms = [cast(context, builder, term, coefficients.dtype, kind) for term in terms]
        while len(terms) > 1:
            pairs = [
                builder.fadd(builder.fmul(high, power, flags=_FUSED), low, flags=_FUSED)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            power, terms = builder.fmul(power, power), pairs + terms[2 * len(pairs) :]
        return terms[0]

    return kind(kind, coefficients), build


@formula
def list_bits(bits: int, size: int, start: int, found: Any, number: int) -> int:
    """For `mask_bits`: appends start + each set lane below `size`, and returns the new length."""
    bits &= (1 << min(size, LANES)) - 1
    while bits:
        found[number] = start + trailing_zeros(bits)
        bits &= bits - 1
        number += 1
    return number
