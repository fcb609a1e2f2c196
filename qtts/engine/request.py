"""The state of one call, which its caller and the scheduler's threads share under the scheduler's lock."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.engine.costs import SpeakingPace
from qtts.engine.outline import Outline
from qtts.engine.silence import SilenceGuard
from qtts.families.base import Aligner, Decoder, Generation, StageClock
from qtts.speech import Finish, Samples, Timings
from qtts.text.plan import Pause, Script
from qtts.text.tokens import Token, written_form
from qtts.voices.cast import Cast

log = logging.getLogger("qtts")
_LOW_SECONDS = 1.5  # about what it takes to get another sentence under way


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How to run a call."""

    live: bool  # somebody is listening, so the next sound matters more than the total time
    settings: Any = None  # the family's
    seed: int = 0
    guarded: bool = False  # cut a segment that runs on or falls silent
    retries: int = 0
    max_frames: int | None = None
    speed: float = 1.0
    volume: float = 1.0
    smooth: bool = True  # hold a sentence back until it can play to its end
    batch: object = None  # the calls that share one of these take their turn as one


class Take:
    """One attempt at one segment."""

    def __init__(
        self,
        request: "Request",
        source: str | Script,
        index: int,
        attempt: int = 0,
        tokens: Sequence[Token] = (),
        voice: Any = None,
    ) -> None:
        self.request, self.source, self.index, self.attempt = request, source, index, attempt
        self.tokens = source.tokens if isinstance(source, Script) else tokens
        self.voice = request.voice if voice is None else voice  # as the family prepared it
        self.generation: Generation | None = None  # dropped, with its KV cache, once it has finished
        self.frames: list[NDArray[Any]] = []
        self.lead_in: list[NDArray[Any]] = []
        self.words: list[tuple[str, int]] | None = None
        self.aligner: Aligner | None = None
        self.finish: Finish | None = None
        self.decoder: Decoder | None = None
        self.guard: SilenceGuard | None = None
        self.decoding = False
        self.decoded = 0  # frames
        self.outline = Outline(source)
        self.playing: int | None = None  # the first frame of the sentence that has been let play
        self.steps = self.silent_steps = 0  # in all, and before its first frame
        self.prefill_seconds = 0.0
        self.audio: deque[Samples] = deque()
        self.waiting_samples = 0  # in `audio`
        self.done = False

    @property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.text

    @property
    def written(self) -> str:
        return written_form(self.tokens) if self.tokens else self.text

    @property
    def pending(self) -> int:
        return len(self.frames) - self.decoded

    @property
    def starved(self) -> bool:
        return self.generation is not None and self.generation.starved

    @property
    def cannot_wait(self) -> bool:
        """Whether its sentence is playing, or its caller wants a first chunk at once."""
        if self.request.rules.smooth:
            return self.playing == self.outline.start_of(self.decoded)
        return not self.request.decoded_samples

    @property
    def deliverable(self) -> bool:
        """Whether its audio may be handed over. It is held while the take may yet be redone."""
        rules = self.request.rules
        return self.done or (rules.live and self.attempt == rules.retries)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(
            np.random.SeedSequence(self.request.rules.seed, spawn_key=(self.index, self.attempt))
        )


class Request:
    def __init__(self, rules: Rules, sample_rate: int, clock: StageClock, started: float) -> None:
        self.rules, self.sample_rate, self.clock, self.started = rules, sample_rate, clock, started
        self.queue: deque[Take | Pause] = deque()  # in order, until handed over
        self.voice: Any = None  # as the family prepared it
        self.cast: Cast | None = None  # its other voices, which only the thread that reads the text uses
        self.has_voice = False  # for the next segment; until then, no take is queued
        self.text_ended = False
        self.cancelled = False
        self.error: BaseException | None = None
        self.warnings: list[str] = []
        self.wake: Callable[[], object] = lambda: None  # tells the caller that there may be news
        self.play_until = 0.0  # when a listener at real time runs out of what was handed over
        self.is_held = False  # its caller asked for audio, and the policy kept that back
        self.step_due = self.decode_due = 0.0  # when the speech that each stage last made for it has played
        self.pace = SpeakingPace()
        self.decoded_samples = 0
        self._firsts: dict[str, float] = {}
        self._working: Counter[str] = Counter()
        self._busy, self._since = sum(clock.seconds.values()), started

    @property
    def stopped(self) -> bool:
        return self.cancelled or self.error is not None

    @property
    def caller(self) -> object:
        return self.rules.batch or self

    def warn(self, message: str) -> None:
        """Log a warning and keep it, since a server's client does not see the log."""
        log.warning("%s", message)
        self.warnings.append(message)

    def seconds_of(self, samples: int) -> float:
        return samples / self.sample_rate / self.rules.speed

    def hand_over(self, seconds: float, now: float) -> None:
        self.play_until = max(self.play_until, now) + seconds

    def takes(self) -> Iterator[Take]:
        return (item for item in self.queue if isinstance(item, Take))

    def waiting_seconds(self) -> float:
        """The seconds of audio that are ready, in one run from where the caller has got to."""
        seconds = 0.0
        for item in self.queue:
            if isinstance(item, Pause):
                seconds += item.seconds
                continue
            if item.deliverable:
                seconds += self.seconds_of(item.waiting_samples)
            if not item.done:
                break
        return seconds

    def lead_seconds(self, now: float) -> float:
        """How long a listener can go on if nothing more is decoded."""
        return max(0.0, self.play_until - now) + self.waiting_seconds()

    def note_first(self, event: str) -> None:
        self._firsts.setdefault(event, time.perf_counter() - self.started)

    def note_work(self, stage: str, change: int) -> None:
        """A thread starts (1) or stops (-1) working on this call."""
        now, stages = time.perf_counter(), len(+self._working)
        self._busy += (now - self._since) * (stages > 0)
        self.clock.seconds["overlapped"] += (now - self._since) * (stages > 1)
        self._working[stage] += change
        self._since = now

    def timings(self) -> Timings:
        seconds = self.seconds_of(self.decoded_samples)
        busy = self._busy + self.clock.seconds["post_processing"]
        return Timings(**self.clock.seconds, **self._firsts, rtf=busy / seconds if seconds else 0.0)


@dataclass(frozen=True)
class CallListener:
    """What a live call's listener has left to hear, for the thread that reads its text."""

    request: Request
    lock: threading.Condition  # the scheduler's

    def has_left(self) -> bool:
        return self.request.stopped

    def is_running_dry(self) -> bool:
        """Whether the text so far has given all that it can, and little of that is left."""
        request = self.request
        with self.lock:
            if not all(take.done or take.starved for take in request.takes()):
                return False
            now = time.perf_counter()
            # What is held waits for the end of its sentence, and so for more text.
            return (request.play_until - now if request.is_held else request.lead_seconds(now)) < _LOW_SECONDS

    def silent_seconds(self) -> float:
        with self.lock:
            return 0.0 if self.request.queue else max(0.0, time.perf_counter() - self.request.play_until)
