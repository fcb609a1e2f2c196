"""The streams that callers hold."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import queue
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

import numpy as np

from qtts.audio import playback
from qtts.audio.encoding import Resampler
from qtts.engine.delivery import Delivery
from qtts.engine.request import Request, Take
from qtts.engine.scheduler import Scheduler
from qtts.families.base import StageClock
from qtts.speech import Chunk, Heard, Playhead, Timings, Word
from qtts.text.plan import Item, More, Pause, Script, Spoken

_SIGNAL_CHECK_SECONDS = 0.2  # on Windows, Ctrl-C does not interrupt a wait


def _voice_of(item: Item, scheduler: Scheduler, request: Request) -> Any:
    """Prepare an item's voice, off the lock since that may be slow. None stands for the call's own."""
    if not isinstance(item, Spoken) or item.voice is None or request.cast is None:
        return None
    clock, is_new = StageClock(), not request.cast.holds(item.voice)
    with scheduler.changed:
        request.has_voice = not is_new
        request.note_work("preparing", 1)
    voice = request.cast.prepared(item.voice, clock, lambda: not request.stopped)
    with scheduler.changed:
        request.note_work("preparing", -1)
        request.clock.add(clock)
    return voice


def _feed(
    scheduler: Scheduler,
    request: Request,
    items: Iterator[Item],
    indices: Iterator[int],
    window_filled: threading.Event,
) -> None:
    """Read the text on a thread of its own, since its source may block, and no further ahead than the window."""
    from qtts.text.writing_systems import ScriptWatch

    script, watch = Script(), ScriptWatch(scheduler.description.languages, request.warn)
    try:
        for item in items:
            watch.follow(item)
            voice = _voice_of(item, scheduler, request)
            with scheduler.changed:
                if request.stopped:
                    return
                if isinstance(item, More):
                    script.add(item)
                elif isinstance(item, Pause):
                    request.queue.append(item)
                else:
                    script = Script()
                    source = script if item.is_open else item.text
                    request.queue.append(Take(request, source, next(indices), tokens=item.tokens, voice=voice))
                    request.has_voice = True
                if not scheduler.policy.has_room(request):
                    window_filled.set()
                request.wake()
                scheduler.changed.notify_all()
                scheduler.changed.wait_for(lambda: request.stopped or scheduler.policy.has_room(request))
                if request.stopped:
                    return
        with scheduler.changed:
            request.text_ended = True
            request.wake()
    except BaseException as error:  # whatever the caller's own iterator raised
        scheduler.stop(request, error)


def _stop_dropped(scheduler: Scheduler, reference: "weakref.ref[Request]") -> None:
    """A finaliser that held the request would never run, since its error's traceback may hold the stream."""
    if request := reference():
        scheduler.stop(request)


@dataclasses.dataclass
class Call:
    """All that a stream is made from."""

    owner: object  # the model's runtime, which lives as long as its streams
    scheduler: Scheduler
    request: Request
    items: Iterator[Item]
    # The segments' places in the whole text, which choose their random streams.
    indices: Iterator[int] = dataclasses.field(default_factory=itertools.count)


class _BaseStream:
    """What `Stream` and `AsyncStream` share."""

    def __init__(self, call: Call, sample_rate: int | None = None) -> None:
        scheduler, request = call.scheduler, call.request
        self._rate = sample_rate or request.sample_rate
        self._resample, self._position = Resampler(request.sample_rate, self._rate), 0
        self._playhead = Playhead()
        self._owner = call.owner
        self._scheduler, self._request = scheduler, request
        self._delivery = Delivery(scheduler, request)
        self._cancelled = threading.Event()
        scheduler.add(request)
        weakref.finalize(self, _stop_dropped, scheduler, weakref.ref(request))
        self._window_filled = threading.Event()
        arguments = scheduler, request, call.items, call.indices, self._window_filled
        threading.Thread(target=_feed, args=arguments, name="qtts-text", daemon=True).start()

    @property
    def seed(self) -> int:
        """Give it as `seed` to get this speech again."""
        return self._request.rules.seed

    @property
    def sample_rate(self) -> int:
        """Samples a second of its chunks."""
        return self._rate

    @property
    def timings(self) -> Timings | None:
        """Where the time went. None until the stream has ended."""
        return self._delivery.timings

    @property
    def heard(self) -> Heard:
        """How much `play` has played so far. After `cancel`, it is where the sound stopped."""
        from qtts.text.split.sentences import join

        words = list(self._playhead.words)
        text = functools.reduce(join, (word.written for word in words if word.written), "")
        return Heard(self._playhead.seconds, words, text)

    def cancel(self) -> None:
        """Stop the work, from any thread. A segment that was playing ends with the finish `cancelled`."""
        self._cancelled.set()
        self._scheduler.stop(self._request)

    def _poll(self) -> Chunk | None:
        """The next chunk, at the caller's rate, if one is ready."""
        chunk = self._delivery.poll()
        if chunk is None or chunk.sample_rate == self._rate:
            return chunk
        samples, start = self._resample(chunk.samples, last=self._is_dry), self._position / self._rate
        self._position += len(samples)
        return dataclasses.replace(chunk, samples=samples, sample_rate=self._rate, start=start)

    @property
    def _is_dry(self) -> bool:
        """All the text so far has been spoken, so a resampler must not keep the end of it while more is awaited."""
        with self._scheduler.changed:
            return not self._request.queue

    def _wait_for_chunk(self, meanwhile: Callable[[], None] | None = None) -> Chunk | None:
        """Wait for the next chunk, which is None at the end."""
        news = queue.SimpleQueue[None]()  # Ctrl-C could leave an Event locked
        self._request.wake = functools.partial(news.put, None)
        self._scheduler.drop_lock()
        try:
            while (chunk := self._poll()) is None and self.timings is None:
                with contextlib.suppress(queue.Empty):
                    news.get(timeout=playback.BLOCK_SECONDS if meanwhile else _SIGNAL_CHECK_SECONDS)
                if meanwhile:
                    meanwhile()
        except BaseException:
            self._scheduler.drop_lock()
            self._delivery.finish()
            raise
        return chunk

    def _play(
        self,
        device: playback.Device,
        on_word: Callable[[Word], object] | None,
        on_chunk: Callable[[Chunk], None] = lambda chunk: None,
    ) -> Heard:
        playhead, began = self._playhead, None
        playhead.on_word = on_word

        def reach(seconds: float) -> None:
            playhead.reach(seconds + (began or 0.0))  # the caller may have taken the first chunks

        try:
            with playback.speaker(self._rate, device, self._cancelled.is_set, reach) as write:
                while chunk := self._wait_for_chunk(lambda: write(np.zeros(0, np.float32))):
                    began = chunk.start if began is None else began
                    playhead.coming.extend(chunk.words)
                    write(chunk.samples, last=chunk.segment is not None or chunk.segment_index is None)
                    on_chunk(chunk)
            return self.heard
        finally:
            self._delivery.finish()


class Stream(_BaseStream):
    """Chunks of speech, in order. Leaving a loop over it, or dropping it, stops the work.

    >>> with tts.stream("Hello there.") as stream:
    ...     for chunk in stream:
    ...         samples = chunk.samples
    """

    def play(self, *, device: playback.Device = None, on_word: Callable[[Word], object] | None = None) -> Heard:
        """Play the speech as it is made, until it ends or `cancel` is called, and say how much was heard.

        `device` and `on_word` are as in `Speech.play`. Needs the `play` extra.

        >>> heard = tts.stream("Hello there.").play(on_word=lambda word: print(word.written))
        """
        return self._play(device, on_word)

    def __iter__(self) -> Iterator[Chunk]:
        try:
            while chunk := self._wait_for_chunk():
                yield chunk
        finally:
            self._delivery.finish()

    def __next__(self) -> Chunk:
        chunk = self._wait_for_chunk()
        if chunk is None:
            raise StopIteration
        return chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._delivery.finish()


class AsyncStream(_BaseStream):
    """`Stream` for `async for`. Waiting for a chunk blocks neither the event loop nor a thread.

    >>> async def sizes():
    ...     return [len(chunk.samples) async for chunk in tts.astream("Hello there.")]
    """

    async def play(self, *, device: playback.Device = None, on_word: Callable[[Word], object] | None = None) -> Heard:
        """`Stream.play`, on a thread of its own. Cancelling the task stops the sound.

        `on_word` is called on the event loop, and may be asynchronous.

        >>> async def greet():
        ...     await tts.astream("Hello there.").play()
        """
        import asyncio

        loop = asyncio.get_running_loop()
        words: asyncio.Queue[Word | None] = asyncio.Queue()
        playing = loop.run_in_executor(
            None, self._play, device, lambda word: loop.call_soon_threadsafe(words.put_nowait, word)
        )
        playing.add_done_callback(lambda _: words.put_nowait(None))
        try:
            while word := await words.get():
                if on_word and inspect.isawaitable(result := on_word(word)):
                    await result
            return await playing
        except BaseException:
            playing.cancel()
            self.cancel()
            raise

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        try:
            while chunk := await anext(self, None):
                yield chunk
        finally:
            self._delivery.finish()

    async def __anext__(self) -> Chunk:
        chunk: Chunk | None = None

        def has_chunk_or_ended() -> bool:
            nonlocal chunk
            chunk = self._poll()
            return chunk is not None or self.timings is not None

        await self._until(has_chunk_or_ended)
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def _until(self, is_true: Callable[[], bool]) -> None:
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(changed.set)

        self._request.wake = wake
        try:
            while not is_true():
                await changed.wait()
                changed.clear()
        except BaseException:
            self._delivery.finish()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._delivery.finish()


class CommandStream(Stream):
    """A stream for the command, which looks at the chunks that it plays."""

    def play_chunks(self, device: playback.Device, on_chunk: Callable[[Chunk], None]) -> None:
        """Play, and call `on_chunk` with each chunk once the device has it."""
        self._play(device, None, on_chunk)


class ServerStream(AsyncStream):
    """A stream for the server, which must answer before there is audio."""

    async def accepted(self) -> None:
        """Wait until the voice is ready and the text has been read as far as it is read ahead. Raises their errors."""
        request = self._request
        await self._until(lambda: request.stopped or request.text_ended or self._window_filled.is_set())
        self._delivery.raise_if_failed()

    async def next_text(self) -> str | None:
        """Wait for the text of the segment that the next chunk belongs to. It is None before a pause or the end."""
        request, text = self._request, None

        def is_known() -> bool:
            nonlocal text
            with self._scheduler.changed:
                head = request.queue[0] if request.queue else None
                if request.stopped or not isinstance(head, Take):
                    return request.stopped or request.text_ended or head is not None
                if isinstance(head.source, str) or head.source.closed or head.frames:
                    text = head.text
                return text is not None

        await self._until(is_known)
        return text

    def written(self, chunk: Chunk) -> str:
        """The text of the latest chunk's segment as it was written, as far as that is known."""
        with self._scheduler.changed:
            return chunk.segment.written if chunk.segment else next(self._request.takes()).written

    @property
    def warnings(self) -> list[str]:
        """The warnings about this speech that have been logged so far."""
        return list(self._request.warnings)

    @property
    def lacks_voice(self) -> bool:
        return self.timings is None and not self._request.has_voice

    @property
    def owes_speech(self) -> bool:
        """Whether more will come even if the text stays as it is. The queue of a stream that has ended is empty."""
        with self._scheduler.changed:
            return self.lacks_voice or not all(take.starved for take in self._request.takes())
