"""From several channels to one."""

import numpy as np

from qtts.audio import Samples

_WINDOW = 4096  # samples
# The power of the channels' sum, over the sum of their powers. It is 2 for two alike, and 1 for unrelated ones.
_CANCELLED = 0.3
_TOO_MUCH = 0.25  # of the sound's energy
_AS_LOUD = 0.9  # of the loudest channel's. The first such is used, so that hiss does not decide


def mono(block: np.ndarray) -> Samples:
    """The mean of [samples, channels], with full scale at 1."""
    with np.errstate(all="ignore"):
        mean = block.mean(axis=1, dtype=np.float64)
        if block.dtype.kind != "f":
            mean /= 2.0 ** (8 * block.itemsize - 1)
        if block.dtype.kind == "u":  # unsigned samples are centred on half of their range
            mean -= 1
        return mean.astype(np.float32)


class Cancellation:
    """Measures whether channels cancel in their mean, as they do when a miswired cable inverts one."""

    def __init__(self, channels: int) -> None:
        self._energies, self._cancelled = np.zeros(channels), 0.0

    def add(self, block: np.ndarray) -> None:
        if block.shape[1] == 1:
            return
        with np.errstate(all="ignore"):
            for start in range(0, len(block), _WINDOW):
                window = np.ascontiguousarray(block[start : start + _WINDOW].T, np.float64)
                powers = window.var(axis=1)
                self._energies += powers * window.shape[1]
                if window.sum(axis=0).var() < _CANCELLED * powers.sum():
                    self._cancelled += powers.sum() * window.shape[1]

    def channel_to_use(self) -> int | None:
        """The loudest, or None if the mean will do. One channel is right even if the fault comes and goes."""
        if self._cancelled > _TOO_MUCH * self._energies.sum():
            return int(np.argmax(self._energies >= _AS_LOUD * self._energies.max()))
        return None
