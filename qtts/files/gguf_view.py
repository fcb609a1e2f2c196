"""Several GGUF files as one, under other tensor names and keys."""

import dataclasses
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from qtts.files import cache
from qtts.files.fields import Fields
from qtts.files.gguf_file import GGUFFile, TensorInfo


class GGUFView(GGUFFile):
    """It goes by the first part's path. Where parts hold the same key or tensor, the earlier one counts."""

    def __init__(self, parts: Sequence[GGUFFile], rename: Callable[[str], str]) -> None:
        self.path, self.architecture, self._parts = parts[0].path, parts[0].architecture, parts
        self._keys: ChainMap[str, Any] = ChainMap({}, *(cast(Any, part.fields.values) for part in parts))
        self.fields = Fields(self._keys, self.path)
        self.tensors = {}
        self._owners: dict[str, GGUFFile] = {}
        for part in parts:
            for tensor in part.tensors.values():
                if (name := rename(tensor.name)) not in self.tensors:
                    self.tensors[name], self._owners[name] = dataclasses.replace(tensor, name=name), part

    def add_keys(self, keys: Mapping[str, Any]) -> None:
        self._keys.update(keys)

    def stamp(self) -> object:
        return [part.stamp() for part in self._parts]

    def header_digest(self) -> str:
        return cache.digest(*(part.header_digest() for part in self._parts))

    def mapped(self, tensor: TensorInfo) -> NDArray[np.uint8]:
        return self._owners[tensor.name].mapped(tensor)

    def read(self, tensor: TensorInfo, first: int = 0, last: int | None = None) -> NDArray[np.uint8]:
        return self._owners[tensor.name].read(tensor, first, last)

    def rows(self, tensor: TensorInfo, indices: list[int]) -> NDArray[np.float32]:
        return self._owners[tensor.name].rows(tensor, indices)
