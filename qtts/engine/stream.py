"""The streams that callers hold."""

import asyncio
import contextlib
import threading
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Self

from qtts.engine.delivery import Delivery
from qtts.engine.request import Request, Take
from qtts.engine.scheduler import Scheduler
from qtts.speech import Chunk, Timings
from qtts.text.plan import Item, More, Pause, Script

_SIGNAL_CHECK_SECONDS = 0.2  # on Windows, Ctrl-C does not interrupt a wait


def _feed(scheduler: Scheduler, request: Request, items: Iterator[Item], index: int) -> None:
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
        arguments = scheduler, request, items, first_index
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
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(news.set)

        self._request.wake = wake
        try:
            while (chunk := self._delivery.poll()) is None and self.timings is None:
                await news.wait()
                news.clear()
        except BaseException:
            self._delivery.finish()
            raise
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._delivery.finish()
