"""From a request's fields to a model, a voice and speech options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import qtts
from qtts.model import description_of
from qtts.options import COMMON_OPTIONS
from qtts.server.messages import Message, Refusal
from qtts.server.rewriting import read_replacements
from qtts.voices import store

DROPPED_HEADER = "X-Qtts-Dropped"


@dataclass
class Order:
    """A request in the library's terms: the model and the speech options. A protocol fills it in."""

    protocol: str
    model_name: str
    model: qtts.Model
    options: dict[str, Any] = field(default_factory=dict)  # a model that cannot honour one refuses the request
    dropped: list[str] = field(default_factory=list)

    def set_or_drop(self, sent_as: str, option: str, value: Any) -> None:
        """An option that stock clients send unasked: a model that cannot honour it speaks without it."""
        if value is not None and option in self.model.options:
            self.options[option] = value
        elif value is not None:
            self.dropped.append(sent_as)

    def read_common(self, fields: Message, stock: Mapping[str, Sequence[str]] | None = None) -> None:
        """The fields that qtts adds to every protocol. `stock` is as for `choose_voice`."""
        if name := fields.get("quote_voice", str):
            voice = self._named_voice("quote_voice", name, stock) or description_of(self.model).default_preset
            if voice is None:
                raise Refusal("This model has no default voice. Give a stored one as quote_voice.", param="quote_voice")
            self.options["quote_voice"] = voice
        self.set_or_drop("latency", "latency", fields.choice("latency", COMMON_OPTIONS["latency"].choices))
        self.set_or_drop("spell_numbers", "spell_numbers", fields.get("spell_numbers", bool))
        self.set_or_drop("replace", "replace", read_replacements(fields))
        if fields.values.get("raw"):  # it would lift the guards that bound a request's work
            self.dropped.append("raw")

    def drop_latency(self) -> None:
        """For audio that is sent whole."""
        if self.options.pop("latency", None):
            self.dropped.append("latency")

    def choose_voice(self, name: str | None, stock: Mapping[str, Sequence[str]] | None = None) -> None:
        """A preset or a stored voice, never a path. `stock` maps a client's own names to the presets nearest them."""
        if voice := self._named_voice("voice", name, stock):
            self.options["voice"] = voice

    def _named_voice(
        self, param: str, name: str | None, stock: Mapping[str, Sequence[str]] | None
    ) -> str | qtts.Voice | None:
        """None for the model's default."""
        lower, presets = (name or "").lower(), self.model.voices
        if lower in presets:
            return lower
        if name and (stored := store.find(name)):
            return stored
        if stock and lower in stock:
            self.dropped.append(f"{param}={name}")
            return next((preset for preset in stock[lower] if preset in presets), None)
        if lower not in ("", "default"):
            known = ", ".join(["default", *presets, *store.names()])
            raise Refusal(f"There is no voice {str(name)[:200]!r}. Use one of: {known}.", param=param)
        return None

    def headers(self) -> dict[str, str]:
        return {DROPPED_HEADER: quote(", ".join(self.dropped), safe=" ,=/+")} if self.dropped else {}
