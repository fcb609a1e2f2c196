"""The inner loop of a matrix product: one block of a tile against every row of the batch.

The block is unpacked into registers once and each row then passes through it, so a batch of any
size reads the weights once, and a row's arithmetic is the same in every batch.
"""

from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qtts.kernels import llvm
from qtts.kernels.cpu import PATH
from qtts.kernels.llvm import F32, I8, I16, I32, I64, Builder, Value, Vector
from qtts.kernels.memory import BLOCK
from qtts.kernels.tiles import BLOCK_BYTES, ZERO_POINT, Format

LANES = PATH.lanes
REGISTER = 4 * LANES  # bytes
GROUPS = BLOCK // 4  # registers in an unpacked block

# A quantised block of activations: 32 int8, their scale, a correction for the weights' zero point or offset,
# and, on paths that add pairs, the 32 magnitudes.
SCALE_AT, CORRECTION_AT, MAGNITUDES_AT = 32, 36, 40
QUANTISED_BYTES = 72 if PATH.adds_pairs else 40
FLOAT_BYTES = 4 * BLOCK

# Tiles read side by side, and bytes of software prefetch in each. They change the speed, never a result. An Ice Lake
# core draws a third more from eight runs of memory than from one; a Zen 5 core draws a fifth less.
BAND, _AHEAD = (8, 512) if PATH.reads_many_runs else (1, 4096)
_BYTES, _PAIRS = Vector(I8, REGISTER), Vector(I16, 2 * LANES)
_WORDS, _FLOATS = Vector(I32, LANES), Vector(F32, LANES)


def _each_byte(value: int) -> Value:
    return llvm.filled(I8, REGISTER, value)


def _group(b: Builder, x: Value, offset: int) -> Value:
    """Four activations, repeated for every row of the tile."""
    return b.bitcast(llvm.splat(b, llvm.read(b, x, offset, I32)), _BYTES)


def _dot_vnni(b: Builder, sums: Value, weights: list[Value], x: Value, kind: Format) -> Value:
    operand = _BYTES if binding.llvm_version_info[0] >= 22 else _WORDS
    for index, weight in enumerate(weights):
        pair = b.bitcast(weight, operand), b.bitcast(_group(b, x, 4 * index), operand)
        sums = llvm.call(b, f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER}", _WORDS, sums, *pair)
    return sums


def _dot_pairs(b: Builder, sums: Value, weights: list[Value], x: Value, kind: Format) -> Value:
    wide = PATH.name == "avx512"
    multiply = "llvm.x86.avx512.pmaddubs.w.512" if wide else "llvm.x86.avx2.pmadd.ub.sw"
    widen = "llvm.x86.avx512.pmaddw.d.512" if wide else "llvm.x86.avx2.pmadd.wd"
    run = {Format.Q8: 1, Format.Q5: 4}.get(kind, 8)  # groups whose sums are sure to fit in 16 bits
    for first in range(0, GROUPS, run):
        pairs = _PAIRS(None)
        for index in range(first, first + run):
            unsigned, signed = weights[index], _group(b, x, 4 * index)
            if kind == Format.Q8:
                if wide:
                    signed = b.select(b.icmp_signed("<", signed, _BYTES(None)), b.neg(unsigned), unsigned)
                else:
                    signed = llvm.call(b, "llvm.x86.avx2.psign.b", _BYTES, unsigned, signed)
                unsigned = _group(b, x, MAGNITUDES_AT + 4 * index)
            pairs = b.add(pairs, llvm.call(b, multiply, _PAIRS, unsigned, signed))
        sums = b.add(sums, llvm.call(b, widen, _WORDS, pairs, llvm.filled(I16, 2 * LANES, 1)))
    return sums


def _neon_groups(b: Builder, x: Value) -> list[Value]:
    """Every `_group`, from two loads."""
    halves = [llvm.read(b, x, offset, _WORDS) for offset in (0, REGISTER)]
    return [b.bitcast(llvm.pick(b, half, [lane] * LANES), _BYTES) for half in halves for lane in range(LANES)]


def _dot_sdot(b: Builder, sums: Value, weights: list[Value], x: Value, kind: Format) -> Value:
    for weight, group in zip(weights, _neon_groups(b, x), strict=True):
        sums = llvm.call(b, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, sums, weight, group)
    return sums


def _dot_neon(b: Builder, sums: Value, weights: list[Value], x: Value, kind: Format) -> Value:
    run = 2 if kind == Format.Q8 else GROUPS  # products whose sum is sure to fit in 16 bits
    groups, halves = _neon_groups(b, x), []
    for lanes in (range(8), range(8, 16)):
        half = _WORDS(None)
        for first in range(0, GROUPS, run):
            pairs = _PAIRS(None)
            for index in range(first, first + run):
                operands = llvm.pick(b, weights[index], lanes), llvm.pick(b, groups[index], lanes)
                pairs = b.add(pairs, llvm.call(b, "llvm.aarch64.neon.smull.v8i16", _PAIRS, *operands))
            half = b.add(half, llvm.call(b, "llvm.aarch64.neon.saddlp.v4i32.v8i16", _WORDS, pairs))
        halves.append(half)
    return b.add(sums, llvm.call(b, "llvm.aarch64.neon.addp.v4i32", _WORDS, *halves))


def _dot_portable(b: Builder, sums: Value, weights: list[Value], x: Value, kind: Format) -> Value:
    wide = Vector(I32, REGISTER)
    neighbours = Vector(I32, 2 * LANES)(None)
    for index, weight in enumerate(weights):
        products = b.mul(b.sext(weight, wide), b.sext(_group(b, x, 4 * index), wide))
        neighbours = b.add(neighbours, b.add(*(llvm.pick(b, products, range(odd, REGISTER, 2)) for odd in (0, 1))))
    return b.add(sums, b.add(*(llvm.pick(b, neighbours, range(odd, 2 * LANES, 2)) for odd in (0, 1))))


_dot = {
    "avx512vnni": _dot_vnni,
    "avxvnni": _dot_vnni,
    "avx512": _dot_pairs,
    "avx2": _dot_pairs,
    "neon-sdot": _dot_sdot,
    "neon": _dot_neon,
    "portable": _dot_portable,
}[PATH.name]


def _unpack(b: Builder, kind: Format, block: Value, start: int) -> list[Value]:
    def register(index: int) -> Value:
        return llvm.read(b, block, start + index * REGISTER, _BYTES)

    if kind == Format.Q8:
        return [register(index) for index in range(GROUPS)]
    nibbles = [register(index) for index in range(4)]
    groups = [b.and_(both, _each_byte(15)) for both in nibbles] + [b.lshr(both, _each_byte(4)) for both in nibbles]
    if kind == Format.Q5:
        fifth = b.bitcast(register(4), _WORDS)  # x86 shifts bytes only with a register of constants for each distance
        for index in range(GROUPS):
            moved = (b.shl if index < 4 else b.lshr)(fifth, llvm.filled(I32, LANES, abs(4 - index)))
            groups[index] = b.or_(groups[index], b.and_(b.bitcast(moved, _BYTES), _each_byte(16)))
    return groups


def _halves(b: Builder, block: Value, offset: int) -> Value:
    return llvm.widen_half(b, llvm.read(b, block, offset, Vector(I16, LANES)))


def _quantised_block(b: Builder, kind: Format, block: Value, activations: Value, results: Value, rows: Value) -> None:
    scales = _halves(b, block, 0)
    offsets = _halves(b, block, 2 * LANES) if kind == Format.Q4_OFFSET else None
    weights = _unpack(b, kind, block, (2 if offsets is None else 4) * LANES)
    with cgutils.for_range(b, rows) as loop:
        x = b.add(activations, b.mul(loop.index, I64(QUANTISED_BYTES)))
        at = llvm.pointer(b, b.add(results, b.mul(loop.index, I64(REGISTER))), 0, _FLOATS)
        start = llvm.splat(b, llvm.read(b, x, CORRECTION_AT, I32)) if ZERO_POINT[kind] else _WORDS(None)
        sums = b.sitofp(_dot(b, start, weights, x, kind), _FLOATS)
        scale = b.fmul(scales, llvm.splat(b, llvm.read(b, x, SCALE_AT, F32)))
        result = llvm.multiply_add(b, sums, scale, b.load(at, align=4))
        if offsets is not None:
            result = llvm.multiply_add(b, offsets, llvm.splat(b, llvm.read(b, x, CORRECTION_AT, F32)), result)
        b.store(result, at, align=4)


def _column(b: Builder, kind: Format, block: Value, index: int) -> Value:
    if kind == Format.F32:
        return llvm.read(b, block, index * REGISTER, _FLOATS)
    if kind == Format.F16:
        return _halves(b, block, index * 2 * LANES)
    upper_bits = b.zext(llvm.read(b, block, index * 2 * LANES, Vector(I16, LANES)), _WORDS)
    return b.bitcast(b.shl(upper_bits, llvm.filled(I32, LANES, 16)), _FLOATS)


def _float_block(b: Builder, kind: Format, block: Value, activations: Value, results: Value, rows: Value) -> None:
    for first in range(0, BLOCK, 8):  # as many columns as stay in registers on every path
        columns = {index: _column(b, kind, block, index) for index in range(first, first + 8)}
        with cgutils.for_range(b, rows) as loop:
            x = b.add(activations, b.mul(loop.index, I64(FLOAT_BYTES)))
            at = llvm.pointer(b, b.add(results, b.mul(loop.index, I64(REGISTER))), 0, _FLOATS)
            sums = _FLOATS(None)
            for index, column in columns.items():
                sums = llvm.multiply_add(b, column, llvm.splat(b, llvm.read(b, x, 4 * index, F32)), sums)
            b.store(b.fadd(b.load(at, align=4), sums), at, align=4)


def _band(
    b: Builder, kind: Format, band: Value, tiles: Value, blocks: Value, activations: Value, results: Value, rows: Value
) -> None:
    size, quantised = BLOCK_BYTES[kind] * LANES, kind in ZERO_POINT
    add_block = _quantised_block if quantised else _float_block
    tile_bytes, ahead = b.mul(blocks, I64(size)), -(-_AHEAD // size)
    with cgutils.for_range(b, blocks) as column:
        x = b.add(activations, b.mul(b.mul(column.index, rows), I64(QUANTISED_BYTES if quantised else FLOAT_BYTES)))
        # Near its end, a tile prefetches for its successor in the next band.
        ending = b.icmp_signed(">=", b.add(column.index, I64(ahead)), blocks)
        jump = b.select(ending, b.mul(b.sub(tiles, I64(1)), tile_bytes), I64(0))
        with cgutils.for_range(b, tiles) as tile:
            block = b.add(band, b.add(b.mul(tile.index, tile_bytes), b.mul(column.index, I64(size))))
            for line in range(0, size, 64):
                llvm.prefetch(b, b.add(block, jump), ahead * size + line, locality=3)
            add_block(b, kind, block, x, b.add(results, b.mul(b.mul(tile.index, rows), I64(REGISTER))), rows)


def define_band(module: ir.Module, kind: Format) -> ir.Function:
    """`add_band` for one format, as a function of its own."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * 6), module.get_unique_name(kind.name))
    function.linkage = "internal"
    if PATH.name == "neon-sdot":  # LLVM may not have detected it. llvmlite's own `add` takes no such attribute.
        set.add(function.attributes, '"target-features"="+neon,+dotprod"')
    b = ir.IRBuilder(function.append_basic_block())
    _band(b, kind, *function.args)
    b.ret_void()
    return function


@intrinsic
def add_band(
    typing: Any, kind: Any, band: Any, tiles: Any, blocks: Any, activations: Any, results: Any, rows: Any
) -> Any:
    """results[tiles, rows, LANES] += activations[blocks, rows] @ band[tiles, blocks], all given by address."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> None:
        for candidate in Format:
            with b.if_then(b.icmp_signed("==", arguments[0], I64(int(candidate)))):
                b.call(define_band(b.module, candidate), arguments[1:])

    return types.none(*[types.int64] * 7), emit
