"""What a model would refuse, as far as the catalogue or its file's header can tell."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qtts.errors import OptionError, VoiceError
from qtts.families import families, find_model
from qtts.families.base import Family
from qtts.languages import choose_language, speaks
from qtts.models import catalogue, installed
from qtts.models.catalogue import CatalogueEntry
from qtts.models.first_run import honours
from qtts.models.locate import locate
from qtts.models.voice_check import check_voice
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, MODEL_OPTIONS, check_options
from qtts.voices import store
from qtts.voices.library import require_named


@dataclass(frozen=True)
class Preview:
    family: Family
    languages: Sequence[str]
    presets: Sequence[str] | None  # None if only a download would tell
    entry: CatalogueEntry | None

    @classmethod
    def of(cls, model: str) -> "Preview":
        entry = catalogue.lookup(model)
        if entry and entry.name not in installed.models():
            is_listed = entry.preset_names or entry.designs
            languages = (entry.language or entry.languages).split()
            return cls(families()[entry.family], languages, entry.preset_names if is_listed else None, entry)
        family, file = find_model(locate(model))
        facts = family.describe(file)
        return cls(family, facts.get("languages", []), facts["voices"], entry)

    @property
    def _takes_voices(self) -> bool:
        return self.entry is None or self.entry.clones or bool(self.entry.voice_tensor)

    def check(self, options: Mapping[str, Any]) -> None:
        known = COMMON_OPTIONS | MODEL_OPTIONS | FAMILY_OPTIONS
        names = [*COMMON_OPTIONS, *self.family.option_names]
        taken = [known[name] for name in names if not self.entry or honours(self.entry, {name: "auto"})]
        check_options(options, taken, f"This {self.family.name} model")
        if (language := options.get("language")) and not self._speaks(language):
            choose_language(language, self.languages)
        voices = voice if isinstance(voice := options.get("voice"), list) else [voice]
        if len(voices) > 2 or (len(voices) == 2 and self.entry and not self.entry.dialogue):
            raise VoiceError(f"This model cannot take {len(voices)} voices. Give one, or two to a model for dialogue.")
        for each in [*voices, options.get("quote_voice")]:
            if each is not None:
                self._check_voice(each)
        is_preset = voices[0] is None or voices[0].lower() in (self.presets or ())
        if is_preset and options.keys() & {"transcript", "voice_start"}:
            raise OptionError("transcript and voice_start are about a recording. Give the recording as voice too.")

    def _speaks(self, language: str) -> bool:
        """A collection knows its languages by name as well as by code."""
        voice = catalogue.lookup(catalogue.piper_name_for(language) or "")
        return speaks(self.languages, language) or bool(voice and voice.language in self.languages)

    def _check_voice(self, voice: str) -> None:
        if voice.lower() in (self.presets or ()):
            return
        if store.find(voice):
            if not self._takes_voices:
                raise VoiceError(f"This model cannot speak in the stored voice {voice!r}. Use a model that clones.")
            return
        is_file = os.path.isfile(os.path.expanduser(voice))  # noqa: PTH111, PTH113  (Path's raise for odd names)
        check_voice(voice, self.entry if is_file else None)
        if not (is_file or self.presets is None or self.family.is_published_voice(voice)):
            known = ", ".join([*self.presets, *(store.names() if self._takes_voices else ())])
            remedy = f"Use one of: {known}." if known else "Give the path of a recording or voice."
            raise VoiceError(f"There is no voice or file {voice[:200]!r}. {remedy}")

    def require_voices(self, names: Iterable[str]) -> None:
        """These are the names in tags."""
        if self.presets is not None:
            require_named(names := list(names), self.presets, self._takes_voices)
            for name in filter(store.find, names):
                self._check_voice(name)
