"""Passing mono audio through FFmpeg's filters, and changing its speed with one of them."""

import contextlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np

from qtts.audio import Samples, blocks_of
from qtts.errors import import_extra

_FLUSH_SECONDS = 0.5
_BLOCK = 512  # the filter gives nothing back until it has filled a frame as long as the one that it was given


class Chain:
    """Filters in a row, each given as a name and its arguments. They take frames of at most `frame_size` samples."""

    def __init__(self, av: ModuleType, rate: int, frame_size: int, *filters: tuple[str, str]) -> None:
        self._av, self._rate, self._frame_size, self._position = av, rate, frame_size, 0
        self._graph = graph = av.filter.Graph()
        with contextlib.suppress(AttributeError):  # older versions of av have no such setting
            graph.threads = 1
        source = graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate))
        graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("abuffersink"))
        graph.configure()

    def frames(self, blocks: Iterable[Samples], *, last: bool = False) -> Iterator[Any]:
        """Push these blocks in, and give the frames that come out."""
        for block in blocks:
            for part in blocks_of(block, self._frame_size):
                # One value that is not a number would stay in a filter's state to the end.
                values = np.nan_to_num(part, posinf=1, neginf=-1).astype(np.float32, copy=False)
                frame = self._av.AudioFrame.from_ndarray(values[None], format="flt", layout="mono")
                frame.sample_rate = self._rate
                frame.pts, frame.time_base = self._position, Fraction(1, self._rate)
                self._position += len(part)
                yield from self._push(frame)
        if last:
            yield from self._push(None)

    def samples(self, blocks: Iterable[Samples], *, last: bool = False) -> list[Samples]:
        return [frame.to_ndarray()[0] for frame in self.frames(blocks, last=last)]

    def _push(self, frame: Any) -> Iterator[Any]:
        self._graph.push(frame)
        while True:
            try:
                yield self._graph.pull()
            except (BlockingIOError, EOFError):
                return


def require_tempo() -> ModuleType:
    return import_extra("av", "media", "A speed other than 1")


class Tempo:
    """Stretches one segment as it arrives, and keeps its pitch. In all, n samples become exactly round(n / speed)."""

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
