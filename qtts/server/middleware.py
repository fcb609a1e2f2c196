"""What stands before every route: the key, the origin, the peer, the body, and noticing that a client has gone."""

import asyncio
import hmac
import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qtts.server.connections import ConnectionState
from qtts.server.limits import LARGEST_BODY, MOST_ARRIVING, SMALL_BODY, STALL_SECONDS
from qtts.server.messages import RequestError
from qtts.server.service import Service
from qtts.server.transport import race

_OPEN_PATHS = ("/", "/health", "/api/build_info")
_PAGE_FILES = "/page/"
_PAGE_API = "/page/api/"
# Other machines may post to these alone, so that a new route is closed to them until it is named here.
_SPEAKING_PATHS = (
    "/v1/audio/speech",
    "/v1/audio/speech/batch",
    "/open-webui/v1/audio/speech",
    "/api/tts",
    "/api/tts_streaming",
    "/page/api/speech",
)
_ONE_VOICE = "/v1/audio/voices/"
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-client-ip", "cf-connecting-ip", "true-client-ip")
_PIECE = 1 << 16
CONNECTION_STATE = "connection"  # its name in a scope's state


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


def _is_local(connection: HTTPConnection) -> bool:
    """The peer's address decides. What a request says can only count against it, as the mark of a proxy."""
    name = _host_of(f"//{connection.headers.get('host', '')}")
    is_proxied = (
        any(header.startswith(_PROXY_HEADERS) for header in connection.headers)
        or not (is_loopback(name) or name in ("0.0.0.0", "::"))  # the last two are printed at the start
        or connection.scope.get("http_version") == "1.0"  # the only mark that a bare proxy_pass of nginx leaves
    )
    return connection.client is not None and is_loopback(connection.client.host) and not is_proxied


def _pieces(message: Message) -> Iterator[Message]:
    """Cut a long body up, so that a slow reader is seen to read."""
    body = message.get("body", b"")
    if len(body) <= _PIECE:
        yield message
        return
    for start in range(0, len(body), _PIECE):
        more = start + _PIECE < len(body) or message.get("more_body", False)
        yield {**message, "body": body[start : start + _PIECE], "more_body": more}


def error_response(error: RequestError) -> JSONResponse:
    headers = {429: {"Retry-After": "1"}, 500: {"x-should-retry": "false"}, 401: {"WWW-Authenticate": "Bearer"}}
    return JSONResponse(error.body(), error.status, headers.get(error.status))


class _Stalled(OSError):
    """The client has stopped reading, or has left in the middle of its body."""


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.settings
        self._arriving = 0  # bytes of unfinished bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.get("state", {}).get(CONNECTION_STATE) or ConnectionState()
        with state.request():
            await self._answer(state, scope, receive, send)

    async def _answer(self, state: ConnectionState, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def send_in_time(message: Message) -> None:
            nonlocal answered
            answered = True
            try:
                for piece in _pieces(message):
                    async with asyncio.timeout(STALL_SECONDS):
                        await send(piece)
            except TimeoutError:
                raise _Stalled from None

        try:
            connection = HTTPConnection(scope)
            self._check_origin(connection)
            self._check_key(connection)
            self._check_peer(connection)
            if scope["type"] == "http":
                await self._serve(state, connection, receive, send_in_time)
            else:
                await self._app(scope, receive, send_in_time)
        except _Stalled:
            pass
        except Exception as error:
            answer = RequestError.of(error)
            self._service.metrics.refusals.labels(answer.status).inc()
            # After the first byte the connection is dropped instead, so that cut audio does not pass for whole.
            if not answered:
                await error_response(answer)(scope, receive, send)

    def _check_origin(self, connection: HTTPConnection) -> None:
        settings, origin, host = self._settings, connection.headers.get("origin"), connection.headers.get("host", "")
        if "*" in settings.origins:
            return
        if origin is not None and origin not in settings.origins and origin.partition("://")[2] != host:
            raise RequestError(f"Pages from {origin[:200]} may not use this server. Start it with --allow-origin.", 403)
        # A page can point a name of its own at this machine, and then passes for the same origin.
        name = _host_of(f"//{host}")
        is_known = not name or is_loopback(name) or name in map(_host_of, settings.origins)
        if is_loopback(settings.host) and not settings.api_keys and not is_known:
            raise RequestError(
                f"This server is not known as {host[:200]}. Start it with --allow-origin or --api-key.", 403
            )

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
            raise RequestError(
                "The API key is missing or wrong. Send `Authorization: Bearer KEY`.", 401, code="invalid_api_key"
            )

    def _check_peer(self, connection: HTTPConnection) -> None:
        path = connection.scope["path"].rstrip("/")
        only_reads = connection.scope.get("method", "GET") in ("GET", "HEAD") and not path.startswith(_ONE_VOICE)
        if not (self._settings.api_keys or only_reads or path in _SPEAKING_PATHS or _is_local(connection)):
            message = (
                "This server has no key, so other machines may speak but not manage its voices. "
                "Do that on its own machine, at localhost, or start it with --api-key."
            )
            raise RequestError(message, 403, code="local_only")

    async def _serve(self, state: ConnectionState, connection: HTTPConnection, receive: Receive, send: Send) -> None:
        """The body is read only if the route asks for it. From then on, the route runs while the client stays."""
        has_body, finished = asyncio.Event(), False

        async def receive_whole() -> Message:
            if has_body.is_set():
                await asyncio.Future()
            with state.awaiting_client():
                body = await self._read_body(connection, receive)
            has_body.set()
            return {"type": "http.request", "body": body}

        async def send_and_note(message: Message) -> None:
            nonlocal finished
            finished = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def respond() -> None:
            await self._app(connection.scope, receive_whole, send_and_note)

        async def watch() -> None:
            await has_body.wait()
            await receive()
            if finished:  # the server says the same once the answer is complete
                await asyncio.Future()

        await race(respond(), watch())

    async def _read_body(self, connection: HTTPConnection, receive: Receive) -> bytes:
        _require_size(int(connection.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(STALL_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    part = message.get("body", b"")
                    body += part
                    self._arriving += len(part)
                    _require_size(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
                    if self._arriving > MOST_ARRIVING and len(body) > SMALL_BODY:
                        raise RequestError("The server is receiving too many large requests. Try again soon.", 429)
        except TimeoutError:
            raise RequestError(f"The request did not arrive within {STALL_SECONDS} s. Send it again.", 408) from None
        finally:
            self._arriving -= len(body)
            body.clear()  # a traceback may hold this frame
        raise _Stalled


def _require_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise RequestError(f"The request is over the limit of {LARGEST_BODY >> 20} MiB. Send less.", 413)
