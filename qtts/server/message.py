"""Typed access to what a client sent."""

import json
import math
from collections.abc import Collection, Mapping
from typing import Any

from qtts.server.refusal import Refusal

_WANTED = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", list: "a list"}


class Message:
    """A field that is absent or null gives the default."""

    def __init__(self, values: Any) -> None:
        if not isinstance(values, Mapping):
            raise Refusal("The message must be an object with named fields.")
        self.values = values

    @classmethod
    def parse(cls, data: bytes | str) -> "Message":
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError) as error:
            raise Refusal(f"The message is not valid JSON ({str(error)[:100]}).") from error

    def get(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.values.get(name)
        if value is None:
            return default
        fits = isinstance(value, (int, float) if kind is float else kind) and isinstance(value, bool) == (kind is bool)
        if not fits or (kind in (int, float) and not abs(value) < 2**64) or (kind is float and math.isnan(value)):
            raise Refusal(f"{name} must be {_WANTED[kind]}.", param=name)
        if kind is str and value.encode(errors="replace").decode() != value:
            raise Refusal(f"{name} holds half of a surrogate pair. Send whole characters.", param=name)
        return value

    def need(self, name: str, kind: type) -> Any:
        if (value := self.get(name, kind)) is None:
            raise Refusal(f"{name} is missing. It must be {_WANTED[kind]}.", param=name)
        return value

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> Any:
        value = self.get(name, str, default)
        if value is not None and value not in choices:
            raise Refusal(f"{name} must be one of: {', '.join(choices)}.", param=name)
        return value

    def within(self, name: str, kind: type, least: float, most: float, default: Any = None) -> Any:
        value = self.get(name, kind, default)
        if value is not None and not least <= value <= most:
            raise Refusal(f"{name} must be from {least} to {most}.", param=name)
        return value
