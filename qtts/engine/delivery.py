"""Handing a request's audio to its caller: in order, at its speed and volume, with times. On the caller's thread."""

import time

import numpy as np

from qtts.audio.filters import Tempo
from qtts.audio.loudness import Volume
from qtts.engine.request import Request, Take
from qtts.engine.scheduler import Scheduler
from qtts.engine.words import ModelWords, WordEstimator
from qtts.speech import Chunk, Finish, Samples, Segment, Timings
from qtts.text.plan import Pause

_NOTHING = np.zeros(0, np.float32)


class _OpenSegment:
    def __init__(self, take: Take, start: float, frame_seconds: float) -> None:
        rules = take.request.rules
        self.take, self.start, self.samples_in = take, start, 0
        self.words: ModelWords | WordEstimator
        if take.words is not None:
            self.words = ModelWords(take.words, start, frame_seconds / rules.speed, take.tokens)
        elif take.aligner and take.aligner.words is not None:
            self.words = ModelWords(
                take.aligner.words, start, take.request.seconds_of(1), take.tokens, take.aligner.said
            )
        else:
            self.words = WordEstimator(take.text, start, rules.speed, take.tokens)
        self.tempo = Tempo(rules.speed, take.request.sample_rate) if rules.speed != 1 else None
        self.volume = Volume(rules.volume, take.request.sample_rate) if rules.volume != 1 else None


class Delivery:
    def __init__(self, scheduler: Scheduler, request: Request) -> None:
        self._scheduler, self._request = scheduler, request
        self._position = 0  # samples handed over
        self._pause_left = 0
        self._open: _OpenSegment | None = None
        self.timings: Timings | None = None  # set at the end

    def poll(self) -> Chunk | None:
        """The next chunk, if one is ready. After the last, `timings` is set."""
        self._scheduler.require_own_process()
        while self.timings is None:
            chunk = self._next()
            if chunk is None or len(chunk.samples) or chunk.segment or chunk.words:
                return chunk
        return None

    def finish(self) -> None:
        """Stop the work, and let go of whatever was not handed over."""
        request = self._request
        self._scheduler.stop(request)
        with self._scheduler.changed:
            self.timings = self.timings or request.timings()
            request.queue.clear()
            request.cancelled, request.error = True, None
        self._open = None

    def raise_if_failed(self) -> None:
        """Hand the call's error to the caller, once. Its traceback holds the stream, so nothing here may keep it."""
        if self._request.error:
            try:
                raise self._request.error
            finally:
                self.finish()

    def _next(self) -> Chunk | None:
        request = self._request
        with self._scheduler.changed:
            head = request.queue[0] if request.queue else None
            if request.stopped or (head is None and request.text_ended):
                return self._end()
            if isinstance(head, Pause):
                return self._pause(head)
            if head is None or not head.deliverable or not (head.audio or head.done):
                return None
            current = self._open or _OpenSegment(head, self._now(), self._scheduler.policy.limits.frame_seconds)
            samples = self._take_audio(current)
            if samples is None:
                return None
            self._open = current
            current.samples_in += len(samples)
            length = self._length(current)
            finish = head.finish if head.done and not head.audio else None
            if finish:
                request.queue.popleft()
            self._note_handed_over(len(samples) / request.rules.speed)
        if current.tempo:
            with request.clock("post_processing"):
                samples = current.tempo.stretch(samples, last=finish is not None)
        if current.volume:
            with request.clock("post_processing"):
                samples = current.volume(samples, last=finish is not None)
        return self._speech(current, samples, length, finish)

    def _take_audio(self, current: _OpenSegment) -> Samples | None:
        """The take's next chunk, or the part of it before a sentence that is held. None if all of it is held."""
        take = current.take
        if not take.audio:
            return _NOTHING
        samples, frames = take.audio[0], self._scheduler.policy.release(take, time.perf_counter())
        count = int(min(len(samples), frames * (self._scheduler.description.frame_samples or 1) - current.samples_in))
        if count <= 0:
            self._scheduler.changed.notify_all()  # a held call is exempt from the bound on look-ahead
            return None
        take.audio.popleft()
        if count < len(samples):
            take.audio.appendleft(samples[count:])
        take.waiting_samples -= count
        return samples[:count]

    def _now(self) -> float:
        return self._position / self._request.sample_rate

    def _note_handed_over(self, samples: float) -> None:
        self._request.hand_over(samples / self._request.sample_rate, time.perf_counter())
        self._scheduler.changed.notify_all()

    def _length(self, current: _OpenSegment) -> float | None:
        """The segment's seconds, once they are known."""
        take, size = current.take, self._scheduler.description.frame_samples
        if take.finish is None or not (size or take.done):
            return None
        samples = len(take.frames) * size if size else current.samples_in + take.waiting_samples
        return round(samples / self._request.rules.speed) / self._request.sample_rate

    def _pause(self, pause: Pause) -> Chunk:
        """Give a pause a second at a time, so that a long one needs no memory and can be cancelled."""
        rate, start = self._request.sample_rate, self._now()
        self._pause_left = self._pause_left or round(pause.seconds * rate)
        count = min(self._pause_left, rate)
        self._pause_left -= count
        if not self._pause_left:
            self._request.queue.popleft()
        self._position += count
        self._note_handed_over(count)
        return Chunk(np.zeros(count, np.float32), rate, start, None, [], None)

    def _speech(self, current: _OpenSegment, samples: Samples, length: float | None, finish: Finish | None) -> Chunk:
        take, start, segment = current.take, self._now(), None
        self._position += len(samples)
        end = None if length is None else current.start + length
        if finish and finish != "silence":
            end = self._now()
        words = current.words.until(self._now(), end, last=finish is not None) if finish != "cancelled" else []
        if finish and end is not None:
            codes, model = None, self._scheduler.description
            if model.codebooks and model.frame_samples:
                frames = take.frames[: current.samples_in // model.frame_samples]
                codes = np.array(frames, np.int32) if frames else np.zeros((0, model.codebooks), np.int32)
            heard = current.words.within(end)
            segment = Segment(take.text, current.start, end, heard, finish, codes, take.written, take.attempt)
            self._open = None
        return Chunk(samples, self._request.sample_rate, start, take.index, words, segment, take.text)

    def _end(self) -> Chunk | None:
        self.raise_if_failed()
        current = self._open
        self.finish()
        return self._speech(current, _NOTHING, None, "cancelled") if current else None
