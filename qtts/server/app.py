"""The routes together, and running them."""

import asyncio
import contextlib
import functools
import gc
import logging
import signal
import socket
from collections.abc import Callable, Coroutine, Mapping

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp

import qtts
from qtts.errors import one_line
from qtts.files import atomic
from qtts.server import page
from qtts.server.connections import Acceptor, ConnectionState
from qtts.server.limits import LARGEST_BODY, PING_SECONDS, PONG_SECONDS, SHUTDOWN_SECONDS
from qtts.server.messages import RequestError
from qtts.server.middleware import CONNECTION_STATE, RequestMiddleware, error_response, is_loopback
from qtts.server.protocols import moshi, omni, open_webui, openai, uploads, wyoming
from qtts.server.request import DROPPED_HEADER
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.server.transport import race
from qtts.server.utterance import FINISH_HEADER

log = logging.getLogger("qtts")
_BACKLOG = 2048
_SEND_BUFFER = 1 << 17  # megabytes of it would take minutes to drain, and a listener would pass for stalled


async def _health(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def _metrics(request: Request) -> Response:
    return Response(request.app.state.service.metrics.page(), media_type="text/plain; version=0.0.4")


async def _http_error(request: Request, error: Exception) -> Response:
    status, detail = getattr(error, "status_code", 500), getattr(error, "detail", "")
    request.app.state.service.metrics.refusals.labels(status).inc()
    response = error_response(RequestError(f"{request.method} {request.scope['path'][:200]}: {detail}", status))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


ROUTES: list[BaseRoute] = [Route("/health", _health), Route("/metrics", _metrics)]
ROUTES += [*openai.ROUTES, *omni.ROUTES, *uploads.ROUTES, *open_webui.ROUTES, *moshi.ROUTES, *page.ROUTES]


def application(service: Service) -> ASGIApp:
    exposed = [DROPPED_HEADER, FINISH_HEADER, "X-Word-Timestamps"]
    layers = [
        Middleware(CORSMiddleware, service.settings.origins, ["*"], ["*"], expose_headers=exposed),
        Middleware(RequestMiddleware, service),
    ]
    app = Starlette(routes=ROUTES, middleware=layers, exception_handlers={HTTPException: _http_error})
    app.state.service = service
    return app


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise qtts.OutputError(f"Cannot listen on {host}, port {port}: {one_line(error)}. Choose another.") from error
    # Connections inherit these. asyncio leaves Nagle's delay on for a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
    return listener


def _address(scheme: str, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"{scheme}://{host}:{port}"


class _WebServer(uvicorn.Server):
    """It listens on nothing itself, and gets its connections from the acceptor."""

    def make_protocol(self, state: ConnectionState) -> asyncio.Protocol:
        make: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        return make(config=self.config, server_state=self.server_state, app_state={CONNECTION_STATE: state})

    async def serve_from(self, *accept_loops: Callable[[], Coroutine[None, None, None]]) -> None:
        self._accept_loops = accept_loops
        await self.serve([])

    async def main_loop(self) -> None:
        await race(super().main_loop(), *(accept() for accept in self._accept_loops))


def _web_server(service: Service) -> _WebServer:
    config = uvicorn.Config(
        application(service),
        lifespan="off",
        log_config=None,
        log_level="critical",  # the middleware reports failures; the rest is about answers cut on purpose
        access_log=False,  # a query may hold a key
        server_header=False,
        proxy_headers=False,  # the middleware needs the true peer
        ws_max_size=LARGEST_BODY,
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=PONG_SECONDS,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return _WebServer(config)


async def _run(service: Service, web: _WebServer, http: socket.socket, home_assistant: socket.socket | None) -> None:
    acceptor = Acceptor()
    accept_loops = [functools.partial(acceptor.accept, http, web.make_protocol)]
    async with contextlib.AsyncExitStack() as held:
        if home_assistant:
            make_protocol = await held.enter_async_context(wyoming.serving(service))
            accept_loops.append(functools.partial(acceptor.accept, home_assistant, make_protocol))
            log.info("Wyoming is at %s", _address("tcp", home_assistant))
            if service.settings.zeroconf is not None:
                from qtts.server.discovery import announcing  # it needs an extra

                await held.enter_async_context(announcing(service.settings.zeroconf, home_assistant))
        log.info("Serving %s at %s", ", ".join(service.models), _address("http", http))
        await web.serve_from(*accept_loops)


def serve(loaders: Mapping[str, Callable[[], qtts.Model]], settings: Settings) -> None:
    """Serve until a signal. The ports are taken first, so that a clash costs no loading, and answer later."""
    if not is_loopback(settings.host) and not settings.api_keys:
        log.warning(
            "Anyone who can reach %s can speak with every voice here, and only this machine can change them. "
            "Set --api-key.",
            settings.host,
        )
    if not is_loopback(settings.host) and settings.wyoming_port is not None:
        log.warning("Wyoming has no keys: anyone who can reach its port can use it.")
    if is_loopback(settings.host) and settings.zeroconf is not None:
        log.warning("Only this machine can find a server on %s. For others, add --host 0.0.0.0.", settings.host)
    if settings.request_logs:
        atomic.make_folder(settings.request_logs, private=True)
    with contextlib.ExitStack() as held:
        http = held.enter_context(_bind(settings.host, settings.port))
        port = settings.wyoming_port
        home_assistant = None if port is None else held.enter_context(_bind(settings.host, port))
        models = {name: held.enter_context(load()) for name, load in loaders.items()}
        service = Service(models, settings)
        for model in models.values():
            model.warm_up()
        gc.freeze()  # so that later collections skip all that was loaded
        gc.collect()  # or Python still counts all that, and puts off its next full collection accordingly
        web = _web_server(service)
        # For a signal just before uvicorn starts, and for the one that it raises again once it has shut down.
        for number in (signal.SIGINT, signal.SIGTERM):
            held.callback(signal.signal, number, signal.signal(number, web.handle_exit))
        asyncio.run(_run(service, web, http, home_assistant))
