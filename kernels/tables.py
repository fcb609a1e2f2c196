"""Rows stored as float32, float16 or ggml's Q8_0 blocks: embedding tables and the KV cache."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.kernels.jit import inlined, kernel
from qtts.kernels.memory import BLOCK, ROWS, Floats, address_of, copy, padded, record_reader, row, view
from qtts.kernels.program import Operation, Program, require
from qtts.kernels.tiles import BLOCK_BYTES, Bytes, Format
from qtts.kernels.vectors import LANES, from_half, larger_magnitude, largest_magnitude, load, splat, store, to_half

ROW_FORMATS = (Format.F32, Format.F16, Format.Q8)
_Q8_BYTES = BLOCK_BYTES[Format.Q8]
_EMBED = np.dtype(
    [("target", ROWS), ("plus", ROWS), ("ids", ROWS)]
    + [(name, "i8") for name in ("table", "row_bytes", "count", "format")]
)
_embed_at = record_reader(_EMBED)


def row_bytes(kind: Format, width: int) -> int:
    return padded(width) // BLOCK * BLOCK_BYTES[kind]


def encode_rows(kind: Format, values: Floats) -> Bytes:
    """The stored form of rows, which are the last dimension. Like the kernels, it saturates."""
    rows = np.zeros((*values.shape[:-1], padded(values.shape[-1])), np.float32)
    rows[..., : values.shape[-1]] = values
    if kind != Format.Q8:
        return (rows.clip(-65504, 65504).astype(np.float16) if kind == Format.F16 else rows).view(np.uint8)
    blocks = rows.reshape(*rows.shape[:-1], -1, BLOCK)
    scales = np.abs(blocks).max(axis=-1, keepdims=True) / 127
    small = np.rint(blocks / np.maximum(scales, 1e-30)).astype(np.int8)
    parts = scales.clip(max=65504).astype(np.float16).view(np.uint8), small.view(np.uint8)
    return np.concatenate(parts, axis=-1).reshape(*rows.shape[:-1], -1)


@dataclass
class Table:
    """An embedding table. Like a `Matrix`, it may be given its data after it has been described."""

    format: Format
    width: int
    data: Bytes | None = None  # [rows, whole blocks as bytes]

    def __post_init__(self) -> None:
        require(self.format in ROW_FORMATS, f"a table cannot be {self.format.name}")
        if self.data is not None:
            self.checked_data()

    def checked_data(self) -> Bytes:
        data, size = self.data, row_bytes(self.format, self.width)
        if data is None or data.shape[1:] != (size,) or data.dtype != np.uint8 or not data.flags.c_contiguous:
            raise ValueError(f"these are not {self.format.name} rows of {self.width} values")
        return data


def embed(
    program: Program, ids: NDArray[np.int32], table: Table, *, plus: Floats | None = None, out: Floats | None = None
) -> Floats:
    """table[ids] + plus. `ids` is a column; an id outside the table gives zeros."""
    target, data = program.result(len(ids), table.width) if out is None else out, table.checked_data()
    shape = len(target), table.width
    operands = program.rows(target, shape), program.optional(plus, shape), program.rows(ids, (len(target), 1), np.int32)
    source = program.address(data), data.shape[1], len(data), table.format
    program.add(Operation.EMBED, _EMBED, (*operands, *source), target)
    return target


@inlined
def block_scale(values: Floats, start: int) -> tuple[np.float32, np.float32]:
    """The scale that maps a block onto -127..127, and its inverse, which is 0 for a block of zeros."""
    peaks = splat(0)
    for lane in range(0, BLOCK, LANES):
        peaks = larger_magnitude(peaks, load(values, start + lane))
    peak = largest_magnitude(peaks)
    return peak * np.float32(1 / 127), np.float32(127) / peak if peak > np.float32(1e-30) else np.float32(0)


@inlined
def read_row(kind: int, address: int, target: int, width: int) -> None:
    """Widen `width` values, a whole number of blocks, to float32."""
    values = view(target, width, np.float32)
    if kind == Format.F16.value:
        halves = view(address, width, np.uint16)
        for start in range(0, width, BLOCK):
            for lane in range(0, BLOCK, LANES):
                store(values, start + lane, load(halves, start + lane))
    elif kind == Format.Q8.value:
        for block in range(width // BLOCK):
            at = address + block * _Q8_BYTES
            scale, small = splat(from_half(view(at, 1, np.uint16)[0])), view(at + 2, BLOCK, np.int8)
            for lane in range(0, BLOCK, LANES):
                store(values, block * BLOCK + lane, load(small, lane) * scale)
    else:
        copy(target, address, width)


@kernel
def write_row(kind: int, address: int, values: Floats) -> None:
    for start in range(0, len(values), BLOCK):
        if kind == Format.Q8.value:
            at = address + start // BLOCK * _Q8_BYTES
            scale, inverse = block_scale(values, start)
            view(at, 1, np.uint16)[0] = to_half(scale)
            for lane in range(0, BLOCK, LANES):
                store(view(at + 2, BLOCK, np.int8), lane, load(values, start + lane) * splat(inverse))
            continue
        for index in range(start, start + BLOCK, LANES):
            if kind == Format.F16.value:
                store(view(address, len(values), np.uint16), index, load(values, index))
            else:
                store(view(address, len(values), np.float32), index, load(values, index))


@kernel
def run_embed(arguments: int, index: int, scratch: int) -> None:
    op = _embed_at(arguments)
    target, chosen = row(op.target, index), view(address_of(op.ids, index), 1, np.int32)[0]
    plus = row(op.plus, index)
    for column in range(len(target)):
        target[column] = plus[column] if len(plus) else 0
    if 0 <= chosen < op.count:
        read_row(op.format, op.table + chosen * op.row_bytes, scratch, (len(target) + BLOCK - 1) // BLOCK * BLOCK)
        values = view(scratch, len(target), np.float32)
        for column in range(len(target)):
            target[column] += values[column]
