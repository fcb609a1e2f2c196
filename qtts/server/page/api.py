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
from qtts.server import limits
from qtts.server.messages import Message, RequestError
from qtts.server.page.lines import Lines
from qtts.server.protocols.speech_fields import read_speech_request
from qtts.server.request import SpeechRequest
from qtts.server.service import Service
from qtts.server.transport import Body, SpeechResponse, kept_alive
from qtts.server.utterance import Utterance
from qtts.voices import store
from qtts.voices.library import Preset

_RATE = 24000  # as in result.js


async def _limits(http_request: Request) -> Response:
    return JSONResponse(
        {
            "characters": http_request.app.state.service.settings.max_text,
            "instructions": limits.LONGEST_INSTRUCTION,
            "recording_bytes": limits.LARGEST_RECORDING,
            "recording_seconds": limits.LONGEST_REFERENCE_SECONDS,
            "kept_days": store.KEPT_DAYS,
        }
    )


async def _saved_voices(http_request: Request) -> Response:
    stored = await asyncio.to_thread(list, http_request.app.state.service.voice_names.stored())
    return JSONResponse([{"name": name, "label": typed, "models": models} for name, typed, models in stored])


def _event(kind: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _audio(pcm: bytes, mp3: bytes) -> bytes:
    return _event("audio", pcm=base64.b64encode(pcm).decode(), mp3=base64.b64encode(mp3).decode())


async def _events(utterance: Utterance, text: str, skip_code: bool) -> Body:
    """The audio goes out twice: PCM to play, and MP3 to download, which then needs no server."""
    pcm, mp3 = (Encoder(kind, utterance.request.model.sample_rate, _RATE) for kind in ("pcm", "mp3"))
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
            last = _event("error", **RequestError.of(error).body())
        else:
            last = _event("done")
        yield _audio(pcm.finish(), mp3.finish())
        yield last


async def _set_listed_voice(request: SpeechRequest, name: str, is_saved: bool) -> None:
    """The page lists presets and saved voices apart, so neither stands in for the other, and nor does an alias."""
    voice = await asyncio.to_thread(store.find, name) if is_saved else Preset(name)
    if not voice or not (is_saved or name in request.model.voices):
        raise RequestError(f"There is no voice {name[:200]!r} for the model {request.model_name}.", param="voice")
    request.options["voice"] = voice


async def _speech(http_request: Request) -> Response:
    service: Service = http_request.app.state.service
    service.require_room()
    fields = Message.parse(await http_request.body())
    text, request = fields.need("input", str), await read_speech_request(service, "page", fields)
    if (is_saved := fields.get("saved", bool)) is not None:
        await _set_listed_voice(request, fields.need("voice", str), is_saved)
    skip_code = bool(request.options.get("skip_code", service.settings.skip_code))
    utterance = service.speak(request, text)
    return SpeechResponse(utterance, lambda: kept_alive(_events(utterance, text, skip_code)), "text/event-stream")


ROUTES = [
    Route("/page/api/limits", _limits),
    Route("/page/api/voices", _saved_voices),
    Route("/page/api/speech", _speech, methods=["POST"]),
]
