"""Writing GGUF a slab of rows at a time, so that converting needs little memory."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.weights.gguf_file import FORMAT_KEY, FORMAT_VERSION, WEIGHTS_KEY, GGUFFile, TensorInfo, TensorType
from qtts.weights.rounding import round_to_nearest

QUANTS = {
    "f32": TensorType.F32,
    "f16": TensorType.F16,
    "bf16": TensorType.BF16,
    "q8_0": TensorType.Q8_0,
    "q6_k": TensorType.Q6_K,
    "q5_0": TensorType.Q5_0,
    "q4_0": TensorType.Q4_0,
}
_ALIGNMENT, _SLAB_ROWS = 32, 1024
_LARGEST_HALF = float(np.finfo(np.float16).max)
# The largest multiple of a float16, be it the value itself or a block's scale, that a type can hold.
_REACH = {TensorType.F16: 1, TensorType.Q8_0: 127, TensorType.Q6_K: 32 * 127, TensorType.Q5_0: 16, TensorType.Q4_0: 8}


@dataclass(frozen=True)
class Pending:
    """A tensor to write. `slabs` yields whole rows in order: as float32, or as bytes that are stored as they are."""

    info: TensorInfo
    slabs: Callable[[], Iterable[NDArray[Any]]]


def stored_slabs(file: GGUFFile, name: str) -> Iterable[NDArray[np.uint8]]:
    info = file.info(name)
    rows = info.shape[0] if len(info.shape) > 1 else 1
    return (file.read(info, first, first + _SLAB_ROWS) for first in range(0, rows, _SLAB_ROWS))


def copied(info: TensorInfo, file: GGUFFile) -> Pending:
    """A tensor to be written with the bytes that this file has for it."""
    return Pending(info, lambda: stored_slabs(file, info.name))


def matrix_type(quant: str, columns: int, *, table: bool = False) -> TensorType:
    """Rows that do not divide into its blocks get more bits. Tables are looked up, not streamed, so they keep 8."""
    kind = QUANTS[quant]
    block = gguf.GGML_QUANT_SIZES[kind][0]
    if block == 1 or not (table or columns % block):
        return kind
    return TensorType.F32 if columns % gguf.GGML_QUANT_SIZES[TensorType.Q8_0][0] else TensorType.Q8_0


def lossless_type(slabs: Iterable[NDArray[np.float32]]) -> TensorType:
    has_low_bits = any((slab.view(np.uint32) & 0xFFFF).any() for slab in slabs)
    return TensorType.F32 if has_low_bits else TensorType.BF16


def _stored(slab: NDArray[Any], info: TensorInfo) -> NDArray[Any]:
    if slab.dtype.kind != "f":
        return np.ascontiguousarray(slab)
    if not np.abs(slab).max() < _LARGEST_HALF * _REACH.get(info.type, np.inf):
        raise ModelError(
            f"The tensor {info.name} holds NaN, or values too large for {info.type.name}. "
            "Check the checkpoint, or choose another --quant."
        )
    return np.ascontiguousarray(round_to_nearest(slab, info.type))


def _write_header(path: Path, architecture: str, keys: Mapping[str, Any], tensors: Sequence[Pending]) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    try:
        adders: dict[type, Any] = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32}
        adders |= {str: writer.add_string, list: writer.add_array, bytes: writer.add_array}
        adders[gguf.GGUFValue] = lambda key, held: writer.add_key_value(key, held.value, held.type, held.sub_type)
        for key, value in {**keys, FORMAT_KEY: FORMAT_VERSION}.items():
            adders[type(value)](key, value)
        for tensor in tensors:
            info = tensor.info
            writer.add_tensor_info(info.name, info.shape, np.dtype(np.float32), info.nbytes, info.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()


def write_gguf(
    path: Path,
    architecture: str,
    keys: Mapping[str, Any],
    tensors: Sequence[Pending],
    advance: Callable[[int], object] = lambda values: None,
) -> None:
    """If `keys` has `WEIGHTS_KEY`, its value is worked out here."""
    blank, crc = "????????", 0
    _write_header(path, architecture, {**keys, WEIGHTS_KEY: blank} if WEIGHTS_KEY in keys else keys, tensors)
    with path.open("rb+") as file:
        header = file.read()
        for tensor in tensors:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            written = 0
            for slab in tensor.slabs():
                stored = _stored(slab, tensor.info).data
                crc = zlib.crc32(stored, crc)
                values = file.write(stored) * tensor.info.size // tensor.info.nbytes
                written += values
                advance(values)
            if written != tensor.info.size:
                raise ModelError(
                    f"The tensor {tensor.info.name} has {written} values instead of {tensor.info.size}. "
                    "Check that the weights and the config belong together."
                )
        file.write(bytes(-file.tell() % _ALIGNMENT))
        if WEIGHTS_KEY in keys:
            file.seek(header.index(blank.encode(), header.rindex(WEIGHTS_KEY.encode())))
            file.write(f"{crc:08x}".encode())
