"""The inner loop of a matrix product: one block of a tile against every row of the batch.

Several strips of the tile meet several rows at once, each pair with an integer sum of its own in a register. So every
value that is loaded is used several times, and no instruction waits for the one before. Integer sums are exact in any
order and the blocks are added in turn, so a row's result is the same in every batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from qtts.kernels import llvm
from qtts.kernels.cpu import PATH
from qtts.kernels.integer_sums import BYTES, GROUPS, REGISTER, WORDS, sum_for
from qtts.kernels.llvm import F32, I8, I16, I32, I64, Builder, Value, Vector
from qtts.kernels.memory import BLOCK
from qtts.kernels.tiles import BLOCK_BYTES, FACTOR_BYTES, SIX_BIT_SHIFTS, SUPER_BLOCK, ZERO_POINT, Format

LANES = PATH.lanes
RESULT_BYTES = 4 * PATH.tile_rows  # of one row's results for one tile

# A quantised block of activations: its scale, a correction for the weights' zero point or offset, then 32 int8, or on
# some paths 32 int16. For Q6 each half of the block has a correction of its own.
SCALE_AT, CORRECTION_AT, VALUES_AT = 0, 4, 16
QUANTISED_BYTES = VALUES_AT + (2 * BLOCK if PATH.adds_pairs else BLOCK)
FLOAT_BYTES = 4 * BLOCK
_FLOATS = Vector(F32, LANES)


class _Band(NamedTuple):
    """Tiles that are read side by side: results[tiles, rows, tile rows] += activations[blocks, rows] @ weights."""

    weights: Value  # the address of the first tile
    spacing: Value  # bytes from each tile to the next
    tiles: Value
    blocks: Value
    activations: Value
    results: Value
    rows: Value
    ahead: Value
    rows_at_once: Value


def _each_byte(value: int) -> Value:
    return llvm.filled(I8, REGISTER, value)


def _six_bits(b: Builder, values: Value, group: int) -> Value:
    half, place = divmod(group, 4)
    if place < 3:
        return b.and_(llvm.read(b, values, (3 * half + place) * REGISTER, BYTES), _each_byte(63))
    words = [llvm.read(b, values, (3 * half + index) * REGISTER, WORDS) for index in range(3)]
    moved = [b.lshr(each, llvm.filled(I32, LANES, shift)) for each, shift in zip(words, SIX_BIT_SHIFTS, strict=True)]
    return b.and_(b.bitcast(functools.reduce(b.xor, moved), BYTES), _each_byte(63))


def _weights(b: Builder, kind: Format, values: Value, group: int) -> Value:
    """Four columns of each row of a strip, a byte each."""
    if kind == Format.Q8:
        return llvm.read(b, values, group * REGISTER, BYTES)
    if kind == Format.Q6:
        return _six_bits(b, values, group)
    both = llvm.read(b, values, group % 4 * REGISTER, BYTES)
    nibbles = b.and_(both, _each_byte(15)) if group < 4 else b.lshr(both, _each_byte(4))
    if kind != Format.Q5:
        return nibbles
    fifth = llvm.read(b, values, 4 * REGISTER, WORDS)  # x86 shifts bytes only with a constant for each distance
    moved = (b.shl if group < 4 else b.lshr)(fifth, llvm.filled(I32, LANES, abs(4 - group)))
    return b.or_(nibbles, b.and_(b.bitcast(moved, BYTES), _each_byte(16)))


def _halves(b: Builder, strip: Value, offset: int) -> Value:
    return llvm.widen_half(b, llvm.read(b, strip, offset, Vector(I16, LANES)))


def _in_groups_of_rows(b: Builder, rows: Value, most: int, allowed: Value, emit: Callable[[Value, int], None]) -> None:
    """`emit` takes the first row of a group, and its size: the largest power of two that is left and within both."""
    first, size = I64(0), most
    while size:
        end = b.select(b.icmp_unsigned(">=", allowed, I64(size)), b.and_(rows, I64(-size)), first)
        with cgutils.for_range_slice(b, first, end, I64(size), I64) as (row, _):
            emit(row, size)
        first, size = end, size // 2


def _quantised_block(
    b: Builder, kind: Format, block: Value, factors: Value, activations: Value, results: Value, band: _Band
) -> None:
    strips = [b.add(block, I64(strip * LANES * BLOCK_BYTES[kind])) for strip in range(PATH.strips)]
    has_offsets, integer_sum = kind == Format.Q4_OFFSET, sum_for(kind)
    values = [b.add(strip, I64((4 if has_offsets else 2) * LANES)) for strip in strips]
    # Groups of columns that share a scale are summed together.
    if kind == Format.Q6:
        runs: list[Sequence[int]] = [range(GROUPS // 2), range(GROUPS // 2, GROUPS)]
    else:
        runs = [range(GROUPS) if kind == Format.Q8 else integer_sum.nibble_order]

    def weight_scale(strip: int, run: int) -> Value:
        if kind != Format.Q6:
            return _halves(b, strips[strip], 0)
        small = b.sext(llvm.read(b, strips[strip], run * LANES, Vector(I8, LANES)), WORDS)
        return b.fmul(b.sitofp(small, _FLOATS), _halves(b, factors, strip * FACTOR_BYTES * LANES))

    def add_run(places: list[Value], run: int) -> None:
        xs = [b.add(activations, b.mul(place, I64(QUANTISED_BYTES))) for place in places]
        sums = [[integer_sum(b, kind) for _ in strips] for _ in xs]
        for group in runs[run]:
            loaded = [_weights(b, kind, each, group) for each in values]
            for part in range(integer_sum.parts):
                weights = [integer_sum.weights(b, each, part) for each in loaded]
                for x, row_sums in zip(xs, sums, strict=True):
                    operand = row_sums[0].activations(b.add(x, I64(VALUES_AT)), group, part)
                    for each, weight in zip(row_sums, weights, strict=True):
                        each.add(weight, operand)
        scales = [weight_scale(strip, run) for strip in range(PATH.strips)]
        for place, x, row_sums in zip(places, xs, sums, strict=True):
            for strip, each in enumerate(row_sums):
                at = llvm.pointer(b, b.add(results, b.mul(place, I64(RESULT_BYTES))), strip * REGISTER, _FLOATS)
                whole = each.total()
                if ZERO_POINT[kind]:
                    whole = b.add(whole, llvm.splat(b, llvm.read(b, x, CORRECTION_AT + 4 * run, I32)))
                scale = b.fmul(scales[strip], llvm.splat(b, llvm.read(b, x, SCALE_AT, F32)))
                result = llvm.multiply_add(b, b.sitofp(whole, _FLOATS), scale, b.load(at, align=4))
                if has_offsets:
                    correction = llvm.splat(b, llvm.read(b, x, CORRECTION_AT, F32))
                    result = llvm.multiply_add(b, _halves(b, strips[strip], 2 * LANES), correction, result)
                b.store(result, at, align=4)

    def add_rows(first: Value, count: int) -> None:
        places = [b.add(first, I64(row)) for row in range(count)]
        for run in range(len(runs)):
            add_run(places, run)

    _in_groups_of_rows(b, band.rows, integer_sum.rows_at_once(kind), band.rows_at_once, add_rows)


def _column(b: Builder, kind: Format, strip: Value, index: int) -> Value:
    if kind == Format.F32:
        return llvm.read(b, strip, index * REGISTER, _FLOATS)
    if kind == Format.F16:
        return _halves(b, strip, index * 2 * LANES)
    upper_bits = b.zext(llvm.read(b, strip, index * 2 * LANES, Vector(I16, LANES)), WORDS)
    return b.bitcast(b.shl(upper_bits, llvm.filled(I32, LANES, 16)), _FLOATS)


def _float_block(b: Builder, kind: Format, block: Value, activations: Value, results: Value, rows: Value) -> None:
    for strip in range(PATH.strips):
        weights = b.add(block, I64(strip * LANES * BLOCK_BYTES[kind]))
        for first in range(0, BLOCK, 8):  # as many columns as stay in registers on every path
            columns = {index: _column(b, kind, weights, index) for index in range(first, first + 8)}
            with cgutils.for_range(b, rows) as loop:
                x = b.add(activations, b.mul(loop.index, I64(FLOAT_BYTES)))
                at = llvm.pointer(b, b.add(results, b.mul(loop.index, I64(RESULT_BYTES))), strip * REGISTER, _FLOATS)
                sums = _FLOATS(None)
                for index, column in columns.items():
                    sums = llvm.multiply_add(b, column, llvm.splat(b, llvm.read(b, x, 4 * index, F32)), sums)
                b.store(b.fadd(b.load(at, align=4), sums), at, align=4)


def _band(b: Builder, kind: Format, band: _Band) -> None:
    size, quantised = BLOCK_BYTES[kind] * PATH.tile_rows, kind in ZERO_POINT
    head = FACTOR_BYTES * PATH.tile_rows if kind == Format.Q6 else 0  # of each super-block
    row_bytes = QUANTISED_BYTES if quantised else FLOAT_BYTES
    with cgutils.for_range(b, band.blocks) as column:
        x = b.add(band.activations, b.mul(b.mul(column.index, band.rows), I64(row_bytes)))
        super_block = b.udiv(column.index, I64(SUPER_BLOCK))
        offset = b.add(b.mul(column.index, I64(size)), b.mul(b.add(super_block, I64(1)), I64(head)))
        with cgutils.for_range(b, band.tiles) as tile:
            start = b.add(band.weights, b.mul(tile.index, band.spacing))
            block = b.add(start, offset)
            sums = b.add(band.results, b.mul(b.mul(tile.index, band.rows), I64(RESULT_BYTES)))
            for line in range(0, head + size, 64):
                llvm.prefetch(b, b.add(block, band.ahead), line, locality=3)
            if quantised:
                factors = b.add(start, b.mul(super_block, I64(head + SUPER_BLOCK * size)))
                _quantised_block(b, kind, block, factors, x, sums, band)
            else:
                _float_block(b, kind, block, x, sums, band.rows)


def define_band(module: ir.Module, kind: Format) -> ir.Function:
    """`add_band` for one format, as a function of its own."""
    signature = ir.FunctionType(ir.VoidType(), [I64] * len(_Band.__annotations__))
    function = ir.Function(module, signature, module.get_unique_name(kind.name))
    function.linkage = "internal"
    function.attributes.add("noinline")  # or it would be compiled again within each caller
    if PATH.name == "neon-sdot":  # LLVM may not have detected it. llvmlite's own `add` takes no such attribute.
        set.add(function.attributes, '"target-features"="+neon,+dotprod"')
    b = ir.IRBuilder(function.append_basic_block())
    _band(b, kind, _Band(*function.args))
    b.ret_void()
    return function


@intrinsic
def add_band(typing: Any, kind: Any, band: Any) -> Any:
    """`band` is a tuple of the fields of `_Band`."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> None:
        for candidate in Format:
            with b.if_then(b.icmp_signed("==", arguments[0], I64(int(candidate)))):
                b.call(define_band(b.module, candidate), cgutils.unpack_tuple(b, arguments[1]))

    return types.none(types.int64, UniTuple(types.int64, len(_Band.__annotations__))), emit
