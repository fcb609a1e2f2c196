"""A real server whose audio is held back for as long as the test likes."""

import contextlib
import http.client
import json
import time

import msgpack
import pytest
from websockets.sync.client import connect
from wyoming.event import read_event

import qtts
from qtts.cli import main
from qtts.server import app, middleware, transport
from qtts.server.protocols import moshi, omni, wyoming
from qtts.voices import turns
from support import moshi_client
from support.scripted import FRAME
from support.scripted_server import SPEECH, TEXT, asking, assistant, post, serving
from support.server import eventually
from support.server_clients import data_uri, metric, recording, refusal

LIMIT = 0.5  # in place of each limit on silence


@pytest.fixture
def server(qtts_home):
    with serving() as started:
        yield started


@pytest.fixture
def held(server, monkeypatch):
    """No audio comes until `release`, which first lets every limit pass."""
    for module, name in [(moshi, "MOSHI_IDLE_SECONDS"), (omni, "OMNI_IDLE_SECONDS"), (wyoming, "STALL_SECONDS")]:
        monkeypatch.setattr(module, name, LIMIT)
    monkeypatch.setattr(middleware, "STALL_SECONDS", LIMIT)
    monkeypatch.setattr(transport, "_KEEP_ALIVE_SECONDS", 0.01)
    server.family.may_decode.clear()

    def release():
        time.sleep(1.5 * LIMIT)
        assert not server.family.chunks
        server.family.may_decode.set()

    server.release = release
    return server


@contextlib.contextmanager
def session(server, *messages, **config):
    with connect(f"{server.ws_url}/v1/audio/speech/stream") as websocket:
        for message in [{"type": "session.config", **config}, *messages]:
            websocket.send(json.dumps(message))
        yield websocket


def kind_of(frame):
    return json.loads(frame)["type"] if isinstance(frame, str) else "bytes"


@pytest.mark.parametrize(("path", "fields"), [("/v1/audio/speech", SPEECH), ("/api/tts", {"text": TEXT})])
def test_headers_come_before_a_hold(held, path, fields):
    with asking(held, path, **fields) as connection, connection.getresponse() as response:
        assert response.status == 200
        held.release()
        assert len(response.read()) == len(post(held, path, **fields).content) > 3 * FRAME


def test_events_are_kept_alive_in_a_hold(held):
    with asking(held, **SPEECH, stream_format="sse") as connection, connection.getresponse() as response:
        assert [response.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
        held.release()
        *_, delta, done = [line for line in response if line.startswith(b"event: ")]
    assert (delta, done) == (b"event: speech.audio.delta\n", b"event: speech.audio.done\n")


def test_leaving_in_a_hold_frees_the_place(held):
    with asking(held, **SPEECH, stream_format="sse") as connection, connection.getresponse() as response:
        assert response.readline() and held.service.busy == 1
    eventually(lambda: held.service.busy == 0)


@pytest.mark.parametrize(
    "fields", [{"input": "say3. say3. [pause:601] say3."}, {"ref_audio": data_uri(recording(0.2))}, {"latency": "low"}]
)
@pytest.mark.parametrize("framing", ["audio", "sse"])
def test_a_mistake_is_still_refused_before_the_body(held, fields, framing):
    assert refusal(post(held, **SPEECH | fields, stream_format=framing))


def test_a_voice_that_fails_to_be_prepared_is_refused_before_the_body(server, monkeypatch):
    def refuse(voice):
        raise qtts.VoiceError("It does not fit.")

    monkeypatch.setattr(server.family, "prepare", refuse)
    assert refusal(post(server, **SPEECH, speaker_embedding=[1, 2])) == "It does not fit."


def test_a_failure_in_a_hold_does_not_pass_for_speech(held):
    with asking(held, input="garble") as plain, asking(held, input="garble", stream_format="sse") as sse:
        with plain.getresponse() as audio, sse.getresponse() as events:
            held.family.may_decode.set()
            with pytest.raises(http.client.IncompleteRead):
                audio.read()
            told = events.read()
        assert b"speech.audio.error" in told and b"partial_audio" not in told
    eventually(lambda: metric(held, "qtts_utterances_total", outcome="failed") == 2)


def test_moshi_waits_out_a_hold_and_then_minds_silence(held):
    with connect(moshi_client.address(held)) as websocket:
        websocket.send("say50. [pause:0] More")  # enough to pass through the resampler
        assert msgpack.unpackb(websocket.recv(30)) == {"type": "Ready"}
        held.release()
        *speech, last = moshi_client.unpacked(websocket)
    assert "Audio" in [each["type"] for each in speech] and "Nothing arrived" in last["message"]


@pytest.mark.parametrize("granularity", ["none", "sentence"])
@pytest.mark.slow
def test_the_text_socket_starts_before_a_hold_and_waits_it_out(held, granularity):
    whole = [{"type": "input.text", "text": TEXT}, {"type": "input.done"}]
    messages = whole if granularity == "none" else [{"type": "input.text", "text": f"{TEXT} [pause:0] More"}]
    with session(held, *messages, split_granularity=granularity, stream_audio=True) as websocket:
        start = json.loads(websocket.recv(30))
        assert (start["type"], start["sentence_text"]) == ("audio.start", TEXT)
        held.release()
        kinds = list(dict.fromkeys(map(kind_of, websocket)))
    assert kinds == ["bytes", "audio.done", *["session.done"] * (granularity == "none"), "error"]


def test_wyoming_starts_before_a_hold_and_waits_it_out(held):
    with assistant(held, ("synthesize-start", {}), ("synthesize-chunk", {"text": f"{TEXT} [pause:0] More"})) as file:
        assert read_event(file).type == "audio-start"
        held.release()
        *audio, last = iter(lambda: read_event(file), None)
    assert sum(len(each.payload) for each in audio) == 2 * 3 * FRAME and "No text arrived" in last.data["text"]


def on_every_protocol(server, **fields):
    assert post(server, **SPEECH, **fields).status_code == 200
    assert post(server, "/api/tts", text=TEXT, **fields).status_code == 200
    assert len(moshi_client.decoded("PcmMessagePack", moshi_client.say(server, TEXT, b"\0", **fields)))
    messages = {"type": "input.text", "text": TEXT}, {"type": "session.close"}
    with session(server, *messages, stream_audio=True, **fields) as websocket:
        assert "bytes" in list(map(kind_of, websocket))
    with assistant(server, ("synthesize", {"text": TEXT, **fields})) as file:
        assert read_event(file).type == "audio-start"


@pytest.mark.parametrize(("default", "other"), [("smooth", "lowest"), ("lowest", "smooth")])
def test_latency_reaches_the_engine_from_the_request_or_the_operator(qtts_home, default, other):
    with serving(latency=default) as server:
        on_every_protocol(server)
        on_every_protocol(server, latency=other)
    assert server.smooth == [default == "smooth"] * 5 + [other == "smooth"] * 5


@pytest.mark.parametrize(("flags", "latency"), [([], "smooth"), (["--latency", "lowest"], "lowest")])
def test_the_flag(flags, latency, monkeypatch):
    given = []
    monkeypatch.setattr(app, "serve", lambda loaders, settings: given.append(settings.latency))
    monkeypatch.setattr(turns, "is_working", lambda: False)
    assert main(["serve", "-m", "unused", *flags]) == 0 and given == [latency]


def test_latency_is_named_as_dropped_where_audio_comes_whole(server):
    for path, fields in {
        "/v1/audio/speech": SPEECH | {"word_timestamps": True},
        "/v1/audio/speech/batch": {"items": [SPEECH]},
        "/api/tts": {"text": [TEXT]},
    }.items():
        assert post(server, path, **fields, latency="lowest").headers["x-qtts-dropped"] == "latency"
        assert "x-qtts-dropped" not in post(server, path, **fields).headers
    messages = {"type": "input.text", "text": TEXT}, {"type": "input.done"}
    with session(server, *messages, split_granularity="sentence", latency="lowest") as websocket:
        assert json.loads(websocket.recv(30))["dropped"] == ["latency"]
