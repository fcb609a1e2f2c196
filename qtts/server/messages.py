"""What a client sent, with typed access, and the error that it gets if that will not do."""

import json
import logging
import traceback
from collections.abc import Collection, Mapping
from typing import Any

import qtts
from qtts.voices import store

log = logging.getLogger("qtts")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
TRUTHS = {"true": True, "1": True, "false": False, "0": False}  # in queries and forms
_WANTED = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class RequestError(Exception):
    """Why a request is not served, whatever the protocol."""

    def __init__(self, message: str, status: int = 400, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "RequestError":
        """A client learns its own mistakes. Ours go to the log, since they may name the server's files."""
        if isinstance(error, RequestError):
            return error
        if isinstance(error, qtts.OptionError | qtts.TextError):
            message = str(error).replace(str(store.folder()), "voices")  # a damaged voice is named by its path
            return cls(message, param="voice" if isinstance(error, qtts.VoiceError) else None)
        told = str(error) if isinstance(error, qtts.Error) else "".join(traceback.format_exception(error))
        log.error("A request failed: %s", told)
        return cls("The server failed to speak. Its log says why.", 500)

    @property
    def message(self) -> str:
        """The text to send, less any half of a surrogate pair that it quotes from the request."""
        return str(self).encode(errors="replace").decode()

    def body(self) -> dict[str, dict[str, str | None]]:
        """Return the error as OpenAI shapes it."""
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}


def _is_a(value: Any, kind: type) -> bool:
    if isinstance(value, bool):  # which Python counts as a number
        return kind is bool
    if kind in (int, float):
        return isinstance(value, (int, kind)) and abs(value) < 2**64  # false for NaN too
    return isinstance(value, kind)


class Message:
    """A field that is absent or null gives the default."""

    def __init__(self, values: Any) -> None:
        if not isinstance(values, Mapping):
            raise RequestError("The message must be an object with named fields.")
        self.values = values

    @classmethod
    def parse(cls, data: bytes | str) -> "Message":
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError) as error:
            raise RequestError(f"The message is not valid JSON ({str(error)[:100]}).") from error

    def get(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.values.get(name)
        if value is None:
            return default
        if not _is_a(value, kind):
            raise RequestError(f"{name} must be {_WANTED[kind]}.", param=name)
        if kind is str and value.encode(errors="replace").decode() != value:
            raise RequestError(f"{name} holds half of a surrogate pair. Send whole characters.", param=name)
        return value

    def need(self, name: str, kind: type) -> Any:
        if (value := self.get(name, kind)) is None:
            raise RequestError(f"{name} is missing. It must be {_WANTED[kind]}.", param=name)
        return value

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> Any:
        value = self.get(name, str, default)
        if value is not None and value not in choices:
            raise RequestError(f"{name} must be one of: {', '.join(choices)}.", param=name)
        return value

    def within(self, name: str, kind: type, least: float, most: float, default: Any = None) -> Any:
        value = self.get(name, kind, default)
        if value is not None and not least <= value <= most:
            raise RequestError(f"{name} must be from {least} to {most}.", param=name)
        return value
