"""What a family's converter plans, and the parts from which it makes a plan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qtts.files.checkpoint import Checkpoint
from qtts.files.gguf_file import TensorInfo, TensorType
from qtts.files.gguf_writer import Pending, matrix_type

Role = Literal["float", "matrix", "table", "delicate"]  # the last two keep at least 8 bits


@dataclass(frozen=True)
class Conversion:
    """A checked plan. `write` fills a folder, the model's main file last, and reports the values it has done."""

    values: int
    size: int
    write: Callable[[Path, Callable[[int], object]], None]

    @classmethod
    def of(cls, tensors: Sequence[Pending], write: Callable[[Path, Callable[[int], object]], None]) -> "Conversion":
        return cls(sum(each.info.size for each in tensors), sum(each.info.nbytes for each in tensors), write)


@dataclass(frozen=True)
class Entry:
    """A tensor of a checkpoint, and what becomes of it."""

    source: str
    shape: tuple[int, ...]
    target: str | None = None  # None if it is not kept under a name of its own
    role: Role = "float"
    usage: str | None = None  # for a codebook stored as sums: the tensor of counts to divide by
    rows: tuple[int, int] | None = None  # the part that is taken, if not all

    def pending(self, checkpoint: Checkpoint, quant: str) -> Pending:
        kind = (
            TensorType.F32 if self.role == "float" else matrix_type(quant, self.shape[-1], table=self.role != "matrix")
        )

        def slabs() -> Iterator[NDArray[np.float32]]:
            if self.usage is None:
                yield from checkpoint.slabs(self.source, *self.rows or ())
            else:
                counts = np.maximum(checkpoint.floats(self.usage), 1e-5)[:, None]
                yield (checkpoint.floats(self.source) / counts).astype(np.float32)

        shape = (self.rows[1] - self.rows[0], *self.shape[1:]) if self.rows else self.shape
        return Pending(TensorInfo(str(self.target), shape, kind), slabs)


def module(source: str, target: str | None, *shape: int, bias: int = 0, role: Role = "float") -> Iterator[Entry]:
    """A module's weight, and its bias if that has a size."""
    yield Entry(f"{source}.weight", shape, target and f"{target}.weight", role)
    if bias:
        yield Entry(f"{source}.bias", (bias,), target and f"{target}.bias")


def codebook(source: str, sums: str, target: str | None, size: int, width: int) -> Iterator[Entry]:
    yield Entry(f"{source}.{sums}", (size, width), target, usage=f"{source}.cluster_usage")
    yield Entry(f"{source}.cluster_usage", (size,))


def plan_tensors(checkpoint: Checkpoint, entries: Sequence[Entry], quant: str) -> list[Pending]:
    checkpoint.require({entry.source: entry.shape for entry in entries})
    return [entry.pending(checkpoint, quant) for entry in entries if entry.target]
