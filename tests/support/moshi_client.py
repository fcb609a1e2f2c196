"""A client for moshi-server's WebSocket."""

import io
from urllib.parse import urlencode

import av
import msgpack
import numpy as np
from websockets.sync.client import connect

FORMATS = ("Pcm", "OggOpus", "PcmMessagePack", "OggOpusMessagePack")
EOS = msgpack.packb({"type": "Eos"})


def text(words):
    return msgpack.packb({"type": "Text", "text": words})


def address(server, **query):
    given = {name: value for name, value in ({"format": "PcmMessagePack"} | query).items() if value is not None}
    return f"{server.ws_url}/api/tts_streaming?{urlencode(given)}"


def say(server, *frames, **query):
    """All that comes back. It fails unless the close is clean."""
    with connect(address(server, **query)) as client:
        for frame in frames:
            client.send(frame)
        return list(client)


def unpacked(frames):
    return [msgpack.unpackb(frame) for frame in frames]


def decoded(kind, frames):
    """Samples at 24 kHz."""
    if kind.endswith("MessagePack"):
        messages = unpacked(frames)
        assert [each for each in messages if each["type"] == "Error"] == []
        frames = [bytes(each["data"]) for each in messages if each["type"] == "OggOpus"]
        frames += [np.array(each["pcm"], "<f4").tobytes() for each in messages if each["type"] == "Audio"]
    if kind.startswith("Pcm"):
        return np.frombuffer(b"".join(frames), "<f4")
    with av.open(io.BytesIO(b"".join(frames)), format="ogg") as ogg:
        return np.concatenate([frame.to_ndarray()[0] for frame in ogg.decode(audio=0)])[::2]  # Opus gives 48 kHz
