"""Changing the speed of speech and keeping its pitch, with FFmpeg's atempo filter."""

from types import ModuleType

import numpy as np

from qtts.audio import Samples
from qtts.audio.filters import Chain
from qtts.errors import import_extra

_FLUSH_SECONDS = 0.5
_BLOCK = 512  # the filter gives nothing back until it has filled a frame as long as the one that it was given


def require_tempo() -> ModuleType:
    return import_extra("av", "media", "A speed other than 1")


class Tempo:
    """Stretches one segment as it arrives. In all, n samples become exactly round(n / speed)."""

    def __init__(self, speed: float, sample_rate: int) -> None:
        self._speed, self._rate = speed, sample_rate
        self._taken = self._given = 0
        self._ready = np.zeros(0, np.float32)
        # One stage goes no lower than 0.5, and above 2 it skips sound instead of blending it.
        factors = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
        self._chain = Chain(require_tempo(), sample_rate, _BLOCK, *(("atempo", str(factor)) for factor in factors))

    def stretch(self, samples: Samples, *, last: bool) -> Samples:
        self._taken += len(samples)
        if last:  # silence pushes the end of the speech out of the filter
            samples = np.pad(samples, (0, int(_FLUSH_SECONDS * self._rate * max(1, self._speed))))
        ready = np.concatenate([self._ready, *self._chain.samples([samples])])
        due = round(self._taken / self._speed) - self._given
        given, self._ready = ready[:due], ready[due:]
        self._given += len(given)
        return np.pad(given, (0, due - len(given))) if last else given
