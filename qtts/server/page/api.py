"""What the page needs and the public routes do not give. These routes may change in any release."""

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


async def _events(utterance: Utterance) -> Body:
    """The audio goes out twice: PCM to play, and MP3 to download, which then needs no server."""
    pcm, mp3 = (Encoder(kind, utterance.order.model.sample_rate, _RATE) for kind in ("pcm", "mp3"))
    announced = None
    with contextlib.closing(mp3):
        try:
            async for chunk in utterance:
                index = chunk.segment_index
                if index is not None and (index, chunk.text) != announced:
                    announced = index, chunk.text
                    yield _event("sentence", index=index, text=chunk.text or "", start=chunk.start)
                yield _audio(pcm.encode(chunk.samples), mp3.encode(chunk.samples))
                if ended := chunk.segment:
                    yield _event("sentence", index=index, text=ended.written, end=ended.end, finish=ended.finish)
        except qtts.Error as error:
            utterance.failure = error
            last = _event("error", **Refusal.of(error).body())
        else:
            last = _event("done")
        yield _audio(pcm.finish(), mp3.finish())
        yield last


async def _speech(request: Request) -> Response:
    service: Service = request.app.state.service
    service.require_room()
    fields = Message.parse(await request.body())
    text = fields.need("input", str)
    utterance = service.speak(await speech_order(service, "page", fields), text)
    return SpeechResponse(utterance, lambda: kept_alive(_events(utterance)), "text/event-stream")


ROUTES = [Route("/page/api/limits", _limits), Route("/page/api/speech", _speech, methods=["POST"])]
