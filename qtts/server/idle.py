"""A limit on a client's silence."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

_LOOKS = 30  # in the length of the limit


@contextlib.asynccontextmanager
async def idle_limit(seconds: float | None, is_waiting: Callable[[], bool]) -> AsyncIterator[None]:
    """`asyncio.timeout`, which starts again for as long as the client is waiting for us."""
    if seconds is None:
        yield
        return
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal deadline, timer
        if is_waiting():
            deadline = loop.time() + seconds
        if loop.time() < deadline:
            timer = loop.call_later(seconds / _LOOKS, look)
        else:
            limit.reschedule(deadline)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds / _LOOKS, look)
        try:
            yield
        finally:
            timer.cancel()
