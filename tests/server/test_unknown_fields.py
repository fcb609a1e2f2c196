"""A field that qtts does not know is named to the client, in every protocol."""

import json

from websockets.sync.client import connect

from support import moshi_client
from support.server import eventually
from support.server_clients import (
    SHORT,
    client,
    dropped,
    moshi_post,
    speak,
    wyoming,
)


def test_unknown_fields_are_named_in_every_protocol(server):
    assert dropped(speak(server, sped=2, unset=None, stream=False, word_timestamps=False)) == "sped"
    eventually(lambda: "qwen spoke without: sped" in server.log())
    assert dropped(client.post(f"{server.url}/page/api/speech", json=SHORT | {"pitch": 1})) == "pitch"
    batch = {"items": [SHORT | {"pitch": 1}], "timbre": 1}
    assert dropped(client.post(f"{server.url}/v1/audio/speech/batch", json=batch)) == "timbre, pitch"
    with connect(f"{server.ws_url}/v1/audio/speech/stream") as link:
        config = {"max_new_tokens": 2, "split_granularity": "none", "stream_audio": False, "pitch": 1}
        for kind, fields in ("session.config", config), ("input.text", {"text": "Hi."}), ("input.done", {}):
            link.send(json.dumps({"type": kind, **fields}))
        assert json.loads(link.recv(30))["dropped"] == ["pitch"]
    assert dropped(moshi_post(server, pitch=1, return_timestamps=True)) == "pitch"
    assert dropped(moshi_post(server, text="Hi.", return_timestamps=True)) == "return_timestamps"
    with connect(moshi_client.address(server, auth_id="key", pitch=1)) as link:
        assert link.response.headers["X-Qtts-Dropped"] == "pitch"
    events = wyoming(server, "synthesize", "audio-start", text="Hi.", pitch=1, voice={"name": "ryan", "age": 9})
    assert events["audio-start"]["dropped"] == ["pitch", "voice.age"]


def test_the_names_of_unknown_fields_are_bounded_and_safe_in_a_header(server):
    def named(fields):
        response = client.post(f"{server.url}/v1/audio/speech", content=json.dumps(SHORT | fields))
        assert len(response.headers["x-qtts-dropped"]) < 2048
        return dropped(response)

    assert named({"a\r\nb: c": 1, "d,e": 1, "\ud800": 1, "": 1, "größe": 1}) == "a b: c, d?e, ?, größe"
    assert named({f"f{index}": 1 for index in range(5000)}).endswith("f15, 4984 more")
    assert named({f"{index}{'語' * 9000}": 1 for index in range(100)}).startswith("0語")
