"""The voices on offer, and which of them speaks a passage."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import qtts
from qtts.languages import speaks
from qtts.models.choose import likely_model
from qtts.models.locate import locate_installed
from qtts.models.usable import usable_voices
from qtts.speechd.messages import Passage, Style
from qtts.text.pieces import Verbatim
from qtts.voices import store

log = logging.getLogger("qtts")
_MODELS_KEPT = 3


@dataclass(frozen=True)
class Offer:
    model: str
    voice: str | None
    languages: tuple[str, ...]


def _key(name: str) -> str:
    """One spelling for all that mean a voice. Clients and the server change a name's case."""
    return store.stored_name(name) or name.casefold()


def _within(value: float, least: float, most: float) -> float:
    return max(least, min(most, value))


class Voices:
    """Making one loads the default voice and speaks with it, so that what cannot work fails at once."""

    def __init__(self, model: str | None, options: Mapping[str, Any], load_options: Mapping[str, Any]) -> None:
        self._options, self._load_options = dict(options), load_options
        self._offers: dict[str, Offer] = {}  # by `_key`
        self._load = functools.lru_cache(_MODELS_KEPT)(self._load_installed)
        voice = self._options.pop("voice", None)
        model = model or likely_model(voice)
        self.default = Offer(model, voice, tuple(self._load(model).languages))
        self.sample_rate = max(16000, self._load(model).sample_rate)  # half of it must be a rate too
        with self.stream(Passage(Style(rate=2), "Ready."), self.default) as stream:
            next(stream, None)

    def _load_installed(self, model: str) -> qtts.Model:
        return qtts.load(locate_installed(model), **self._load_options)

    def refresh(self) -> dict[str, Offer]:
        """List the voices again, the default first. A name that is taken gets its model's before it."""
        listed = {"default": self.default}
        offers = dict(listed)
        for each in usable_voices():
            name = f"{each.model}/{each.name}" if _key(each.name) in offers else each.name
            listed[name] = offers[_key(name)] = Offer(each.model, each.name, each.languages)
        self._offers = offers
        return listed

    def choose(self, style: Style) -> Offer:
        """Choose the voice that is named, or else the default, unless only another speaks the language."""
        named = self._offers.get(_key(style.voice), self.default)
        offers = [named, *self._offers.values()]
        return next((offer for offer in offers if speaks(offer.languages, style.language or "auto")), named)

    def stream(self, passage: Passage, offer: Offer) -> qtts.Stream:
        """Speak a passage, to be played at `sample_rate`. Sound played faster than it was sampled is higher."""
        style, pitch = passage.style, _within(passage.style.pitch, 0.5, 2)
        own: dict[str, Any] = {
            "voice": offer.voice,
            "language": style.language if style.language in offer.languages else None,
            "speed": _within(self._options.get("speed", 1) * style.rate / pitch, 0.25, 4),
            "volume": _within(self._options.get("volume", 1) * style.volume, 0, 4),
            "sample_rate": round(self.sample_rate / pitch),
        }
        return self._load(offer.model).stream([Verbatim(passage.text)], **self._options | own)
