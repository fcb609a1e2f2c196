"""Shorthand for writing LLVM IR."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from qtts.kernels.cpu import IS_ARM, PATH

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
Vector = ir.VectorType
Builder = Any
Value = Any

_HALF_TO_FLOAT_EXPONENT = 2.0**112


def call(b: Builder, name: str, result: ir.Type, *arguments: Value) -> Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), arguments)


def pick(b: Builder, vector: Value, lanes: Iterable[int], second: Value = None) -> Value:
    order = list(lanes)
    return b.shuffle_vector(vector, vector if second is None else second, Vector(I32, len(order))(order))


def filled(kind: ir.Type, count: int, value: float) -> Value:
    return Vector(kind, count)([value] * count)


def splat(b: Builder, scalar: Value, count: int = PATH.lanes) -> Value:
    return pick(b, b.insert_element(Vector(scalar.type, 1)(None), scalar, I32(0)), [0] * count)


def pointer(b: Builder, address: Value, offset: int, kind: ir.Type) -> Value:
    return b.inttoptr(b.add(address, I64(offset)), kind.as_pointer())


def read(b: Builder, address: Value, offset: int, kind: ir.Type) -> Value:
    return b.load(pointer(b, address, offset, kind), align=1)


def in_order(b: Builder, value: Value) -> Value:
    """Hide a value from the optimiser, which would regroup a chain of integer sums until it outgrew the registers."""
    register = "w" if IS_ARM else "v"  # any vector register
    return b.asm(ir.FunctionType(value.type, [value.type]), "", f"={register},0", [value], side_effect=True)


def prefetch(b: Builder, address: Value, offset: int, locality: int) -> None:
    call(b, "llvm.prefetch.p0", ir.VoidType(), pointer(b, address, offset, I8), I32(0), I32(locality), I32(1))


def multiply_add(b: Builder, x: Value, y: Value, z: Value) -> Value:
    if PATH.has_fma:
        return call(b, f"llvm.fma.v{x.type.count}f32", x.type, x, y, z)
    return b.fadd(b.fmul(x, y), z)


def widen_half(b: Builder, bits: Value) -> Value:
    """Finite float16 bit patterns to float32."""
    count = bits.type.count
    floats, words = Vector(F32, count), Vector(I32, count)
    if PATH.has_half:
        return b.fpext(b.bitcast(bits, Vector(ir.HalfType(), count)), floats)
    moved = b.and_(b.shl(b.sext(bits, words), filled(I32, count, 13)), filled(I32, count, 0x8FFFE000))
    return b.fmul(b.bitcast(moved, floats), filled(F32, count, _HALF_TO_FLOAT_EXPONENT))


def narrow_to_half(b: Builder, floats: Value) -> Value:
    """float32 to float16 bit patterns, saturating instead of overflowing."""
    count = floats.type.count
    for comparison, limit in ((">", filled(F32, count, 65504.0)), ("<", filled(F32, count, -65504.0))):
        floats = b.select(b.fcmp_ordered(comparison, floats, limit), limit, floats)
    if PATH.has_half:
        return b.bitcast(b.fptrunc(floats, Vector(ir.HalfType(), count)), Vector(I16, count))

    def each(value: int) -> Value:
        return filled(I32, count, value)

    bits = b.bitcast(b.fmul(floats, filled(F32, count, 1 / _HALF_TO_FLOAT_EXPONENT)), Vector(I32, count))
    to_even = b.add(b.and_(b.lshr(bits, each(13)), each(1)), each(0xFFF))
    magnitude = b.and_(b.lshr(b.add(bits, to_even), each(13)), each(0x7FFF))
    return b.trunc(b.or_(magnitude, b.and_(b.lshr(bits, each(16)), each(0x8000))), Vector(I16, count))
