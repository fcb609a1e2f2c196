"""The streams that callers hold."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Self

from qtts.engine.delivery import Delivery
from qtts.engine.request import Request, Take
from qtts.engine.scheduler import Scheduler
from qtts.speech import Chunk, Timings
from qtts.text.plan import Item, More, Pause, Script

_SIGNAL_CHECK_SECONDS = 0.2  # on Windows, Ctrl-C does not interrupt a wait
UNSETTLED = object()  # a request's settings, until its voice is ready


def _feed(
    scheduler: Scheduler, request: Request, items: Iterator[Item], index: int, window_filled: threading.Event
) -> None:
    """Read the text on a thread of its own, since its source may block, and no further ahead than the window."""
    script = Script()
    try:
        for item in items:
            with scheduler.changed:
                if request.stopped:
                    return
                if isinstance(item, More):
                    script.add(item)
                elif isinstance(item, Pause):
                    request.queue.append(item)
                else:
                    script = Script()
                    request.queue.append(Take(request, script if item.is_open else item.text, index))
                    index += 1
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


class _Handle:
    def __init__(
        self, owner: object, scheduler: Scheduler, request: Request, items: Iterator[Item], first_index: int = 0
    ) -> None:
        self._owner = owner  # a model lives as long as its streams
        self._scheduler, self._request, self._delivery = scheduler, request, Delivery(scheduler, request)
        scheduler.add(request)
        weakref.finalize(self, scheduler.stop, request)
        self._window_filled = threading.Event()
        arguments = scheduler, request, items, first_index, self._window_filled
        threading.Thread(target=_feed, args=arguments, name="qtts-text", daemon=True).start()

    @property
    def seed(self) -> int:
        return self._request.rules.seed

    @property
    def timings(self) -> Timings | None:
        """None until the stream has ended."""
        return self._delivery.timings

    def cancel(self) -> None:
        """Stop the work, from any thread. A segment that was playing ends with the finish `cancelled`."""
        self._scheduler.stop(self._request)


class Stream(_Handle):
    """Chunks of speech, in order. Leaving a loop over it, or dropping it, stops the work."""

    def __iter__(self) -> Iterator[Chunk]:
        try:
            yield from iter(lambda: next(self, None), None)
        finally:
            self._delivery.finish()

    def __next__(self) -> Chunk:
        news = threading.Event()
        self._request.wake = news.set
        try:
            while (chunk := self._delivery.poll()) is None and self.timings is None:
                news.wait(_SIGNAL_CHECK_SECONDS)
                news.clear()
        except BaseException:
            self._delivery.finish()
            raise
        if chunk is None:
            raise StopIteration
        return chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._delivery.finish()


class AsyncStream(_Handle):
    """`Stream` for `async for`. Waiting for a chunk blocks neither the event loop nor a thread."""

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        try:
            while chunk := await anext(self, None):
                yield chunk
        finally:
            self._delivery.finish()

    async def __anext__(self) -> Chunk:
        chunk: Chunk | None = None

        def has_news() -> bool:
            nonlocal chunk
            return (chunk := self._delivery.poll()) is not None or self.timings is not None

        await self._until(has_news)
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def _until(self, is_true: Callable[[], bool]) -> None:
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(news.set)

        self._request.wake = wake
        try:
            while not is_true():
                await news.wait()
                news.clear()
        except BaseException:
            self._delivery.finish()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._delivery.finish()


class Progress:
    """A look inside a stream for the server, which must answer before there is audio. It is not public."""

    def __init__(self, stream: AsyncStream) -> None:
        self._stream, self._request, self._scheduler = stream, stream._request, stream._scheduler

    async def accepted(self) -> None:
        """Wait until the voice is ready and the text has been read as far as it is read ahead. Raises their errors."""
        request = self._request
        await self._stream._until(lambda: request.stopped or request.text_ended or self._stream._window_filled.is_set())
        if request.error:
            raise request.error

    async def next_text(self) -> str | None:
        """Of the segment that the next chunk belongs to, once that is known. None before a pause or the end."""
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

        await self._stream._until(is_known)
        return text

    @property
    def lacks_voice(self) -> bool:
        return self._request.rules.settings is UNSETTLED

    @property
    def owes_speech(self) -> bool:
        """Whether more will come even if the text stays as it is."""
        with self._scheduler.changed:
            takes = list(self._request.takes())
            return self.lacks_voice or any(not (take.generation and take.generation.starved) for take in takes)
