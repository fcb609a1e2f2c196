"""Requests of every protocol for a server on loopback. A client that `leaves` goes at its first audio."""

import base64
import contextlib
import http.client
import json
import random
import re
import socket
from collections.abc import Generator, Iterator
from typing import Any
from urllib.parse import urlencode

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect
from wyoming.event import Event, read_event, write_event

from qtts.audio.encoding import MEDIA_TYPES, encode_whole
from qtts.errors import Error

_HOST, _PATIENCE = "127.0.0.1", 600
_FRAMES, _LONG_FRAMES = 4, 200
_TEXT = "Hi."
# The engine finds the first once the stream has begun. The others are found before.
_MISTAKES = (
    {"text": f"[voice:nobody] {_TEXT}"},
    {"text": _TEXT, "quote_voice": "nobody"},
    {"text": _TEXT, "latency": "never"},
)
_POSTS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("/v1/audio/speech", {}),
    ("/v1/audio/speech", {"stream_format": "sse"}),
    ("/v1/audio/speech", {"word_timestamps": True}),
    ("/page/api/speech", {}),
    ("/api/tts", {}),
)


@contextlib.contextmanager
def post(port: int, path: str, fields: dict[str, Any], status: int = 200) -> Iterator[http.client.HTTPResponse]:
    with contextlib.closing(http.client.HTTPConnection(_HOST, port, _PATIENCE)) as connection:
        connection.request("POST", path, json.dumps(fields), {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            if response.status != status:
                raise Error(f"{path} answered {response.status}: {response.read(300)!r}")
            yield response


def active_utterances(port: int) -> int:
    with contextlib.closing(http.client.HTTPConnection(_HOST, port, _PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        return int(re.findall(rb"\nqtts_utterances_active (\d+)", connection.getresponse().read())[0])


def _websocket(port: int, path: str) -> ClientConnection:
    return connect(f"ws://{_HOST}:{port}{path}", sock=socket.create_connection((_HOST, port)), max_queue=None)


def _openai(port: int, frames: int, leaves: bool, choices: random.Random, **more: Any) -> bool:
    fields = {"input": _TEXT, "max_new_tokens": frames, "response_format": choices.choice([*MEDIA_TYPES]), **more}
    fields |= {"stream_format": choices.choice(["audio", "sse"]), "speed": choices.choice([1, 1, 1.5])}
    with post(port, "/v1/audio/speech", fields) as response:
        return bool(response.read(1 if leaves else None))


def _page(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    with post(port, "/page/api/speech", {"input": _TEXT, "max_new_tokens": frames}) as response:
        return bool(response.read(1 if leaves else None))


def _cloning(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    noise = np.random.default_rng(choices.getrandbits(32)).uniform(-0.3, 0.3, 36000).astype(np.float32)
    address = "data:audio/wav;base64," + base64.b64encode(encode_whole("wav", noise, 24000)).decode()
    return _openai(port, frames, leaves, choices, ref_audio=address)


def _refused(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    with post(port, "/v1/audio/speech", choices.choice([{"input": " "}, {"input": _TEXT, "voice": "?"}]), 400):
        return True


def _batch(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    fields = {"items": [{"input": _TEXT}, {"input": ""}, {"input": _TEXT}], "max_new_tokens": frames}
    with post(port, "/v1/audio/speech/batch", fields) as response:
        return bool(json.load(response)["succeeded"] == 2)


def _text_socket(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    config = {"max_new_tokens": frames, "stream_audio": True, "split_granularity": choices.choice(["none", "clause"])}
    with _websocket(port, "/v1/audio/speech/stream") as websocket:
        for kind, fields in (("session.config", config), ("input.text", {"text": _TEXT}), ("session.close", {})):
            websocket.send(json.dumps({"type": kind, **fields}))
        audio = (frame for frame in websocket if isinstance(frame, bytes))
        return any(audio if leaves else list(audio))


def _moshi_socket(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    kind = choices.choice(["Pcm", "OggOpus"])
    with _websocket(port, f"/api/tts_streaming?format={kind}MessagePack&max_seq_len={frames}") as websocket:
        websocket.send(_TEXT)
        websocket.send(b"\0")
        words = (msgpack.unpackb(frame)["type"] == "Text" for frame in websocket)
        return any(words if leaves else list(words))


def _moshi_post(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    text = _TEXT if leaves else choices.choice([_TEXT, [_TEXT]])  # a list is answered whole
    with post(port, "/api/tts", {"text": text, "max_seq_len": frames}) as response:
        return bool(response.read(1 if leaves else None))


def _wyoming_events(port: int, fields: dict[str, Any]) -> Generator[str, None, None]:
    """Ask for speech, and yield the type of each event of the answer."""
    with socket.create_connection((_HOST, port), _PATIENCE) as connection, connection.makefile("rwb") as file:
        write_event(Event("synthesize", fields), file)  # type: ignore[arg-type]
        while (event := read_event(file)) and event.type != "audio-stop":  # type: ignore[arg-type]
            yield event.type


def _wyoming(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    """Wyoming has no field that limits the frames."""
    with contextlib.closing(_wyoming_events(port, {"text": _TEXT})) as events:
        return "audio-chunk" in (events if leaves else list(events))


def _failing_post(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    fields = choices.choice(_MISTAKES)
    path, more = choices.choice(_POSTS)
    with post(port, path, {"input": fields["text"], **fields, **more}, 400):
        return True


def _failing_batch(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    items = [{"input": fields["text"], **fields} for fields in _MISTAKES]
    with post(port, "/v1/audio/speech/batch", {"items": items}) as response:
        return bool(json.load(response)["failed"] == len(items))


def _failing_text_socket(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    fields = choices.choice(_MISTAKES)
    config = {**fields, "response_format": "mp3", "split_granularity": choices.choice(["none", "sentence"])}
    with _websocket(port, "/v1/audio/speech/stream") as websocket:
        with contextlib.suppress(ConnectionClosed):  # a bad config ends the session
            for kind, more in (("session.config", config), ("input.text", fields), ("session.close", {})):
                websocket.send(json.dumps({"type": kind, **more}))
        return any(isinstance(frame, str) and json.loads(frame)["type"] == "error" for frame in websocket)


def _failing_moshi_socket(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    fields = choices.choice(_MISTAKES)
    with _websocket(port, f"/api/tts_streaming?format=OggOpusMessagePack&{urlencode(fields)}") as websocket:
        with contextlib.suppress(ConnectionClosed):  # as does a bad query
            websocket.send(fields["text"])
            websocket.send(b"\0")
        return any(msgpack.unpackb(frame)["type"] == "Error" for frame in websocket)


def _failing_wyoming(port: int, frames: int, leaves: bool, choices: random.Random) -> bool:
    return "error" in list(_wyoming_events(port, choices.choice(_MISTAKES)))


_FAILING = (_refused, _failing_post, _failing_batch, _failing_text_socket, _failing_moshi_socket, _failing_wyoming)
_LEAVING = (_openai, _openai, _cloning, _page, _text_socket, _moshi_socket, _moshi_post, _wyoming)
_STAYING = (*_LEAVING, _batch)


def mixed_request(number: int, port: int, wyoming_port: int) -> str:
    """Make the request of this number, and say what kind it was. One in four is left, and one in four must fail."""
    choices, leaves = random.Random(number), number % 4 == 3
    ask = choices.choice((_STAYING, _FAILING, _STAYING, _LEAVING)[number % 4])
    kind = ask.__name__.replace("_", " ").strip()
    port = wyoming_port if ask in (_wyoming, _failing_wyoming) else port
    if not ask(port, _LONG_FRAMES if leaves else _FRAMES, leaves, choices):
        wanted = "error" if ask in _FAILING else "speech"
        raise Error(f"Request {number} ({kind}) got no {wanted}. Try it against `qtts serve`, and read the log.")
    return "left early" if leaves else kind
