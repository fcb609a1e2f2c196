"""Taking connections on every port: how many there may be, and how long one may go without a request."""

import asyncio
import contextlib
import logging
import math
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator

from qtts.errors import one_line
from qtts.server.limits import MOST_CONNECTIONS, REQUEST_SECONDS, STALL_SECONDS

log = logging.getLogger("qtts")
_RETRY_SECONDS, _WARNING_SECONDS = 0.1, 60


def _most_connections() -> int:
    """Half of the process's descriptors are left for models, voices and logs."""
    descriptors = -1 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX")
    return MOST_CONNECTIONS if descriptors < 0 else min(MOST_CONNECTIONS, descriptors // 2)


class ConnectionState:
    """One connection. Its protocol says when it has a request, and when that waits for the client."""

    def __init__(self) -> None:
        self.has_requested = False
        self.waiting_since = time.monotonic()
        self._requests, self._awaits_client = 0, False
        self._transport: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._set_timer()

    def end(self) -> None:
        if self._transport:
            self._transport.abort()
        self.forget()

    def forget(self) -> None:
        self._transport = None
        self._set_timer()

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        """While a request is under way, its protocol keeps the time."""
        self.has_requested = True
        self._requests += 1  # a pipelined one begins before the last has ended
        self._set_timer()
        try:
            yield
        finally:
            self._requests -= 1
            self.waiting_since = time.monotonic()
            self._set_timer()

    @contextlib.contextmanager
    def awaiting_client(self) -> Iterator[None]:
        """While no answer is owed, a full server may give this connection's place to another."""
        self._awaits_client, self.waiting_since = True, time.monotonic()
        try:
            yield
        finally:
            self._awaits_client = False

    @property
    def is_idle(self) -> bool:
        is_sending = self._transport is None or self._transport.get_write_buffer_size() > 0
        return (self._awaits_client or not self._requests) and not is_sending

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._transport and not self._requests:
            self._timer = asyncio.get_running_loop().call_later(REQUEST_SECONDS, self._close, self._transport)

    def _close(self, transport: asyncio.Transport) -> None:
        if transport.get_write_buffer_size():  # the end of an answer, which closing waits for
            self._timer = asyncio.get_running_loop().call_later(STALL_SECONDS, self._abort_unsent, transport)
        transport.close()

    def _abort_unsent(self, transport: asyncio.Transport) -> None:
        if transport.get_write_buffer_size():
            transport.abort()


ProtocolFactory = Callable[[ConnectionState], asyncio.BaseProtocol]


class Acceptor:
    """asyncio's own servers accept all that is waiting, until the descriptors run out. This takes one at a time."""

    def __init__(self) -> None:
        self._states: dict[socket.socket, ConnectionState] = {}
        self._most = _most_connections()
        self._warned = -math.inf

    async def accept(self, listener: socket.socket, make_protocol: ProtocolFactory) -> None:
        """Accept connections until cancelled, which closes the listener."""
        listener.setblocking(False)
        with listener:
            while True:
                try:
                    await self._accept_one(listener, make_protocol)
                except ConnectionError:  # it left while it waited
                    await asyncio.sleep(0)
                except OSError as error:
                    self._warn(f"Cannot take a connection: {one_line(error)}.")
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _accept_one(self, listener: socket.socket, make_protocol: ProtocolFactory) -> None:
        loop = asyncio.get_running_loop()
        connection, _ = await loop.sock_accept(listener)
        if not self._make_room():
            connection.close()
            await asyncio.sleep(0)  # accepting does not yield while others are waiting
            return
        state = self._states[connection] = ConnectionState()
        try:
            transport, _ = await loop.connect_accepted_socket(lambda: make_protocol(state), connection)
        except OSError:
            connection.close()
            raise
        state.begin(transport)

    def _make_room(self) -> bool:
        for closed in [each for each in self._states if each.fileno() < 0]:
            self._states.pop(closed).forget()
        if len(self._states) < self._most:
            return True
        self._warn(f"The server is at its limit of {self._most} connections. Idle ones are closed to make room.")
        idle = [state for state in self._states.values() if state.is_idle]
        silent = [state for state in idle if not state.has_requested]
        if len(silent) > self._most // 4:  # a few may be real clients that have only just come
            idle = silent
        if idle:
            min(idle, key=lambda state: state.waiting_since).end()
        return bool(idle)

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._warned + _WARNING_SECONDS:
            self._warned = time.monotonic()
            log.warning("%s", message)
