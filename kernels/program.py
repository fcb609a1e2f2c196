"""A program: a list of operations that compiled code runs from start to end without the GIL.

Operations are added by the functions of the sibling modules, which check every shape. This is the
only door to the kernels, and they check nothing themselves. Each function returns the array that will
hold its result, so that a program is written like the equations that it computes.
"""

import mmap
import weakref
from collections import defaultdict
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qtts.kernels.memory import SCRATCH_VALUES, Floats, Observer, allocate, map_zeros


class Operation(IntEnum):
    PACK = 0
    LINEAR = 1
    NORM = 2
    ACTIVATE = 3
    COMBINE = 4
    EMBED = 5
    STORE_KV = 6
    ATTEND = 7
    SAMPLE = 8


# A step is `tasks + tasks_per_row * rows` independent tasks. No thread claims fewer than `grain`.
STEP = np.dtype(
    [(name, "i8") for name in ("operation", "arguments", "rows_per_stream", "tasks", "tasks_per_row", "grain")]
)
_VALUES_WORTH_SHARING = 8192


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


class Program:
    """Operations on arrays that have one row, or a few rows in a run, for each of up to `streams` streams."""

    def __init__(self, streams: int) -> None:
        self.streams = streams
        self.weight_bytes = 0  # read by one run
        self.observed: list[tuple[Observer, Floats]] = []  # each is shown its array after a run
        self._steps: list[tuple[int, ...]] = []
        self._table: NDArray[Any] | None = None
        self._kept: list[object] = []
        self._workspace = np.empty(0, np.uint8)
        self._spare: defaultdict[int, list[mmap.mmap]] = defaultdict(list)  # by size

    @property
    def steps(self) -> NDArray[Any]:
        if self._table is None:
            self._table = np.array(self._steps, STEP)
        return self._table

    def input(self, width: int, dtype: DTypeLike = np.float32, *, rows_per_stream: int = 1) -> NDArray[Any]:
        """An array for the caller to fill before each run."""
        return allocate((self.streams * rows_per_stream, width), dtype)

    def result(self, rows: int, width: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array for an operation to write.

        Once the caller has dropped it, no later operation can name it, so its memory goes to the next result. A whole
        stack of layers therefore works in a few arrays, and a result that is kept can be read after the run.
        """
        spare = self._spare[size := rows * width * np.dtype(dtype).itemsize]
        memory = spare.pop() if spare else map_zeros(size)
        values = np.frombuffer(memory, dtype, rows * width)
        weakref.finalize(values, spare.append, memory)
        return values.reshape(rows, width)

    def keep(self, owner: object) -> None:
        """Keep alive something whose memory the kernels reach by address."""
        self._kept.append(owner)

    def address(self, array: NDArray[Any]) -> int:
        """Where an array lies. The program keeps its memory alive, but not the array: see `result`."""
        owner: object = array
        while isinstance(owner, np.ndarray) and owner.base is not None:
            owner = owner.base
        self.keep(owner)
        return array.ctypes.data

    def rows(self, array: NDArray[Any], shape: tuple[int, ...], dtype: Any = np.float32) -> tuple[int, int, int]:
        """A ROWS operand, once the array is known to have this shape."""
        require(array.shape == shape and array.ndim == 2, f"expected an array of shape {shape}, not {array.shape}")
        require(array.dtype == dtype, f"expected {np.dtype(dtype)} values, not {array.dtype}")
        require(shape[1] == 1 or array.strides[1] == array.itemsize, "the values of a row must be contiguous")
        require(4 * shape[1] <= SCRATCH_VALUES, f"a row of {shape[1]} values is too wide for the kernels")
        return self.address(array), array.strides[0], shape[1]

    def optional(self, array: NDArray[Any] | None, shape: tuple[int, ...], dtype: Any = np.float32) -> tuple[int, ...]:
        """Make a ROWS operand of an array that may be missing. Its width is then 0."""
        return (0, 0, 0) if array is None else self.rows(array, shape, dtype)

    def constant(self, vector: Floats | None, width: int) -> tuple[int, int, int]:
        """A ROWS operand that is the same for every row, or has width 0 if there is none."""
        if vector is None:
            return 0, 0, 0
        return self.rows(vector[None], (1, width))[0], 0, width

    def workspace(self, size: int) -> int:
        """The address of memory that holds its contents from one step to the next only."""
        if size > len(self._workspace):
            self._workspace = np.zeros(size, np.uint8)
        return self.address(self._workspace)

    def add(
        self,
        operation: Operation,
        layout: np.dtype[Any],
        arguments: tuple[Any, ...],
        target: NDArray[Any],
        *,
        tasks: int = 0,
        tasks_per_row: int = 1,
        grain: int | None = None,
    ) -> None:
        rows_per_stream, spare = divmod(len(target), self.streams)
        require(rows_per_stream > 0 and not spare, f"{len(target)} rows do not divide among {self.streams} streams")
        require(target.flags.writeable or operation == Operation.PACK, "the target is read-only")
        if grain is None:
            grain = _VALUES_WORTH_SHARING // target.shape[1]
        record = self.address(np.array([arguments], layout))
        self._steps.append((operation, record, rows_per_stream, tasks, tasks_per_row, max(1, grain)))
        self._table = None
