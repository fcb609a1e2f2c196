"""A server on loopback in this process, with the scripted model."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

from qtts.server import app
from qtts.server.service import Service
from qtts.server.settings import Settings
from support.cloning import cloning_model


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
