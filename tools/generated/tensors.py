"""Seeded safetensors files, written a slab at a time."""

import functools
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from qtts.files import atomic

_TYPES = {"F32": np.dtype(np.float32), "BF16": np.dtype(ml_dtypes.bfloat16)}
_SLAB_VALUES = 1 << 20
_LEVELS = 1 << 12


@dataclass(frozen=True)
class Noise:
    """A tensor of normally distributed values."""

    shape: tuple[int, ...]
    spread: float
    mean: float = 0
    row_gains: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Scales:
    """How large each tensor is, by patterns of its name. Matrices and kernels keep the size of their input."""

    levels: Mapping[str, tuple[float, float]]  # of what is not a matrix: the spread and the mean
    gains: Mapping[str, float]  # of matrices that should not quite keep it

    def noise(self, name: str, shape: tuple[int, ...], inputs: int | None = None) -> Noise:
        """`inputs` is how many values feed one output, if the shape does not say so in the usual way."""
        for pattern, (spread, mean) in self.levels.items():
            if re.search(pattern, name):
                return Noise(shape, spread, mean)
        gain = next((gain for pattern, gain in self.gains.items() if re.search(pattern, name)), 1.0)
        return Noise(shape, gain / math.sqrt(inputs or math.prod(shape[1:])))

    def mimi_noise(self, name: str, shape: tuple[int, ...]) -> Noise:
        """For a checkpoint that holds Mimi's transposed convolutions."""
        return self.noise(name, shape, 2 if "upsample" in name else 2 * shape[0] if "convtr" in name else None)


@functools.cache
def _quantiles() -> NDArray[np.float32]:
    return np.array([NormalDist().inv_cdf((level + 0.5) / _LEVELS) for level in range(_LEVELS)], np.float32)


def _slabs(name: str, noise: Noise, kind: np.dtype[Any], seed: int) -> Iterator[NDArray[Any]]:
    # Raw bits through a table: faster than numpy's distributions, and the same in every version of it.
    bits = np.random.PCG64([seed, zlib.crc32(name.encode())])
    levels = (_quantiles() * np.float32(noise.spread) + np.float32(noise.mean)).astype(kind)
    width = math.prod(noise.shape[1:])
    step = max(1, _SLAB_VALUES // width)
    for first in range(0, noise.shape[0], step):
        rows = min(step, noise.shape[0] - first)
        draws = bits.random_raw(-(-rows * width // 4)).view(np.uint16)[: rows * width]
        slab = levels.take(draws & (_LEVELS - 1)).reshape(rows, width)
        for row, gain in noise.row_gains.items():
            if first <= row < first + rows:
                slab[row - first] = slab[row - first].astype(np.float32) * np.float32(gain)
        yield slab


@dataclass(frozen=True)
class TensorFile:
    tensors: Mapping[str, Noise]
    type: str
    metadata: Mapping[str, str] | None = None

    def _bytes_of(self, noise: Noise) -> int:
        return math.prod(noise.shape) * _TYPES[self.type].itemsize

    def _header(self) -> bytes:
        header: dict[str, Any] = {"__metadata__": self.metadata} if self.metadata else {}
        end = 0
        for name, noise in sorted(self.tensors.items()):
            start, end = end, end + self._bytes_of(noise)
            header[name] = {"dtype": self.type, "shape": noise.shape, "data_offsets": [start, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    @property
    def size(self) -> int:
        return len(self._header()) + sum(map(self._bytes_of, self.tensors.values()))

    def write(self, path: Path, seed: int) -> None:
        atomic.require_room(path.parent, self.size, "Generating weights")
        with atomic.replacing(path) as partial, partial.open("wb") as file:
            file.write(self._header())
            for name, noise in sorted(self.tensors.items()):
                for slab in _slabs(name, noise, _TYPES[self.type], seed):
                    file.write(slab.view(np.uint8).data)
