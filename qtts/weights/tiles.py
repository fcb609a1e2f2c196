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

from qtts.files import cache, hashes
from qtts.kernels import tiles
from qtts.kernels.config import TransformerConfig
from qtts.kernels.cpu import PATH
from qtts.kernels.kv_cache import Attention
from qtts.kernels.memory import BLOCK, Observer, allocate, padded
from qtts.kernels.rowwise import Activation, Norm
from qtts.kernels.tables import ROW_FORMATS, Table, row_bytes
from qtts.kernels.tiles import BLOCK_BYTES, SUPER_BLOCK_BYTES, Bytes, Format, Matrix, tiled_bytes
from qtts.kernels.transformer import CrossAttention, Layer, Transformer
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType

Built = TypeVar("Built")
_Watch = Callable[[tuple[str, ...]], Observer | None]  # takes the names of the tensors that make up one matrix

_FORMATS = {
    TensorType.F32: Format.F32,
    TensorType.F16: Format.F16,
    TensorType.BF16: Format.BF16,
    TensorType.Q8_0: Format.Q8,
    TensorType.Q6_K: Format.Q6,
    TensorType.Q5_0: Format.Q5,
    TensorType.Q4_0: Format.Q4,
    TensorType.Q4_1: Format.Q4_OFFSET,
    TensorType.Q4_K: Format.Q4_OFFSET,
}
_SLAB_ROWS = 256
_CROSS_EPS = 1e-5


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
    """Hands a model its weights, each checked against the shape that the model expects.

    Vectors are read at once. Matrices and tables are only described, and `load_weights` then fills them all from one
    file in the cache.
    """

    def __init__(self, file: GGUFFile, kv_format: Format = Format.F16, watch: _Watch | None = None) -> None:
        self.file, self._kv_format, self._watch = file, kv_format, watch
        self.pieces: list[tuple[_Piece, Matrix | Table]] = []
        self.size = 0

    def vector(self, name: str, size: int) -> NDArray[np.float32]:
        return self.file.floats(name, size)

    def matrix(self, name: str, rows: int, columns: int) -> Matrix:
        return self.stacked({name: rows}, columns)

    def linear(self, name: str, rows: int, columns: int, *, bias: bool = False) -> Matrix:
        matrix = self.matrix(f"{name}.weight", rows, columns)
        matrix.bias = self.vector(f"{name}.bias", rows) if bias else None
        return matrix

    def stacked(self, rows: dict[str, int], columns: int) -> Matrix:
        """Several matrices as one, so that one product serves them all."""
        tensors = tuple(self._rows_of(name, count, columns) for name, count in rows.items())
        kinds = {_FORMATS.get(tensor.type) for tensor in tensors}
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind is None:  # a mixture, or a type with no kernel of its own
            kind = Format.Q8 if all(map(_is_quantised, tensors)) else Format.F32
        matrix = Matrix(kind, sum(rows.values()), columns, observer=self._watch(tuple(rows)) if self._watch else None)
        self._place(matrix, tensors, tiled_bytes(kind, matrix.rows, columns))
        return matrix

    def table(self, name: str, rows: int, width: int) -> Table:
        tensor = self._rows_of(name, rows, width)
        kind = _FORMATS.get(tensor.type)
        if kind is not None and kind in ROW_FORMATS and width % BLOCK == 0:
            return Table(kind, width, self.file.mapped(tensor))
        table = Table(Format.F16 if _is_quantised(tensor) else Format.F32, width)
        self._place(table, (tensor,), rows * row_bytes(table.format, width))
        return table

    def norm(self, name: str, width: int, eps: float, *, layer_norm: bool = False) -> Norm:
        bias = self.vector(f"{name}.bias", width) if layer_norm else None
        return Norm(self.vector(f"{name}.weight", width), eps, bias, centred=layer_norm)

    def transformer(
        self, config: TransformerConfig, blocks: str, final_norm: str | None, norms: str | None = None
    ) -> Transformer:
        """Layer i has llama.cpp's names under `blocks`.i, with its norms under `norms`.i if that is given."""
        layers = [
            self._layer(config, f"{blocks}.{index}", f"{norms or blocks}.{index}") for index in range(config.layers)
        ]
        activation = {"swiglu": Activation.SWIGLU, "gelu_tanh": Activation.GELU}[config.activation]
        last = self._norm_of(config, final_norm) if final_norm else None
        return Transformer(Attention.of(config, self._kv_format), activation, layers, last)

    def _norm_of(self, config: TransformerConfig, name: str, width: int | None = None) -> Norm:
        return self.norm(name, width or config.width, config.eps, layer_norm=config.activation != "swiglu")

    def _layer(self, config: TransformerConfig, name: str, norms: str) -> Layer:
        width, inner = config.width, config.feed_forward
        queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
        # Kyutai's checkpoints come with these stacked, and Qwen's with them apart.
        if f"{name}.attn_qkv.weight" in self.file.tensors:
            qkv = {"attn_qkv": queries + 2 * keys}
            up = {"ffn_up": 2 * inner if config.activation == "swiglu" else inner}
        else:
            qkv, up = {"attn_q": queries, "attn_k": keys, "attn_v": keys}, {"ffn_gate": inner, "ffn_up": inner}
        head_norms, cross = None, None
        if config.qk_norm:
            q_norm, k_norm = (self._norm_of(config, f"{name}.attn_{part}_norm", config.head_dim) for part in "qk")
            head_norms = q_norm, k_norm
        if config.cross_attention:
            cross = CrossAttention(
                norm=self.norm(f"{name}.cross_norm", width, _CROSS_EPS, layer_norm=True),
                q_proj=self.linear(f"{name}.cross_q", width, width),
                kv_proj=self.linear(f"{name}.cross_kv", 2 * width, width),
                o_proj=self.linear(f"{name}.cross_output", width, width),
            )
        return Layer(
            attention_norm=self._norm_of(config, f"{norms}.attn_norm"),
            qkv_proj=self.stacked({f"{name}.{part}.weight": rows for part, rows in qkv.items()}, width),
            o_proj=self.linear(f"{name}.attn_output", width, queries),
            feed_forward_norm=self._norm_of(config, f"{norms}.ffn_norm"),
            up_proj=self.stacked({f"{name}.{part}.weight": rows for part, rows in up.items()}, width),
            down_proj=self.linear(f"{name}.ffn_down", width, inner),
            head_norms=head_norms,
            cross=cross,
        )

    def _rows_of(self, name: str, rows: int, columns: int) -> TensorInfo:
        tensor = self.file.info(name, (rows, columns))
        if tensor.shape != (rows, columns):  # its blocks run across what should be rows
            raise self.file.misshapen(tensor, (rows, columns))
        return tensor

    def _place(self, target: Matrix | Table, tensors: tuple[TensorInfo, ...], size: int) -> None:
        self.pieces.append((_Piece(tensors, target.format, isinstance(target, Matrix), self.size, size), target))
        self.size += padded(size, 64)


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
    halves = stored.view(np.float16)
    if kind == Format.Q6:
        scales = halves.reshape(-1, SUPER_BLOCK_BYTES // 2)[:, -1:]
    else:
        scales = halves.reshape(-1, BLOCK_BYTES[kind] // 2)[:, : 2 if kind == Format.Q4_OFFSET else 1]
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
                whole = len(rows) // PATH.tile_rows * PATH.tile_rows
                if whole:
                    yield tiles.repack(piece.format, rows[:whole])
                waiting = rows[whole:] if whole < len(rows) else None
        if waiting is not None:
            yield tiles.repack(piece.format, waiting)
        yield np.zeros(-piece.size % 64, np.uint8)


def _store(file: GGUFFile, pieces: list[_Piece], size: int) -> Bytes:
    """The repacked pieces, mapped from the cache, or in memory if that cannot be written."""

    def write(path: Path) -> None:
        with path.open("wb", buffering=1 << 22) as target:
            for part in _repacked(file, pieces):
                target.write(part.data)

    key = pieces, file.stamp(), hashes.of_code(__file__, tiles.__file__), PATH.tile_rows
    path = cache.derived(file.path, f"tiles-{PATH.name}", key, write, lambda path: path.stat().st_size == size)
    if path is not None:
        with path.open("rb") as source:
            store = np.frombuffer(mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    else:
        store, at = allocate((size,), np.uint8), 0
        for part in _repacked(file, pieces):
            store[at : at + len(part)] = part
            at += len(part)
    return store


def load_weights(
    file: GGUFFile, describe: Callable[[Weights], Built], kv_format: Format = Format.F16, watch: _Watch | None = None
) -> Built:
    """What `describe` makes of the file's weights, with its matrices and tables filled."""
    weights = Weights(file, kv_format, watch)
    described = describe(weights)
    store = _store(file, [piece for piece, _ in weights.pieces], weights.size)
    for piece, target in weights.pieces:
        stored = store[piece.offset : piece.offset + piece.size]
        if isinstance(target, Matrix):
            target.tiles = stored
        else:
            target.data = stored.reshape(piece.tensors[0].shape[0], -1)
    return described
