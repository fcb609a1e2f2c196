"""How late a listener's audio would be if the work went on in a given way. Negative lateness is time to spare."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from qtts.engine.costs import Costs
from qtts.engine.request import Request, Take
from qtts.text.plan import Pause


@dataclass(frozen=True)
class Limits:
    """What a loaded model can do at once."""

    cores: int
    vocoder_threads: int  # that one vocoder call can use
    max_batch: int
    first_chunk: int
    chunk_frames: int
    frame_seconds: float  # 0 if a frame is a whole segment, of any length
    sequential: bool = False  # decode a segment only once it has been generated
    batch_chunk_frames: int | None = None  # for a file of several segments, if not `chunk_frames`

    @property
    def takes_turns(self) -> bool:
        """Whether generation stops while the vocoder runs."""
        return self.sequential or self.vocoder_threads == self.cores

    @property
    def most_decoders(self) -> int:
        """How many vocoder calls run beside generation. Each brings a thread, and all share the vocoder's others."""
        return max(1, self.cores - self.vocoder_threads)

    def crowding(self, decoders: int) -> float:
        """How much longer a vocoder call takes among this many than alone."""
        return self.vocoder_threads * decoders / (decoders + self.vocoder_threads - 1)

    def lent(self, decoders: int) -> float:
        """The part of a step's helpers whose cores this many vocoder calls take."""
        if self.takes_turns or not decoders:
            return 0.0
        return min(1.0, (decoders + self.vocoder_threads - 1) / (self.cores - 1))


def step_slowdown(costs: Costs, limits: Limits, width: int) -> float:
    """How much longer steps take while the vocoder keeps up with their frames, and so takes some of their cores."""
    if limits.takes_turns or not costs.step.first:
        return 1.0
    decoding = width * costs.vocoder(limits.chunk_frames) / limits.chunk_frames
    share_of_time = decoding / (costs.step(width) * costs.step.slowdown)
    return float(costs.step.slowdown ** min(1.0, share_of_time * limits.lent(1)))


@dataclass(frozen=True)
class _Work:
    """What is left of a take."""

    steps: float
    undecoded: float  # frames
    deadline: float  # seconds from now until the listener reaches its last chunk
    is_new: bool


class Forecast:
    """The lateness of one live call at one moment. `head` is its first take that is not wholly decoded.

    `callers` counts all who share the steps and the vocoder, this listener included.
    """

    def __init__(self, head: Take, costs: Costs, limits: Limits, callers: int, now: float) -> None:
        self.head, self.request = head, head.request
        self._costs, self._limits, self._callers = costs, limits, callers
        self.lead = self.request.lead_seconds(now)
        self._frame_seconds = limits.frame_seconds / self.request.rules.speed  # as it is played
        self._chunk_seconds = costs.vocoder(limits.chunk_frames)
        # Callers beyond the width of a batch have to sit some steps out.
        self._steps_per_frame = max(1.0, callers / limits.max_batch)
        slowest = self.request.pace.slowest / limits.frame_seconds
        self._sentence = self._work(head, head.outline.end_of(head.decoded, slowest), self.lead, is_head=True)

    def _work(self, take: Take, expected_frames: float, start: float, *, is_head: bool = False) -> _Work:
        """`start` is when the listener reaches its first frame that is not decoded yet."""
        made = len(take.frames)
        if take.finish:
            frames = min(made, expected_frames) if is_head and take.words else made
        elif is_head and take.outline.start_of(made) > take.decoded:
            frames = expected_frames  # the next sentence has begun, so this is no guess
        else:
            so_far = made - (take.outline.start_of(made) if is_head else 0)
            frames = max(expected_frames, made + 2 + so_far / 8)  # one that runs over is not about to end
            frames = min(frames, take.request.rules.max_frames or frames)
        steps = max(0.0, frames - made)
        if not made and not take.finish:
            steps += max(0, self._costs.silent_steps - take.steps)
        undecoded = max(0.0, frames - take.decoded)
        deadline = start + max(0.0, undecoded - self._limits.first_chunk) * self._frame_seconds
        return _Work(steps, undecoded, deadline, is_new=not take.steps)

    def _decoding(self, frames: float, takes: int) -> float:
        """Seconds for this many frames of one take, while the vocoder serves `takes` takes in all."""
        decoders = min(takes, self._limits.most_decoders)
        turns = max(1.0, self._callers / decoders)
        return frames * turns * self._limits.crowding(decoders) * self._chunk_seconds / self._limits.chunk_frames

    def _stretch(self, width: int) -> float:
        """The factor from the cost of steps to the time that they take for this listener."""
        return self._steps_per_frame * step_slowdown(self._costs, self._limits, width)

    def next_chunk(self, width: int, frames: int) -> float:
        """Seconds until the head's next chunk is ready, if that is to be this many frames."""
        steps = 0 if self.head.finish else max(0, frames - self.head.pending)
        behind_another = self._chunk_seconds if self._callers > 1 else 0.0
        return steps * self._stretch(width) * self._costs.step(width) + behind_another + self._costs.vocoder(frames)

    def sentence_end(self, width: int, new_segments: int = 0) -> float:
        """The lateness of the end of the head's sentence, if things go badly."""
        costs, work = self._costs, self._sentence
        generated = new_segments * costs.prefill + work.steps * self._stretch(width) * costs.step(width)
        decoding = self._decoding(work.undecoded, max(width, self._callers))
        if self._limits.takes_turns:
            ready = (generated if work.steps else 0.0) + decoding
        else:
            behind_another = self._chunk_seconds if width > 1 else 0.0
            ready = max(generated + costs.vocoder(self._limits.first_chunk) + behind_another, decoding)
        return costs.margin * ready - work.deadline

    def sentence(self, width: int, new_segments: int = 0) -> float:
        """The lateness of any part of the head's sentence. The latest part is the next chunk or the last."""
        limits = self._limits
        frames = min(max(self.head.pending, limits.first_chunk), limits.chunk_frames)
        soon = self.next_chunk(width, frames) + (0.0 if self.head.finish else new_segments * self._costs.prefill)
        # One chunk's time varies more than the sum of many, so it gets the margin twice.
        return max(self._costs.margin**2 * soon - self.lead, self.sentence_end(width, new_segments))

    @cached_property
    def _queue(self) -> list[_Work]:
        request, start, queue = self.request, self.lead, []
        frames_per_second = request.pace.mean / self._limits.frame_seconds
        for item in itertools.dropwhile(lambda item: item is not self.head, request.queue):
            if isinstance(item, Pause):
                start += item.seconds
                continue
            if item is not self.head:
                start += request.seconds_of(item.waiting_samples)
            if not item.done:
                queue.append(self._work(item, item.outline.seconds * frames_per_second, start))
                start += queue[-1].undecoded * self._frame_seconds
        return queue

    def text(self, width: int, rows: int) -> float:
        """The most that any segment of the known text is likely to be late, if `rows` of each step are this call's."""
        costs, queue, rows = self._costs, self._queue, max(1, rows)
        busy_until, last_steps = [0.0] * rows, []  # in steps. A row takes the next segment as it finishes one
        for work in queue:
            last_steps.append(busy_until[0] + work.steps if work.steps else 0.0)
            heapq.heapreplace(busy_until, busy_until[0] + work.steps)
        prefills = list(itertools.accumulate(costs.prefill * work.is_new for work in queue))
        without_own_rows, stretch = costs.step(width - rows), self._stretch(width)

        def seconds_for(steps: float, segments: int) -> float:
            stepping = steps * without_own_rows + costs.step.each * sum(min(steps, row) for row in busy_until)
            return stepping * stretch + prefills[min(segments, len(queue)) - 1]

        takes = max(width, self._callers)
        frame_decoding = self._decoding(1, takes)
        # When each of this call's decoders is free. Like a row, it then takes the next segment.
        decoders = [0.0] * max(1, min(takes, self._limits.most_decoders) // self._callers)
        if self._callers == 1:
            decoders.append(seconds_for(max(busy_until), len(queue)))  # the generator's core
        latest, generated, decoding = -self.lead, 0.0, 0.0
        for index, (work, steps) in enumerate(zip(queue, last_steps, strict=True)):
            if steps:
                generated = max(generated, seconds_for(steps, index + rows))
            own_decoding = work.undecoded * frame_decoding
            decoding += own_decoding
            if self._limits.takes_turns:
                ready = generated + decoding
            else:
                ready = max(generated + self._chunk_seconds * bool(steps), decoders[0] + own_decoding)
                heapq.heapreplace(decoders, ready)
            # Its hold will allow for things going badly during the time that it plays.
            caution = (costs.margin - 1) * work.undecoded * self._frame_seconds if index else 0.0
            latest = max(latest, ready + caution - work.deadline)
        return latest

    def spare(self, width: int) -> float:
        """Seconds for which all work could stop without the listener waiting for it."""
        return -max(self.sentence(width), self.text(width, width))


def first_undecoded(request: Request) -> Take | None:
    return next((take for take in request.takes() if not take.done), None)


class Outlook:
    """All calls at one moment, with each forecast made at most once. `width` is that of the last step."""

    def __init__(self, requests: Sequence[Request], costs: Costs, limits: Limits, width: int, now: float) -> None:
        self.requests = requests
        self._costs, self._limits, self._width, self._now = costs, limits, width, now
        heads = {request: first_undecoded(request) for request in requests}
        # One that waits for its text gains nothing if the others wait too.
        self._heads = {request: head for request, head in heads.items() if head and not head.starved}
        self.listeners = [request for request in self._heads if request.rules.live]
        self.callers = max(1, len({request.caller for request in self._heads}))
        self._forecasts: dict[Request, Forecast] = {}

    def has_forecast(self, request: Request) -> bool:
        return request.rules.live and request in self._heads and self._limits.frame_seconds > 0

    def forecast(self, request: Request) -> Forecast:
        if request not in self._forecasts:
            head = self._heads[request]
            self._forecasts[request] = Forecast(head, self._costs, self._limits, self.callers, self._now)
        return self._forecasts[request]

    def turn(self, request: Request, due: float) -> tuple[bool, float, float]:
        """The lowest goes first: a playing sentence in danger, then whoever is overdue, then a listener in need."""
        if not request.rules.live:
            return True, due - self._now, due
        if not self.has_forecast(request):
            return True, min(due - self._now, request.lead_seconds(self._now)), due
        forecast = self.forecast(request)
        spare = -forecast.sentence(self._width)
        if forecast.head.cannot_wait and spare < 0:
            return False, forecast.lead, due
        return True, min(due - self._now, max(0.0, spare)), due
