"""Matrix products: pack the activations, then stream the weight tiles past them."""

import numpy as np

from qtts.kernels import dot
from qtts.kernels.cpu import PATH
from qtts.kernels.jit import inlined, kernel
from qtts.kernels.memory import (
    BLOCK,
    ROWS,
    SCRATCH_VALUES,
    Floats,
    Record,
    address_of,
    copy,
    padded,
    record_reader,
    row,
    stage,
    view,
)
from qtts.kernels.program import Operation, Program, require
from qtts.kernels.tables import block_scale
from qtts.kernels.tiles import BLOCK_BYTES, ZERO_POINT, Format, Matrix
from qtts.kernels.vectors import LANES, larger_magnitude, load, rounded, splat, store, total

_PACK = np.dtype([("source", ROWS), ("packed", "i8"), ("format", "i8"), ("zero_point", "i8")])
_LINEAR = np.dtype(
    [("target", ROWS), ("bias", ROWS), ("plus", ROWS)]
    + [(name, "i8") for name in ("tiles", "tile_bytes", "blocks", "format", "packed")]
)
_pack_at, _linear_at = record_reader(_PACK), record_reader(_LINEAR)
_NEEDS_MAGNITUDES = PATH.adds_pairs
_BYTES_WORTH_SHARING = 32768


def linear(
    program: Program, source: Floats, matrix: Matrix, *, plus: Floats | None = None, out: Floats | None = None
) -> Floats:
    """source @ matrix.T + its bias + plus"""
    target = program.result(len(source), matrix.rows) if out is None else out
    tiles = matrix.checked_tiles()
    rows, blocks = len(target), padded(matrix.columns) // BLOCK
    require(dot.BAND * rows * LANES <= SCRATCH_VALUES, f"{rows} rows are too many for one product")
    packed = program.workspace(rows * blocks * dot.FLOAT_BYTES)
    packing = (program.rows(source, (rows, matrix.columns)), packed, matrix.format, ZERO_POINT.get(matrix.format, 0))
    program.add(Operation.PACK, _PACK, packing, source)
    tile_bytes = LANES * blocks * BLOCK_BYTES[matrix.format]
    shape = rows, matrix.rows
    operands = program.rows(target, shape), program.constant(matrix.bias, matrix.rows), program.optional(plus, shape)
    weights = program.address(tiles), tile_bytes, blocks, matrix.format
    program.add(
        Operation.LINEAR,
        _LINEAR,
        (*operands, *weights, packed),
        target,
        tasks=padded(matrix.rows, LANES) // LANES,
        tasks_per_row=0,
        grain=_BYTES_WORTH_SHARING // tile_bytes,
    )
    program.weight_bytes += tiles.nbytes
    return target


@kernel
def run_pack(arguments: int, index: int, rows: int, scratch: int) -> None:
    """Write one row into packed[block, row]: as int8 with a scale for each block, or as it is for float weights."""
    op = _pack_at(arguments)
    values = stage(address_of(op.source, index), op.source.width, scratch)
    for block in range(len(values) // BLOCK):
        slot, start = block * rows + index, block * BLOCK
        if op.format < Format.Q8.value:
            copy(op.packed + slot * dot.FLOAT_BYTES, scratch + 4 * start, BLOCK)
            continue
        at = op.packed + slot * dot.QUANTISED_BYTES
        scale, inverse = block_scale(values, start)
        small, sums = view(at, dot.QUANTISED_BYTES, np.int8), splat(0)
        for lane in range(0, BLOCK, LANES):
            whole = rounded(load(values, start + lane) * splat(inverse))
            store(small, lane, whole)
            if _NEEDS_MAGNITUDES:
                store(small, dot.MAGNITUDES_AT + lane, larger_magnitude(whole, whole))
            sums = sums + whole
        view(at + dot.SCALE_AT, 1, np.float32)[0] = scale
        if op.format == Format.Q4_OFFSET.value:
            view(at + dot.CORRECTION_AT, 1, np.float32)[0] = scale * total(sums)
        else:
            view(at + dot.CORRECTION_AT, 1, np.int32)[0] = -op.zero_point * np.int32(total(sums))


@inlined
def _write_tile(op: Record, results: Floats, start: int, rows: int) -> None:
    bias = row(op.bias, 0)
    for index in range(rows):
        target, plus = row(op.target, index), row(op.plus, index)
        if start + LANES <= len(target):
            values = load(results, index * LANES)
            if len(bias):
                values = values + load(bias, start)
            store(target, start, values + load(plus, start) if len(plus) else values)
            continue
        for column in range(start, len(target)):
            value = results[index * LANES + column - start]
            if len(bias):
                value += bias[column]
            target[column] = value + plus[column] if len(plus) else value


@kernel
def run_linear(arguments: int, first: int, last: int, rows: int, scratch: int) -> None:
    op = _linear_at(arguments)
    size = rows * LANES
    for band in range(first, last, dot.BAND):
        tiles = min(dot.BAND, last - band)
        results = view(scratch, tiles * size, np.float32)
        for start in range(0, len(results), LANES):
            store(results, start, splat(0))
        dot.add_band(op.format, op.tiles + band * op.tile_bytes, tiles, op.blocks, op.packed, scratch, rows)
        for tile in range(tiles):
            _write_tile(op, view(scratch + 4 * tile * size, size, np.float32), (band + tile) * LANES, rows)
