"""A stream's keys and values, and the table that says which cache and position each row of a batch has."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qtts.kernels.config import TransformerConfig
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.program import require
from qtts.kernels.tables import ROW_FORMATS, encode_rows, row_bytes
from qtts.kernels.tiles import Format

KV_FORMATS = {"f16": Format.F16, "f32": Format.F32, "q8": Format.Q8}
# Rows that share a cache form a chain: the first is marked, and each names the next, or -1.
SLOT = np.dtype([(name, "i8") for name in ("cache", "capacity", "position", "is_first", "next_row")])
MOST_ROWS = 64  # of one stream in one pass


@dataclass(frozen=True)
class Attention:
    """The shape of a KV cache, and of the attention that reads it."""

    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    kv_format: Format
    rope_base: float | None = None
    rope_adjacent: bool = False  # rotate neighbours together, instead of the two halves
    window: int = 0  # positions that a query sees, its own included; 0 for all

    def __post_init__(self) -> None:
        require(min(self.layers, self.heads, self.kv_heads, self.head_dim) > 0, "attention sizes must be positive")
        require(self.heads % self.kv_heads == 0, f"{self.heads} heads cannot share {self.kv_heads} KV heads")
        require(self.rope_base is None or self.head_dim % 2 == 0, "rotary positions need an even head size")
        require(self.kv_format in ROW_FORMATS, f"a KV cache cannot be {self.kv_format.name}")
        require(self.window >= 0, "a window cannot be negative")

    @classmethod
    def of(cls, config: TransformerConfig, kv_format: Format) -> "Attention":
        sizes = config.layers, config.heads, config.kv_heads, config.head_dim
        return cls(*sizes, kv_format, config.rope_base, config.rope_adjacent, config.window or 0)


class KVCache:
    """[layer, KV head, key or value, position, row]. It doubles as needed, and wraps once it covers a window."""

    def __init__(self, shape: Attention, capacity: int = 64) -> None:
        self.shape = shape
        self.length = 0
        self._allocate(1 << (max(1, capacity) - 1).bit_length())

    def _allocate(self, capacity: int) -> None:
        shape = self.shape
        self.capacity = capacity
        self.data = allocate(
            (shape.layers, shape.kv_heads, 2, capacity, row_bytes(shape.kv_format, shape.head_dim)), np.uint8
        )
        self.address = self.data.ctypes.data

    def reserve(self, length: int) -> None:
        if self.shape.window:
            length = min(length, self.shape.window + MOST_ROWS)
        if length > self.capacity:
            old = self.data[:, :, :, : self.length]
            self._allocate(1 << (length - 1).bit_length())
            self.data[:, :, :, : self.length] = old

    @classmethod
    def of(cls, shape: Attention, values: Floats) -> "KVCache":
        """A cache that holds these [layer, key or value, position, KV head, head], with the keys already rotated."""
        length = values.shape[2] if values.ndim == 5 else 0
        require(values.shape == (shape.layers, 2, length, shape.kv_heads, shape.head_dim), "these do not fit the cache")
        cache = cls(shape, length)
        cache.length = length
        for layer, stored in zip(values, cache.data, strict=True):
            stored[:, :, :length] = encode_rows(shape.kv_format, layer.transpose(2, 0, 1, 3))
        return cache

    def floats(self) -> Floats:
        """Read a float32 cache out as [layer, key or value, position, KV head, head]. It must not have wrapped."""
        require(self.shape.kv_format == Format.F32 and self.length <= self.capacity, "this cache cannot be read out")
        rows = self.data[:, :, :, : self.length].view(np.float32)
        return rows[..., : self.shape.head_dim].transpose(0, 2, 3, 1, 4).copy()

    def copy(self, length: int | None = None) -> "KVCache":
        """Copy the whole cache, or the first `length` positions of one that has not wrapped."""
        require(length is None or length <= self.length <= self.capacity, "these positions are not in the cache")
        twin = KVCache(self.shape, self.capacity)
        twin.length = self.length if length is None else length
        twin.data[:, :, :, : twin.length] = self.data[:, :, :, : twin.length]
        return twin


class Positions:
    """Where each row of a pass reads and writes, and the rotation of that position."""

    def __init__(self, shape: Attention, rows: int) -> None:
        self.shape = shape
        self.slots = np.zeros(rows, SLOT)  # kernels skip a row with no cache
        self.rotation = np.zeros((rows, shape.head_dim), np.float32)  # cosines, then sines
        self._caches: list[object] = []
        exponents = np.arange(0, shape.head_dim, 2, dtype=np.float32) / np.float32(shape.head_dim)
        self._frequencies = (1 / np.float64(shape.rope_base or 1) ** exponents).astype(np.float32)

    def place(self, rows: Sequence[tuple[KVCache, int]]) -> None:
        """Give each row, in order, a cache and a position in it."""
        require(len(rows) <= len(self.slots), f"{len(rows)} rows do not fit in a pass of {len(self.slots)}")
        for cache, position in rows:
            require(cache.shape == self.shape and position >= 0, "this cache does not fit the pass")
            cache.reserve(position + 1)
        if self.shape.window:
            self._require_windows_fit(rows)
        self.clear()
        self._caches = [cache.data for cache, _ in rows]
        first_rows: dict[KVCache, int] = {}
        next_rows = [-1] * len(rows)
        for index in reversed(range(len(rows))):
            cache = rows[index][0]
            next_rows[index] = first_rows.get(cache, -1)
            first_rows[cache] = index
        self.slots[: len(rows)] = [
            (cache.address, cache.capacity, position, first_rows[cache] == index, next_rows[index])
            for index, (cache, position) in enumerate(rows)
        ]
        if self.shape.rope_base:
            # The angle is rounded to float32 first, as it was in training.
            angles = (self.slots["position"][: len(rows), None].astype(np.float32) * self._frequencies).astype(float)
            self.rotation[: len(rows)] = np.concatenate([np.cos(angles), np.sin(angles)], axis=1)

    def _require_windows_fit(self, rows: Sequence[tuple[KVCache, int]]) -> None:
        """All rows are written before any attends, so none may wrap onto what another still reads."""
        spans: dict[KVCache, list[int]] = {}
        for cache, position in rows:
            spans.setdefault(cache, []).append(position)
        for cache, positions in spans.items():
            oldest = max(0, min(positions) + 1 - self.shape.window)
            require(max(positions) - oldest < cache.capacity, "a pass this long would overwrite its own window")

    def extend(self, caches: Sequence[KVCache]) -> None:
        """Give each row the next position of its cache. A cache may have several rows."""
        lengths: dict[KVCache, int] = {}
        rows = []
        for cache in caches:
            rows.append((cache, lengths.setdefault(cache, cache.length)))
            lengths[cache] += 1
        self.place(rows)
        for cache, length in lengths.items():
            cache.length = length

    def clear(self) -> None:
        """Let go of the caches."""
        self.slots["cache"] = 0
        self._caches = []
