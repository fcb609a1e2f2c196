"""What stands before every route: the key, the origin, the size of a body, and noticing that a client has gone."""

import asyncio
import contextlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qtts.server.messages import Refusal
from qtts.server.service import Service
from qtts.server.settings import LARGEST_BODY, STALL_SECONDS
from qtts.server.transport import race

_OPEN_PATHS = ("/", "/health", "/api/build_info")
_PAGE_FILES = "/page/"
_PAGE_API = "/page/api/"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _host_of(address: str) -> str:
    try:
        return urlsplit(address).hostname or ""
    except ValueError:
        return ""


def error_response(refusal: Refusal) -> JSONResponse:
    headers = {429: {"Retry-After": "1"}, 500: {"x-should-retry": "false"}, 401: {"WWW-Authenticate": "Bearer"}}
    return JSONResponse(refusal.body(), refusal.status, headers.get(refusal.status))


class _Stalled(OSError):
    """The client has stopped reading."""


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def send_in_time(message: Message) -> None:
            nonlocal answered
            answered = True
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    await send(message)
            except TimeoutError:
                raise _Stalled from None

        try:
            connection = HTTPConnection(scope)
            self._check_origin(connection)
            self._check_key(connection)
            if scope["type"] == "http":
                await self._serve(connection, receive, send_in_time)
            else:
                await self._app(scope, receive, send_in_time)
        except _Stalled:
            pass
        except Exception as error:
            refusal = Refusal.of(error)
            self._service.metrics.refusals.labels(refusal.status).inc()
            # After the first byte the connection is dropped instead, so that cut audio does not pass for whole.
            if not answered:
                await error_response(refusal)(scope, receive, send)

    def _check_origin(self, connection: HTTPConnection) -> None:
        settings, origin, host = self._settings, connection.headers.get("origin"), connection.headers.get("host", "")
        if "*" in settings.origins:
            return
        if origin is not None and origin not in settings.origins and origin.partition("://")[2] != host:
            raise Refusal(f"Pages from {origin[:200]} may not use this server. Start it with --allow-origin.", 403)
        # A page can point a name of its own at this machine, and then passes for the same origin.
        name, allowed = _host_of(f"//{host}"), map(_host_of, settings.origins)
        if (
            is_loopback(settings.host)
            and not settings.api_keys
            and name
            and not is_loopback(name)
            and name not in allowed
        ):
            raise Refusal(f"This server is not known as {host[:200]}. Start it with --allow-origin or --api-key.", 403)

    def _check_key(self, connection: HTTPConnection) -> None:
        path, headers, keys = connection.scope["path"], connection.headers, self._settings.api_keys
        is_page_file = path.startswith(_PAGE_FILES) and not path.startswith(_PAGE_API)
        if not keys or path in _OPEN_PATHS or is_page_file:
            return
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        given = headers.get("kyutai-api-key", bearer.strip() if scheme.lower() == "bearer" else None)
        if given is None and connection.scope["type"] == "websocket":
            sent = connection.query_params.get("auth_id", "").encode()
        else:
            sent = (given or "").encode("latin-1")
        if not sum(hmac.compare_digest(sent, key.encode()) for key in keys):
            raise Refusal(
                "The API key is missing or wrong. Send `Authorization: Bearer KEY`.", 401, code="invalid_api_key"
            )

    async def _serve(self, connection: HTTPConnection, receive: Receive, send: Send) -> None:
        """Read the body, then run the route for as long as the client stays."""
        body = await _read_body(connection, receive)
        if body is None:
            return
        waiting: asyncio.Queue[Message] = asyncio.Queue()
        waiting.put_nowait({"type": "http.request", "body": body})
        finished = False

        async def send_and_note(message: Message) -> None:
            nonlocal finished
            finished = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def respond() -> None:
            await self._app(connection.scope, waiting.get, send_and_note)

        async def watch() -> None:
            await receive()
            if finished:  # the server says the same once the answer is complete
                await asyncio.Future()

        await race(respond(), watch())


async def _read_body(connection: HTTPConnection, receive: Receive) -> bytes | None:
    too_large = Refusal(f"The request is over the limit of {LARGEST_BODY >> 20} MiB. Send less.", 413)
    if int(connection.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    body = bytearray()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STALL_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > LARGEST_BODY:
                    raise too_large
                if not message.get("more_body"):
                    return bytes(body)
            return None
    raise Refusal(f"The request did not arrive within {STALL_SECONDS} s. Send it again.", 408)
