"""What the WebSocket protocols have in common."""

import contextlib
from collections.abc import AsyncIterator, Callable

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from qtts.server.idle import idle_limit
from qtts.server.refusal import Refusal


async def next_frame(
    socket: WebSocket, seconds: float | None = None, is_waiting: Callable[[], bool] = lambda: False
) -> str | bytes:
    try:
        async with idle_limit(seconds, is_waiting):
            message = await socket.receive()
    except TimeoutError:
        raise Refusal(f"Nothing arrived for {seconds:.0f} s. Connect again.", 408) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message["text"] if message.get("text") is not None else message["bytes"]


@contextlib.asynccontextmanager
async def conversation(socket: WebSocket, headers: dict[str, str] | None = None) -> AsyncIterator[None]:
    """Accept, and close in the end. A client that has gone is no error."""
    with contextlib.suppress(WebSocketDisconnect):
        await socket.accept(
            headers=[(name.lower().encode(), value.encode()) for name, value in (headers or {}).items()]
        )
        yield
        if socket.application_state == WebSocketState.CONNECTED:
            await socket.close()
