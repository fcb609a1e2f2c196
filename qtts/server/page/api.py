"""What the page needs and the public routes do not give. These routes may change in any release."""

import asyncio
import base64
import contextlib
import json
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import qtts
from qtts.audio.encoding import Encoder
from qtts.server import settings
from qtts.server.messages import Message, Refusal
from qtts.server.order import Order
from qtts.server.page.lines import Lines
from qtts.server.protocols.speech_fields import speech_order
from qtts.server.service import Service
from qtts.server.transport import Body, SpeechResponse, kept_alive
from qtts.server.utterance import Utterance
from qtts.voices import store

_RATE = 24000  # as in result.js


async def _limits(request: Request) -> Response:
    return JSONResponse(
        {
            "characters": request.app.state.service.settings.max_text,
            "instructions": settings.LONGEST_INSTRUCTION,
            "recording_bytes": settings.LARGEST_RECORDING,
            "recording_seconds": settings.LONGEST_REFERENCE_SECONDS,
            "kept_days": store.KEPT_DAYS,
        }
    )


def _event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _audio(pcm: bytes, mp3: bytes) -> bytes:
    return _event("audio", pcm=base64.b64encode(pcm).decode(), mp3=base64.b64encode(mp3).decode())


async def _events(utterance: Utterance, text: str, skip_code: bool) -> Body:
    """The audio goes out twice: PCM to play, and MP3 to download, which then needs no server."""
    pcm, mp3 = (Encoder(kind, utterance.order.model.sample_rate, _RATE) for kind in ("pcm", "mp3"))
    announced, warned = None, 0
    with contextlib.closing(mp3):
        try:
            lines = await asyncio.to_thread(Lines, text, skip_code)
            async for chunk in utterance:
                index = chunk.segment_index
                if index is not None and (index, chunk.text) != announced:
                    announced, shown = (index, chunk.text), lines.restore(utterance.written(chunk), has_ended=False)
                    yield _event("sentence", index=index, text=shown, start=chunk.start)
                if words := [(word.written, word.start, word.end) for word in chunk.words if not word.estimated]:
                    yield _event("words", words=words)
                yield _audio(pcm.encode(chunk.samples), mp3.encode(chunk.samples))
                if ended := chunk.segment:
                    shown = lines.restore(ended.written, has_ended=True)
                    yield _event("sentence", index=index, text=shown, end=ended.end, finish=ended.finish)
                for message in utterance.warnings[warned:]:
                    warned += 1
                    yield _event("warning", message=message)
        except qtts.Error as error:
            utterance.failure = error
            last = _event("error", **Refusal.of(error).body())
        else:
            last = _event("done")
        yield _audio(pcm.finish(), mp3.finish())
        yield last


async def _set_listed_voice(order: Order, name: str, is_saved: bool) -> None:
    """The page lists presets and saved voices apart, so neither stands in for the other, and nor does an alias."""
    voice = await asyncio.to_thread(store.find, name) if is_saved else name
    if not voice or not (is_saved or name in order.model.voices):
        raise Refusal(f"There is no voice {name[:200]!r} for the model {order.model_name}.", param="voice")
    order.options["voice"] = voice


async def _speech(request: Request) -> Response:
    service: Service = request.app.state.service
    service.require_room()
    fields = Message.parse(await request.body())
    text, order = fields.need("input", str), await speech_order(service, "page", fields)
    if (is_saved := fields.get("saved", bool)) is not None:
        await _set_listed_voice(order, fields.need("voice", str), is_saved)
    skip_code = bool(order.options.get("skip_code", service.settings.skip_code))
    utterance = service.speak(order, text)
    return SpeechResponse(utterance, lambda: kept_alive(_events(utterance, text, skip_code)), "text/event-stream")


ROUTES = [Route("/page/api/limits", _limits), Route("/page/api/speech", _speech, methods=["POST"])]
