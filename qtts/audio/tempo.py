"""Changing the speed of speech and keeping its pitch, with FFmpeg's atempo filter."""

import contextlib
from fractions import Fraction
from types import ModuleType

import numpy as np

from qtts.audio import Samples
from qtts.errors import import_extra

_FLUSH_SECONDS = 0.5
_BLOCK = 512  # the filter gives nothing back until it has filled a frame as long as the one that it was given


def require_tempo() -> ModuleType:
    return import_extra("av", "media", "A speed other than 1")


class Tempo:
    """Stretches one segment as it arrives. In all, n samples become exactly round(n / speed)."""

    def __init__(self, speed: float, sample_rate: int) -> None:
        self._av, self._speed, self._rate = require_tempo(), speed, sample_rate
        self._taken = self._given = 0
        self._ready = np.zeros(0, np.float32)
        self._graph = graph = self._av.filter.Graph()
        with contextlib.suppress(AttributeError):  # older versions of av have no such setting
            graph.threads = 1
        source = graph.add_abuffer(
            format="flt", sample_rate=sample_rate, layout="mono", time_base=Fraction(1, sample_rate)
        )
        # One stage goes no lower than 0.5, and above 2 it skips sound instead of blending it.
        factors = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
        graph.link_nodes(source, *(graph.add("atempo", str(factor)) for factor in factors), graph.add("abuffersink"))
        graph.configure()

    def stretch(self, samples: Samples, *, last: bool) -> Samples:
        position, parts = self._taken, [self._ready]
        self._taken += len(samples)
        if last:  # silence pushes the end of the speech out of the filter
            samples = np.pad(samples, (0, int(_FLUSH_SECONDS * self._rate * max(1, self._speed))))
        for start in range(0, len(samples), _BLOCK):
            block = np.ascontiguousarray(samples[None, start : start + _BLOCK])
            frame = self._av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
            frame.sample_rate = self._rate
            frame.pts, frame.time_base = position + start, Fraction(1, self._rate)
            self._graph.push(frame)
        while True:
            try:
                parts.append(self._graph.pull().to_ndarray()[0])
            except BlockingIOError:
                break
        ready = np.concatenate(parts)
        due = round(self._taken / self._speed) - self._given
        given, self._ready = ready[:due], ready[due:]
        self._given += len(given)
        return np.pad(given, (0, due - len(given))) if last else given
