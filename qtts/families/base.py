"""All that the rest of qtts knows about a model family."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.options import LoadOptions, Option
from qtts.speech import ModelInfo, Samples

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source


class StageClock:
    """Seconds by the name of a field of `Timings`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def add(self, other: "StageClock") -> None:
        for stage, seconds in other.seconds.items():
            self.seconds[stage] += seconds

    @contextlib.contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start


class Generation:
    """One attempt at one segment. Families add their state: everything that changes belongs here."""

    def __init__(self, frame_budget: int, frame_limit: int) -> None:
        self.frames: list[NDArray[Any]] = []  # `Synthesizer.step` appends
        self.ended = False
        self.error: Exception | None = None  # fails this segment's stream, and no other
        self.frame_budget = frame_budget  # more than this text can need
        self.frame_limit = frame_limit  # where the official package gives up


class Decoder(ABC):
    """Turns one segment's frames into samples, in order and on one thread at a time."""

    @abstractmethod
    def decode(self, frames: NDArray[Any]) -> Samples: ...

    @abstractmethod
    def abort(self) -> None:
        """Ask a `decode` on another thread to give up."""


class Synthesizer(ABC):
    """A loaded model. `begin` and `step` are called on one thread; the rest on any."""

    info: ModelInfo
    sample_rate: int
    frame_samples: int | None = 1920  # None if frames vary in length
    codebooks = 0  # codes in a frame; 0 if frames are not codes
    voices: list[str]  # presets
    languages: list[str]
    options: list[Option]  # beyond the common ones
    chunk_frames = 4
    max_batch = 16
    bytes_per_frame = 0  # weights that one frame reads

    @abstractmethod
    def prepare(self, options: Mapping[str, Any]) -> Any:
        """Whatever `begin` and `decoder` need to know of one call's checked options."""

    @abstractmethod
    def begin(self, text: str, settings: Any, random: np.random.Generator, clock: StageClock) -> Generation: ...

    @abstractmethod
    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        """Take each a short way on: through a part of its prompt, or by one frame."""

    @abstractmethod
    def decoder(self, settings: Any) -> Decoder: ...

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        """Leave this many cores to a decoder for a while."""
        return contextlib.nullcontext()

    def close(self) -> None:  # noqa: B027  (most have nothing to stop)
        """Stop any threads."""


@dataclass(frozen=True)
class Family:
    """A family's front door. It must be cheap to import, so its functions import what they need."""

    name: str
    options: tuple[Option, ...]  # its own
    recognises: Callable[[Path], bool]  # is this the main file of one of its models?
    load: Callable[[Path, LoadOptions], Synthesizer]
    describe: Callable[[Path], dict[str, Any]]
    # Plans the conversion of `entry` in a source, or returns None if that is not one of its checkpoints.
    plan_conversion: Callable[["Source", str, str | None], "Conversion | None"]
