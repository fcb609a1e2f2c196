"""Who may change voices, and which bodies are read."""

import asyncio
import re
import socket

import httpx
import pytest
from starlette.routing import Route

from qtts.server import app, middleware
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.voices import store
from support.cloning import cloning_model

HERE, ELSEWHERE = "127.0.0.1", "192.0.2.7"  # the second is only ever a name in a scope
UPLOAD = {"name": "mine", "consent": "mine", "speaker_embedding": "[1, 2]"}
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
    assert "mine" not in store.names()
    assert ask(asgi, peer, "POST", "/v1/audio/speech", headers=headers, json={"input": "say3."}).is_success


@pytest.mark.parametrize(("peer", "keys"), [(HERE, ()), ("::1", ()), (ELSEWHERE, ("key",))])
def test_this_machine_or_a_key_changes_voices(model, peer, keys):
    asgi, headers = application(model, api_keys=keys), {"Authorization": "Bearer key"}
    assert ask(asgi, peer, "POST", "/v1/audio/voices", headers=headers, data=UPLOAD).is_success
    assert ask(asgi, peer, "DELETE", "/v1/audio/voices/mine", headers=headers).is_success


def test_a_proxy_is_seen_through_a_real_port(server):
    for version, header, status in [("1.1", "", 404), ("1.0", "", 403), ("1.1", f"X-Forwarded-For: {HERE}\r\n", 403)]:
        with socket.create_connection((HERE, server.port), 30) as peer:
            peer.sendall(f"DELETE /v1/audio/voices/x HTTP/{version}\r\nHost: {HERE}\r\n{header}\r\n".encode())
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

    monkeypatch.setattr(middleware, "MOST_ARRIVING", 1 << 19)
    asgi = application(model)
    answers = [ask(asgi, HERE, "POST", "/v1/audio/speech", content=body(size)) for size in (1 << 20, 400_000)]
    assert [each.status_code for each in answers] == [429, 200]
    monkeypatch.setattr(middleware, "MOST_ARRIVING", 0)
    assert ask(asgi, HERE, "POST", "/v1/audio/speech", content=body(1000)).is_success
