"""moshi-server's routes. It has two TTS modules whose forms do not clash, so each route takes both."""

import asyncio
import base64
import itertools
import os
import platform
import re
from collections.abc import AsyncGenerator, Collection, Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import safetensors.numpy
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

import qtts
from qtts import __version__
from qtts.audio.encoding import Encoder, Resampler, WholeEncoder
from qtts.audio.reading import read_recording
from qtts.model import runtime_of
from qtts.server.limits import MOSHI_IDLE_SECONDS
from qtts.server.messages import TRUTHS, Message, RequestError
from qtts.server.references import file_within
from qtts.server.request import SpeechRequest
from qtts.server.service import Service
from qtts.server.transport import Body, SpeechResponse, conversation, next_frame, race
from qtts.server.utterance import FINISH_HEADER, Utterance
from qtts.speech import Samples
from qtts.voices.voice import is_voice

# The folders of Kyutai's collection of voices. Its script and Unmute name files in them, whatever the server has.
_STOCK_FOLDERS = (
    "unmute-prod-website/",
    "expresso/",
    "vctk/",
    "ears/",
    "cml-tts/",
    "voice-donations/",
    "alba-mackenna/",
)
_NUMBERS = {"seed": int, "top_k": int, "max_seq_len": int, "temperature": float, "cfg_alpha": float, "volume": float}
_FIELDS = ("model", "voice", "voices", *_NUMBERS)
_VOICE_SECONDS = 10
_MOST_LISTED = 20  # of the folder's files, in an error
_SIGNED = re.compile(r".*\.(?P<signature>\w+@\d+)\.safetensors")  # how moshi names an embedding for one model
_OFFSET = re.compile(r"(?P<name>.+)[+ ](?P<start>\d+(\.\d*)?)")  # a bare + in a query arrives as a space
_RATE, _FRAME = 24000, 1920
_FORMATS = ("OggOpus", "Pcm", "OggOpusMessagePack", "PcmMessagePack")
_POLICY_VIOLATION = 1008
_BUILD_FACTS = ("build_timestamp", "build_date", "git_branch", "git_timestamp", "git_date", "git_hash", "rustc_version")


def query_fields(query: QueryParams) -> Message:
    values: dict[str, Any] = dict(query)
    for name, kind in _NUMBERS.items():
        try:
            values[name] = kind(query[name]) if name in query else None
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise RequestError(f"{name} must be {wanted}.", param=name) from None
    for name in {"spell_numbers", "skip_code", "raw"} & values.keys():
        values[name] = TRUTHS.get(query[name].lower(), query[name])
    entries = [entry.partition("=") for entry in query.getlist("replace")]
    if not all(word.strip() and equals for word, equals, _ in entries):
        raise RequestError("In a query, each replace must be WORD=SPOKEN, such as nginx=engine x.", param="replace")
    values["replace"] = {word: spoken for word, _, spoken in entries}
    voices = [each for listed in query.getlist("voices") for each in listed.split(",")]
    return Message(values | {"voices": voices or None})


def _stand_ins(name: str) -> tuple[()] | None:
    return () if name.startswith(_STOCK_FOLDERS) else None


def _takes_embeddings(model: qtts.Model) -> bool:
    return runtime_of(model).description.voice_suffix is not None


def _own_embedding(folder: Path | None, name: str, model: qtts.Model) -> Path | None:
    """The file that was made for this very model, named in full or by its recording."""
    suffix = runtime_of(model).description.voice_suffix
    if not (folder and name and suffix):
        return None
    return file_within(folder, name.removesuffix(suffix) + suffix)


def _voice_file(folder: Path | None, name: str, *, clones: bool) -> tuple[Path, float | None] | None:
    """A file of the operator's folder, and where to start in it. A recording's embedding may stand in for it."""
    if not folder or not name:
        return None
    path = file_within(folder, name)
    if not clones and not (path and is_voice(path)):
        path = _embedding_beside(folder, name) or path
    if path:
        return path, None
    offset = _OFFSET.fullmatch(name)
    if offset and (path := file_within(folder, offset["name"])):
        return path, float(offset["start"])
    return None


def _names_in(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        names = (Path(parent, each).relative_to(folder).as_posix() for each in sorted(files) if each[0] != ".")
        yield from (name for name in names if file_within(folder, name))


def _embedding_beside(folder: Path, name: str) -> Path | None:
    try:
        parent, start = (folder / name).parent.resolve(), f"{Path(name).name}."
        siblings = sorted(parent.iterdir()) if parent.is_relative_to(folder.resolve()) else []
    except (OSError, ValueError, RuntimeError):
        return None
    for each in siblings:
        is_embedding = each.name.startswith(start) and each.suffix == ".safetensors"
        if is_embedding and not _SIGNED.fullmatch(each.name) and (path := file_within(folder, str(each))):
            return path
    return None


def _read_voice_file(folder: Path, path: Path, start: float | None) -> qtts.Voice:
    if start is not None:
        raise RequestError(
            f"{path.name} is not a recording, so it has no start to skip. Leave out the +.", param="voice"
        )
    for each in path.parent.iterdir():  # some formats open the files beside them
        if each.stem.lower() == path.stem.lower() and each.is_symlink() and not file_within(folder, str(each)):
            raise RequestError(f"{each.name} leads out of the voice folder. Put the file itself there.", param="voice")
    return qtts.Voice.load(path)


def _read_recording(path: Path, start: float) -> qtts.Voice:
    recording = read_recording(path)
    if start > recording.seconds - 1:
        raise RequestError(
            f"{path.name} lasts {recording.seconds:.1f} s. Start at least 1 s before its end.", param="voice"
        )
    first, rate = round(start * recording.sample_rate), recording.sample_rate
    return qtts.Voice.from_recording(recording.samples[first : first + _VOICE_SECONDS * rate], sample_rate=rate)


def _read_voice(folder: Path, path: Path, start: float | None) -> qtts.Voice:
    try:
        return _read_voice_file(folder, path, start) if is_voice(path) else _read_recording(path, start or 0)
    except qtts.VoiceError as error:  # a client need not learn where the folder lies
        raise RequestError(str(error).replace(f"{folder.resolve()}{os.sep}", ""), param="voice") from error


class MoshiRequest:
    """Make it off the event loop. A file of the voice folder is read later, so that `Ready` need not wait for it."""

    def __init__(self, service: Service, fields: Message, route_fields: Collection[str] = ()) -> None:
        self._known = (*_FIELDS, *route_fields)
        names = fields.get("voices", list) or [fields.get("voice", str, "")]
        has_both = fields.values.get("voices") and fields.values.get("voice")
        if has_both or not all(isinstance(name, str) for name in names):
            raise RequestError("Give either voice, or voices as a list of names.", param="voices")
        self._service, self._fields, folder = service, fields, service.settings.voice_dir
        if service.voice_names.alias(names[0]):  # it outranks a file of that name
            folder = None
        is_file = _voice_file(folder, names[0], clones=True) is not None
        owners = [model for model in service.models.values() if _own_embedding(folder, names[0], model)]

        def suits(model: qtts.Model) -> bool:
            if owners:
                return model in owners
            speakers = min(len(names), max(each.most_speakers for each in service.models.values()))
            return model.most_speakers >= speakers and (speakers > 1 or model.can_clone or not is_file)

        self.request = request = service.new_request("moshi", fields.get("model", str), names[0], suits)
        if len(names) > request.model.most_speakers:
            request.dropped.append("voices")
        self._voices = [self._find(service, name) for name in names[: request.model.most_speakers]]
        self._read_settings()

    def _read_settings(self) -> None:
        request, fields = self.request, self._fields
        seed, temperature, top_k = fields.get("seed", int), fields.get("temperature", float), fields.get("top_k", int)
        is_greedy = (temperature is not None and temperature <= 0) or (top_k is not None and top_k <= 1)
        request.options["seed"] = seed and seed % 2**64
        request.read_common(fields, _stand_ins)
        request.set_or_drop("temperature", "temperature", 0 if is_greedy else temperature)
        request.set_or_drop("top_k", "top_k", None if is_greedy else top_k)
        guidance, trained = (
            fields.get("cfg_alpha", float),
            runtime_of(request.model).description.choices.get("cfg_alpha"),
        )
        if guidance is None or trained is None or guidance in trained:
            request.set_or_drop("cfg_alpha", "cfg_alpha", guidance)
        else:
            request.dropped.append("cfg_alpha")
        request.drop_unknown(fields, self._known)
        self.most_frames = fields.within("max_seq_len", int, 1, 1 << 20)

    def _find(self, service: Service, name: str) -> Any:
        alias = service.voice_names.alias(name)
        is_aliased = alias is not None and service.voice_names.fits(alias, self.request.model_name)
        folder = None if is_aliased else service.settings.voice_dir
        if path := _own_embedding(folder, name, self.request.model):
            return folder, path, None
        if file := _voice_file(folder, name, clones=self.request.model.can_clone):
            return folder, *file
        try:
            self.request.choose_voice(name, _stand_ins)
        except RequestError as error:
            files = ", ".join(itertools.islice(_names_in(folder), _MOST_LISTED)) if folder else ""
            if files:
                raise RequestError(
                    f"{error} Or use a file of the voice folder, such as: {files}.", param="voice"
                ) from None
            raise
        return self.request.options.pop("voice", None)

    def use_embedding(self, message: Message) -> None:
        try:
            with np.errstate(over="ignore"):  # a voice refuses infinity
                values = np.array(message.need("embeddings", list), np.float32).reshape(message.need("shape", list))
        except (ValueError, TypeError, OverflowError) as error:
            raise RequestError("A Voice message needs numbers as embeddings, and a shape that fits them.") from error
        if values.ndim == 3 and len(values) == 1:
            if not _takes_embeddings(self.request.model):
                name = self._fields.get("model", str)
                self.request = self._service.new_request("moshi", name, None, _takes_embeddings)
                self._read_settings()
            # The message carries the one tensor of moshi's voice files, so it is read as such a file.
            self._voices = [qtts.Voice.load(safetensors.numpy.save({"speaker_wavs": values}))]
        else:
            self._voices = [qtts.Voice(values)]

    async def complete(self) -> SpeechRequest:
        voices = [
            await self._service.readers.run(_read_voice, *each) if isinstance(each, tuple) else each
            for each in self._voices
        ]
        if len(voices) > 1:  # in a dialogue, the default has to be named
            voices = [each or next(iter(self.request.model.voices), None) for each in voices]
        self.request.options["voice"] = voices if len(voices) > 1 else voices[0]
        return self.request


class _Frames:
    """An utterance as words, and audio in frames of exactly 80 ms. `most` frames end it."""

    def __init__(self, utterance: Utterance, most: int | None) -> None:
        self._utterance, self._most, self._count = utterance, most, 0

    @property
    def finish_reason(self) -> str:
        reason = self._utterance.finish_reason
        return "limit" if reason == "end" and self._count == self._most else reason

    async def read(self) -> AsyncGenerator[Samples | qtts.Word, None]:
        resample, held = Resampler(self._utterance.request.model.sample_rate, _RATE), np.zeros(0, np.float32)
        chunks = aiter(self._utterance)
        while True:
            chunk = await anext(chunks, None)
            if chunk:
                for word in chunk.words:
                    if self._most is None or word.start * _RATE < self._most * _FRAME:
                        yield word
                held = np.concatenate([held, resample(chunk.samples, last=False)])
            else:
                held = np.concatenate([held, resample(held[:0], last=True)])
                held = np.pad(held, (0, -len(held) % _FRAME))
            while len(held) >= _FRAME:
                yield held[:_FRAME]
                held, self._count = held[_FRAME:], self._count + 1
                if self._count == self._most:
                    return
            if chunk is None:
                return


def _word(word: qtts.Word) -> dict[str, Any]:
    return {"text": word.text, "written": word.written, "start_s": round(word.start, 3), "stop_s": round(word.end, 3)}


class _Connection:
    def __init__(self, socket: WebSocket, kind: str) -> None:
        self._socket, self._service = socket, socket.app.state.service
        self._packs, self._opus = kind.endswith("MessagePack"), Encoder("opus", _RATE) if "Opus" in kind else None
        self._feed, self._has_words = self._service.feed(), asyncio.Event()
        self._utterance: Utterance | None = None
        self.finish_reason = "end"

    def close(self) -> None:
        if self._opus:
            self._opus.close()

    async def tell(self, kind: str, **fields: Any) -> None:
        if self._packs:
            await self._socket.send_bytes(msgpack.packb({"type": kind, **fields}, use_single_float=kind == "Audio"))

    async def _send_audio(self, samples: Samples, *, last: bool = False) -> None:
        if self._opus:
            data = self._opus.encode(samples, last=last)
            if data and self._packs:
                await self.tell("OggOpus", data=list(data))
            elif data:
                await self._socket.send_bytes(data)
        elif len(samples) and self._packs:
            await self.tell("Audio", pcm=samples.tolist())
        elif len(samples):
            await self._socket.send_bytes(samples.astype("<f4").tobytes())

    def _is_waiting(self) -> bool:
        return self._utterance is not None and self._utterance.owes_speech

    async def listen(self, asked: MoshiRequest) -> None:
        while (frame := await next_frame(self._socket, MOSHI_IDLE_SECONDS, self._is_waiting)) != b"\0":
            message = Message({"type": "Text", "text": frame}) if isinstance(frame, str) else _unpacked(frame)
            kind = message.choice("type", ("Text", "Eos", "Voice"), "")
            if kind == "Eos":
                break
            if kind == "Voice" and not self._has_words.is_set():
                await asyncio.to_thread(asked.use_embedding, message)
            elif kind == "Text" and (text := message.need("text", str)).strip():
                self._feed.put(f"{text} ")  # a message is whole words
                self._has_words.set()
        self._feed.end()
        self._has_words.set()
        while True:  # only to notice that the client has gone
            await next_frame(self._socket)

    async def speak(self, asked: MoshiRequest) -> None:
        await self._send_audio(np.zeros(0, np.float32))  # the Ogg header
        await self._has_words.wait()
        if not self._feed.text:
            return
        self._utterance = self._service.speak(await asked.complete(), self._feed)
        frames = _Frames(self._utterance, asked.most_frames)
        async with self._utterance, aclosing(frames.read()) as items:
            async for item in items:
                if isinstance(item, qtts.Word):
                    await self.tell("Text", **_word(item))
                else:
                    await self._send_audio(item)
        await self._send_audio(np.zeros(0, np.float32), last=True)
        self.finish_reason = frames.finish_reason


def _unpacked(frame: bytes) -> Message:
    try:
        return Message(msgpack.unpackb(frame))
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise RequestError("A binary frame must be one msgpack map, or one zero byte to end the text.") from error


async def _converse(socket: WebSocket) -> None:
    service: Service = socket.app.state.service
    kind = Message(dict(socket.query_params)).choice("format", _FORMATS, _FORMATS[0])
    asked: MoshiRequest | RequestError
    try:
        service.require_room()
        asked = await asyncio.to_thread(MoshiRequest, service, query_fields(socket.query_params), ("format", "auth_id"))
    except (RequestError, qtts.Error) as error:
        asked = RequestError.of(error)
        if not kind.endswith("MessagePack"):  # it has no way to hear an error later
            raise asked from None
    async with conversation(socket, None if isinstance(asked, RequestError) else asked.request.headers()):
        connection = _Connection(socket, kind)
        try:
            if isinstance(asked, RequestError):
                raise asked
            await connection.tell("Ready")
            await race(connection.listen(asked), connection.speak(asked))
            if connection.finish_reason != "end":  # Unmute fails on any other message, and on any other close code
                await socket.close(reason=f"finish_reason={connection.finish_reason}")
        except (RequestError, qtts.Error) as error:
            message = RequestError.of(error).message
            await connection.tell("Error", message=message)
            if not kind.endswith("MessagePack"):
                await socket.close(_POLICY_VIOLATION, message.encode()[:120].decode(errors="ignore"))
        finally:
            connection.close()


async def _streamed_wav(utterance: Utterance, most: int | None) -> Body:
    encoder = Encoder("wav", _RATE)
    async with aclosing(_Frames(utterance, most).read()) as frames:
        async for item in frames:
            if not isinstance(item, qtts.Word):
                yield encoder.encode(item)


async def _post(http_request: Request) -> Response:
    service: Service = http_request.app.state.service
    service.require_room()
    fields = Message.parse(await http_request.body())
    asked = await asyncio.to_thread(MoshiRequest, service, fields, ("text", "return_timestamps"))
    turns = fields.values.get("text")
    if not isinstance(turns, list):
        if fields.values.get("return_timestamps"):
            asked.request.dropped.append("return_timestamps")
        utterance = service.speak(await asked.complete(), fields.need("text", str))
        return SpeechResponse(utterance, lambda: _streamed_wav(utterance, asked.most_frames), "audio/wav")
    text = "\n\n".join(" ".join(Message({"text": turn}).need("text", str).split()) for turn in turns)
    utterance = service.speak(await asked.complete(), text, service.new_budget())
    frames, encoder, transcript = _Frames(utterance, asked.most_frames), WholeEncoder("wav", _RATE), []
    async with utterance, aclosing(frames.read()) as items:
        async for item in items:
            if isinstance(item, qtts.Word):
                transcript.append(_word(item))
            else:
                encoder.add(item)
    wav, headers = encoder.finish(), utterance.headers() | {FINISH_HEADER: frames.finish_reason}
    if not fields.get("return_timestamps", bool):
        return Response(wav, media_type="audio/wav", headers=headers)
    outcome = {"finish_reason": frames.finish_reason, "cuts": utterance.cuts()}
    return JSONResponse({"wav": base64.b64encode(wav).decode(), "transcript": transcript, **outcome}, headers=headers)


async def _build_info(http_request: Request) -> Response:
    machine = dict.fromkeys(("rustc_host_triple", "cargo_target_triple"), platform.machine())
    version = {"git_describe": f"qtts {__version__}"}
    return JSONResponse(dict.fromkeys(_BUILD_FACTS, "") | machine | version)


ROUTES = [
    WebSocketRoute("/api/tts_streaming", _converse),
    Route("/api/tts_streaming", _post, methods=["POST"]),
    Route("/api/tts", _post, methods=["POST"]),
    Route("/api/build_info", _build_info),
]
