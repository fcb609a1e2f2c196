"""From a request's fields to a model, a voice and speech options."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import qtts
from qtts.errors import printable
from qtts.languages import AUTO, language_name
from qtts.model import runtime_of
from qtts.options import COMMON_OPTIONS
from qtts.server.limits import LONGEST_DROPPED_HEADER, LONGEST_REPLACEMENT, MOST_REPLACEMENTS
from qtts.server.messages import Message, RequestError
from qtts.server.voice_names import DEFAULT, VoiceName, VoiceNames
from qtts.voices import store
from qtts.voices.library import Preset

DROPPED_HEADER = "X-Qtts-Dropped"
_COMMON_FIELDS = ("quote_voice", "latency", "volume", "spell_numbers", "skip_code", "replace", "raw")
_MOST_UNKNOWN, _LONGEST_FIELD, _LONGEST_VOICE = 16, 40, 120  # that are named: fields, and bytes of each name
# For a name that a client sends unasked, the presets that may stand in, best first. None for any other name.
StandIns = Callable[[str], Sequence[str] | None]


def _shown(name: object, longest: int) -> str:
    """A client's own word, fit to be one item of a list in a header or a log."""
    plain = printable(str(name), longest).replace(",", "?")
    return plain.encode()[:longest].decode(errors="ignore").strip() or "?"


def unknown_fields(fields: Message, known: Collection[str], prefix: str = "") -> list[str]:
    unknown = [name for name, value in fields.values.items() if value is not None and name not in known]
    named = [prefix + _shown(name, _LONGEST_FIELD) for name in unknown[:_MOST_UNKNOWN]]
    return [*named, f"{len(unknown) - _MOST_UNKNOWN} more"] if len(unknown) > _MOST_UNKNOWN else named


def dropped_header(names: Iterable[str]) -> dict[str, str]:
    value = quote(", ".join(dict.fromkeys(names)), safe=" ,=/+")
    if len(value) > LONGEST_DROPPED_HEADER:
        value = value[:LONGEST_DROPPED_HEADER].rpartition(", ")[0] + ", ..."
    return {DROPPED_HEADER: value} if value else {}


def _read_replacements(fields: Message) -> dict[str, str] | None:
    given = fields.values.get("replace")
    if given is None:
        return None
    wanted = 'replace must map words to what is said for them, such as {"nginx": "engine x"}.'
    if not isinstance(given, Mapping):
        raise RequestError(wanted, param="replace")
    if len(given) > MOST_REPLACEMENTS:
        message = f"replace is over the limit of {MOST_REPLACEMENTS} entries. Send only those that the text needs."
        raise RequestError(message, param="replace")
    for word, spoken in given.items():
        if not (isinstance(spoken, str) and word.strip()):
            raise RequestError(wanted, param="replace")
        if max(len(word), len(spoken)) > LONGEST_REPLACEMENT:
            message = f"An entry of replace is over the limit of {LONGEST_REPLACEMENT} characters a side. Shorten it."
            raise RequestError(message, param="replace")
        Message({"replace": word + spoken}).get("replace", str)  # for half of a surrogate pair
    return dict(given) or None


@dataclass
class SpeechRequest:
    """A request in the library's terms: the model and the speech options. A protocol fills it in."""

    protocol: str
    model_name: str
    model: qtts.Model
    voice_names: VoiceNames
    options: dict[str, Any] = field(default_factory=dict)  # a model that cannot honour one refuses the request
    dropped: list[str] = field(default_factory=list)

    def set_or_drop(self, sent_as: str, option: str, value: Any) -> None:
        """Set an option that stock clients send unasked. A model that cannot honour it speaks without it."""
        if value is not None and option in self.model.options:
            self.options[option] = value
        elif value is not None:
            self.dropped.append(sent_as)

    def drop_unknown(self, fields: Message, known: Collection[str], prefix: str = "") -> None:
        """`known` are the fields that the protocol reads, now or later, beside those of `read_common`."""
        self.dropped += unknown_fields(fields, {*known, *_COMMON_FIELDS}, prefix)

    def drop_voice(self, name: str, param: str = "voice") -> None:
        self.dropped.append(f"{param}={_shown(name, _LONGEST_VOICE)}")

    def read_common(self, fields: Message, stock: StandIns | None = None) -> None:
        """Read the fields that qtts adds to every protocol."""
        if name := fields.get("quote_voice", str):
            voice, _ = self._named_voice("quote_voice", name, stock)
            voice = voice or runtime_of(self.model).description.default_preset
            if voice is None:
                raise RequestError(
                    "This model has no default voice. Give a stored one as quote_voice.", param="quote_voice"
                )
            self.options["quote_voice"] = voice
        self.set_or_drop("latency", "latency", fields.choice("latency", COMMON_OPTIONS["latency"].choices))
        volume = COMMON_OPTIONS["volume"]
        self.set_or_drop("volume", "volume", fields.within("volume", float, volume.least, volume.most))
        self.set_or_drop("spell_numbers", "spell_numbers", fields.get("spell_numbers", bool))
        self.set_or_drop("skip_code", "skip_code", fields.get("skip_code", bool))
        self.set_or_drop("replace", "replace", _read_replacements(fields))
        if fields.values.get("raw"):  # it would lift the guards that bound a request's work
            self.dropped.append("raw")

    def drop_latency(self) -> None:
        """Latency means nothing for audio that is sent whole."""
        if self.options.pop("latency", None):
            self.dropped.append("latency")

    def choose_voice(self, name: str | None, stock: StandIns | None = None) -> None:
        """Set a preset or a stored voice, never a path. The request's language outranks one in a voice's name."""
        voice, meant = self._named_voice("voice", name, stock)
        if voice:
            self.options["voice"] = voice
        if meant.language and language_name(self.options.get("language") or AUTO) == AUTO:
            self.options["language"] = meant.language

    def _named_voice(
        self, param: str, name: str | None, stock: StandIns | None
    ) -> tuple[str | qtts.Voice | None, VoiceName]:
        """The voice is None for the model's default."""
        meant = self.voice_names.resolve(name, self.model_name)
        lower = meant.voice.lower()
        if preset := runtime_of(self.model).voices.preset_meant(lower):
            return preset, meant
        if (name or lower != DEFAULT) and (stored := store.find(meant.voice)):
            return stored, meant
        if lower == DEFAULT:
            return None, meant
        if stock and (stand_ins := stock(lower)) is not None:
            self.drop_voice(meant.voice, param)
            preset = next((Preset(each) for each in stand_ins if each in self.model.voices), None)
            return (preset, meant) if preset else self._named_voice(param, None, None)
        advice = self.voice_names.advice(self.model_name)
        raise RequestError(
            f"There is no voice {meant.voice[:200]!r} for the model {self.model_name}. {advice}", param=param
        )

    def headers(self) -> dict[str, str]:
        return dropped_header(self.dropped)
