"""Who may change voices, how many may connect and for how long, and what an unfinished request costs."""

import asyncio
import contextlib
import http.client
import json
import re
import socket
import sys
from types import SimpleNamespace

import httpx
import pytest
from starlette.routing import Route
from websockets.sync.client import connect
from wyoming.event import Event, read_event, write_event

from qtts.audio.encoding import Encoder
from qtts.server import app, door, guard
from qtts.server.protocols import wyoming
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.tools.bench import traffic
from qtts.voices import store
from support.cloning import cloning_model
from support.scripted_server import serving
from support.server import eventually
from support.server_clients import client

HERE, ELSEWHERE = "127.0.0.1", "192.0.2.7"  # the second is only ever a name in a scope
UPLOAD = {"name": "door", "consent": "mine", "speaker_embedding": "[1, 2]"}
STRANGERS = [
    (ELSEWHERE, {}),
    (ELSEWHERE, {"X-Forwarded-For": HERE}),
    (ELSEWHERE, {"Forwarded": f"for={HERE}"}),
    (HERE, {"X-Forwarded-For": ELSEWHERE}),
    (HERE, {"X-Forwarded-For": HERE}),
    (HERE, {"X-Real-IP": HERE}),
    (HERE, {"Via": "1.1 proxy"}),
    (HERE, {"Host": "speech.example"}),
]


@pytest.fixture(scope="module")
def model(qtts_home):
    with cloning_model() as (loaded, _):
        yield loaded


def application(model, **settings):
    """As if it listened everywhere. Nothing is bound."""
    return app.application(Service({"scripted": model}, Settings(host="0.0.0.0", **settings)))


def ask(asgi, peer, method, path, **request):
    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(asgi, client=(peer, 1))) as caller:
            return await caller.request(method, f"http://localhost{path}", **request)

    return asyncio.run(send())


@pytest.mark.parametrize(("peer", "headers"), STRANGERS)
def test_without_a_key_a_stranger_speaks_and_changes_nothing(model, peer, headers):
    asgi = application(model)
    for route in (each for each in app.ROUTES if isinstance(each, Route)):
        for method in route.methods - {"HEAD"}:
            speaks = re.search("speech|tts", route.path)
            is_open = speaks or (method == "GET" and "voices/" not in route.path)
            path = re.sub(r"\{.*?\}", "scripted", route.path)
            answer = ask(asgi, peer, method, path, headers=headers, data=UPLOAD)
            assert (answer.status_code == 403) == (not is_open), (method, path)
            assert is_open or "--api-key" in answer.json()["error"]["message"]
    assert "door" not in store.names()
    assert ask(asgi, peer, "POST", "/v1/audio/speech", headers=headers, json={"input": "say3."}).is_success


@pytest.mark.parametrize(("peer", "keys"), [(HERE, ()), ("::1", ()), (ELSEWHERE, ("key",))])
def test_this_machine_or_a_key_changes_voices(model, peer, keys):
    asgi, headers = application(model, api_keys=keys), {"Authorization": "Bearer key"}
    assert ask(asgi, peer, "POST", "/v1/audio/voices", headers=headers, data=UPLOAD).is_success
    assert ask(asgi, peer, "DELETE", "/v1/audio/voices/door", headers=headers).is_success


def test_a_proxy_is_seen_through_a_real_port(server):
    for version, header, status in [("1.1", "", 404), ("1.0", "", 403), ("1.1", f"X-Forwarded-For: {HERE}\r\n", 403)]:
        with opened(server.port, f"DELETE /v1/audio/voices/x HTTP/{version}\r\nHost: {HERE}\r\n{header}\r\n") as peer:
            assert int(peer.recv(100).split()[1]) == status


@pytest.mark.parametrize(
    ("method", "path", "key", "status"),
    [
        ("GET", "/health", "", 200),
        ("POST", "/health", "", 405),
        ("POST", "/page/page.js", "", 405),
        ("POST", "/v1/audio/speech", "", 401),
        ("POST", "/nowhere", "key", 404),
        ("DELETE", "/v1/audio/voices/x", "key", 404),
    ],
)
def test_a_body_that_nobody_needs_is_not_read(model, method, path, key, status):
    read = []

    async def body():
        read.append(True)
        yield b"{}"

    asgi = application(model, api_keys=("key",))
    assert ask(asgi, HERE, method, path, headers={"kyutai-api-key": key}, content=body()).status_code == status
    assert not read


def test_unfinished_bodies_share_a_limit_that_small_ones_pass(model, monkeypatch):
    async def body(size):
        yield b" " * size
        yield b'{"input": "say3."}'

    monkeypatch.setattr(guard, "MOST_ARRIVING", 1 << 19)
    asgi = application(model)
    answers = [ask(asgi, HERE, "POST", "/v1/audio/speech", content=body(size)) for size in (1 << 20, 400_000)]
    assert [each.status_code for each in answers] == [429, 200]
    monkeypatch.setattr(guard, "MOST_ARRIVING", 0)
    assert ask(asgi, HERE, "POST", "/v1/audio/speech", content=body(1000)).is_success


def opened(port, sent=""):
    connection = socket.create_connection((HERE, port), 30)
    connection.sendall(sent.encode())
    return connection


def wait_for_close(connection):
    with contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass


@contextlib.contextmanager
def real_clients(server):
    """Home Assistant's connection and a WebSocket, which must still work after the block."""
    with (
        opened(server.wyoming_port) as assistant,
        assistant.makefile("rwb") as file,
        connect(f"{server.ws_url}/api/tts_streaming?format=Pcm") as websocket,
    ):
        write_event(Event("ping"), file)
        assert read_event(file).type == "pong"
        yield
        write_event(Event("ping"), file)
        assert read_event(file).type == "pong"
        websocket.send("say3.")
        websocket.send(b"\0")
        assert websocket.recv(30)


def test_a_connection_without_a_whole_request_is_closed(qtts_home, monkeypatch):
    for module in (door, wyoming):
        monkeypatch.setattr(module, "REQUEST_SECONDS", 0.5)
    health = f"GET /health HTTP/1.1\r\nHost: {HERE}\r\n"
    with serving() as server, real_clients(server), contextlib.ExitStack() as held:
        starts = [(server.port, sent) for sent in ("", health, f"{health}Content-Length: 9\r\n\r\n")]
        starts += [(server.wyoming_port, sent) for sent in ("", '{"ty', '{"type": "ping"}\n{"ty')]
        connections = [held.enter_context(opened(*start)) for start in starts]
        assert b"200" in connections[2].recv(100)
        connections[2].sendall(b"x")  # which stops uvicorn's own timer
        for connection in connections:
            wait_for_close(connection)


@pytest.mark.parametrize("port", ["port", "wyoming_port"])
def test_silent_connections_make_room_for_real_ones(qtts_home, monkeypatch, port):
    monkeypatch.setattr(door, "MOST_CONNECTIONS", 12)
    monkeypatch.setattr(door, "REQUEST_SECONDS", 600)
    monkeypatch.setattr(door, "log", SimpleNamespace(warning=lambda *told: warnings.append(told)))
    warnings = []
    with serving() as server, real_clients(server), contextlib.ExitStack() as held:
        silent = [held.enter_context(opened(getattr(server, port))) for _ in range(40)]
        for connection in silent[:30]:
            wait_for_close(connection)
        assert client.get(f"{server.url}/health").is_success
    assert len(warnings) == 1


def test_a_full_server_cuts_no_answer(qtts_home, monkeypatch):
    monkeypatch.setattr(door, "MOST_CONNECTIONS", 1)
    with serving() as server, contextlib.closing(http.client.HTTPConnection(HERE, server.port, timeout=30)) as first:
        server.family.may_decode.clear()
        first.request("POST", "/v1/audio/speech", json.dumps({"input": "say3."}))
        answer = first.getresponse()
        with opened(server.port) as second:
            wait_for_close(second)
        server.family.may_decode.set()
        assert answer.read()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such limit")
def test_the_cap_is_below_the_limit_on_descriptors():
    import resource

    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        assert door._most_connections() == 128
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("way", ["audio", "sse", "whole", "text socket", "moshi"])
def test_an_abandoned_answer_closes_its_encoder(qtts_home, monkeypatch, way):
    made, begin = [], Encoder._open
    monkeypatch.setattr(Encoder, "_open", lambda self, *given: (begin(self, *given), made.append(self)))
    with serving() as server:
        server.family.may_decode.clear()
        with contextlib.ExitStack() as held:
            if way == "moshi":
                held.enter_context(connect(f"{server.ws_url}/api/tts_streaming"))
            elif way == "text socket":
                websocket = held.enter_context(connect(f"{server.ws_url}/v1/audio/speech/stream"))
                for kind in ("session.config", "input.text", "input.done"):
                    websocket.send(json.dumps({"type": kind, "text": "say3.", "response_format": "mp3"}))
            else:
                fields = {"word_timestamps": True} if way == "whole" else {"stream_format": way}
                connection = held.enter_context(contextlib.closing(http.client.HTTPConnection(HERE, server.port)))
                connection.request("POST", "/v1/audio/speech", json.dumps({"input": "say3.", **fields}))
            (encoder,) = eventually(lambda: made)
        eventually(lambda: encoder._container is None)


def test_the_soaks_failing_calls_fail(qtts_home):
    with serving() as server:
        kinds = {traffic.mixed_request(number, server.port, server.wyoming_port) for number in range(1, 160, 4)}
        assert len(kinds) == len(traffic._FAILING)
        eventually(lambda: server.service.busy == 0)
