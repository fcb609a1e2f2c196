"""What each matrix has been multiplied by. For a whole model that is gigabytes, so it is kept on disk."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

from qtts.weights.rounding import Floats

_WAITING_ROWS = 2048


def disk_bytes(widths: Iterable[int]) -> int:
    """The most that the statistics of matrices with these numbers of columns take."""
    return sum(2 * _WAITING_ROWS * width + 2 * width * (width + 1) for width in widths)


class Moments:
    """The sum of x xT over a matrix's inputs x. They wait in one file until enough can be added to another at once."""

    def __init__(self, stem: Path) -> None:
        self._rows_path, self._sum_path = stem.with_suffix(".rows"), stem.with_suffix(".npy")
        self.count = self._waiting = self._width = 0

    def add(self, inputs: Floats) -> None:
        # Every position counts, and each counts the same. A few hold huge values: left out, their columns would look
        # idle and be given the others' errors; left at full size, they would drown all the rest.
        sizes = np.sqrt(np.mean(np.square(inputs, dtype=float), axis=1, keepdims=True))
        with self._rows_path.open("ab") as file:
            file.write((inputs / np.maximum(sizes, 1e-30)).astype(np.float16).data)
        self.count, self._waiting, self._width = self.count + len(inputs), self._waiting + len(inputs), inputs.shape[1]
        if self._waiting >= _WAITING_ROWS:
            triangle = self._lower_half()[np.tri(self._width, dtype=bool)]
            np.save(self._sum_path, triangle)
            self._rows_path.write_bytes(b"")
            self._waiting = 0

    def _lower_half(self) -> Floats:
        """The sum, right on and below its diagonal."""
        total = np.zeros((self._width, self._width), np.float32)
        if self.count > self._waiting:
            total[np.tri(self._width, dtype=bool)] = np.load(self._sum_path)
        rows = np.fromfile(self._rows_path, np.float16).reshape(-1, self._width).astype(np.float32)
        total += rows.T @ rows
        return total

    def total(self) -> Floats:
        lower = self._lower_half()
        return np.where(np.tri(self._width, dtype=bool), lower, lower.T)


class Statistics:
    """Watches the matrices that hold any of the `wanted` tensors, for as long as it is `gathering`."""

    def __init__(self, folder: Path, wanted: Collection[str]) -> None:
        self._folder, self._wanted, self.gathering = folder, wanted, True
        self._moments: dict[str, Moments] = {}

    def watch(self, names: tuple[str, ...]) -> Callable[[Floats], None] | None:
        if not any(name in self._wanted for name in names):
            return None
        moments = Moments(self._folder / str(len(self._moments)))
        self._moments |= dict.fromkeys(names, moments)
        return lambda inputs: moments.add(inputs) if self.gathering else None

    def moments(self, name: str) -> Moments | None:
        """A tensor's moments, or None if it met no input. The tensors of one matrix share theirs."""
        moments = self._moments.get(name)
        return moments if moments and moments.count else None
