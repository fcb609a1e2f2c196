"""What a model would refuse, as far as the catalogue or its file's header can tell. Nothing is fetched or loaded."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.audio.reading import read_recording
from qtts.errors import OptionError, VoiceError
from qtts.families import families, find_model
from qtts.families.base import Family
from qtts.languages import AUTO, choose_language, language_name, speaks
from qtts.models import catalogue, installed
from qtts.models.catalogue import CatalogueEntry
from qtts.models.locate import locate
from qtts.models.usable import takes
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, MODEL_OPTIONS, check_options
from qtts.voices import store
from qtts.voices.library import require_named
from qtts.voices.voice import Voice, is_voice


def honours(entry: CatalogueEntry, options: Mapping[str, Any]) -> bool:
    """Whether a model of the catalogue takes all of these speech options, and speaks their language."""
    if language_name(options.get("language", AUTO)) not in (AUTO, *entry.language_names):
        return False
    taken = {*COMMON_OPTIONS, *families()[entry.family].option_names}
    if not entry.instructs:
        taken.discard("instruct")
    if not entry.clones:
        taken.discard("transcript")
    return taken.issuperset(options)


def file_of(voice: str) -> Path | None:
    """The file that a voice option names, if there is one."""
    path = os.path.expanduser(voice)  # noqa: PTH111  (Path's methods raise for odd names)
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113


def is_published(voice: str) -> bool:
    return any(family.is_published_voice(voice) for family in families().values())


def check_name(voice: str) -> None:
    """Refuse a voice that is plainly a model, or a file that is not there."""
    if store.find(voice):
        return
    file, suffix = file_of(voice), Path(voice).suffix.lower()
    is_model_file = suffix in installed.MAINS and not (file and is_voice(file))
    if is_model_file or (catalogue.lookup(voice) and not file):
        raise VoiceError(f"{voice} is a model, and not a voice for another. Give it as: -m {voice}")
    if not file and (suffix or Path(voice).name != voice) and not is_published(voice):
        raise VoiceError(f"There is no file {voice}. Check the path.")


def check_voice(voice: str, entry: CatalogueEntry | None) -> None:
    """Refuse a voice whose file cannot be read, or that the model of `entry` cannot speak in."""
    check_name(voice)
    if store.find(voice):
        return
    if file := file_of(voice):
        _check_file(file, entry)
    elif entry and entry.preset_names and voice.lower() not in entry.preset_names and not is_published(voice):
        known = ", ".join([*entry.preset_names, *store.names()])
        raise VoiceError(f"{entry.name} has no voice {voice[:200]!r}. Use one of: {known}.")


def _check_file(file: Path, entry: CatalogueEntry | None) -> None:
    if is_voice(file):
        Voice.load(file)
        return
    read_recording(file)
    if entry and not entry.clones and not entry.voice_tensor:
        cloning = [each for each in catalogue.entries().values() if each.clones]
        nearest = next((each for each in cloning if each.family == entry.family), cloning[0])
        raise VoiceError(f"{entry.name} cannot speak in the voice of a recording. Use {nearest.name}.")


def voices_in(options: Mapping[str, Any]) -> list[str]:
    """The one or two voices that speak the text, and the one for quotations."""
    voice = options.get("voice")
    speakers = voice if isinstance(voice, list) else [voice]
    return [each for each in (*speakers, options.get("quote_voice")) if each is not None]


@dataclass(frozen=True)
class Preview:
    """What is known of a model before it is loaded, or even downloaded."""

    family: Family
    languages: Sequence[str]
    presets: Sequence[str] | None  # None if only a download would tell
    entry: CatalogueEntry | None
    facts: Mapping[str, Any] | None = None  # from its file's header, if it is on this machine

    @classmethod
    def of(cls, model: str) -> "Preview":
        entry = catalogue.lookup(model)
        if entry and entry.name not in installed.models():
            presets = entry.preset_names if entry.preset_names or entry.designs else None
            return cls(families()[entry.family], entry.language_names, presets, entry)
        family, file = find_model(locate(model))
        facts = family.describe(file)
        return cls(family, facts.get("languages", []), facts["voices"], entry, facts)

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
        voice = options.get("voice")
        voices = voice if isinstance(voice, list) else [voice]
        if len(voices) > 2 or (len(voices) == 2 and self.entry and not self.entry.dialogue):
            raise VoiceError(f"This model cannot take {len(voices)} voices. Give one, or two to a model for dialogue.")
        for each in voices_in(options):
            self._check_voice(each)
        is_preset = voices[0] is None or (voices[0].lower() in (self.presets or ()) and not store.find(voices[0]))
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
        is_file = file_of(voice) is not None
        check_voice(voice, self.entry if is_file else None)
        if not (is_file or self.presets is None or self.family.is_published_voice(voice)):
            known = ", ".join([*self.presets, *(store.names() if self._takes_voices else ())])
            remedy = f"Use one of: {known}." if known else "Give the path of a recording or voice."
            raise VoiceError(f"There is no voice or file {voice[:200]!r}. {remedy}")

    def require_voices(self, names: Iterable[str]) -> None:
        """Refuse the names in a text's voice tags that this model has no voice for."""
        if self.presets is not None:
            require_named(names := list(names), self.presets, self._takes_voices)
            for name in filter(store.find, names):
                self._check_voice(name)

    def suits(self, option: str, value: Any) -> bool:
        """Whether the model would take this value of a voice, a language or an option that only some models have."""
        if option == "language":
            return self._speaks(value) or self._passes({option: value})
        if option in ("voice", "quote_voice"):
            voices = value if isinstance(value, list) else [value]
            is_few_enough = len(voices) == 1 or self._passes({option: voices})
            return is_few_enough and all(map(self._has_voice, voices))
        return option in self.family.option_names and (not self.entry or honours(self.entry, {option: value}))

    def _has_voice(self, voice: str) -> bool:
        if self.facts is not None:
            if stored := store.find(voice):
                return takes(self.family.name, self.facts, stored)
            if voice.lower() not in (self.presets or ()) and (file := file_of(voice)):
                if is_voice(file):
                    return takes(self.family.name, self.facts, Voice.load(file))
                return bool(self.facts["clones"])
        return self._passes({"voice": voice})

    def _passes(self, options: Mapping[str, Any]) -> bool:
        try:
            self.check(options)
        except OptionError:
            return False
        return True
