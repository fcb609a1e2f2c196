"""A register of float32 values as a numba type, so that kernels fix the order of their sums."""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, config, types
from numba.extending import intrinsic, models, overload, register_model

from qtts.kernels import llvm
from qtts.kernels.cpu import PATH
from qtts.kernels.llvm import F32, I8, I16, I32, I64, Builder, Value, Vector

LANES = PATH.lanes
_FLOATS, _WORDS = Vector(F32, LANES), Vector(I32, LANES)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("qtts_lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_lanes = _Lanes()


def _emitting(signature: Any, emit: Callable[..., Value]) -> Any:
    return signature, lambda context, b, _, arguments: emit(b, *arguments)


def _element(context: Any, b: Builder, kind: Any, array: Value, index: Value, count: int) -> Value:
    """A pointer to `count` items of a contiguous array, checked when numba's bounds checks are on."""
    fields = context.make_array(kind)(context, b, array)
    if vars(config).get("BOUNDSCHECK"):
        for reached in (index, b.add(index, I64(count - 1))):
            cgutils.do_boundscheck(context, b, reached, fields.nitems)
    item = {types.float32: F32, types.uint16: I16, types.int8: I8}[kind.dtype]
    return b.bitcast(b.gep(fields.data, [index]), Vector(item, count).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """LANES items from `index` on. The array holds float32, int8, or float16 bits as uint16."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> Value:
        items = b.load(_element(context, b, array, arguments[0], arguments[1], LANES), align=1)
        if array.dtype == types.uint16:
            return llvm.widen_half(b, items)
        return b.sitofp(items, _FLOATS) if array.dtype == types.int8 else items

    return _lanes(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """The reverse of `load`, rounding to the nearest."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> None:
        items = arguments[2]
        if array.dtype == types.uint16:
            items = llvm.narrow_to_half(b, items)
        elif array.dtype == types.int8:
            items = b.trunc(b.bitcast(b.fadd(items, llvm.filled(F32, LANES, _ROUNDER)), _WORDS), Vector(I8, LANES))
        b.store(items, _element(context, b, array, arguments[0], arguments[1], LANES), align=1)

    return types.none(array, types.int64, _lanes), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return _emitting(_lanes(types.float32), llvm.splat)


@intrinsic
def multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    return _emitting(_lanes(_lanes, _lanes, _lanes), llvm.multiply_add)


@intrinsic
def rounded(typing: Any, values: Any) -> Any:
    rounder = llvm.filled(F32, LANES, _ROUNDER)
    return _emitting(_lanes(_lanes), lambda b, x: b.fsub(b.fadd(x, rounder), rounder))


def _magnitude_bits(b: Builder, values: Value) -> Value:
    return b.and_(b.bitcast(values, _WORDS), llvm.filled(I32, LANES, 0x7FFFFFFF))


def _larger(b: Builder, x: Value, y: Value) -> Value:
    return b.select(b.icmp_signed(">", x, y), x, y)


def _fold(b: Builder, values: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while (half := values.type.count // 2) > 0:
        values = combine(llvm.pick(b, values, range(half)), llvm.pick(b, values, range(half, 2 * half)))
    return b.extract_element(values, I32(0))


@intrinsic
def larger_magnitude(typing: Any, x: Any, y: Any) -> Any:
    """Magnitudes are compared as integers, so a NaN wins and cannot be quantised away."""

    def emit(b: Builder, first: Value, second: Value) -> Value:
        return b.bitcast(_larger(b, _magnitude_bits(b, first), _magnitude_bits(b, second)), _FLOATS)

    return _emitting(_lanes(_lanes, _lanes), emit)


@intrinsic
def largest_magnitude(typing: Any, values: Any) -> Any:
    def emit(b: Builder, x: Value) -> Value:
        return b.bitcast(_fold(b, _magnitude_bits(b, x), lambda low, high: _larger(b, low, high)), F32)

    return _emitting(types.float32(_lanes), emit)


@intrinsic
def total(typing: Any, values: Any) -> Any:
    return _emitting(types.float32(_lanes), lambda b, x: _fold(b, x, b.fadd))


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    return _emitting(
        types.float32(types.uint16), lambda b, x: b.extract_element(llvm.widen_half(b, llvm.splat(b, x, 4)), I32(0))
    )


@intrinsic
def to_half(typing: Any, value: Any) -> Any:
    return _emitting(
        types.uint16(types.float32), lambda b, x: b.extract_element(llvm.narrow_to_half(b, llvm.splat(b, x, 4)), I32(0))
    )


@intrinsic
def exp(typing: Any, values: Any) -> Any:
    """e^x to about 2e-7, with x held to the range of normal floats."""

    def each(value: float) -> Value:
        return llvm.filled(F32, LANES, value)

    def emit(b: Builder, x: Value) -> Value:
        for comparison, limit in (("<", each(-80.0)), (">", each(80.0))):
            x = b.select(b.fcmp_ordered(comparison, x, limit), limit, x)
        shifted = llvm.multiply_add(b, x, each(1.4426950408889634), each(_ROUNDER))
        power = b.fsub(shifted, each(_ROUNDER))
        for part_of_ln2 in (0.693359375, -2.1219444005469057e-4):
            x = llvm.multiply_add(b, power, each(-part_of_ln2), x)
        series = each(1 / 720)
        for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
            series = llvm.multiply_add(b, series, x, each(coefficient))
        exponent = b.shl(b.add(b.bitcast(shifted, _WORDS), llvm.filled(I32, LANES, 127)), llvm.filled(I32, LANES, 23))
        return b.fmul(series, b.bitcast(exponent, _FLOATS))

    return _emitting(_lanes(_lanes), emit)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, x: Any, y: Any) -> Any:
        return _emitting(_lanes(_lanes, _lanes), lambda b, first, second: getattr(b, instruction)(first, second))

    def choose(x, y):  # type: ignore[no-untyped-def]  # numba compares these parameters with the lambda's
        return (lambda x, y: apply(x, y)) if x == y == _lanes else None

    overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
