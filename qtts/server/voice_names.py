"""What clients may call a voice: its own name, MODEL/VOICE/LANGUAGE, or an alias of the operator's.

Nearly everything here reads the store, so call it off the event loop.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import qtts
from qtts.languages import language_name
from qtts.model import runtime_of
from qtts.voices import store
from qtts.voices.library import CloneOptions

DEFAULT = "default"
_MOST_LISTED = 50  # of one model's presets, or of the stored voices, in an error


@dataclass(frozen=True)
class VoiceName:
    """A voice, with the model and the language if its name fixes them."""

    voice: str
    model: str | None = None
    language: str | None = None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.model, self.voice, self.language)))


def takes(model: qtts.Model, voice: qtts.Voice) -> bool:
    """A voice that kept no recording fits only the model that encoded it, and that one need not clone."""
    try:
        runtime_of(model).voices.check(voice, CloneOptions())
    except qtts.VoiceError:
        return False
    return True


def _has_voice(model: qtts.Model, name: str) -> bool:
    return name.lower() in (DEFAULT, *model.voices) or (
        runtime_of(model).description.takes_voices and store.holds(name)
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


class VoiceNames:
    def __init__(self, models: Mapping[str, qtts.Model], aliases: Mapping[str, str]) -> None:
        self._models = models
        self.aliases: dict[str, VoiceName] = {}
        targets = {name.lower(): self.parse(target) for name, target in aliases.items()}
        for name, target in targets.items():
            if not self._is_served(target):
                raise qtts.VoiceError(f"--voice-alias {name}: no served model speaks {str(target)!r}. {self.advice()}")
        self.aliases = targets  # only now, so that the advice above offers none

    def parse(self, name: str) -> VoiceName:
        """A name is split only if every part of it is right, since other names have slashes too."""
        model_name, _, rest = name.partition("/")
        if rest and (model := self._models.get(model_name)) and not store.holds(name):
            voice, _, language = rest.rpartition("/")
            if _has_voice(model, rest):
                return VoiceName(rest, model_name)
            if language_name(language) in model.languages and _has_voice(model, voice):
                return VoiceName(voice, model_name, language)
        return VoiceName(name)

    def fits(self, name: VoiceName, model_name: str) -> bool:
        return name.model in (None, model_name) and _has_voice(self._models[model_name], name.voice)

    def _is_served(self, name: VoiceName) -> bool:
        return any(self.fits(name, model) for model in self._models)

    def alias(self, name: str | None) -> VoiceName | None:
        return self.aliases.get((name or DEFAULT).lower())

    def meaning(self, name: str | None) -> VoiceName:
        """Read a name before a model is chosen. One that no model has may yet fall back on the default voice."""
        meant = self.alias(name) or self.parse(name or DEFAULT)
        return meant if self._is_served(meant) else self.aliases.get(DEFAULT, meant)

    def resolve(self, name: str | None, model_name: str) -> VoiceName:
        """Read a name for this model. An alias of another model's voice counts for nothing."""
        if (alias := self.alias(name)) and not self._is_served(alias):
            raise qtts.VoiceError(
                f"The alias {(name or DEFAULT).lower()} stands for the voice {alias.voice!r}, which was deleted. "
                "Restore it with `qtts voice restore`, or choose another voice."
            )
        meanings = alias, self.parse(name or DEFAULT)
        return next((each for each in meanings if each and self.fits(each, model_name)), VoiceName(name or DEFAULT))

    def stored(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each stored voice's name, that name as it was typed, and the models that can speak in the voice."""
        for name, voice in store.readable():
            models = [each for each, model in self._models.items() if takes(model, voice)]
            yield name, store.display_name(name, voice), models

    def offered(self) -> dict[str, dict[str, str]]:
        """The voices of each model, with their labels for lists that people read."""
        labels = {name: {preset: preset for preset in model.voices} for name, model in self._models.items()}
        for name, typed, models in self.stored():
            for model in models:
                labels[model][name] = typed
        return {model: voices or {DEFAULT: DEFAULT} for model, voices in labels.items()}

    def advice(self, first: str | None = None) -> str:
        """Every name that would do, starting with those of the model `first`."""
        names = sorted(self._models, key=lambda name: name != first)
        groups = {f"model {name}": self._models[name].voices for name in names}
        groups |= {"stored": store.names(), "aliases": list(self.aliases)}
        known = [f"{_listed(voices)} ({group})" for group, voices in groups.items() if voices]
        return f"Use one of: {'; '.join([DEFAULT, *known])}."
