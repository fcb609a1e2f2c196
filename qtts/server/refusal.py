"""Why a request is not served, whatever the protocol."""

import logging
import traceback

import qtts
from qtts.voices import store

log = logging.getLogger("qtts")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        """A client learns its own mistakes. Ours go to the log, since they may name the server's files."""
        if isinstance(error, Refusal):
            return error
        if isinstance(error, qtts.OptionError | qtts.TextError):
            message = str(error).replace(str(store.folder()), "voices")  # a damaged voice is named by its path
            return cls(message, param="voice" if isinstance(error, qtts.VoiceError) else None)
        told = str(error) if isinstance(error, qtts.Error) else "".join(traceback.format_exception(error))
        log.error("A request failed: %s", told)
        return cls("The server failed to speak. Its log says why.", 500)

    @property
    def message(self) -> str:
        """Fit to send: it may quote half of a surrogate pair from the request."""
        return str(self).encode(errors="replace").decode()

    def body(self) -> dict[str, dict[str, str | None]]:
        """As OpenAI shapes it."""
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}
