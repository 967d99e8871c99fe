"""A numba type for 16 numbers that are computed on at once, much like a small NumPy array.

LLVM maps it to the widest registers that the processor has. Unlike a loop that the compiler
vectorises, it stays in float32 where its inputs are, and can branch on a rare case. A plain
number beside lanes is taken in the lanes' type.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_FUSED = ("contract",)  # a product and a sum may fuse; nothing is reordered
_ARITHMETIC = {
    (operator.add, operator.iadd): "add",
    (operator.sub, operator.isub): "sub",
    (operator.mul, operator.imul): "mul",
    (operator.truediv, operator.itruediv): "div",
    (operator.and_, operator.iand): "and_",
    (operator.or_, operator.ior): "or_",
    (operator.lshift,): "shl",
    (operator.rshift,): "ashr",
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ge: ">=",
    operator.gt: ">",
}


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


_MASK = Lanes(types.boolean)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    positions = ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), order)
    return builder.shuffle_vector(first, second, positions)


def cast(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """numba's cast, which also fills lanes with a number and converts between lanes."""
    if not isinstance(wanted, Lanes):
        return context.cast(builder, value, given, wanted)
    vector = context.get_value_type(wanted)
    if not isinstance(given, Lanes):
        number = context.cast(builder, value, given, wanted.dtype)
        first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
        return _shuffle(builder, first, first, [0] * LANES)
    source, target = given.dtype, wanted.dtype
    if source == target:
        return value
    if source in types.real_domain and target in types.real_domain:
        return (builder.fpext if target == types.float64 else builder.fptrunc)(value, vector)
    if source in types.real_domain:
        return builder.fptosi(value, vector)
    if source == types.boolean:
        return builder.select(value, vector([vector.element(1)] * LANES), vector(None))
    if target in types.real_domain:
        return (builder.sitofp if source in types.signed_domain else builder.uitofp)(value, vector)
    return builder.zext(value, vector)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _add(builder: Any, kind: Any, first: Any, second: Any) -> Any:
    if kind.dtype in types.real_domain:
        return builder.fadd(first, second, flags=_FUSED)
    return builder.add(first, second)


def _suffix(kind: Lanes) -> str:
    return f"v{LANES}{'f' if kind.dtype in types.real_domain else 'i'}{kind.dtype.bitwidth}"


def _define(function: Callable[..., Any], name: str) -> None:
    compares = function in _COMPARISONS

    def result(first: Any, second: Any) -> Any:
        kind = _lanes_among(first, second)
        return _MASK if kind and compares else kind

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _lanes_among(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        values = [cast(context, builder, *pair, kind) for pair in pairs]
        if kind.dtype in types.real_domain:
            if compares:
                return builder.fcmp_ordered(name, *values)
            return getattr(builder, f"f{name}")(*values, flags=_FUSED)
        if compares:
            return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(
                name, *values
            )
        return getattr(builder, name)(*values)

    type_callable(function)(lambda _: result)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(build)


for _functions, _name in _ARITHMETIC.items():
    for _function in _functions:
        _define(_function, _name)
for _function, _name in _COMPARISONS.items():
    _define(_function, _name)


def _elementwise(name: str) -> Any:
    def apply(_: Any, values: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _call(builder, f"llvm.{name}.{_suffix(values)}", arguments[0].type, *arguments)

        return values(values), build

    return intrinsic(apply)


absolute, square_root = _elementwise("fabs"), _elementwise("sqrt")


@intrinsic
def convert(_: Any, values: Any, dtype: Any) -> Any:
    """Lanes of another type, or lanes filled with a number. Integers can only widen."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cast(context, builder, arguments[0], values, signature.return_type)

    return Lanes(dtype.dtype)(values, dtype), build


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As NumPy's, for lanes or plain numbers."""
    kind = _lanes_among(chosen, otherwise) or types.float64

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], (chosen, otherwise), strict=True)
        return builder.select(arguments[0], *(cast(context, builder, *p, kind) for p in pairs))

    return kind(condition, chosen, otherwise), build


@intrinsic
def by_precision(_: Any, values: Any, single: Any, double: Any) -> Any:
    """`single` if the values are lanes of float32, else `double`; settled when compiling."""
    chosen = 1 if values == Lanes(types.float32) else 2
    result = (values, single, double)[chosen]
    return result(values, single, double), lambda *call: call[3][chosen]


@intrinsic
def swap_bits(_: Any, values: Any) -> Any:
    """The bits of floats as integers of the same size, or the reverse."""
    element = getattr(values, "dtype", values)
    other = getattr(
        types, f"{'int' if element in types.real_domain else 'float'}{element.bitwidth}"
    )
    result = Lanes(other) if isinstance(values, Lanes) else other

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(values), build


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane, which is 0 if none is set."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), build


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes, taken in pairs."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        while (half := sums.type.count // 2) > 0:
            parts = (_shuffle(builder, sums, sums, [*range(at, at + half)]) for at in (0, half))
            sums = _add(builder, values, *parts)
        return builder.extract_element(sums, cgutils.int32_t(0))

    return values.dtype(values), build


def _address(context: Any, builder: Any, kind: Any, arguments: Any, vector: Any) -> Any:
    """The first two arguments are a pointer or an array, read as flat, and a position in it."""
    memory, position = arguments[:2]
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.bitcast(builder.gep(memory, [position]), vector.as_pointer())


def _first(context: Any, builder: Any, size: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(cgutils.int32_t, LANES), [*range(LANES)])
    limit = cast(context, builder, size, types.int64, Lanes(types.int32))
    return builder.icmp_signed("<", numbers, limit)


@intrinsic
def load(_: Any, memory: Any, position: Any, size: Any) -> Any:
    """From memory.flat[position] on. Only `size` values are read, and other lanes are 0."""
    kind = Lanes(memory.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, size = context.get_value_type(kind), arguments[2]
        address = _address(context, builder, memory, arguments, vector)
        result = cgutils.alloca_once(builder, vector)
        whole = builder.icmp_signed(">=", size, size.type(LANES))
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(builder.load(address, align=1), result)
            with some_lanes:
                masked = address, cgutils.int32_t(1), _first(context, builder, size), vector(None)
                name = f"llvm.masked.load.{_suffix(kind)}.p0"
                builder.store(_call(builder, name, vector, *masked), result)
        return builder.load(result)

    return kind(memory, types.int64, types.int64), build


@intrinsic
def store(_: Any, memory: Any, position: Any, size: Any, values: Any) -> Any:
    """The reverse of `load`. Values are converted to the memory's type."""
    kind = Lanes(memory.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, size = cast(context, builder, arguments[3], values, kind), arguments[2]
        address = _address(context, builder, memory, arguments, vector.type)
        whole = builder.icmp_signed(">=", size, size.type(LANES))
        with builder.if_else(whole, likely=True) as (all_lanes, some_lanes):
            with all_lanes:
                builder.store(vector, address, align=1)
            with some_lanes:
                masked = vector, address, cgutils.int32_t(1), _first(context, builder, size)
                _call(builder, f"llvm.masked.store.{_suffix(kind)}.p0", ir.VoidType(), *masked)
        return context.get_dummy_value()

    return types.none(memory, types.int64, types.int64, values), build


@intrinsic
def add_to(_: Any, memory: Any, position: Any, values: Any) -> Any:
    """memory.flat[position : position + LANES] += values, so the memory must be padded."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = cast(context, builder, arguments[2], values, Lanes(memory.dtype))
        address = _address(context, builder, memory, arguments, vector.type)
        added = _add(builder, memory, builder.load(address, align=1), vector)
        builder.store(added, address, align=1)
        return context.get_dummy_value()

    return types.none(memory, types.int64, values), build


@intrinsic
def add_where(_: Any, mask: Any, memory: Any, position: Any, values: Any) -> Any:
    """`add_to` for the lanes of the mask alone."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = cast(context, builder, arguments[3], values, Lanes(memory.dtype))
        address = _address(context, builder, memory, arguments[1:], vector.type)
        held = builder.load(address, align=1)
        added = builder.select(arguments[0], _add(builder, memory, held, vector), held)
        builder.store(added, address, align=1)
        return context.get_dummy_value()

    return types.none(mask, memory, types.int64, values), build


@intrinsic
def store_records(_: Any, memory: Any, position: Any, fields: Any) -> Any:
    """For a tuple of two or four lanes: a record of as many numbers for each lane, side by side."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = cgutils.unpack_tuple(builder, arguments[2])
        if len(halves) == 4:
            both = [*range(2 * LANES)]
            halves = [_shuffle(builder, halves[at], halves[at + 1], both) for at in (0, 2)]
        order = [field * LANES + lane for lane in range(LANES) for field in range(len(fields))]
        records = _shuffle(builder, halves[0], halves[1], order)
        address = _address(context, builder, memory, arguments, records.type)
        builder.store(records, address, align=1)
        return context.get_dummy_value()

    return types.none(memory, types.int64, fields), build


def padded(size: int) -> int:
    """The length of an axis that `add_to` can reach from any multiple of LANES below `size`."""
    return -(-size // LANES) * LANES
