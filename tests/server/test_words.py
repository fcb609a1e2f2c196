"""Real speech survives each format."""

import json

import openai
import pytest
from websockets.sync.client import connect

from qtts.audio.encoding import MEDIA_TYPES, encode_whole, wav_header
from support.server_clients import decode
from support.whisper import transcribe, word_error_rate

TEXT = "Many children walked to school in the morning. After lunch they played in the garden."


def as_wav(kind, data):
    if kind == "pcm":
        return wav_header(24000, len(data) // 2) + data
    samples, rate, _ = decode(data)
    return encode_whole("wav", samples.astype("float32"), rate)


def through_the_websocket(server):
    with connect(f"{server.ws_url}/v1/audio/speech/stream") as socket:
        socket.send(
            json.dumps({"type": "session.config", "stream_audio": True, "split_granularity": "sentence", "seed": 1})
        )
        for start in range(0, len(TEXT), 5):
            socket.send(json.dumps({"type": "input.text", "text": TEXT[start : start + 5]}))
        socket.send(json.dumps({"type": "session.close"}))
        return b"".join(frame for frame in socket if isinstance(frame, bytes))


@pytest.mark.slow
def test_whisper_hears_the_words_in_each_format(piper_server, tmp_path):
    files = {"websocket": as_wav("pcm", through_the_websocket(piper_server))}
    with openai.OpenAI(base_url=f"{piper_server.url}/v1", api_key="unused") as sdk:
        for kind in MEDIA_TYPES:
            answer = sdk.audio.speech.create(
                model="tts-1", voice="alloy", input=TEXT, response_format=kind, extra_body={"seed": 1}
            )
            files[kind] = as_wav(kind, answer.content)
    for name, data in files.items():
        (tmp_path / f"{name}.wav").write_bytes(data)
    heard = dict(zip(files, transcribe([tmp_path / f"{name}.wav" for name in files]), strict=True))
    assert all(word_error_rate(TEXT, words) < 0.1 for words in heard.values()), heard
