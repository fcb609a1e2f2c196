"""What a family's converter plans, and the parts from which it makes a plan."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qtts.weights.checkpoint import Checkpoint
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.weights.gguf_writer import QUANTS, Pending, lossless_type, matrix_type, stored_slabs
from qtts.weights.rounding import GRIDS

# How far a tensor may be quantised. A "float" stays F32, and a "matrix" takes the chosen type. So does a "repeated"
# one, which is read many times in each frame. A lookup "table" and a "delicate" matrix keep at least 8 bits.
# A voice's "state" is F16 unless the model is F32.
Role = Literal["float", "matrix", "repeated", "table", "delicate", "state"]
MIXED = "mixed"  # Q5_0 for what is repeated, and Q8_0 for the rest
EXACT = "exact"  # for verifying: BF16 where that loses nothing, and F32 elsewhere
SMALL_QUANTS = (*(name for name, kind in QUANTS.items() if kind in GRIDS), MIXED)  # which are calibrated
SOURCE_TYPE_KEY = "qtts.source_type"


@dataclass(frozen=True)
class MainFile:
    """What goes into the GGUF that holds a model's transformers."""

    architecture: str
    keys: dict[str, Any]  # the very dict that is written, so a plan can add to it
    tensors: Sequence[Pending]

    @property
    def small_tensors(self) -> list[TensorInfo]:
        """The tensors with under 8 bits a weight."""
        return [each.info for each in self.tensors if each.info.type in GRIDS]


@dataclass(frozen=True)
class Conversion:
    """A checked plan. `write` fills a folder, the model's main file last, and reports the values it has done."""

    values: int
    size: int
    write: Callable[[Path, Callable[[int], object]], None]
    main: MainFile | None = None  # so that calibration can write it again, rounded in another way
    source_type: str | None = None  # the lossy type that the source already had, such as "q4_k_m"

    def __post_init__(self) -> None:
        if self.main and self.source_type:
            self.main.keys[SOURCE_TYPE_KEY] = self.source_type

    @classmethod
    def of(
        cls,
        main: MainFile,
        write: Callable[[Path, Callable[[int], object]], None],
        others: Sequence[Pending] = (),
        source_type: str | None = None,
    ) -> "Conversion":
        infos = [each.info for each in (*main.tensors, *others)]
        return cls(sum(each.size for each in infos), sum(each.nbytes for each in infos), write, main, source_type)


def stored_type(role: Role, columns: int, quant: str, slabs: Iterable[NDArray[np.float32]]) -> TensorType:
    if role == "float":
        return TensorType.F32
    if role == "state":
        return TensorType.F32 if quant == "f32" or any(np.abs(slab).max() > 6e4 for slab in slabs) else TensorType.F16
    if quant == MIXED:
        quant = "q5_0" if role == "repeated" else "q8_0"
    elif quant == EXACT:
        return lossless_type(slabs)
    return matrix_type(quant, columns, table=role in ("table", "delicate"))


def retyped(file: GGUFFile, name: str, role: Role, quant: str) -> Pending:
    """A tensor of a GGUF file, in the type that it would get from a checkpoint."""
    info = file.info(name)

    def slabs() -> Iterator[NDArray[np.float32]]:
        return (file.widen(info, stored).reshape(-1, info.shape[-1]) for stored in stored_slabs(file, name))

    return Pending(TensorInfo(name, info.shape, stored_type(role, info.shape[-1], quant, slabs())), slabs)


@dataclass(frozen=True)
class TensorEntry:
    """A tensor of a checkpoint, and what becomes of it."""

    source: str
    shape: tuple[int, ...]
    target: str | None = None  # None if it is not kept under a name of its own
    role: Role = "float"
    usage: str | None = None  # for a codebook stored as sums: the tensor of counts to divide by
    rows: tuple[int, int] | None = None  # the part that is taken, if not all

    def pending(self, checkpoint: Checkpoint, quant: str) -> Pending:
        def slabs() -> Iterator[NDArray[np.float32]]:
            if self.usage is None:
                yield from checkpoint.slabs(self.source, *self.rows or ())
            else:
                counts = np.maximum(checkpoint.floats(self.usage), 1e-5)[:, None]
                yield (checkpoint.floats(self.source) / counts).astype(np.float32)

        shape = self.shape
        if self.rows:
            first, last = self.rows
            shape = (last - first, *shape[1:])
        return Pending(TensorInfo(str(self.target), shape, stored_type(self.role, shape[-1], quant, slabs())), slabs)


def module(source: str, target: str | None, *shape: int, bias: int = 0, role: Role = "float") -> Iterator[TensorEntry]:
    """A module's weight, and its bias if that has a size."""
    yield TensorEntry(f"{source}.weight", shape, target and f"{target}.weight", role)
    if bias:
        yield TensorEntry(f"{source}.bias", (bias,), target and f"{target}.bias")


def codebook(source: str, sums: str, target: str | None, size: int, width: int) -> Iterator[TensorEntry]:
    yield TensorEntry(f"{source}.{sums}", (size, width), target, usage=f"{source}.cluster_usage")
    yield TensorEntry(f"{source}.cluster_usage", (size,))


def roles_of(entries: Iterable[TensorEntry]) -> dict[str, Role]:
    return {entry.target: entry.role for entry in entries if entry.target}


def plan_tensors(checkpoint: Checkpoint, entries: Sequence[TensorEntry], quant: str) -> list[Pending]:
    checkpoint.require({entry.source: entry.shape for entry in entries})
    return [entry.pending(checkpoint, quant) for entry in entries if entry.target]
