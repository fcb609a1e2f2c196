"""Reading a safetensors checkpoint in slabs, without torch."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize, safe_open

from qtts.errors import ModelError
from qtts.files.sniff import unreadable

_SLAB_VALUES, _SMALL_VALUES = 1 << 20, 1 << 14
_FLOATS = "F64", "F32", "F16", "BF16"
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4"}


def _some(names: Sequence[str]) -> str:
    """The first three, on one line of bounded length."""
    listed = " ".join(", ".join(names[:3]).split())[:600]
    return f"{listed} and {len(names) - 3} more" if len(names) > 3 else listed


def header_of(data: bytes) -> dict[str, Any]:
    """A safetensors file's names and metadata, or nothing if it is not one."""
    if data[8:9] != b"{":
        return {}
    length = int.from_bytes(data[:8], "little")
    try:
        return dict(json.loads(data[8 : 8 + length]))
    except (ValueError, TypeError, RecursionError):
        return {}


def _values(data: bytes, kind: str) -> NDArray[Any]:
    if kind == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, _TYPES[kind])


def tensors_in(data: bytes) -> dict[str, NDArray[Any]]:
    """All of a small safetensors file. Raises ValueError if it is not one."""
    try:
        return {name: _values(view["data"], view["dtype"]).reshape(view["shape"]) for name, view in deserialize(data)}
    except (SafetensorError, KeyError) as error:
        raise ValueError(str(error)) from error


class Checkpoint:
    """The tensors of one file, or of all the shards of one."""

    def __init__(self, *paths: Path) -> None:
        self.path = paths[0]
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._locations: dict[str, tuple[Path, str]] = {}  # each tensor's shard, and its name there
        self._lengths: dict[tuple[Path, str], NDArray[np.float32]] = {}  # of the rows of weight-normalised tensors
        self._small: dict[tuple[Path, str], NDArray[Any]] = {}  # read at once, since opening a file takes far longer
        for path in paths:
            file = self._open(path)
            for name in file.keys():  # noqa: SIM118  (not a dict)
                if name in self.shapes:
                    raise ModelError(f"The tensor {name} is in two shards beside {path}. Download the model again.")
                part = file.get_slice(name)
                self.shapes[name], self._locations[name] = tuple(part.get_shape()), (path, name)
                if 0 < math.prod(self.shapes[name]) <= _SMALL_VALUES and part.get_dtype() in _FLOATS:
                    self._small[path, name] = file.get_tensor(name)

    @staticmethod
    def _open(path: Path) -> Any:
        import ml_dtypes  # noqa: F401  (teaches safetensors bfloat16, and is far too slow to import at each start)

        try:
            return safe_open(path, framework="numpy")
        except (SafetensorError, OSError) as error:
            raise unreadable(path, "safetensors", error) from error

    def renamed(self, rename: Callable[[str], str | None]) -> Self:
        """Go by other names from now on. A tensor whose new name is None is left out."""
        names = {old: new for old in self.shapes if (new := rename(old))}
        if len(set(names.values())) < len(names):
            raise ModelError(f"{self.path} holds a tensor under two spellings. Download the model again.")
        self.shapes = {new: self.shapes[old] for old, new in names.items()}
        self._locations = {new: self._locations[old] for old, new in names.items()}
        return self

    def include(self, other: "Checkpoint") -> None:
        self.shapes |= other.shapes
        self._locations |= other._locations
        self._lengths |= other._lengths
        self._small |= other._small

    def without_weight_norm(self) -> Self:
        """Read each pair of `weight_v` (the rows' directions) and `weight_g` (their lengths) as one `weight`."""
        weights = [name.removesuffix("_v") for name in self.shapes if name.endswith(".weight_v")]
        pairs = [name for name in weights if f"{name}_g" in self.shapes]
        for name in pairs:
            directions, lengths = self.shapes[f"{name}_v"], self.shapes[f"{name}_g"]
            if not directions or not lengths or math.prod(lengths) != directions[0]:
                raise ModelError(f"In {self.path}, {name}_g does not fit {name}_v. Download the model again.")
            self._lengths[self._locations[f"{name}_v"]] = self.floats(f"{name}_g").ravel()
        names = {f"{name}_v": name for name in pairs} | {f"{name}_g": None for name in pairs}
        return self.renamed(lambda name: names.get(name, name))

    def require(self, expected: Mapping[str, tuple[int, ...]]) -> None:
        """The checkpoint must hold these tensors, with these shapes, and no others."""
        faults = []
        if missing := [name for name in expected if name not in self.shapes]:
            faults.append(f"it lacks {_some(missing)}")
        if extra := [name for name in self.shapes if name not in expected]:
            faults.append(f"it has the unexpected {_some(extra)}")
        shapes = self.shapes
        if wrong := [name for name in expected if shapes.get(name, expected[name]) != expected[name]]:
            faults.append(_some([f"{name} has shape {shapes[name]} instead of {expected[name]}" for name in wrong]))
        if faults:
            raise ModelError(
                f"{self.path} does not match its config: {'; '.join(faults)}. "
                "Check that the weights and the config belong together."
            )

    def _sliceable(self, name: str) -> Any:
        path, stored = self._locations[name]
        if (path, stored) in self._small:
            return self._small[path, stored]
        # Opened anew for each slab, so that the pages of the last one leave memory.
        part = self._open(path).get_slice(stored)
        if part.get_dtype() not in _FLOATS:
            raise ModelError(f"In {path}, {name} is {part.get_dtype()}. Convert a checkpoint of floats instead.")
        return part

    def slabs(self, name: str, first: int = 0, last: int | None = None) -> Iterator[NDArray[np.float32]]:
        """A tensor's values as float32, in runs of its first dimension."""
        shape = self.shapes[name]
        last = shape[0] if last is None else last
        step = max(1, _SLAB_VALUES // max(1, math.prod(shape[1:])))
        for start in range(first, last, step):
            slab = np.asarray(self._sliceable(name)[start : min(last, start + step)]).astype(np.float32)
            if (lengths := self._lengths.get(self._locations[name])) is not None:
                rows = slab.reshape(len(slab), -1)
                norms = np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
                slab = (rows * (lengths[start : start + len(rows)] / norms)[:, None]).reshape(slab.shape)
            yield slab

    def floats(self, name: str) -> NDArray[np.float32]:
        return np.concatenate(list(self.slabs(name)))
