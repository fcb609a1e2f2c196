"""vLLM-Omni's own routes: a batch, and a WebSocket that takes text as it is written."""

import asyncio
import base64
import secrets
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

import qtts
from qtts.audio.encoding import MEDIA_TYPES, Encoder, WholeEncoder
from qtts.server.limits import MOST_WAITING, OMNI_CONFIG_SECONDS, OMNI_IDLE_SECONDS
from qtts.server.messages import Message, RequestError
from qtts.server.protocols.openai import word_times
from qtts.server.protocols.speech_fields import audio_format, read_speech_request
from qtts.server.request import SpeechRequest, dropped_header
from qtts.server.service import Service
from qtts.server.transport import conversation, next_frame, race, whole_file
from qtts.server.utterance import TextFeed, Utterance, finish_reason

_NOT_IN_BATCH = ("stream", "stream_format", "word_timestamps")
_CLAUSE_ENDS = (", ", "; ", ": ", "，", "；")


# A batch.


def _with_shared(shared: Message, item: Any) -> Message:
    own = {name: value for name, value in Message(item).values.items() if value is not None}
    return Message({**shared.values, **own})


async def _batch(http_request: Request) -> Response:
    service: Service = http_request.app.state.service
    shared, most = Message.parse(await http_request.body()), service.settings.max_batch_items
    items = shared.need("items", list)
    dropped: dict[int, list[str]] = {}  # by item
    if not 1 <= len(items) <= most:
        raise RequestError(f"items must hold 1 to {most} items, not {len(items)}.", param="items")
    service.require_room(min(len(items), service.settings.max_queue))
    turns, budget = asyncio.Semaphore(service.settings.max_queue), service.new_budget()

    async def speak(index: int, item: Any) -> dict[str, Any]:
        try:
            fields = _with_shared(shared, item)
            text, (kind, rate) = fields.need("input", str), audio_format(fields, "wav")
            async with turns:
                budget.require_plans_fit()
                request = await read_speech_request(service, "batch", fields)
                request.dropped += [name for name in _NOT_IN_BATCH if fields.values.get(name)]
                utterance = service.speak(request, text, budget)
                data = base64.b64encode(await whole_file(utterance, kind, rate)).decode()
        except (RequestError, qtts.Error) as error:
            return {"status": "error", "error": RequestError.of(error).message}
        dropped[index] = request.dropped
        return {"status": "success", "audio_data": data, "media_type": MEDIA_TYPES[kind], **utterance.outcome()}

    spoken = await asyncio.gather(*(speak(index, item) for index, item in enumerate(items)))
    budget.require_plans_fit()
    results = [{"index": index, **result} for index, result in enumerate(spoken)]
    succeeded = sum(result["status"] == "success" for result in results)
    counts = {"total": len(results), "succeeded": succeeded, "failed": len(results) - succeeded}
    headers = dropped_header(name for index in sorted(dropped) for name in dropped[index])
    return JSONResponse({"id": f"speech-batch-{secrets.token_hex(8)}", **counts, "results": results}, headers=headers)


# The WebSocket: text in as it is written, audio out a sentence at a time.


@dataclass(frozen=True)
class _Config:
    request: SpeechRequest
    kind: str
    rate: int | None
    streams: bool
    granularity: str
    word_times: bool

    @classmethod
    async def read(cls, service: Service, fields: Message) -> "_Config":
        streams = fields.get("stream_audio", bool, False)
        kind, rate = audio_format(fields, "pcm" if streams else "wav")
        if streams and kind != "pcm":
            raise RequestError("stream_audio sends bare samples. Set response_format to pcm.")
        granularity = fields.choice("split_granularity", ("none", "sentence", "clause"), "none")
        request = await read_speech_request(service, "websocket", fields)
        if not streams:
            request.drop_latency()
        return cls(request, kind, rate, streams, granularity, fields.get("word_timestamps", bool, False))


class _Reply:
    """One utterance's messages. With no splitting, all of it is one sentence."""

    def __init__(self, socket: WebSocket, config: _Config, index: int) -> None:
        self._socket, self._config, self._index = socket, config, index
        self._source_rate, self.sentences = config.request.model.sample_rate, 0
        self._held: list[qtts.Chunk] = []  # pauses, until their sentence opens
        self._budget = socket.app.state.service.new_budget()  # for what is held of one sentence
        self._whole: WholeEncoder | None = None  # for a sentence that is sent in one piece
        self._encoder: Encoder | None = None  # while a sentence is open
        self._start: float | None = None  # of the sentence's first chunk
        self._segments: list[qtts.Segment] = []  # of the sentence
        self._words: list[qtts.Word] = []  # likewise, if it is sent in one piece
        self._bytes = 0

    async def _tell(self, kind: str, **fields: Any) -> None:
        place = {"utterance_index": self._index, "sentence_index": self.sentences}
        await self._socket.send_json({"type": f"audio.{kind}", **place, **fields})

    async def _audio(self, data: bytes, words: list[qtts.Word]) -> None:
        self._bytes += len(data)
        if self._config.word_times and (data or words):
            await self._tell(
                "chunk", audio_b64=base64.b64encode(data).decode(), timestamps=word_times(words, self._start or 0)
            )
        elif data:
            await self._socket.send_bytes(data)

    @property
    def is_open(self) -> bool:
        return self._encoder is not None

    async def begin_sentence(self, text: str) -> None:
        config = self._config
        self._encoder, self._bytes = Encoder("pcm", self._source_rate, config.rate), 0
        self._whole = None if config.streams else WholeEncoder(config.kind, self._source_rate, config.rate)
        dropped = {"dropped": config.request.dropped} if config.request.dropped else {}
        await self._tell("start", sentence_text=text, format=config.kind, sample_rate=self._encoder.rate, **dropped)

    async def add(self, chunk: qtts.Chunk) -> None:
        """A pause goes with the sentence that follows it."""
        if self._start is None:
            self._start = chunk.start
        if chunk.segment:
            self._segments.append(chunk.segment)
        if self._whole or not self._encoder:
            self._budget.spend(len(chunk.samples) / self._source_rate)
        self._held.append(chunk)
        while self._encoder and self._held:
            chunk = self._held.pop(0)
            if self._whole:
                self._whole.add(chunk.samples)
                self._words += chunk.words
                await asyncio.sleep(0)  # a long pause must not starve other requests
            else:
                await self._audio(self._encoder.encode(chunk.samples), chunk.words)

    async def end_sentence(self, *, failed: bool = False) -> None:
        if self._encoder is None:
            return
        if self._whole is None:
            await self._audio(self._encoder.finish(), [])
        elif not failed:
            await self._audio(self._whole.finish(), self._words)
        written = " ".join(filter(None, (segment.written for segment in self._segments)))
        reason = finish_reason(self._segments)
        await self._tell("done", total_bytes=self._bytes, error=failed, written=written, finish_reason=reason)
        self.close()
        self._held, self._segments, self._words = [], [], []
        self._budget = self._socket.app.state.service.new_budget()
        self.sentences += 1

    def close(self) -> None:
        if self._whole:  # the other gives bare samples, and holds no codec
            self._whole.close()
        self._encoder = self._whole = self._start = None


class _Session:
    def __init__(self, socket: WebSocket, config: _Config) -> None:
        self._socket, self._config, self._service = socket, config, socket.app.state.service
        self._feed: TextFeed | None = None  # of the utterance that is being sent
        self._waiting: asyncio.Queue[tuple[_Config, TextFeed] | None] = asyncio.Queue()
        self._unspoken = 0
        self._utterance: Utterance | None = None

    def _is_waiting(self) -> bool:
        """Whether the client is owed an utterance that it has sent whole, or a sentence of the one it is sending."""
        is_sending = self._feed is not None and self._config.granularity != "none"
        sent_whole = self._unspoken - 1 if is_sending else self._unspoken
        return sent_whole > 0 or (self._utterance is not None and self._utterance.owes_speech)

    async def listen(self) -> None:
        while True:
            frame = await next_frame(self._socket, OMNI_IDLE_SECONDS, self._is_waiting)
            try:
                await self._handle(Message.parse(frame))
            except (RequestError, qtts.Error) as error:
                await _tell_error(self._socket, error)

    async def _handle(self, message: Message) -> None:
        kind = message.choice("type", ("session.config", "input.text", "input.done", "session.close"), "")
        if kind == "session.config":
            if self._feed:
                raise RequestError("session.config came in the middle of an utterance. Send input.done first.")
            self._config = await _Config.read(self._service, message)
        elif kind == "input.text":
            self._add(message.need("text", str))
        else:
            if kind == "input.done" or self._feed:
                self._finish()
            if kind == "session.close":
                self._waiting.put_nowait(None)

    def _begin(self) -> TextFeed:
        if self._feed is None:
            if self._unspoken >= MOST_WAITING:
                raise RequestError(f"{MOST_WAITING} utterances are waiting to be spoken. Wait for session.done.")
            self._feed = self._service.feed()
            if self._config.granularity != "none":
                self._queue(self._feed)
        return self._feed

    def _queue(self, feed: TextFeed) -> None:
        self._unspoken += 1
        self._waiting.put_nowait((self._config, feed))

    def _add(self, text: str) -> None:
        feed = self._begin()
        if self._config.granularity != "clause":
            feed.put(text)
            return
        for character in text:
            feed.put(character)
            if feed.text.endswith(_CLAUSE_ENDS):
                feed.put(qtts.FLUSH)

    def _finish(self) -> None:
        feed, self._feed = self._begin(), None
        feed.end()
        if self._config.granularity == "none":
            self._queue(feed)

    async def speak(self) -> None:
        index = 0
        while waiting := await self._waiting.get():
            config, feed = waiting
            reply = _Reply(self._socket, config, index)
            try:
                await self._speak(config, feed, reply)
            except (RequestError, qtts.Error) as error:
                await _tell_error(self._socket, error)
                await reply.end_sentence(failed=True)
            finally:
                reply.close()
            await self._socket.send_json(
                {"type": "session.done", "utterance_index": index, "total_sentences": reply.sentences}
            )
            self._unspoken -= 1
            index += 1

    async def _speak(self, config: _Config, feed: TextFeed, reply: _Reply) -> None:
        is_split = config.granularity != "none"
        budget = None if is_split or config.streams else self._service.new_budget()
        self._utterance = self._service.speak(config.request, feed, budget)
        async with self._utterance as utterance:
            if not is_split:
                await utterance.accepted()
            chunks = aiter(utterance)
            while True:
                if not reply.is_open and (text := await utterance.next_text()) is not None:
                    await reply.begin_sentence(text if is_split else feed.text.strip())
                if (chunk := await anext(chunks, None)) is None:
                    break
                if not (is_split or reply.is_open):  # it starts with a pause
                    await reply.begin_sentence(feed.text.strip())
                await reply.add(chunk)
                if is_split and chunk.segment:
                    await reply.end_sentence()
        await reply.end_sentence()


async def _tell_error(socket: WebSocket, error: Exception) -> None:
    await socket.send_json({"type": "error", "message": RequestError.of(error).message})


async def _converse(socket: WebSocket) -> None:
    async with conversation(socket):
        try:
            first = Message.parse(await next_frame(socket, OMNI_CONFIG_SECONDS))
            first.choice("type", ("session.config",), "")
            session = _Session(socket, await _Config.read(socket.app.state.service, first))
            await race(session.listen(), session.speak())
        except (RequestError, qtts.Error) as error:
            await _tell_error(socket, error)


ROUTES = [
    Route("/v1/audio/speech/batch", _batch, methods=["POST"]),
    WebSocketRoute("/v1/audio/speech/stream", _converse),
]
