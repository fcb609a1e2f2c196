"""One thread that steps every live segment together, and the vocoder threads that decode behind it."""

import atexit
import ctypes
import os
import threading
import weakref
from collections.abc import Iterable

import numpy as np

from qtts.engine.closed import ClosedSynthesizer, closed_error
from qtts.engine.policy import Policy
from qtts.engine.request import Request, Take
from qtts.engine.silence import SilenceGuard
from qtts.errors import ModelError
from qtts.families.base import Generation, StageClock, Synthesizer
from qtts.options import LoadOptions
from qtts.speech import Samples

_running: "weakref.WeakSet[Scheduler]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that is inside ONNX Runtime when Python exits can crash the process."""
    for scheduler in list(_running):
        scheduler.close()


def _abandon_all() -> None:
    """In a forked child, freeing an ONNX Runtime session would wait for ever for threads that are not there."""
    for scheduler in list(_running):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(scheduler.synthesizer))
        scheduler.changed = threading.Condition()  # one of those threads may have held the old one


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)


class Scheduler:
    def __init__(self, synthesizer: Synthesizer, options: LoadOptions) -> None:
        self.synthesizer = synthesizer
        frame_seconds = (synthesizer.frame_samples or synthesizer.sample_rate) / synthesizer.sample_rate
        chunk_frames = options.chunk_frames or synthesizer.chunk_frames
        sizes = synthesizer.max_batch, synthesizer.first_chunk, chunk_frames
        self.policy = Policy(*sizes, frame_seconds, options.chunk_frames == 0)
        self.changed = threading.Condition()  # guards every request, and everything below
        self._cores, self._vocoder_cores = options.threads, options.vocoder_threads
        self._takes_turns = self.policy.sequential or self._vocoder_cores == self._cores
        self._requests: list[Request] = []
        self._generating, self._decoders, self._closed = False, 0, False
        self._process = os.getpid()
        self._threads = [threading.Thread(target=self._generate, name="qtts-generator", daemon=True)]
        for _ in range(self._cores // self._vocoder_cores):
            self._threads.append(threading.Thread(target=self._decode, name="qtts-vocoder", daemon=True))
        for thread in self._threads:
            thread.start()
        _running.add(self)

    def require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise ModelError("A model cannot be used across a fork, which leaves its threads behind. Load it again.")

    def require_open(self) -> None:
        self.require_own_process()
        if self._closed:
            raise closed_error()

    def add(self, request: Request) -> None:
        self.require_open()
        with self.changed:
            self.require_open()
            self._requests.append(request)

    def stop(self, request: Request, error: BaseException | None = None) -> None:
        """End a request. It only sets flags, so the garbage collector may call it at any point of any thread."""
        if os.getpid() != self._process:
            return
        with self.changed:
            if not request.stopped:
                request.cancelled, request.error = error is None, error
                for take in list(request.takes()):
                    if take.decoder:
                        take.decoder.abort()
            request.wake()
            self.changed.notify_all()

    def close(self, *, wait: bool = True) -> None:
        if os.getpid() != self._process:
            return
        with self.changed:
            self._closed = True
            for request in list(self._requests):
                self.stop(request, ModelError("The model was closed while it spoke. Close it after its streams."))
            self.changed.notify_all()
        if wait:
            for thread in self._threads:
                thread.join()
            self.synthesizer, self._requests = ClosedSynthesizer(self.synthesizer), []

    def _active(self) -> list[Request]:
        self._requests = [request for request in self._requests if not request.stopped]
        return self._requests

    def _generate(self) -> None:
        try:
            while self._step_once():
                pass
        finally:
            self.synthesizer.close()

    def _next_batch(self) -> list[Take]:
        while not self._closed:
            yielding = self._takes_turns and (self._decoders or self.policy.chunk(self._active()))
            if not yielding and (batch := self.policy.batch(self._active())):
                self._generating = True
                return batch
            if self._generating:
                self._generating = False
                self.changed.notify_all()
            self.changed.wait()
        return []

    def _step_once(self) -> bool:
        with self.changed:
            batch = self._next_batch()
            requests = {take.request for take in batch}
            for request in requests:
                request.note_work("generating", 1)
        if not batch:
            return False
        stepped, clock = {}, StageClock()
        for take in batch:
            try:
                stepped[take] = take.generation or self._begin(take)
            except Exception as error:
                self.stop(take.request, error)
        try:
            if running := [generation for generation in stepped.values() if not generation.ended]:
                self.synthesizer.step(running, clock)
        except Exception as error:
            self._fail(requests, error)
        with self.changed:
            for request in requests:
                request.note_work("generating", -1)
                request.clock.add(clock)
            for take, generation in stepped.items():
                self._collect(take, generation)
            self.changed.notify_all()
        return True

    def _fail(self, requests: Iterable[Request], error: Exception) -> None:
        for request in requests:
            self.stop(request, error)

    def _begin(self, take: Take) -> Generation:
        arguments = take.request.rules.settings, take.random(), take.request.clock
        if isinstance(take.source, str):
            return self.synthesizer.begin(take.source, *arguments)
        return self.synthesizer.begin_script(take.source, *arguments)

    def _collect(self, take: Take, generation: Generation) -> None:
        request, rules = take.request, take.request.rules
        if generation.error:
            self.stop(request, generation.error)
        if request.stopped or take.finish:
            return
        limit = rules.max_frames or (generation.frame_budget if rules.guarded else generation.frame_limit)
        take.lead_in, take.words = generation.lead_in, generation.words
        take.frames += generation.frames[len(take.frames) : limit]
        if take.frames:
            request.note_first("first_frame")
        if generation.ended and not generation.overran and len(generation.frames) <= limit:
            take.finish = "end"
        elif generation.ended or len(take.frames) == limit:
            take.finish = "limit"
            if not rules.max_frames:
                self._retry(take)
        take.generation = None if take.finish else generation

    def _retry(self, take: Take) -> None:
        request = take.request
        if take.attempt < request.rules.retries and take in request.queue:
            request.queue[request.queue.index(take)] = Take(request, take.source, take.index, take.attempt + 1)

    def _decode(self) -> None:
        while self._decode_once():
            pass

    def _next_chunk(self) -> tuple[Take, int] | None:
        while not self._closed:
            free = self._cores - self._generating - self._decoders * self._vocoder_cores
            if free >= self._vocoder_cores and (chunk := self.policy.chunk(self._active())):
                return chunk
            self.changed.wait()
        return None

    def _decode_once(self) -> bool:
        with self.changed:
            chunk = self._next_chunk()
            if chunk is None:
                return False
            take, count = chunk
            frames, request = take.frames[take.decoded : take.decoded + count], take.request
            take.decoding = True
            self._decoders += 1
            request.note_work("decoding", 1)
        samples, clock = np.zeros(0, np.float32), StageClock()
        try:
            if frames:
                with clock("vocoder"), self.synthesizer.lend(self._vocoder_cores):
                    if take.decoder is None:
                        take.decoder = self.synthesizer.decoder(request.rules.settings)
                        if take.lead_in:
                            take.decoder.decode(np.stack(take.lead_in))
                    samples = take.decoder.decode(np.stack(frames))
            if not np.isfinite(samples).all():
                raise ModelError("The vocoder gave NaN or infinite samples. Its weights may be damaged: convert again.")
        except Exception as error:
            self.stop(request, error)
        with self.changed:
            take.decoding = False
            self._decoders -= 1
            request.note_work("decoding", -1)
            request.clock.add(clock)
            if not request.stopped:
                self._publish(take, count, samples)
            self.changed.notify_all()
        return True

    def _publish(self, take: Take, frames: int, samples: Samples) -> None:
        request, frame_samples = take.request, self.synthesizer.frame_samples
        if take.decoded and not request.lead_seconds():
            take.late = min(take.late + 1, 8)
        take.decoded += frames
        take.done = take.finish is not None and not take.pending
        request.decoded_samples += len(samples)
        request.note_first("first_audio")
        if request.rules.guarded and frame_samples:
            take.guard = take.guard or SilenceGuard(frame_samples, request.sample_rate)
            samples = take.guard.admit(samples, last=take.done)
            if take.guard.tripped:
                del take.frames[take.guard.sounding :]
                take.finish, take.generation, take.decoded, take.done = "silence", None, len(take.frames), True
                self._retry(take)
        if len(samples):
            take.audio.append(samples)
            take.waiting_samples += len(samples)
        if take.done:
            take.decoder = take.guard = None
        request.wake()
