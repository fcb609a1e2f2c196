"""How many may connect and for how long, and what a request that is left or fails holds on to."""

import contextlib
import http.client
import json
import socket
import sys
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect
from wyoming.event import Event, read_event, write_event

from qtts.audio.encoding import Encoder
from qtts.server import connections
from qtts.server.protocols import wyoming
from qtts.tools.bench import traffic
from support.scripted_server import serving
from support.server import eventually
from support.server_clients import client

HERE = "127.0.0.1"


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
    for module in (connections, wyoming):
        monkeypatch.setattr(module, "REQUEST_SECONDS", 0.5)
    health = f"GET /health HTTP/1.1\r\nHost: {HERE}\r\n"
    with serving() as server, real_clients(server), contextlib.ExitStack() as held:
        starts = [(server.port, sent) for sent in ("", health, f"{health}Content-Length: 9\r\n\r\n")]
        starts += [(server.wyoming_port, sent) for sent in ("", '{"ty', '{"type": "ping"}\n{"ty')]
        clients = [held.enter_context(opened(*start)) for start in starts]
        assert b"200" in clients[2].recv(100)
        clients[2].sendall(b"x")  # which stops uvicorn's own timer
        for connection in clients:
            wait_for_close(connection)


@pytest.mark.parametrize("port", ["port", "wyoming_port"])
def test_silent_connections_make_room_for_real_ones(qtts_home, monkeypatch, port):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 12)
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 600)
    monkeypatch.setattr(connections, "log", SimpleNamespace(warning=lambda *told: warnings.append(told)))
    warnings = []
    with serving() as server, real_clients(server), contextlib.ExitStack() as held:
        silent = [held.enter_context(opened(getattr(server, port))) for _ in range(40)]
        for connection in silent[:30]:
            wait_for_close(connection)
        assert client.get(f"{server.url}/health").is_success
    assert len(warnings) == 1


def test_a_full_server_cuts_no_answer(qtts_home, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 1)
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
        assert connections._most_connections() == 128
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
