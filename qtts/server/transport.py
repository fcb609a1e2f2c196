"""What the protocols share on the wire: racing tasks, limits on silence, WebSockets, and speech as an HTTP answer."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from qtts.audio.encoding import Encoder, WholeEncoder
from qtts.server.messages import RequestError
from qtts.server.utterance import Utterance

_CHECKS = 30  # how often, within its length, an idle limit asks whether the client is waiting
Body = AsyncGenerator[bytes, None]
_KEEP_ALIVE_SECONDS = 2  # httpx, under most Python clients, gives up after 5 s unless told otherwise


async def race(*works: Coroutine[Any, Any, Any]) -> None:
    """Run these until one ends, then cancel the rest and wait for them."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


@contextlib.asynccontextmanager
async def idle_limit(seconds: float | None, is_waiting: Callable[[], bool]) -> AsyncIterator[None]:
    """`asyncio.timeout`, which starts again for as long as the client is waiting for us."""
    if seconds is None:
        yield
        return
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal deadline, timer
        if is_waiting():
            deadline = loop.time() + seconds
        if loop.time() < deadline:
            timer = loop.call_later(seconds / _CHECKS, check)
        else:
            limit.reschedule(deadline)

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds / _CHECKS, check)
        try:
            yield
        finally:
            timer.cancel()


async def next_frame(
    socket: WebSocket, seconds: float | None = None, is_waiting: Callable[[], bool] = lambda: False
) -> str | bytes:
    try:
        async with idle_limit(seconds, is_waiting):
            message = await socket.receive()
    except TimeoutError:
        raise RequestError(f"Nothing arrived for {seconds:.0f} s. Connect again.", 408) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message["text"] if message.get("text") is not None else message["bytes"]


@contextlib.asynccontextmanager
async def conversation(socket: WebSocket, headers: dict[str, str] | None = None) -> AsyncIterator[None]:
    """Accept, and close in the end. A client that has gone is no error."""
    with contextlib.suppress(WebSocketDisconnect):
        await socket.accept(
            headers=[(name.lower().encode(), value.encode()) for name, value in (headers or {}).items()]
        )
        yield
        if socket.application_state == WebSocketState.CONNECTED:
            await socket.close()


async def encoded(utterance: Utterance, kind: str, rate: int | None) -> Body:
    with contextlib.closing(Encoder(kind, utterance.request.model.sample_rate, rate)) as encoder:
        async for chunk in utterance:
            if data := encoder.encode(chunk.samples):
                yield data
        if data := encoder.finish():
            yield data


async def kept_alive(events: Body) -> Body:
    """Server-sent events, with a comment in each long wait for one."""
    async with contextlib.aclosing(events):
        while True:
            following = asyncio.ensure_future(anext(events, None))
            try:
                while not (await asyncio.wait([following], timeout=_KEEP_ALIVE_SECONDS))[0]:
                    yield b": keep-alive\n\n"
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)
            if (event := following.result()) is None:
                return
            yield event


async def whole_file(utterance: Utterance, kind: str, rate: int | None = None) -> bytes:
    async with utterance:
        with contextlib.closing(WholeEncoder(kind, utterance.request.model.sample_rate, rate)) as encoder:
            async for chunk in utterance:
                encoder.add(chunk.samples)
            return encoder.finish()


class SpeechResponse(Response):
    """Sends its status once the voice and the text have passed. The first audio may be held for long after."""

    def __init__(
        self, utterance: Utterance, body: Callable[[], Body], media_type: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self._utterance, self._body, self.media_type = utterance, body, media_type
        self.init_headers({"Cache-Control": "no-store", **utterance.request.headers(), **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._utterance, contextlib.aclosing(self._body()) as body:
            await self._utterance.accepted()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for data in body:
                await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
