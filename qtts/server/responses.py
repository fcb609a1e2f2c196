"""Speech as an HTTP answer."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing

import numpy as np
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from qtts.audio.encoding import Encoder, encode_whole
from qtts.server.service import Utterance

Body = AsyncGenerator[bytes, None]
_KEEP_ALIVE_SECONDS = 2  # httpx, under most Python clients, gives up after 5 s unless told otherwise


async def encoded(utterance: Utterance, encoder: Encoder) -> Body:
    async for chunk in utterance:
        if data := encoder.encode(chunk.samples):
            yield data
    if data := encoder.finish():
        yield data


async def kept_alive(events: Body) -> Body:
    """Server-sent events, with a comment in each long wait for one."""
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
        samples = np.concatenate([np.zeros(0, np.float32), *[chunk.samples async for chunk in utterance]])
    return await asyncio.to_thread(encode_whole, kind, samples, utterance.order.model.sample_rate, rate)


class SpeechResponse(Response):
    """Sends its status once the voice and the text have passed. The first audio may be held for long after."""

    def __init__(
        self, utterance: Utterance, body: Callable[[], Body], media_type: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self._utterance, self._body, self.media_type = utterance, body, media_type
        self.init_headers({"Cache-Control": "no-store", **utterance.order.headers(), **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._utterance, aclosing(self._body()) as body:
            await self._utterance.accepted()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for data in body:
                await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
