"""GGUF tensors as the kernels want them: repacked into tiles once, then mapped from the cache."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import gguf
import numpy as np
from gguf.quants import Q4_K
from numpy.typing import NDArray

from qtts.files import cache
from qtts.files.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.kernels import tiles
from qtts.kernels.cpu import PATH
from qtts.kernels.memory import BLOCK, allocate, padded
from qtts.kernels.tables import ROW_FORMATS, Table, row_bytes
from qtts.kernels.tiles import BLOCK_BYTES, Bytes, Format, Matrix, tiled_bytes

Built = TypeVar("Built")

_FORMATS = {
    TensorType.F32: Format.F32,
    TensorType.F16: Format.F16,
    TensorType.BF16: Format.BF16,
    TensorType.Q8_0: Format.Q8,
    TensorType.Q5_0: Format.Q5,
    TensorType.Q4_0: Format.Q4,
    TensorType.Q4_1: Format.Q4_OFFSET,
    TensorType.Q4_K: Format.Q4_OFFSET,
}
_SLAB_ROWS = 256


def _is_quantised(tensor: TensorInfo) -> bool:
    return gguf.GGML_QUANT_SIZES[tensor.type][0] > 1


def _split_super_blocks(stored: Bytes) -> Bytes:
    """Q4_K as Q4_1: the same 4-bit values, with each block's two-level scale and offset multiplied out."""
    blocks = stored.reshape(-1, 144)
    factors = blocks[:, :4].copy().view(np.float16).astype(np.float32)
    scales, minimums = Q4_K.get_scale_min(blocks[:, 4:16])
    heads = np.stack([factors[:, :1] * scales, -factors[:, 1:] * minimums], axis=2).astype(np.float16)
    pairs = blocks[:, 16:].reshape(-1, 4, 1, BLOCK)
    values = np.concatenate([pairs & 15, pairs >> 4], axis=2).reshape(-1, 8, BLOCK)
    packed = np.concatenate([heads.view(np.uint8), values[..., :16] | values[..., 16:] << 4], axis=2)
    return packed.reshape(len(stored), -1)


@dataclass(frozen=True)
class _Piece:
    """Tensors stacked by rows, and their place in the cache."""

    tensors: tuple[TensorInfo, ...]
    format: Format
    tiled: bool
    offset: int
    size: int


class Weights:
    """Hands a model its matrices, tables and vectors, each checked against the shape that the model expects."""

    def __init__(self, file: GGUFFile, store: Bytes | None) -> None:
        self.file, self._store = file, store
        self.pieces: list[_Piece] = []
        self.size = 0

    def vector(self, name: str, size: int) -> NDArray[np.float32]:
        if self._store is None:
            self.file.info(name, (size,))
            return np.empty(size, np.float32)
        return self.file.floats(name, size)

    def matrix(self, name: str, rows: int, columns: int) -> Matrix:
        return self.stacked({name: rows}, columns)

    def stacked(self, rows: dict[str, int], columns: int) -> Matrix:
        """Several matrices as one, so that one product serves them all."""
        tensors = tuple(self._rows_of(name, count, columns) for name, count in rows.items())
        kinds = {_FORMATS.get(tensor.type) for tensor in tensors}
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind is None:  # a mixture, or a type with no kernel of its own
            kind = Format.Q8 if all(map(_is_quantised, tensors)) else Format.F32
        height = sum(rows.values())
        return Matrix(kind, height, columns, self._place(tensors, kind, True, tiled_bytes(kind, height, columns)))

    def table(self, name: str, rows: int, width: int) -> Table:
        tensor = self._rows_of(name, rows, width)
        kind = _FORMATS.get(tensor.type)
        if kind is not None and kind in ROW_FORMATS and width % BLOCK == 0:
            return Table(kind, width, self.file.mapped(tensor))
        kind = Format.F16 if _is_quantised(tensor) else Format.F32
        return Table(kind, width, self._place((tensor,), kind, False, rows * row_bytes(kind, width)).reshape(rows, -1))

    def _rows_of(self, name: str, rows: int, columns: int) -> TensorInfo:
        tensor = self.file.info(name, (rows, columns))
        if tensor.shape != (rows, columns):  # its blocks run across what should be rows
            raise self.file.misshapen(tensor, (rows, columns))
        return tensor

    def _place(self, tensors: tuple[TensorInfo, ...], kind: Format, tiled: bool, size: int) -> Bytes:
        piece = _Piece(tensors, kind, tiled, self.size, size)
        self.pieces.append(piece)
        self.size += padded(size, 64)
        return allocate((size,), np.uint8) if self._store is None else self._store[piece.offset : piece.offset + size]


def _rows_as(file: GGUFFile, tensor: TensorInfo, kind: Format, first: int) -> Bytes:
    stored = file.read(tensor, first, first + _SLAB_ROWS)
    if _FORMATS.get(tensor.type) != kind:
        wanted = {Format.Q8: TensorType.Q8_0, Format.F16: TensorType.F16, Format.F32: TensorType.F32}[kind]
        return gguf.quantize(file.widen(tensor, stored), wanted).view(np.uint8)
    if not _is_quantised(tensor):
        file.widen(tensor, stored)  # refuses NaN
        return stored
    if tensor.type == TensorType.Q4_K:
        with np.errstate(all="ignore"):
            stored = _split_super_blocks(stored)
    scales = stored.view(np.float16).reshape(-1, BLOCK_BYTES[kind] // 2)[:, : 2 if kind == Format.Q4_OFFSET else 1]
    file.require_finite(tensor, scales)
    return stored


def _repacked(file: GGUFFile, pieces: list[_Piece]) -> Iterator[Bytes]:
    for piece in pieces:
        waiting: Bytes | None = None  # rows short of a whole tile
        for tensor in piece.tensors:
            for first in range(0, tensor.shape[0], _SLAB_ROWS):
                rows = _rows_as(file, tensor, piece.format, first)
                if not piece.tiled:
                    yield np.pad(rows, [(0, 0), (0, -rows.shape[1] % BLOCK_BYTES[piece.format])]).ravel()
                    continue
                rows = rows if waiting is None else np.concatenate([waiting, rows])
                whole = len(rows) // PATH.lanes * PATH.lanes
                if whole:
                    yield tiles.repack(piece.format, rows[:whole])
                waiting = rows[whole:] if whole < len(rows) else None
        if waiting is not None:
            yield tiles.repack(piece.format, waiting)
        yield np.zeros(-piece.size % 64, np.uint8)


def load_weights(file: GGUFFile, build: Callable[[Weights], Built]) -> Built:
    """What `build` makes of the file's weights. It is called twice: first to learn which it wants, and how."""
    plan = Weights(file, None)
    build(plan)

    def write(path: Path) -> None:
        with path.open("wb", buffering=1 << 22) as target:
            for part in _repacked(file, plan.pieces):
                target.write(part.data)

    key = plan.pieces, file.stamp(), cache.code_digest(__file__, tiles.__file__)
    path = cache.derived(file.path, f"tiles-{PATH.name}", key, write, lambda path: path.stat().st_size == plan.size)
    if path is not None:
        with path.open("rb") as source:
            store = np.frombuffer(mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    else:
        store, at = allocate((plan.size,), np.uint8), 0
        for part in _repacked(file, plan.pieces):
            store[at : at + len(part)] = part
            at += len(part)
    return build(Weights(file, store))
