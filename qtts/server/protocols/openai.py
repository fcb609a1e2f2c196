"""OpenAI's speech and model routes."""

import asyncio
import base64
import json
from contextlib import aclosing
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import qtts
from qtts.audio.encoding import MEDIA_TYPES
from qtts.server.limits import LONGEST_TIMESTAMPS_HEADER
from qtts.server.messages import Message, RequestError
from qtts.server.protocols.speech_fields import audio_format, named_model, read_speech_request
from qtts.server.service import Service
from qtts.server.transport import Body, SpeechResponse, encoded, kept_alive, whole_file
from qtts.server.utterance import Utterance


def word_times(words: list[qtts.Word], start: float = 0) -> list[dict[str, Any]]:
    return [
        {
            "word": word.text,
            "written": word.written,
            "start_ms": round(1000 * (word.start - start)),
            "end_ms": round(1000 * (word.end - start)),
        }
        for word in words
    ]


def _event(kind: str, **fields: Any) -> bytes:
    return f"event: speech.audio.{kind}\ndata: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


async def _events(utterance: Utterance, audio: Body, kind: str) -> Body:
    started = False
    try:
        async with aclosing(audio):
            async for data in audio:
                started = True
                yield _event("delta", audio=base64.b64encode(data).decode(), response_format=kind)
    except qtts.Error as error:
        utterance.failure = error
        partial = {"partial_audio": True, "action": "discard"} if started else {}
        yield _event("error", **RequestError.of(error).body(), **partial)
    else:
        yield _event("done", **utterance.outcome())


async def _with_word_times(utterance: Utterance, kind: str, rate: int | None) -> Response:
    data = await whole_file(utterance, kind, rate)
    words = word_times([word for segment in utterance.segments for word in segment.words])
    if len(times := json.dumps(words)) > LONGEST_TIMESTAMPS_HEADER:  # the times matter more than the written forms
        times = json.dumps([{key: value for key, value in word.items() if key != "written"} for word in words])
        utterance.request.dropped.append("written" if len(times) <= LONGEST_TIMESTAMPS_HEADER else "word_timestamps")
    headers = {"X-Word-Timestamps": times} if len(times) <= LONGEST_TIMESTAMPS_HEADER else {}
    return Response(data, media_type=MEDIA_TYPES[kind], headers=headers | utterance.headers())


async def _speech(http_request: Request) -> Response:
    service: Service = http_request.app.state.service
    service.require_room()
    fields = Message.parse(await http_request.body())
    text, (kind, rate) = fields.need("input", str), audio_format(fields)
    framing = fields.choice("stream_format", ("audio", "sse"), "sse" if fields.get("stream", bool) else None)
    request = await read_speech_request(service, "openai", fields)
    if fields.get("word_timestamps", bool):
        if framing:
            raise RequestError(
                "word_timestamps come in a header, so they cannot go with streaming.", param="word_timestamps"
            )
        return await _with_word_times(service.speak(request, text, service.new_budget()), kind, rate)
    utterance = service.speak(request, text)
    if framing == "sse":
        return SpeechResponse(
            utterance, lambda: kept_alive(_events(utterance, encoded(utterance, kind, rate), kind)), "text/event-stream"
        )
    return SpeechResponse(utterance, lambda: encoded(utterance, kind, rate), MEDIA_TYPES[kind])


def _describe(name: str, model: qtts.Model) -> dict[str, Any]:
    ours = {"voices": model.voices, "voice_licences": model.voice_licences, "languages": model.languages}
    facts = {"sample_rate": model.sample_rate, "can_clone": model.can_clone, "options": model.options}
    return {"id": name, "object": "model", "created": 0, "owned_by": "qtts", **ours, **facts}


async def _models(http_request: Request) -> Response:
    models = http_request.app.state.service.models
    return JSONResponse({"object": "list", "data": [_describe(name, model) for name, model in models.items()]})


async def _model(http_request: Request) -> Response:
    service: Service = http_request.app.state.service
    request = await asyncio.to_thread(
        service.new_request, "openai", named_model(service, http_request.path_params["name"]), None
    )
    return JSONResponse(_describe(request.model_name, request.model))


ROUTES = [
    Route("/v1/audio/speech", _speech, methods=["POST"]),
    Route("/v1/models", _models),
    Route("/v1/models/{name}", _model),
    Route("/v1/models/{name:path}", _model),  # a hub id has a slash
]
