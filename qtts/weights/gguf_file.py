"""Reading GGUF. `gguf.GGUFReader` takes 11 s on Qwen's vocabulary; this skips long arrays until they are asked for."""

import contextlib
import hashlib
import math
import mmap
import os
import struct
import threading
import weakref
import zlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from qtts.errors import ModelError, one_line
from qtts.files import cache, hashes, ownership
from qtts.files.fields import Fields
from qtts.files.sniff import unreadable

FORMAT_KEY, FORMAT_VERSION = "qtts.format_version", 1
WEIGHTS_KEY = "qtts.weights_crc32"  # of the tensors' bytes, which tells edited keys from damaged weights
_WRITERS_KEYS = ("general.architecture", "general.alignment", FORMAT_KEY)
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MOST_ENTRIES, _MOST_ITEMS, _LONGEST_STRING = 1 << 16, 1 << 21, 1 << 26
_read_length = struct.Struct("<Q").unpack_from
_scratch_folders: list[Path] = []
_scratch_files: "weakref.WeakSet[GGUFFile]" = weakref.WeakSet()  # that were opened in those


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: tuple[int, ...]  # in numpy's order
    type: TensorType
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.type]
        return self.size // values * size


class _Cursor:
    def __init__(self, data: mmap.mmap, at: int = 0) -> None:
        self.data, self.at = data, at

    def skip(self, size: int) -> int:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise ValueError("it is cut off")
        return start

    def scalar(self, code: str) -> Any:
        return struct.unpack_from("<" + code, self.data, self.skip(struct.calcsize(code)))[0]

    def count(self, code: str, most: int, what: str) -> int:
        count = self.scalar(code)
        if count > most:
            raise ValueError(f"it claims {count} {what}")
        return count

    def string(self) -> str:
        start = self.skip(self.count("Q", _LONGEST_STRING, "bytes in one string"))
        return self.data[start : self.at].decode()

    def value(self, kind: int, *, keep: bool = True) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.scalar(self._code(kind))
        item, count = self.scalar("I"), self.count("Q", _MOST_ITEMS, "items in one list")
        if item != _STRING:
            start = self.skip(count * struct.calcsize(self._code(item)))
            return list(struct.unpack_from(f"<{count}{_SCALARS[item]}", self.data, start)) if keep else None
        if keep:
            return [self.string() for _ in range(count)]
        data, at = self.data, self.at
        for _ in range(count):
            at += 8 + _read_length(data, at)[0]
        self.skip(at - self.at)
        return None

    @staticmethod
    def _code(kind: int) -> str:
        if kind not in _SCALARS:
            raise ValueError(f"it has a value of unknown type {kind}")
        return _SCALARS[kind]


class _Metadata(Mapping[str, Any]):
    def __init__(self, path: Path, data: mmap.mmap, places: dict[str, tuple[int, int]]) -> None:
        self._path, self._data, self._places = path, data, places

    def __getitem__(self, key: str) -> Any:
        kind, at = self._places[key]
        try:
            return _Cursor(self._data, at).value(kind)
        except ValueError as error:
            raise unreadable(self._path, "GGUF", f"{key}: {error}") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class GGUFFile:
    """An open GGUF file. It goes on reading the same bytes when its name is deleted or given to another file."""

    def __init__(self, path: Path) -> None:
        self.tensors: dict[str, TensorInfo] = {}
        self._seeking = threading.Lock()  # Windows has no `os.pread`
        self._held = contextlib.ExitStack()
        try:
            self.path = path.absolute()
            self.real_path = Path(os.path.realpath(path))  # where any link led when the file was opened
            self._file = self.real_path.open("rb")
            weakref.finalize(self, self._file.close)
            self._held.callback(self._file.close)
            if any(map(self.real_path.is_relative_to, _scratch_folders.copy())):
                _scratch_files.add(self)
            self._status = os.fstat(self._file.fileno())
            self._data = self._held.enter_context(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
            self._parse(_Cursor(self._data))
        except (struct.error, OverflowError) as error:
            raise unreadable(path, "GGUF", "it is cut off") from error
        except (OSError, ValueError) as error:
            raise unreadable(path, "GGUF", error) from error
        if self.fields.integer(FORMAT_KEY, FORMAT_VERSION) > FORMAT_VERSION:
            raise ModelError(f"{path} was written by a newer qtts. Upgrade qtts, or convert the model again.")

    def close(self) -> None:
        """Let go of the file now. A mapping that arrays still use goes with the last of them."""
        with contextlib.suppress(BufferError):
            self._held.close()

    def _parse(self, cursor: _Cursor) -> None:
        if cursor.scalar("4s") != b"GGUF":
            raise ValueError("it does not start with GGUF")
        if (version := cursor.scalar("I")) not in (2, 3):
            raise ValueError(f"version {version} is unknown")
        tensor_count = cursor.count("Q", _MOST_ENTRIES, "tensors")
        key_count = cursor.count("Q", _MOST_ENTRIES, "keys")
        places: dict[str, tuple[int, int]] = {}
        for _ in range(key_count):
            key, kind = cursor.string(), cursor.scalar("I")
            if key in places:
                raise ValueError(f"the key {key[:80]!r} occurs twice")
            places[key] = kind, cursor.at
            cursor.value(kind, keep=False)
        self._places = places
        self.fields = Fields(_Metadata(self.path, self._data, places), self.path)
        self.architecture = self.fields.text("general.architecture", "")
        listed = []
        for _ in range(tensor_count):
            name = cursor.string()
            sizes = [cursor.scalar("Q") for _ in range(cursor.count("I", 4, "dimensions"))]
            tensor_type = TensorType(cursor.scalar("I"))
            offset = cursor.scalar("Q")
            listed.append((name, tuple(reversed(sizes)), tensor_type, offset))
        alignment = self.fields.integer("general.alignment", 32, least=8)
        self._header_size = math.ceil(cursor.at / alignment) * alignment
        for name, shape, kind, offset in listed:
            tensor = TensorInfo(name, shape, kind, self._header_size + offset)
            if name in self.tensors:
                raise ValueError(f"the tensor {name[:80]!r} occurs twice")
            block_values = gguf.GGML_QUANT_SIZES[kind][0]
            if not shape or not tensor.size or shape[-1] % block_values or tensor.offset % 8:
                raise ValueError(f"the tensor {name[:80]!r} has an impossible shape or offset")
            if tensor.offset + tensor.nbytes > len(self._data):
                raise ValueError(f"it is cut off before the end of the tensor {name[:80]!r}")
            self.tensors[name] = tensor

    def typed_keys(self) -> dict[str, Any]:
        """The keys that `write_gguf` does not set itself, each with its stored type. It cannot write an empty list."""
        keys = {}
        for key, (kind, at) in self._places.items():
            if key not in _WRITERS_KEYS and (value := self.fields.values[key]) != []:
                item = gguf.GGUFValueType(_Cursor(self._data, at).scalar("I")) if kind == _ARRAY else None
                keys[key] = gguf.GGUFValue(value, gguf.GGUFValueType(kind), item)
        return keys

    def has_its_weights(self) -> bool | None:
        """Whether its tensors are as qtts wrote them, whatever became of its keys. None if it does not say."""
        if WEIGHTS_KEY not in self.fields:
            return None
        crc = 0
        for tensor in self.tensors.values():
            crc = zlib.crc32(self._view(tensor).data, crc)
        return self.fields.values[WEIGHTS_KEY] == f"{crc:08x}"

    def stamp(self) -> object:
        """A cache key that tells this file from any other that has had its name."""
        return self._status.st_size, self._status.st_mtime_ns, self._status.st_ino

    def still_has_its_name(self) -> bool:
        """Whether opening `real_path` now would give this very file."""
        try:
            return os.path.samestat(self.real_path.stat(), self._status)
        except OSError:
            return False

    def contents(self) -> memoryview:
        """The whole file, mapped."""
        return memoryview(self._data)

    def header_digest(self) -> str:
        return hashlib.sha256(self._data[: self._header_size]).hexdigest()[:16]

    def info(self, name: str, shape: tuple[int, ...] | None = None) -> TensorInfo:
        """A tensor that must be there, with this shape. Quantisers drop dimensions of 1, so those may differ."""
        tensor = self.tensors.get(name)
        if tensor is None:
            raise ModelError(f"{self.path} lacks the tensor {name}. Convert or download the model again.")
        if shape is None:
            return tensor
        if [size for size in tensor.shape if size != 1] != [size for size in shape if size != 1]:
            raise self.misshapen(tensor, shape)
        is_quantised = gguf.GGML_QUANT_SIZES[tensor.type][0] > 1
        if is_quantised and shape[-1] != tensor.shape[-1]:
            return tensor  # its blocks run along the last dimension, so that cannot change
        return TensorInfo(name, shape, tensor.type, tensor.offset)

    def misshapen(self, tensor: TensorInfo, shape: tuple[int, ...]) -> ModelError:
        return ModelError(
            f"In {self.path}, the tensor {tensor.name} has shape {tensor.shape}, but the file's settings call for "
            f"{shape}. Convert or download the model again."
        )

    def _view(self, tensor: TensorInfo) -> NDArray[np.uint8]:
        return np.frombuffer(self._data, np.uint8, tensor.nbytes, tensor.offset).reshape(tensor.shape[0], -1)

    def mapped(self, tensor: TensorInfo) -> NDArray[np.uint8]:
        """The stored bytes, a row of the first dimension at a time. A scratch file copies them, to be able to close."""
        return self._view(tensor).copy() if self in _scratch_files else self._view(tensor)

    def read(self, tensor: TensorInfo, first: int = 0, last: int | None = None) -> NDArray[np.uint8]:
        """A copy of some rows' bytes. Unlike mapped pages, it does not stay in memory once dropped."""
        rows = tensor.shape[0] if len(tensor.shape) > 1 else 1
        last = rows if last is None else min(last, rows)
        row_bytes = tensor.nbytes // rows
        stored = np.empty((last - first, row_bytes), np.uint8)
        try:
            with self._seeking:
                self._file.seek(tensor.offset + first * row_bytes)
                size = self._file.readinto(stored.data)
        except OSError as error:
            raise ModelError(f"Cannot read {self.path}: {one_line(error)}. Load the model again.") from error
        if size < stored.nbytes:
            raise ModelError(f"{self.path} was cut short while in use. Convert or download it, and load it again.")
        return stored

    def widen(self, tensor: TensorInfo, stored: NDArray[np.uint8]) -> NDArray[np.float32]:
        try:
            with np.errstate(all="ignore"):
                values = gguf.dequantize(stored, tensor.type)
        except NotImplementedError as error:
            raise ModelError(
                f"In {self.path}, {tensor.name} has the type {tensor.type.name}, which qtts cannot read. Use Q8_0."
            ) from error
        self.require_finite(tensor, values)
        return values

    def require_finite(self, tensor: TensorInfo, values: NDArray[Any]) -> None:
        if not np.isfinite(values).all():
            raise ModelError(f"In {self.path}, {tensor.name} holds NaN or infinity. Convert or download it again.")

    def floats(self, name: str, *shape: int) -> NDArray[np.float32]:
        tensor = self.info(name, shape or None)
        return self.widen(tensor, self.read(tensor)).reshape(shape or tensor.shape)

    def rows(self, tensor: TensorInfo, indices: list[int]) -> NDArray[np.float32]:
        """Some rows of a table that is too large to unpack."""
        if not all(0 <= index < tensor.shape[0] for index in indices):
            raise ModelError(f"In {self.path}, a token lies outside the table {tensor.name}. Convert the model again.")
        stored = self._view(tensor)[indices]
        if hasattr(mmap, "MADV_DONTNEED"):  # the OS maps up to 2 MB around each row, which would add up over a book
            start = tensor.offset // mmap.PAGESIZE * mmap.PAGESIZE
            self._data.madvise(mmap.MADV_DONTNEED, start, tensor.nbytes)
        return self.widen(tensor, stored)


class GGUFView(GGUFFile):
    """Several GGUF files as one, with renamed tensors and added keys.

    Its path is the first part's. Where parts hold the same key or tensor, the earlier one counts.
    """

    def __init__(self, parts: Sequence[GGUFFile], rename: Callable[[str], str]) -> None:
        first = parts[0]
        self.path, self.real_path, self.architecture = first.path, first.real_path, first.architecture
        self._status, self._data = first._status, first._data
        self._parts = parts
        self._keys: ChainMap[str, Any] = ChainMap({}, *(cast(Any, part.fields.values) for part in parts))
        self.fields = Fields(self._keys, self.path)
        self.tensors = {}
        self._owners: dict[str, GGUFFile] = {}
        for part in parts:
            for tensor in part.tensors.values():
                if (name := rename(tensor.name)) not in self.tensors:
                    self.tensors[name], self._owners[name] = replace(tensor, name=name), part

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def add_keys(self, keys: Mapping[str, Any]) -> None:
        self._keys.update(keys)

    def stamp(self) -> object:
        return [part.stamp() for part in self._parts]

    def header_digest(self) -> str:
        return hashes.of_values(*(part.header_digest() for part in self._parts))

    def mapped(self, tensor: TensorInfo) -> NDArray[np.uint8]:
        return self._owners[tensor.name].mapped(tensor)

    def read(self, tensor: TensorInfo, first: int = 0, last: int | None = None) -> NDArray[np.uint8]:
        return self._owners[tensor.name].read(tensor, first, last)

    def rows(self, tensor: TensorInfo, indices: list[int]) -> NDArray[np.float32]:
        return self._owners[tensor.name].rows(tensor, indices)


def close_scratch(path: Path) -> None:
    """Close the files at or under this path of a `scratch_folder`, since Windows moves and deletes no open file."""
    for file in list(_scratch_files):
        if file.real_path.is_relative_to(os.path.realpath(path)):
            file.close()


def remove_scratch(path: Path) -> None:
    """Delete a file or folder of a `scratch_folder`, and what was derived from it."""
    close_scratch(path)
    ownership.discard(path)
    cache.prune()


@contextlib.contextmanager
def scratch_folder(folder: Path) -> Iterator[None]:
    """Delete this folder afterwards, though the traceback of an error may still hold files that were opened in it."""
    real = Path(os.path.realpath(folder))
    _scratch_folders.append(real)
    try:
        yield
    finally:
        _scratch_folders.remove(real)
        remove_scratch(folder)


def architecture_of(path: Path) -> str:
    """A GGUF file's architecture, or nothing for another kind of file. Writers put it first, which saves a parse."""
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError as error:
        raise unreadable(path, "GGUF", error) from error
    if not start.startswith(b"GGUF") and path.suffix.lower() != ".gguf":
        return ""
    # The header takes 24 bytes. Then come the first key's length (8), its name and type (24), and its value's length.
    if start.startswith(b"GGUF") and start[32:56] == b"general.architecture\x08\0\0\0" and len(start) == 256:
        return start[64 : 64 + _read_length(start, 56)[0]].decode(errors="replace")
    return GGUFFile(path).architecture
