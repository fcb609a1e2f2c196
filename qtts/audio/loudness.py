"""Measuring and setting loudness (ITU-R BS.1770), with FFmpeg's filters."""

import gc
import heapq
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from qtts.audio import Samples, blocks_of
from qtts.audio.encoding import after_encoding
from qtts.audio.filters import Chain
from qtts.audio.tagging import require_recent_ffmpeg

_CEILING = -2.0  # dB of true peak. A lossy encoder adds to the peaks, and needs the room.
_OPUS_CEILING = -3.5  # Opus adds the most
_OVERSAMPLING = 4  # so that the limiter sees the peaks between samples
_GATE = -70.0  # LUFS; the meter ignores what is quieter
_WINDOW = 0.4  # seconds; the meter gives nothing for less
_EXCERPT_SECONDS = 120
_MOST_MAKE_UP = 12.0  # dB added for what the limiter takes; more would only distort
_BLOCK = 1 << 15  # samples
_CHAINS_HELD = 8
_NOTHING = np.zeros(0, np.float32)
_chains = itertools.count(1)


def require_filters() -> ModuleType:
    return require_recent_ffmpeg("Setting the loudness")


def require_limiter(volume: float) -> None:
    if volume > 1:
        require_recent_ffmpeg("A volume above 1")


def _collect_chains() -> None:
    """PyAV's chains refer to themselves, and the collector does not see their megabytes."""
    if not next(_chains) % _CHAINS_HELD:
        gc.collect()


def _long_enough(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """Audio that is too short for the meter is repeated."""
    rest, start, length = iter(blocks), [], 0
    for block in rest:
        start.append(block)
        length += len(block)
        if length > _WINDOW * rate:
            return itertools.chain(start, rest)
    return iter([np.resize(np.concatenate(start), rate)] if length else [])


def measure(blocks: Iterable[Samples], rate: int) -> float | None:
    """The integrated loudness in LUFS, or None for silence."""
    last_two: list[Any] = []  # the very last frame may be too short to carry a reading
    _collect_chains()
    meter = Chain(require_filters(), rate, _BLOCK, ("ebur128", "metadata=1"))
    for frame in meter.frames(_long_enough(blocks, rate), last=True):
        last_two = [frame, *last_two[:1]]
    readings = (float(frame.metadata["lavfi.r128.I"]) for frame in last_two if "lavfi.r128.I" in frame.metadata)
    loudness = next(readings, _GATE)
    return loudness if loudness > _GATE else None


class _Amplifier:
    """Adds `gain` dB to audio as it arrives, and limits its true peaks to suit the format `kind`.

    The timing and length stay. About 7 ms are held back until the `last` call.
    """

    def __init__(self, rate: int, gain: float, kind: str) -> None:
        ceiling = _OPUS_CEILING if kind == "opus" else _CEILING
        self._rate, self._owed = rate, 0
        self._chain = Chain(
            require_filters(),
            rate,
            _BLOCK,
            ("volume", f"{gain:.3f}dB"),
            ("aresample", f"{_OVERSAMPLING * rate}:internal_sample_fmt=fltp"),
            ("alimiter", f"limit={10 ** (ceiling / 20):.4f}:level=false:latency=true"),
            ("aresample", f"{rate}:internal_sample_fmt=fltp"),
            ("aformat", "sample_fmts=flt"),
        )

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        self._owed += len(samples)
        padding = np.zeros(self._rate // 10 if last else 0, np.float32)  # pushes out what the filters hold back
        ready = np.concatenate([_NOTHING, *self._chain.samples([samples, padding], last=last)])[: self._owed]
        self._owed -= len(ready)
        return ready


class Volume:
    """Multiplies audio by `factor` as it arrives. Only a factor above 1 needs the limiter."""

    def __init__(self, factor: float, rate: int, kind: str = "wav") -> None:
        self._factor = np.float32(factor)
        self._amplify = _Amplifier(rate, 20 * math.log10(factor), kind) if factor > 1 else None

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        return self._amplify(samples, last=last) if self._amplify else samples * self._factor


def _through(change: _Amplifier | Volume, blocks: Iterable[Samples]) -> Iterator[Samples]:
    _collect_chains()
    yield from map(change, blocks)
    yield change(_NOTHING, last=True)


def amplified(blocks: Iterable[Samples], rate: int, gain: float, kind: str = "wav") -> Iterator[Samples]:
    """Make audio louder by `gain` dB, with its true peaks limited to suit the format `kind`."""
    return _through(_Amplifier(rate, gain, kind), blocks)


def at_volume(blocks: Iterable[Samples], rate: int, factor: float, kind: str) -> Iterable[Samples]:
    return blocks if factor == 1 else _through(Volume(factor, rate, kind), blocks)


def gain_for(target: float, blocks: Iterable[Samples], rate: int, kind: str) -> float | None:
    """The gain with which `amplified` brings this audio to `target` LUFS, or None for silence.

    The limiter takes some loudness away, and so may the encoder of the format `kind`. How much is found on an excerpt,
    so that the audio is read only once. The excerpt is drawn by content and the gain is rounded, so that a small change
    to a long book seldom changes the gain.
    """
    drawn: list[tuple[int, int, Samples]] = []  # a heap of the seconds with the highest checksums
    places = itertools.count()

    def sampled() -> Iterator[Samples]:
        for block in blocks:
            for second in blocks_of(block, rate) if block.any() else ():
                push = heapq.heappush if len(drawn) < _EXCERPT_SECONDS else heapq.heappushpop
                push(drawn, (zlib.crc32(second[::16].tobytes()), next(places), second.copy()))
            yield block

    whole = measure(sampled(), rate)
    excerpt = [second for _, _, second in sorted(drawn, key=lambda each: each[1])]
    if whole is None:
        return None
    plain_gain = target - whole
    before = measure(excerpt, rate)
    if before is None:
        return plain_gain
    limited = np.concatenate(list(amplified(excerpt, rate, plain_gain, kind)))
    if len(limited) > rate:  # in less, the encoder's padding would count
        plain, encoded = measure([limited], rate), measure([after_encoding(kind, limited, rate)], rate)
        plain_gain += 0 if plain is None or encoded is None else plain - encoded
    return round(_made_up(plain_gain, excerpt, before, rate, kind), 1)


def _made_up(plain_gain: float, excerpt: list[Samples], before: float, rate: int, kind: str) -> float:
    """The gain that does through the limiter what `plain_gain` would do without it, by the secant method."""
    gain = plain_gain
    slope, missing, step = 1.0, 0.0, 0.0  # the slope is in LU for each dB
    for _ in range(6):
        after = measure(amplified(excerpt, rate, gain, kind), rate)
        if after is None:
            break
        missed, missing = missing, before + plain_gain - after
        if abs(missing) < 0.1:
            break
        if step:
            slope = min(max((missed - missing) / step, 0.2), 1)
        step = min(missing / slope, plain_gain + _MOST_MAKE_UP - gain)
        gain += step
    return gain
