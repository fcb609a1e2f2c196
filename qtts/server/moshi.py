"""moshi-server's routes. It has two TTS modules whose forms do not clash, so each route takes both."""

import asyncio
import base64
import importlib.metadata
import platform
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgpack
import numpy as np
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

import qtts
from qtts.audio.encoding import Encoder, Resampler, encode_whole
from qtts.server.guard import race
from qtts.server.message import Message
from qtts.server.moshi_fields import MoshiOrder, query_fields
from qtts.server.refusal import Refusal
from qtts.server.responses import Body, SpeechResponse
from qtts.server.service import Service, Utterance
from qtts.server.sockets import conversation, next_frame
from qtts.speech import Samples

_RATE, _FRAME = 24000, 1920
_FORMATS = ("OggOpus", "Pcm", "OggOpusMessagePack", "PcmMessagePack")
_IDLE_SECONDS = 360  # without text. A client that has gone is noticed sooner, by its missing pongs
_POLICY_VIOLATION = 1008
_BUILD_FACTS = ("build_timestamp", "build_date", "git_branch", "git_timestamp", "git_date", "git_hash", "rustc_version")


async def _frames(utterance: Utterance, most: int | None) -> AsyncGenerator[Samples | qtts.Word, None]:
    """Words, and audio in frames of exactly 80 ms. `most` frames end it."""
    resample, held, count = Resampler(utterance.order.model.sample_rate, _RATE), np.zeros(0, np.float32), 0
    chunks = aiter(utterance)
    while True:
        chunk = await anext(chunks, None)
        for word in chunk.words if chunk else ():
            if most is None or word.start * _RATE < most * _FRAME:
                yield word
        held = np.concatenate([held, resample(chunk.samples if chunk else held[:0], last=chunk is None)])
        held = held if chunk else np.pad(held, (0, -len(held) % _FRAME))
        while len(held) >= _FRAME:
            yield held[:_FRAME]
            held, count = held[_FRAME:], count + 1
            if count == most:
                return
        if chunk is None:
            return


def _word(word: qtts.Word) -> dict[str, Any]:
    return {"text": word.text, "start_s": round(word.start, 3), "stop_s": round(word.end, 3)}


class _Connection:
    def __init__(self, socket: WebSocket, kind: str) -> None:
        self._socket, self._service = socket, socket.app.state.service
        self._packs, self._opus = kind.endswith("MessagePack"), Encoder("opus", _RATE) if "Opus" in kind else None
        self._feed, self._has_words = self._service.feed(), asyncio.Event()
        self._utterance: Utterance | None = None

    async def tell(self, kind: str, **fields: Any) -> None:
        if self._packs:
            await self._socket.send_bytes(msgpack.packb({"type": kind, **fields}, use_single_float=kind == "Audio"))

    async def _send_audio(self, samples: Samples, *, last: bool = False) -> None:
        if self._opus:
            if data := self._opus.encode(samples, last=last):
                await (self.tell("OggOpus", data=list(data)) if self._packs else self._socket.send_bytes(data))
        elif len(samples) and self._packs:
            await self.tell("Audio", pcm=samples.tolist())
        elif len(samples):
            await self._socket.send_bytes(samples.astype("<f4").tobytes())

    def _is_waiting(self) -> bool:
        return self._utterance is not None and self._utterance.owes_speech

    async def listen(self, order: MoshiOrder) -> None:
        while (frame := await next_frame(self._socket, _IDLE_SECONDS, self._is_waiting)) != b"\0":
            message = Message({"type": "Text", "text": frame}) if isinstance(frame, str) else _unpacked(frame)
            kind = message.choice("type", ("Text", "Eos", "Voice"), "")
            if kind == "Eos":
                break
            if kind == "Voice" and not self._has_words.is_set():
                order.use_embedding(message)
            elif kind == "Text" and (text := message.need("text", str)).strip():
                self._feed.put(f"{text} ")  # a message is whole words
                self._has_words.set()
        self._feed.end()
        self._has_words.set()
        while True:  # only to notice that the client has gone
            await next_frame(self._socket)

    async def speak(self, order: MoshiOrder) -> None:
        await self._send_audio(np.zeros(0, np.float32))  # the Ogg header
        await self._has_words.wait()
        if not self._feed.text:
            return
        self._utterance = self._service.speak(await order.complete(), self._feed)
        async with self._utterance as utterance, aclosing(_frames(utterance, order.most_frames)) as frames:
            async for item in frames:
                await (self.tell("Text", **_word(item)) if isinstance(item, qtts.Word) else self._send_audio(item))
        await self._send_audio(np.zeros(0, np.float32), last=True)


def _unpacked(frame: bytes) -> Message:
    try:
        return Message(msgpack.unpackb(frame))
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise Refusal("A binary frame must be one msgpack map, or one zero byte to end the text.") from error


async def _converse(socket: WebSocket) -> None:
    service: Service = socket.app.state.service
    kind = Message(dict(socket.query_params)).choice("format", _FORMATS, _FORMATS[0])
    order: MoshiOrder | Refusal
    try:
        service.require_room()
        order = MoshiOrder(service, query_fields(socket.query_params))
    except (Refusal, qtts.Error) as error:
        order = Refusal.of(error)
        if not kind.endswith("MessagePack"):  # it has no way to hear an error later
            raise order from None
    connection = _Connection(socket, kind)
    async with conversation(socket, None if isinstance(order, Refusal) else order.order.headers()):
        try:
            if isinstance(order, Refusal):
                raise order
            await connection.tell("Ready")
            await race(connection.listen(order), connection.speak(order))
        except (Refusal, qtts.Error) as error:
            message = Refusal.of(error).message
            await connection.tell("Error", message=message)
            if not kind.endswith("MessagePack"):
                await socket.close(_POLICY_VIOLATION, message.encode()[:120].decode(errors="ignore"))


async def _streamed_wav(utterance: Utterance, most: int | None) -> Body:
    encoder = Encoder("wav", _RATE)
    async with aclosing(_frames(utterance, most)) as frames:
        async for item in frames:
            if not isinstance(item, qtts.Word):
                yield encoder.encode(item)


async def _post(request: Request) -> Response:
    service: Service = request.app.state.service
    service.require_room()
    fields = Message.parse(await request.body())
    asked, turns = MoshiOrder(service, fields), fields.values.get("text")
    if not isinstance(turns, list):
        utterance = service.speak(await asked.complete(), fields.need("text", str))
        return SpeechResponse(utterance, lambda: _streamed_wav(utterance, asked.most_frames), "audio/wav")
    text = "\n\n".join(" ".join(Message({"text": turn}).need("text", str).split()) for turn in turns)
    async with service.speak(await asked.complete(), text, live=False) as utterance:
        items = [item async for item in _frames(utterance, asked.most_frames)]
    samples = np.concatenate([np.zeros(0, np.float32), *(item for item in items if not isinstance(item, qtts.Word))])
    wav, headers = encode_whole("wav", samples, _RATE), asked.order.headers()
    if not fields.get("return_timestamps", bool):
        return Response(wav, media_type="audio/wav", headers=headers)
    transcript = [_word(item) for item in items if isinstance(item, qtts.Word)]
    return JSONResponse({"wav": base64.b64encode(wav).decode(), "transcript": transcript}, headers=headers)


async def _build_info(request: Request) -> Response:
    machine = dict.fromkeys(("rustc_host_triple", "cargo_target_triple"), platform.machine())
    version = {"git_describe": f"qtts {importlib.metadata.version('qtts')}"}
    return JSONResponse(dict.fromkeys(_BUILD_FACTS, "") | machine | version)


ROUTES = [
    WebSocketRoute("/api/tts_streaming", _converse),
    Route("/api/tts_streaming", _post, methods=["POST"]),
    Route("/api/tts", _post, methods=["POST"]),
    Route("/api/build_info", _build_info),
]
