"""One thread that steps every live segment together, and the vocoder threads that decode behind it."""

import atexit
import contextlib
import ctypes
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from qtts.engine.forecast import Limits
from qtts.engine.policy import Decode, Policy, Step
from qtts.engine.request import Request, Take
from qtts.engine.silence import SilenceGuard
from qtts.errors import ModelError
from qtts.families.base import Generation, StageClock, Synthesizer, closed_error
from qtts.options import LoadOptions
from qtts.speech import Samples

_Job = TypeVar("_Job", Step, Decode)
_running: "weakref.WeakSet[Scheduler]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that is inside ONNX Runtime when Python exits can crash the process."""
    for scheduler in list(_running):
        scheduler.close()


def _abandon_all() -> None:
    """In a forked child, freeing an ONNX Runtime session would wait for ever for threads that are not there."""
    for scheduler in list(_running):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(scheduler._synthesizer))
        scheduler.changed = threading.Condition()  # one of those threads may have held the old one


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)


class Scheduler:
    def __init__(self, synthesizer: Synthesizer[Any, Any], options: LoadOptions) -> None:
        self._synthesizer: Synthesizer[Any, Any] | None = synthesizer  # None once its weights have been let go
        self.description = model = synthesizer.description
        limits = Limits(
            cores=options.threads,
            vocoder_threads=options.vocoder_threads,
            max_batch=model.max_batch,
            first_chunk=min(model.first_chunk, options.chunk_frames or model.first_chunk),
            chunk_frames=options.chunk_frames or model.chunk_frames,
            frame_seconds=(model.frame_samples or 0) / model.sample_rate,
            batch_chunk_frames=None if options.chunk_frames else model.batch_chunk_frames,
            sequential=options.chunk_frames == 0,
        )
        self.policy = Policy(limits)
        self.changed = threading.Condition()  # guards every request, and everything below
        self._requests: list[Request] = []
        self._steps: deque[Step] = deque()  # assigned, and not yet taken up by a thread
        self._decodes: deque[Decode] = deque()
        self._vocoder_pool: contextlib.ExitStack | None = None  # holds its cores while any decoder runs
        self._closed = False
        self._process = os.getpid()
        self._threads = [threading.Thread(target=self._generate, name="qtts-generator", daemon=True)]
        for _ in range(limits.cores - limits.vocoder_threads + 1):
            arguments = self._decodes, self._decode
            self._threads.append(threading.Thread(target=self._work, args=arguments, name="qtts-vocoder", daemon=True))
        for thread in self._threads:
            thread.start()
        _running.add(self)

    @property
    def synthesizer(self) -> Synthesizer[Any, Any]:
        if self._synthesizer is None:
            raise closed_error()
        return self._synthesizer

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
            self.policy.admit(request)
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

    def drop_lock(self) -> None:
        """Ctrl-C can fall between taking the lock and entering its block. Call this only outside any such block."""
        with contextlib.suppress(RuntimeError):  # this thread does not hold it
            while True:
                self.changed.release()

    def close(self, *, wait: bool = True) -> None:
        if os.getpid() != self._process:
            return
        with self.changed:
            self._closed = True
            for request in list(self._requests):
                self.stop(request, ModelError("The model was closed while it spoke. Close it after its streams."))
            self.changed.notify_all()
        if wait:
            self.drop_lock()
            for thread in self._threads:
                thread.join()
            with self.changed:
                self._forget_stopped()
            self._synthesizer = None
            self._steps.clear()
            self._decodes.clear()
            self._vocoder_pool = None

    @contextlib.contextmanager
    def _failing(self, requests: Iterable[Request]) -> Iterator[None]:
        """An error ends these calls, and never the thread that all later ones need."""
        try:
            yield
        except Exception as error:
            for request in list(requests):
                self.stop(request, error)

    def _forget_stopped(self) -> None:
        """Takes refer back to their request, so their caches and audio would wait for the garbage collector."""
        running = []
        for request in self._requests:
            if request.stopped:
                request.queue.clear()
            else:
                running.append(request)
        self._requests = running

    def _assign(self) -> None:
        self._forget_stopped()
        with self._failing(self._requests):
            while self._requests and (job := self.policy.assign(self._requests, time.perf_counter())):
                if isinstance(job, Step):
                    self._steps.append(job)
                else:
                    self._decodes.append(job)
                self.changed.notify_all()

    def _work(self, jobs: deque[_Job], run: Callable[[_Job], None]) -> None:
        """Whichever thread wakes first asks the policy on behalf of all."""
        while True:
            with self.changed:
                while not self._closed:
                    self._assign()
                    if jobs:
                        break
                    self.changed.wait()
                else:
                    return
                job = jobs.popleft()
            run(job)
            del job  # a finished call's state must not live as long as this thread sleeps

    def _generate(self) -> None:
        try:
            self._work(self._steps, self._step)
        finally:
            self.synthesizer.close()

    def _step(self, step: Step) -> None:
        requests, clock = {take.request for take in step.takes}, StageClock()
        with self.changed:
            for request in requests:
                request.note_work("generating", 1)
            takes = {take: take.generation for take in step.takes if not (take.finish or take.request.stopped)}
        started, generations, prefilled = time.perf_counter(), {}, []
        for take, begun in takes.items():
            with self._failing([take.request]):
                generations[take] = begun or self._begin(take)
        with self._failing(requests):
            prefilled = [take for take, generation in generations.items() if generation.prefilling]
            if running := [generation for generation in generations.values() if not generation.ended]:
                self.synthesizer.step(running, clock)
        ended = time.perf_counter()
        with self.changed:
            for request in requests:
                request.note_work("generating", -1)
                request.clock.add(clock)
                if request.is_held:  # with this step the forecast may let it play
                    with self._failing([request]):
                        request.wake()
            for take, generation in generations.items():
                with self._failing([take.request]):
                    self._collect(take, generation)
            with self._failing(requests):
                self.policy.stepped(step, ended - started, prefilled, ended)
            self.changed.notify_all()

    def _begin(self, take: Take) -> Generation:
        request = take.request
        return self.synthesizer.begin(take.source, take.voice, request.rules.settings, take.random(), request.clock)

    def _collect(self, take: Take, generation: Generation) -> None:
        request, rules = take.request, take.request.rules
        if generation.error:
            self.stop(request, generation.error)
            take.generation = None  # it holds the error, whose traceback will hold the take
        if request.stopped or take.finish:
            return
        limit = rules.max_frames or (generation.frame_budget if rules.guarded else generation.frame_limit)
        take.lead_in, take.words, take.aligner = generation.lead_in, generation.words, generation.aligner
        take.outline.add_word_times(generation.words or ())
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
            again = Take(request, take.source, take.index, take.attempt + 1, take.tokens, take.voice)
            request.queue[request.queue.index(take)] = again

    def _decode(self, job: Decode) -> None:
        take, request = job.take, job.take.request
        with self.changed:
            frames = take.frames[take.decoded : take.decoded + job.frames]
            request.note_work("decoding", 1)
            if self._vocoder_pool is None:
                self._vocoder_pool = contextlib.ExitStack()
                self._vocoder_pool.enter_context(self.synthesizer.lend(self.policy.limits.vocoder_threads - 1))
        samples, clock = np.zeros(0, np.float32), StageClock()
        with self._failing([request]):
            if frames and not request.stopped:
                with clock("vocoder"), self.synthesizer.lend(1):
                    if take.decoder is None:
                        take.decoder = self.synthesizer.decoder(take.voice)
                        if take.lead_in:
                            take.decoder.decode(np.stack(take.lead_in))
                    samples = take.decoder.decode(np.stack(frames))
                    if take.aligner:
                        take.aligner.hear(samples)
            if not np.isfinite(samples).all():
                raise ModelError("The vocoder gave NaN or infinite samples. Its weights may be damaged: convert again.")
        with self.changed:
            request.note_work("decoding", -1)
            request.clock.add(clock)
            with self._failing([request]):
                self.policy.decoded(job, clock.seconds["vocoder"], len(samples), time.perf_counter())
                if not request.stopped:
                    self._publish(take, job.frames, samples)
            if self._vocoder_pool and not self.policy.decoders:
                self._vocoder_pool.close()
                self._vocoder_pool = None
            self.changed.notify_all()

    def _publish(self, take: Take, frames: int, samples: Samples) -> None:
        request, frame_samples = take.request, self.description.frame_samples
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
