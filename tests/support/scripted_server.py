"""A server on loopback in this process, with the scripted model."""

import asyncio
import contextlib
import http.client
import json
import socket
import threading
from types import SimpleNamespace

from wyoming.event import Event, write_event

from qtts.server import app
from qtts.server.service import Service
from qtts.server.settings import Settings
from support.cloning import cloning_model
from support.server_clients import client

TEXT = "say3."
SPEECH = {"input": TEXT, "response_format": "wav"}


@contextlib.contextmanager
def serving(**settings):
    with cloning_model() as (model, family), app._bind("127.0.0.1", 0) as web, app._bind("127.0.0.1", 0) as tcp:
        service, smooth, add = Service({"scripted": model}, Settings(**settings)), [], model._runtime.scheduler.add
        model._runtime.scheduler.add = lambda request: (smooth.append(request.rules.smooth), add(request))
        uvicorn, port, wyoming_port = app._web_server(service), web.getsockname()[1], tcp.getsockname()[1]
        thread = threading.Thread(target=lambda: asyncio.run(app._run(service, uvicorn, web, tcp)))
        thread.start()
        urls = {"url": f"http://127.0.0.1:{port}", "ws_url": f"ws://127.0.0.1:{port}"}
        try:
            yield SimpleNamespace(
                **urls, port=port, wyoming_port=wyoming_port, family=family, service=service, smooth=smooth
            )
        finally:
            uvicorn.should_exit = True
            thread.join()


def post(server, path="/v1/audio/speech", **fields):
    return client.post(server.url + path, json=fields)


@contextlib.contextmanager
def asking(server, path="/v1/audio/speech", **fields):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request("POST", path, json.dumps(fields))
        yield connection


@contextlib.contextmanager
def assistant(server, *events):
    with socket.create_connection(("127.0.0.1", server.wyoming_port), 30) as plain, plain.makefile("rwb") as file:
        for kind, data in events:
            write_event(Event(kind, data), file)
        yield file
