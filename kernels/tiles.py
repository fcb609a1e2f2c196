"""The layout of a weight matrix in memory, and repacking from ggml's row-by-row blocks.

A strip is as many rows as a register has lanes, and a tile is a few strips. A tile is cut into
blocks of 32 columns, stored one after another, each strip by strip. A quantised block of a strip
holds a float16 scale for each row and then its values, a register at a time: 4 columns of every
row. One dot instruction therefore advances all its rows, and no horizontal sum is needed. A float
block holds one column of every row at a time.

Q6 has scales on two levels, as ggml's Q6_K does. A float16 factor for each row of the tile comes before every eight
blocks, and a block of a strip starts with an int8 scale for each row and each half of its columns.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.kernels.cpu import PATH
from qtts.kernels.memory import BLOCK, Floats, Observer, padded

Bytes = NDArray[np.uint8]


class Format(IntEnum):
    F32 = 0
    F16 = 1
    BF16 = 2
    Q8 = 3  # scale * value
    Q5 = 4  # scale * (value - 16)
    Q4 = 5  # scale * (value - 8)
    Q4_OFFSET = 6  # scale * value + offset
    Q6 = 7  # factor * scale * (value - 32)


# What one row spends on one block: the same as in ggml's F32, F16, BF16, Q8_0, Q5_0, Q4_0, Q4_1 and Q6_K.
BLOCK_BYTES = dict(zip(Format, (128, 64, 64, 34, 22, 18, 20, 26), strict=True))
SUPER_BLOCK, FACTOR_BYTES = 8, 2  # blocks of Q6 that share a factor, and what a row spends on that
SIX_BIT_SHIFTS = 2, 4, 6
SUPER_BLOCK_BYTES = FACTOR_BYTES + SUPER_BLOCK * BLOCK_BYTES[Format.Q6]
ZERO_POINT = {
    Format.Q8: 128 * (PATH.unsigned_weights or PATH.adds_pairs),
    Format.Q5: 16,
    Format.Q4: 8,
    Format.Q4_OFFSET: 0,
    Format.Q6: 32,
}


def tiled_bytes(kind: Format, rows: int, columns: int) -> int:
    values, size = (SUPER_BLOCK * BLOCK, SUPER_BLOCK_BYTES) if kind == Format.Q6 else (BLOCK, BLOCK_BYTES[kind])
    return padded(rows, PATH.tile_rows) * (padded(columns, values) // values) * size


@dataclass
class Matrix:
    """A linear layer's weights. A loader may describe it first, and give it its tiles before it is used."""

    format: Format
    rows: int
    columns: int
    tiles: Bytes | None = None
    bias: Floats | None = None
    observer: Observer | None = None  # is shown the inputs of its products, for calibration

    def __post_init__(self) -> None:
        if self.tiles is not None:
            self.checked_tiles()

    def checked_tiles(self) -> Bytes:
        tiles, expected = self.tiles, tiled_bytes(self.format, self.rows, self.columns)
        if tiles is None or tiles.shape != (expected,) or tiles.dtype != np.uint8 or not tiles.flags.c_contiguous:
            raise ValueError(f"a {self.rows} x {self.columns} {self.format.name} matrix takes {expected} bytes")
        return tiles


def _interleave(field: Bytes, unit: int) -> Bytes:
    """[rows, blocks, bytes] to [strips, blocks, LANES * bytes], taking `unit` bytes from each row in turn."""
    rows, blocks, size = field.shape
    units = np.ascontiguousarray(field).view(f"u{unit}").reshape(rows // PATH.lanes, PATH.lanes, blocks, size // unit)
    return np.ascontiguousarray(units.transpose(0, 2, 3, 1)).view(np.uint8).reshape(rows // PATH.lanes, blocks, -1)


def _tiles_of(strips: Bytes) -> Bytes:
    return strips.reshape(-1, PATH.strips, *strips.shape[1:]).swapaxes(1, 2).ravel()


def _fifth_bits(field: Bytes) -> Bytes:
    """ggml gives value i bit i. Here byte c has the bit of value 4g + c in place g, to match the registers."""
    bits = np.unpackbits(field, axis=2, bitorder="little").reshape(*field.shape[:2], 8, 4)
    return np.packbits(bits.transpose(0, 1, 3, 2), axis=3, bitorder="little")[..., 0]


def _six_bit_values(super_blocks: Bytes) -> Bytes:
    """[rows, blocks, 24] from Q6_K. Of four groups of columns, three fill the low six bits of a word's bytes.

    The fourth is the XOR of those three words, each shifted by SIX_BIT_SHIFTS, which needs no mask for each. Their
    top bits are chosen to make it so.
    """
    rows = len(super_blocks)
    low, high = super_blocks[..., :128].reshape(-1, 2, BLOCK), super_blocks[..., 128:192].reshape(-1, 1, BLOCK)
    pairs = np.array([0, 2, 4, 6], np.uint8)[:, None]  # where each two bits lie in a byte
    values = np.concatenate([low & 15, low >> 4], axis=1) | (high >> pairs & 3) << 4
    groups, shifts = values.astype(np.uint8).reshape(-1, 16).view("<u4"), np.array(SIX_BIT_SHIFTS, np.uint32)
    missing = groups[:, 3:] ^ np.bitwise_xor.reduce(groups[:, :3] >> shifts, axis=1, keepdims=True)
    words = groups[:, :3] | (missing << shifts & np.uint32(0xC0C0C0C0))
    return words.view(np.uint8).reshape(rows, -1, 24)


def _six_bit_tiles(super_blocks: Bytes) -> Bytes:
    scales = super_blocks[..., 192:208].reshape(len(super_blocks), -1, 2)
    blocks = _tiles_of(np.concatenate([_interleave(scales, 1), _interleave(_six_bit_values(super_blocks), 4)], axis=2))
    factors = _tiles_of(_interleave(super_blocks[..., 208:], FACTOR_BYTES)).reshape(-1, FACTOR_BYTES * PATH.tile_rows)
    return np.concatenate([factors, blocks.reshape(len(factors), -1)], axis=1).ravel()


def repack(kind: Format, rows: NDArray[Any]) -> Bytes:
    """Tiles from a 2-D array whose rows are floats, or ggml blocks as bytes. Odd sizes are filled with zeros."""
    raw = np.ascontiguousarray(rows).view(np.uint8)
    size = SUPER_BLOCK_BYTES if kind == Format.Q6 else BLOCK_BYTES[kind]
    missing = (padded(len(raw), PATH.tile_rows) - len(raw), padded(raw.shape[1], size) - raw.shape[1])
    if any(missing):
        raw = np.pad(raw, [(0, count) for count in missing])
    blocks = raw.reshape(len(raw), -1, size)
    if kind not in ZERO_POINT:
        return _tiles_of(_interleave(blocks, size // BLOCK))
    if kind == Format.Q6:
        return _six_bit_tiles(blocks)
    head = 4 if kind == Format.Q4_OFFSET else 2
    values = blocks[..., head:]
    if kind == Format.Q5:
        values = np.concatenate([values[..., 4:], _fifth_bits(values[..., :4])], axis=2)
    elif kind == Format.Q8 and PATH.unsigned_weights:
        values = values ^ np.uint8(128)
    elif kind == Format.Q8 and PATH.adds_pairs:  # only the low byte of each pair is unsigned
        values = values ^ np.resize(np.array([128, 0], np.uint8), BLOCK)
    elif kind == Format.Q8:  # -128 has no negative, and ggml's quantiser never writes it
        values = np.maximum(values.view(np.int8), np.int8(-127)).view(np.uint8)
    return _tiles_of(np.concatenate([_interleave(blocks[..., :head], 2), _interleave(values, 4)], axis=2))
