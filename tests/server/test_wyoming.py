"""Wyoming, with the `wyoming` package's client on a real process. The tiny models make noise, not speech."""

import asyncio
import functools
import io
import re
import socket

import httpx
import numpy as np
import pytest
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

import qtts
from qtts.voices import store
from support.recordings import hum
from support.server import eventually, running


@pytest.fixture(scope="module")
def strict(qtts_home, qwen_model):
    """With one slot and short texts."""
    with running("-m", qwen_model(), "--wyoming-port", 0, "--max-queue", 1, "--max-text", 50) as started:
        yield started


@pytest.fixture
def stored_voice():
    store.add("wyoming guest", qtts.Voice.from_recording(hum(), sample_rate=24000))
    yield "wyoming guest"
    store.remove("wyoming guest")


def client_of(server):
    return AsyncTcpClient("127.0.0.1", server.wyoming_port, read_timeout=60)


async def send(client, *events):
    for event in events:
        await client.write_event(event if isinstance(event, Event) else event.event())


async def until(client, kind):
    """Events up to one of this kind, or with None up to the close."""
    events = []
    while event := await client.read_event():
        events.append(event)
        if event.type == kind:
            return events
    assert kind is None, kinds(events)
    return events


def exchange(server, *events, last="audio-stop"):
    async def run():
        async with client_of(server) as client:
            await send(client, *events)
            return await until(client, last)

    return asyncio.run(run())


def streamed(*pieces, voice=None):
    """As Home Assistant sends it."""
    chunks = map(SynthesizeChunk, pieces)
    return SynthesizeStart(voice), *chunks, Synthesize("".join(pieces), voice), SynthesizeStop()


def kinds(events):
    """Runs of audio count once."""
    return re.sub("(audio-chunk )+", "audio-chunk ", " ".join(event.type for event in events) + " ").split()


def samples(events):
    return np.frombuffer(b"".join(event.payload for event in events if event.type == "audio-chunk"), "<i2")


def plain(server, data):
    """What comes back to a client that sends this and closes its own half, as netcat does."""
    with socket.create_connection(("127.0.0.1", server.wyoming_port), timeout=60) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as reply:
            return list(iter(functools.partial(read_event, reply), None))


def metric(server, name):
    found = re.findall(rf"^qtts_{name} (\S+)", httpx.get(f"{server.url}/metrics").text, re.M)
    return sum(map(float, found))


def spoken_by(server, model):
    return metric(server, rf'utterances_total{{model="{model}",outcome="spoken",protocol="wyoming"}}')


def test_describe_lists_presets_and_stored_voices_with_their_languages(server, stored_voice):
    (program,) = Info.from_event(*exchange(server, Describe(), last="info")).tts
    voices = {voice.name: voice for voice in program.voices}
    assert program.installed
    assert program.supports_synthesize_streaming
    assert all(voices[f"qwen/ryan/{code}"].languages == [code] for code in ("en", "de", "zh"))
    assert voices[f"base/{stored_voice}/en"].languages == ["en"]
    assert all(voice.installed and voice.languages for voice in program.voices)


def test_whole_text_is_one_group_of_audio(server):
    events = exchange(server, Synthesize("Hi."))
    chunks = [AudioChunk.from_event(event) for event in events[1:-1]]
    assert kinds(events) == ["audio-start", "audio-chunk", "audio-stop"]
    assert {(each.data["rate"], each.data["width"], each.data["channels"]) for each in events[:-1]} == {(24000, 2, 1)}
    assert max(chunk.samples for chunk in chunks) == 1024
    assert samples(events).any()


def test_streamed_text_is_spoken_once(server):
    async def run():
        async with client_of(server) as client:
            await send(client, *streamed("H", "i."))
            first = await until(client, "synthesize-stopped")
            await send(client, Synthesize("Hi."), Synthesize(""))  # the error marks the end of the queue
            return first, await until(client, "error")

    first, second = asyncio.run(run())
    assert kinds(first) == ["audio-start", "audio-chunk", "audio-stop", "synthesize-stopped"]
    assert kinds(second) == ["audio-start", "audio-chunk", "audio-stop", "error"]
    assert len(samples(first)) == len(samples(second))


def test_audio_starts_before_the_text_stops_and_leaving_frees_the_slot(strict):
    async def run():
        async with client_of(strict) as client:
            await send(client, SynthesizeStart(), SynthesizeChunk("Hello. An"))
            await until(client, "audio-chunk")
            async with client_of(strict) as other:
                await send(other, Synthesize("Hi."))
                return await until(other, "audio-stop")

    busy, _ = asyncio.run(run())
    assert (busy.type, busy.data["code"]) == ("error", "429")
    eventually(lambda: metric(strict, "utterances_active") == 0)
    assert "error" not in kinds(exchange(strict, Synthesize("Hi.")))


def test_leaving_in_the_middle_of_a_whole_text_stops_the_work(server):
    abandoned = r'utterances_total{model="qwen",outcome="abandoned",protocol="wyoming"}'
    before = metric(server, abandoned)
    exchange(server, Synthesize("This goes on for some time. " * 100), last="audio-chunk")
    eventually(lambda: metric(server, abandoned) == before + 1)


def test_the_voice_chooses_the_model(server, stored_voice):
    for voice, model in (SynthesizeVoice("Vivian", "de-DE"), "qwen"), (SynthesizeVoice(stored_voice), "base"):
        before = spoken_by(server, model)
        assert samples(exchange(server, Synthesize("Hi.", voice))).any()
        assert spoken_by(server, model) == before + 1


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (Synthesize("Hi.", SynthesizeVoice("nobody")), "no voice 'nobody'.*ryan"),
        (Synthesize("Hi.", SynthesizeVoice("ryan", speaker="nobody")), "no voice 'nobody'"),
        (Synthesize("Hi.", SynthesizeVoice(language="tlh")), "does not speak 'tlh'.*english"),
        (Synthesize(" "), "nothing to speak"),
        (Event("synthesize", {"text": "<speak>Hi.</speak>", "text_format": "ssml"}), "text_format must be text"),
        (Event("synthesize", {"text": 7}), "text must be a string"),
        (Event("synthesize", {"text": "Hi.", "voice": "ryan"}), "named fields"),
    ],
)
def test_a_bad_request_is_an_error_that_still_ends(server, event, cause):
    events = exchange(server, event)
    assert kinds(events) == ["error", "audio-stop"]
    assert re.search(cause, events[0].data["text"])


def test_a_stream_that_fails_still_ends_and_its_text_is_not_spoken(server):
    events = plain(server, encoded(*streamed("Hi.", voice=SynthesizeVoice("nobody"))))
    assert kinds(events) == ["error", "audio-stop", "synthesize-stopped"]


def test_a_stream_with_no_text_is_no_error(server):
    events = exchange(server, *streamed(), last="synthesize-stopped")
    assert kinds(events) == ["audio-start", "audio-stop", "synthesize-stopped"]


def test_a_stream_over_the_limit_ends_there_with_one_error(strict):
    events = plain(strict, encoded(*streamed("Hi. ", "x" * 50, "More.", "x" * 50)))
    (error,) = (event for event in events if event.type == "error")
    assert "limit of 50 characters" in error.data["text"]
    assert len(samples(events)) == len(samples(exchange(strict, Synthesize("Hi."))))


@pytest.mark.slow
def test_a_stream_that_falls_silent_is_closed(qwen_model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import qtts.server.protocols.wyoming as wyoming\nwyoming.STALL_SECONDS = 1\n"
    )
    with running("-m", qwen_model(), "--wyoming-port", 0, env={"PYTHONPATH": tmp_path}) as impatient:
        events = exchange(impatient, SynthesizeStart(), SynthesizeChunk("Still"), last=None)
        assert "No text arrived for 1 s" in events[-1].data["text"]
        assert metric(impatient, "utterances_active") == 0


def test_ping_is_answered_and_unknown_events_are_passed_over(server):
    (event,) = exchange(server, Event("other", {"a": 1}, b"\n\0"), Ping("echo"), last="pong")
    assert Pong.from_event(event).text == "echo"


def encoded(*events):
    target = io.BytesIO()
    for event in events:
        write_event(event.event(), target)
    return target.getvalue()


def test_a_client_that_closes_its_half_gets_its_audio(server):
    events = plain(server, b'{"type": "synthesize", "data": {"text": "Hi."}}')
    assert kinds(events) == ["audio-start", "audio-chunk", "audio-stop"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'POST / HTTP/1.1\r\n\r\n{"type": "ping"}\n', "not valid JSON"),
        (b"\xff\xfe\x00\n", "not valid JSON"),
        (b"[]\n", "named fields"),
        (b"{}\n", "type is missing"),
        (b'{"type": "ping", "payload_length": 99999999999}\n', "payload_length must be from 0"),
        (b'{"type": "ping", "data_length": -1}\n', "data_length must be from 0"),
        (b"x" * (2**20 + 1), "too long"),
    ],
    ids=range(7),
)
def test_garbage_gets_one_error_and_a_close(server, data, cause):
    (event,) = plain(server, data)
    assert event.type == "error"
    assert cause in event.data["text"]


def test_an_event_that_is_cut_off_closes_quietly(server):
    assert plain(server, b'{"type": "ping", "data_length": 9}\n{') == []
    assert exchange(server, Ping(), last="pong")
    assert "wyoming.py" not in server.log()
