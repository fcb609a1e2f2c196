"""Wyoming, the protocol of Home Assistant: events of JSON and bytes over plain TCP."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_write_event
from wyoming.info import Attribution, Info, TtsProgram, TtsVoice
from wyoming.ping import Ping, Pong
from wyoming.tts import SynthesizeStopped

import qtts
from qtts import __version__
from qtts.audio.encoding import to_int16
from qtts.languages import language_code, language_name
from qtts.server.connections import ConnectionState, ProtocolFactory
from qtts.server.limits import LARGEST_EVENT, MOST_WAITING, REQUEST_SECONDS, STALL_SECONDS
from qtts.server.messages import Message, RequestError
from qtts.server.request import SpeechRequest
from qtts.server.service import Service
from qtts.server.transport import idle_limit, race
from qtts.server.utterance import TextFeed, Utterance
from qtts.server.voice_names import VoiceName

_CHUNK_SAMPLES = 1024
_VOICE_FIELDS = ("name", "speaker", "language")
_PROBE_SECONDS = 0.25
_Job = tuple[Message, TextFeed | None] | None  # a request and its streamed text; None after the last


async def _read_event(reader: asyncio.StreamReader) -> tuple[str, Message] | None:
    """Return None once the client has sent all. An event may be long in coming, but not in arriving."""
    if not (first := await reader.read(1)):
        return None
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            return await _read_rest(first, reader)
    except TimeoutError:
        raise RequestError(f"An event did not arrive within {REQUEST_SECONDS} s. Send it whole.", 408) from None


async def _read_rest(line: bytes, reader: asyncio.StreamReader) -> tuple[str, Message]:
    """The library's own reader takes any length on trust."""
    try:
        if line != b"\n":
            line += await reader.readline()
    except ValueError:
        raise RequestError("An event's first line is too long. Send its data after it, with data_length.") from None
    header = Message.parse(line)
    sizes = [header.within(name, int, 0, LARGEST_EVENT, 0) for name in ("data_length", "payload_length")]
    data, _ = [await reader.readexactly(size) for size in sizes]
    inline = Message(header.values.get("data") or {}).values
    return header.need("type", str), Message({**inline, **(Message.parse(data).values if data else {})})


def _info(service: Service) -> Info:
    """Home Assistant sends back only a voice's name, so each name carries its model and its language."""
    credit, voices = Attribution("qtts", ""), []
    for model, labels in service.voice_names.offered().items():
        for code in map(language_code, service.models[model].languages or [""]):
            for name, typed in labels.items():
                label = typed + (f" ({model})" if len(service.models) > 1 else "")
                voices.append(TtsVoice(str(VoiceName(name, model, code)), credit, True, label, None, [code or "en"]))
    program = TtsProgram(
        "qtts", credit, True, ", ".join(service.models), __version__, voices, supports_synthesize_streaming=True
    )
    return Info(tts=[program])


def _read_request(service: Service, data: Message) -> SpeechRequest:
    if data.get("text_format", str, "text") != "text":
        raise RequestError("text_format must be text. It may hold pauses, as in <break time='1s'/>.")
    voice = Message(data.values.get("voice") or {})
    name, speaker, language = (voice.get(field, str) for field in _VOICE_FIELDS)
    named = service.voice_names.parse(name or "")
    if speaker:  # it replaces the voice, but not the model or the language
        name, language = speaker, language or named.language
    speaks = (lambda model: language_name(language) in model.languages) if language else None
    request = service.new_request("wyoming", named.model, name, speaks)
    request.options["language"] = language
    request.choose_voice(name)
    request.read_common(data)
    request.drop_unknown(data, ("text", "text_format", "voice"))
    request.drop_unknown(voice, _VOICE_FIELDS, "voice.")
    return request


class _Connection:
    def __init__(
        self, service: Service, state: ConnectionState, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._service, self._state, self._reader, self._writer = service, state, reader, writer
        self._jobs: asyncio.Queue[_Job] = asyncio.Queue(MOST_WAITING)
        self._is_streaming = False  # between synthesize-start and synthesize-stop
        self._feed: TextFeed | None = None  # of that stream, for as long as it takes text
        self._utterance: Utterance | None = None

    async def _send(self, event: Event) -> None:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await async_write_event(event, self._writer)
        except TimeoutError:
            self._writer.transport.abort()  # closing would wait for it to read
            raise

    async def tell_error(self, error: Exception) -> None:
        answer = RequestError.of(error)
        await self._send(Error(answer.message, str(answer.status)).event())

    async def listen(self) -> None:
        event = await self._next_event()
        with self._state.request():  # a client that has spoken Wyoming may stay, and be silent
            await self._listen_from(event)

    async def _listen_from(self, event: tuple[str, Message] | None) -> None:
        while event:
            try:
                await self._handle(*event)
            except RequestError as error:
                await self.tell_error(error)
            event = await self._next_event()
        if not self._is_streaming:
            # It may only have closed its own half. If it has gone, the next write or two will tell.
            await self._jobs.put(None)
            while True:
                await asyncio.sleep(_PROBE_SECONDS)
                if self._utterance and self._utterance.lacks_voice:  # which is not worth making for nobody
                    await self._send(Ping().event())

    def _is_waiting(self) -> bool:
        return self._utterance is not None and self._utterance.owes_speech

    async def _next_event(self) -> tuple[str, Message] | None:
        try:  # only a text that is under way holds anything that others need
            async with idle_limit(STALL_SECONDS if self._is_streaming else None, self._is_waiting):
                return await _read_event(self._reader)
        except TimeoutError:
            raise RequestError(f"No text arrived for {STALL_SECONDS} s. End it with synthesize-stop.", 408) from None

    async def _handle(self, kind: str, data: Message) -> None:
        if kind == "describe":
            await self._send((await asyncio.to_thread(_info, self._service)).event())
        elif kind == "ping":
            await self._send(Pong(data.get("text", str)).event())
        elif kind == "synthesize" and not self._is_streaming:  # within a stream it repeats the text, for old servers
            await self._jobs.put((data, None))
        elif kind == "synthesize-start":
            self._end_text()
            self._is_streaming, self._feed = True, self._service.feed()
            await self._jobs.put((data, self._feed))
        elif kind == "synthesize-chunk" and self._feed:
            try:
                self._feed.put(data.need("text", str))
            except RequestError:
                self._end_text()  # rather than speak on with a hole in it
                raise
        elif kind == "synthesize-stop":
            self._is_streaming = False
            self._end_text()

    def _end_text(self) -> None:
        if self._feed:
            self._feed.end()
        self._feed = None

    async def _say(self, request: SpeechRequest, text: str | TextFeed) -> Utterance:
        layout = request.model.sample_rate, 2, 1
        self._utterance = self._service.speak(request, text)
        async with self._utterance as utterance:
            begun = AudioStart(*layout).event()
            if request.dropped:
                begun.data["dropped"] = request.dropped
            await self._send(begun)
            async for chunk in utterance:
                for start in range(0, len(chunk.samples), _CHUNK_SAMPLES):
                    samples = to_int16(chunk.samples[start : start + _CHUNK_SAMPLES])
                    await self._send(AudioChunk(*layout, samples.tobytes()).event())
        return utterance

    async def _next_job(self) -> _Job:
        with self._state.awaiting_client():
            return await self._jobs.get()

    async def speak(self) -> None:
        """A failure gets the closing events too, since a client may wait for nothing else."""
        while job := await self._next_job():
            data, feed = job
            stop = AudioStop().event()
            try:
                request = await asyncio.to_thread(_read_request, self._service, data)
                said = await self._say(request, feed or data.need("text", str))
                # Not as an error, on which Home Assistant throws the audio away.
                stop.data |= {"finish_reason": said.finish_reason, "cuts": said.cuts()}
            except (RequestError, qtts.Error) as error:
                await self.tell_error(error)
            await self._send(stop)
            if feed:
                await self._send(SynthesizeStopped().event())


@contextlib.asynccontextmanager
async def serving(service: Service) -> AsyncIterator[ProtocolFactory]:
    closing = asyncio.Event()

    async def converse(state: ConnectionState, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(service, state, reader, writer)
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            try:
                await race(connection.listen(), connection.speak(), closing.wait())
            except RequestError as error:  # it is not Wyoming, which also keeps a web page's request out
                await connection.tell_error(error)

    def make_protocol(state: ConnectionState) -> asyncio.Protocol:
        reader = asyncio.StreamReader(LARGEST_EVENT - 1)  # a line's first byte is read apart
        return asyncio.StreamReaderProtocol(reader, functools.partial(converse, state))

    try:
        yield make_protocol
    finally:
        closing.set()
        await asyncio.sleep(0.1)  # for the connections to close
