"""vLLM-Omni's WebSocket for text that is still being written."""

import base64
import contextlib
import json

import pytest
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

from support.server import eventually
from support.server_clients import FRAME, decode, metric

TEXT = "When the morning came at last, we walked down to the harbour. Nobody was there to meet us at all."


@contextlib.contextmanager
def session(server, **config):
    with connect(f"{server.ws_url}/v1/audio/speech/stream", max_size=None) as socket:
        send(socket, "session.config", **{"max_new_tokens": 4} | config)
        yield socket


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def until(socket, kind):
    messages = []
    while not messages or messages[-1]["type"] != kind:
        frame = socket.recv(60)
        messages.append(json.loads(frame) if isinstance(frame, str) else {"type": "bytes", "data": frame})
    return messages


def say(socket, text):
    for start in range(0, len(text), 7):
        send(socket, "input.text", text=text[start : start + 7])
    send(socket, "input.done")
    return until(socket, "session.done")


def values(messages, key):
    return [each[key] for each in messages if key in each]


@pytest.mark.parametrize("model", ["qwen", "pocket"])
@pytest.mark.parametrize(("granularity", "count"), [("none", 1), ("sentence", 2), ("clause", 3)])
def test_a_file_for_each_part(server, model, granularity, count):
    with session(server, model=model, split_granularity=granularity) as socket:
        messages = say(socket, TEXT)
    assert values(messages, "type") == ["audio.start", "bytes", "audio.done"] * count + ["session.done"]
    assert " ".join(values(messages, "sentence_text")) == TEXT
    assert values(messages, "sentence_index") == sorted([*range(count)] * 2)
    assert values(messages, "total_bytes") == [len(data) for data in values(messages, "data")]
    assert all(len(decode(data)[0]) >= 4 * FRAME for data in values(messages, "data"))
    assert messages[-1] == {"type": "session.done", "utterance_index": 0, "total_sentences": count}


def test_a_sentence_is_spoken_before_the_text_ends(server):
    with session(server, split_granularity="sentence", stream_audio=True, max_new_tokens=20) as socket:
        send(socket, "input.text", text=TEXT[:75])
        start, *pieces, done = until(socket, "audio.done")
    assert (start["format"], start["sample_rate"]) == ("pcm", 24000)
    assert len(pieces) > 1
    assert sum(map(len, values(pieces, "data"))) == done["total_bytes"] == 2 * 20 * FRAME


def test_word_times(server):
    with session(server, word_timestamps=True) as socket:
        _, chunk, _, _ = say(socket, "Hi there.")
    assert values(chunk["timestamps"], "word") == ["Hi", "there."]
    assert len(decode(base64.b64decode(chunk["audio_b64"]))[0]) == 4 * FRAME


def test_a_connection_outlives_utterances_and_mistakes(server):
    with session(server) as socket:
        assert say(socket, "") == [{"type": "session.done", "utterance_index": 0, "total_sentences": 0}]
        for frame in ("{", '{"type": "other"}', '{"type": "input.text"}', '{"type": "session.config", "voice": "x"}'):
            socket.send(frame)
            assert len(until(socket, "error")) == 1
        send(socket, "session.config", language="Klingon")
        assert values(say(socket, "Hi."), "type") == ["error", "session.done"]
        send(socket, "session.config", response_format="mp3", max_new_tokens=4, instructions="Loudly.")
        start, audio, _, done = say(socket, "Hi.")
        assert (decode(audio["data"])[2], done["utterance_index"], start["dropped"]) == ("mp3", 2, ["instructions"])
        send(socket, "session.close")
        with pytest.raises(ConnectionClosedOK):
            socket.recv(60)


@pytest.mark.parametrize(
    "config", [{"voice": "nobody"}, {"stream_audio": True, "response_format": "mp3"}, {"type": "input.text"}]
)
def test_a_bad_start_ends_it(server, config):
    with session(server, **config) as socket:
        assert len(until(socket, "error")) == 1
        with pytest.raises(ConnectionClosedOK):
            socket.recv(60)


def test_the_limit_on_text_counts_every_fragment(server):
    with session(server) as socket:
        send(socket, "input.text", text="Hi. ")
        send(socket, "input.text", text="a " * 10_000)
        assert "20000 characters" in until(socket, "error")[0]["message"]


def test_leaving_frees_the_slot(server):
    with session(server, split_granularity="sentence") as socket:
        send(socket, "input.text", text="It is not over")
        eventually(lambda: metric(server, "qtts_utterances_active") == 1)
    eventually(lambda: metric(server, "qtts_utterances_active") == 0)
