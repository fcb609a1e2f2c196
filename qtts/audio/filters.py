"""Passing mono audio through FFmpeg's filters."""

import contextlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np

from qtts.audio import Samples, blocks_of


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
