"""Views of raw memory, for kernels, and the checked way in which arrays become addresses."""

import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype
from numba.core import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike, NDArray

from qtts.kernels import llvm
from qtts.kernels.jit import inlined
from qtts.kernels.llvm import I8, I64, Builder, Value

BLOCK = 32  # values that share one scale
SCRATCH_VALUES = 1 << 18  # float32 values that each thread may use within a task
ROWS = np.dtype([("address", "i8"), ("stride", "i8"), ("width", "i8")])
_PRIVATE = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY  # Windows would charge for a copy twice

Floats = NDArray[np.float32]
Observer = Callable[[Floats], None]
Record = Any  # one item of a structured dtype, as a kernel sees it


def padded(count: int, multiple: int = BLOCK) -> int:
    return -(-count // multiple) * multiple


def map_zeros(size: int) -> mmap.mmap:
    return mmap.mmap(-1, max(1, size), access=_PRIVATE)


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Aligned zeros that take memory only once written, and give it back to the OS when dropped."""
    count = int(np.prod(shape))
    return np.frombuffer(map_zeros(count * np.dtype(dtype).itemsize), dtype, count).reshape(shape)


@intrinsic
def view(typing: Any, address: Any, count: Any, dtype: Any) -> Any:
    """`count` items of a scalar type at an address."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> Value:
        array = context.make_array(kind)(context, b)
        size = I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = b.inttoptr(arguments[0], array.data.type)
        populate_array(array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), emit


def record_reader(dtype: np.dtype[Any]) -> Any:
    """A kernel-side function from an address to the record of this dtype that lies there."""
    kind = from_dtype(dtype)

    @intrinsic
    def record_at(typing: Any, address: Any) -> Any:
        return kind(types.int64), lambda context, b, _, at: b.inttoptr(at[0], context.get_value_type(kind))

    return record_at


@intrinsic
def copy(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` float32 values between addresses, without the overlap checks of a slice assignment."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> None:
        to, start = (llvm.pointer(b, address, 0, I8) for address in arguments[:2])
        size = b.mul(arguments[2], I64(4))
        llvm.call(b, "llvm.memmove.p0.p0.i64", llvm.ir.VoidType(), to, start, size, llvm.ir.IntType(1)(0))

    return types.none(types.int64, types.int64, types.int64), emit


@inlined
def address_of(rows: Record, index: int) -> int:
    return rows.address + index * rows.stride


@inlined
def row(rows: Record, index: int) -> Floats:
    return view(address_of(rows, index), rows.width, np.float32)


@inlined
def stage(address: int, count: int, scratch: int) -> Floats:
    """A copy of `count` values at `scratch`, with zeros up to a whole block, so that loops need no tail."""
    staged = view(scratch, (count + BLOCK - 1) // BLOCK * BLOCK, np.float32)
    copy(scratch, address, count)
    for index in range(count, len(staged)):
        staged[index] = 0
    return staged
