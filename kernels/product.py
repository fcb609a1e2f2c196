"""Matrix products: pack the activations, then stream the weight tiles past them."""

import numpy as np

from qtts.kernels import dot
from qtts.kernels.config import MOST_RUNS
from qtts.kernels.cpu import PATH
from qtts.kernels.integer_sums import split_activations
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
from qtts.kernels.rowwise import (
    NORM,
    Activated,
    Activation,
    Norm,
    Normed,
    activate,
    apply_activation,
    apply_norm,
    combine,
    norm_operand,
    normalise,
)
from qtts.kernels.tables import block_scale
from qtts.kernels.tiles import ZERO_POINT, Format, Matrix, tiled_bytes
from qtts.kernels.vectors import LANES, load, rounded, splat, store, total

_PACK = np.dtype(
    [("norm", NORM), ("source", ROWS)]
    + [(name, "i8") for name in ("normed", "activation", "width", "packed", "format", "zero_point")]
)
_LINEAR = np.dtype(
    [("target", ROWS), ("bias", ROWS), ("plus", ROWS)]
    + [(name, "i8") for name in ("tiles", "tile_bytes", "blocks", "format", "packed")]
)
_pack_at, _linear_at = record_reader(_PACK), record_reader(_LINEAR)
_SPLITS_ACTIVATIONS, _TILE_ROWS = PATH.adds_pairs, PATH.tile_rows
_NO_ACTIVATION = -1
_BYTES_WORTH_SHARING = 32768


def _add_pack(program: Program, source: Floats | Normed | Activated, matrix: Matrix, rows: int) -> int:
    """Add the step that packs a product's input, and return the address of the packed rows."""
    array = source if isinstance(source, np.ndarray) else source.source
    norm = source.norm if isinstance(source, Normed) else Norm(None, 0)
    activation = source.activation if isinstance(source, Activated) else _NO_ACTIVATION
    width = matrix.columns * (2 if activation == Activation.SWIGLU else 1)
    packed = program.workspace(rows * padded(matrix.columns) // BLOCK * dot.FLOAT_BYTES)
    operands = norm_operand(program, norm, width), program.rows(array, (rows, width))
    settings = isinstance(source, Normed), activation, matrix.columns, packed, matrix.format
    program.add(Operation.PACK, _PACK, (*operands, *settings, ZERO_POINT.get(matrix.format, 0)), array)
    return packed


def _worked_out(program: Program, source: Floats | Normed | Activated) -> Floats:
    """A product's input, in an array that no later step writes."""
    if isinstance(source, Normed):
        return normalise(program, source.source, source.norm)
    if isinstance(source, Activated):
        return activate(program, source.source, source.activation)
    return combine(program, source)


def linear(
    program: Program,
    source: Floats | Normed | Activated,
    matrix: Matrix,
    *,
    plus: Floats | None = None,
    out: Floats | None = None,
) -> Floats:
    """source @ matrix.T + its bias + plus"""
    if matrix.observer:
        source = _worked_out(program, source)
        program.observed.append((matrix.observer, source))
    source_rows = len(source if isinstance(source, np.ndarray) else source.source)
    target = program.result(source_rows, matrix.rows) if out is None else out
    tiles, rows, blocks = matrix.checked_tiles(), len(target), padded(matrix.columns) // BLOCK
    require(MOST_RUNS * rows * _TILE_ROWS <= SCRATCH_VALUES, f"{rows} rows are too many for one product")
    packed = _add_pack(program, source, matrix, rows)
    tile_bytes = tiled_bytes(matrix.format, _TILE_ROWS, matrix.columns)
    shape = rows, matrix.rows
    operands = program.rows(target, shape), program.constant(matrix.bias, matrix.rows), program.optional(plus, shape)
    weights = program.address(tiles), tile_bytes, blocks, matrix.format
    program.add(
        Operation.LINEAR,
        _LINEAR,
        (*operands, *weights, packed),
        target,
        tasks=padded(matrix.rows, _TILE_ROWS) // _TILE_ROWS,
        tasks_per_row=0,
        grain=_BYTES_WORTH_SHARING // tile_bytes,
    )
    program.weight_bytes += tiles.nbytes
    return target


@kernel
def run_pack(arguments: int, index: int, rows: int, scratch: int) -> None:
    """Write one row into packed[block, row]: as int8 with a scale for each block, or as it is for float weights."""
    op = _pack_at(arguments)
    if op.normed:
        values = apply_norm(arguments, address_of(op.source, index), op.width, scratch)
    elif op.activation != _NO_ACTIVATION:
        values = apply_activation(op.activation, address_of(op.source, index), op.width, scratch)
    else:
        values = stage(address_of(op.source, index), op.width, scratch)
    for block in range(len(values) // BLOCK):
        slot, start = block * rows + index, block * BLOCK
        if op.format < Format.Q8.value:
            copy(op.packed + slot * dot.FLOAT_BYTES, scratch + 4 * start, BLOCK)
            continue
        at = op.packed + slot * dot.QUANTISED_BYTES
        scale, inverse = block_scale(values, start)
        small, sums = view(at + dot.VALUES_AT, BLOCK, np.int8), splat(0)
        first_half = sums
        for lane in range(0, BLOCK, LANES):
            whole = rounded(load(values, start + lane) * splat(inverse))
            store(small, lane, whole)
            sums = sums + whole
            if lane < BLOCK // 2:
                first_half = sums
        view(at + dot.SCALE_AT, 1, np.float32)[0] = scale
        if op.format == Format.Q4_OFFSET.value:
            view(at + dot.CORRECTION_AT, 1, np.float32)[0] = scale * total(sums)
        elif op.format == Format.Q6.value:
            corrections = view(at + dot.CORRECTION_AT, 2, np.int32)
            corrections[0] = -op.zero_point * np.int32(total(first_half))
            corrections[1] = -op.zero_point * np.int32(total(sums)) - corrections[0]
        elif _SPLITS_ACTIVATIONS and op.format == Format.Q8.value:
            view(at + dot.CORRECTION_AT, 1, np.int32)[0] = -op.zero_point * split_activations(at + dot.VALUES_AT)
        else:
            view(at + dot.CORRECTION_AT, 1, np.int32)[0] = -op.zero_point * np.int32(total(sums))


@inlined
def _write_tile(op: Record, results: Floats, first_column: int, rows: int) -> None:
    bias = row(op.bias, 0)
    for index in range(rows):
        target, plus = row(op.target, index), row(op.plus, index)
        at = index * _TILE_ROWS - first_column
        if first_column + _TILE_ROWS <= len(target):
            for start in range(first_column, first_column + _TILE_ROWS, LANES):
                values = load(results, at + start)
                if len(bias):
                    values = values + load(bias, start)
                store(target, start, values + load(plus, start) if len(plus) else values)
            continue
        for column in range(first_column, len(target)):
            value = results[at + column]
            if len(bias):
                value += bias[column]
            target[column] = value + plus[column] if len(plus) else value


@kernel
def run_linear(arguments: int, first: int, last: int, rows: int, scratch: int, tuning: int) -> None:
    """The tiles are cut into a few long runs, and each band takes the next tile of every run."""
    op, settings = _linear_at(arguments), view(tuning, 3, np.int64)
    runs, ahead, rows_at_once = settings[0], settings[1], settings[2]
    size, run_tiles = rows * _TILE_ROWS, (last - first + runs - 1) // runs
    for band in range(first, first + run_tiles):
        tiles = (last - band + run_tiles - 1) // run_tiles
        results = view(scratch, tiles * size, np.float32)
        for start in range(0, len(results), LANES):
            store(results, start, splat(0))
        weights, spacing = op.tiles + band * op.tile_bytes, run_tiles * op.tile_bytes
        dot.add_band(op.format, (weights, spacing, tiles, op.blocks, op.packed, scratch, rows, ahead, rows_at_once))
        for tile in range(tiles):
            first_column = (band + tile * run_tiles) * _TILE_ROWS
            _write_tile(op, view(scratch + 4 * tile * size, size, np.float32), first_column, rows)
