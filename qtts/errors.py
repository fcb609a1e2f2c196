"""Every error that qtts raises on purpose. Each message is one line, with the cause and the remedy."""

import importlib
from types import ModuleType


class Error(Exception):
    """The base of all qtts errors. Its message is one line, with the cause and the remedy."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # a name from a file may hold a line break


class OptionError(Error, ValueError):
    """An option is unknown, out of range, or beyond this model."""


class TextError(Error, ValueError):
    """The text cannot be read or has nothing to speak."""


class VoiceError(OptionError):
    """A voice or a recording cannot be used."""


class ModelError(Error):
    """A model is missing, damaged, closed or of an unknown kind."""


class DownloadError(ModelError):
    """The hub did not deliver a file."""


class OutputError(Error):
    """A file cannot be written, or audio cannot be played."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({error}). In the qtts checkout, run: pip install \".[{extra}]\""
        ) from error


def one_line(error: BaseException) -> str:
    """Another library's message, fit to stand inside ours."""
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    text = " ".join(message.split())
    return text.rstrip(".") if len(text) < 300 else text[:300] + "..."


def printable(text: str, longest: int | None = None) -> str:
    """Text from a file or a stranger, on one line and with nothing that a terminal would obey."""
    return " ".join("".join(each if each.isprintable() else " " for each in text[:longest]).split())
