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

log = logging.getLogger("qtts")
_MODELS_KEPT = 3


@dataclass(frozen=True)
class Offer:
    model: str
    voice: str | None
    languages: tuple[str, ...]


def _within(value: float, least: float, most: float) -> float:
    return max(least, min(most, value))


class Voices:
    """Making one loads the default voice and speaks with it, so that what cannot work fails at once."""

    def __init__(self, model: str | None, options: Mapping[str, Any], load_options: Mapping[str, Any]) -> None:
        self._options, self._load_options = dict(options), load_options
        self._offers: dict[str, Offer] = {}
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
        offers = {"default": self.default}
        for each in usable_voices():
            name = f"{each.model}/{each.name}" if each.name in offers else each.name
            offers[name] = Offer(each.model, each.name, each.languages)
        self._offers = offers
        return offers

    def choose(self, style: Style) -> Offer:
        """Choose the voice that is named, or else the default, unless only another speaks the language."""
        named = [offer for name, offer in self._offers.items() if name.casefold() == style.voice.casefold()]
        offers = [*named, *self._offers.values()]
        return next((offer for offer in offers if speaks(offer.languages, style.language or "auto")), offers[0])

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
