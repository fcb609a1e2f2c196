"""Typed, bounded access to settings that come from a file: GGUF keys, JSON or YAML."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qtts.errors import ModelError

LARGEST_SIZE = 1 << 20
_REQUIRED: Any = object()


class Fields:
    def __init__(self, values: Mapping[str, Any], path: Path, prefix: str = "", label: str = "") -> None:
        self.values, self.path, self._prefix, self._label = values, path, prefix, label

    def __contains__(self, key: str) -> bool:
        return self.values.get(self._prefix + key) is not None

    def under(self, prefix: str) -> "Fields":
        """The keys that start with `prefix.`, as GGUF nests them."""
        return Fields(self.values, self.path, f"{self._prefix}{prefix}.", self._label)

    def section(self, key: str, defaults: Mapping[str, Any] | None = None) -> "Fields":
        """A nested mapping, as JSON nests them."""
        inner = self._get(key, _REQUIRED if defaults is None else {}, dict, "a mapping")
        return Fields({**(defaults or {}), **inner}, self.path, label=f"{self._label}{key}.")

    def json(self, key: str) -> "Fields":
        """A mapping that is stored as JSON text."""
        try:
            return Fields(dict(json.loads(self.text(key))), self.path)
        except (ValueError, TypeError, RecursionError) as error:
            raise self.invalid(key, "a JSON object") from error

    def invalid(self, key: str, wanted: str) -> ModelError:
        found = self.values.get(self._prefix + key)
        state = "is missing" if found is None else f"is {str(found)[:60]!r}"
        name = " ".join(f"{self._label}{self._prefix}{key}".split())[:200]  # some keys are the file's own choice
        return ModelError(
            f"In {self.path}, {name} {state}, but must be {wanted}. Correct it, or download the model again."
        )

    def require(self, design: Mapping[str, Any], *, stated: bool = False) -> None:
        """Refuse any other value of settings that qtts computes in one way only.

        A key may be absent, so its value here must be the official default. If it is not, ask for `stated`.
        """
        for key, only in design.items():
            found = self.values.get(self._prefix + key, None if stated else only)
            if found != only and (only or found is not None):
                wanted = "left out" if only is None else json.dumps(only)
                raise self.invalid(key, f"{wanted}, since qtts computes no other design")

    def _get(self, key: str, default: Any, kind: Any, wanted: str) -> Any:
        value = self.values.get(self._prefix + key)
        if value is None and default is not _REQUIRED:
            return default
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise self.invalid(key, wanted)
        return value

    def integer(self, key: str, default: Any = _REQUIRED, *, least: int = 1, most: int = LARGEST_SIZE) -> int:
        wanted = f"a whole number from {least} to {most}"
        value = self._get(key, default, int, wanted)
        if key in self and not least <= value <= most:
            raise self.invalid(key, wanted)
        return value

    def number(self, key: str, default: Any = _REQUIRED, *, least: float = 0, most: float = 1e12) -> float:
        wanted = f"a number from {least:g} to {most:g}"
        value = self._get(key, default, (int, float), wanted)
        if key not in self:
            return value
        if not least <= value <= most or math.isnan(value):
            raise self.invalid(key, wanted)
        return float(value)

    def flag(self, key: str, default: Any = _REQUIRED) -> bool:
        return self._get(key, default, bool, "true or false")

    def text(self, key: str, default: Any = _REQUIRED, *, among: tuple[str, ...] = ()) -> str:
        wanted = f"one of {', '.join(among)}" if among else "text"
        value = self._get(key, default, str, wanted)
        if among and value not in among:
            raise self.invalid(key, wanted)
        return value

    def integers(self, key: str, default: Any = _REQUIRED, *, least: int = 1, most: int = LARGEST_SIZE) -> list[int]:
        wanted = f"a list of whole numbers from {least} to {most}"
        values = self._get(key, default, list, wanted)
        if not all(type(value) is int and least <= value <= most for value in values):
            raise self.invalid(key, wanted)
        return values

    def texts(self, key: str, default: Any = _REQUIRED) -> list[str]:
        values = self._get(key, default, list, "a list of text")
        if not all(isinstance(value, str) for value in values):
            raise self.invalid(key, "a list of text")
        return values
