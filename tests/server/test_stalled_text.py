"""Each protocol that takes text in pieces speaks a finished sentence though the client sends no more."""

import json
import socket

import msgpack
import pytest
from websockets.sync.client import connect
from wyoming.event import Event, read_event, write_event

from qtts.text.split import stalls
from support.scripted_server import serving

TEXT = "```\nsay9 code\n```\nsay3 now."


@pytest.fixture(scope="module")
def scripted():
    with pytest.MonkeyPatch.context() as patch, serving(skip_code=True) as started:
        patch.setattr(stalls, "_TICK_SECONDS", 0.001)
        yield started


@pytest.mark.parametrize(
    "fields, said",
    [({}, "say3 now."), ({"replace": {"now": "then"}}, "say3 then."), ({"skip_code": False}, "say9 code")],
)
def test_omni(scripted, fields, said):
    with connect(f"{scripted.ws_url}/v1/audio/speech/stream") as client:
        client.send(json.dumps({"type": "session.config", "split_granularity": "sentence", **fields}))
        client.send(json.dumps({"type": "input.text", "text": TEXT}))
        assert json.loads(client.recv(20))["sentence_text"] == said


def test_wyoming(scripted):
    with socket.create_connection(("127.0.0.1", scripted.wyoming_port), 20) as client, client.makefile("rwb") as file:
        write_event(Event("synthesize-start", {}), file)
        write_event(Event("synthesize-chunk", {"text": TEXT}), file)
        assert [read_event(file).type for _ in range(2)] == ["audio-start", "audio-chunk"]
    assert scripted.family.begun[-1] == "say3 now."


def test_moshi(scripted):
    with connect(f"{scripted.ws_url}/api/tts_streaming?format=PcmMessagePack&skip_code=true") as client:
        client.send(msgpack.packb({"type": "Text", "text": '```\nsay9\n```\nsay3 "now."'}))
        while (message := msgpack.unpackb(client.recv(20)))["type"] == "Ready":
            pass
        assert message["type"] in ("Text", "Audio")
    assert scripted.family.begun[-1] == 'say3 "now."'
