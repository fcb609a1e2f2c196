"""Which model the command uses when none is named. The library never substitutes."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, VoiceError
from qtts.families import families
from qtts.languages import AUTO, language_name
from qtts.models import catalogue, installed
from qtts.models.first_run import fetch_best, suitable
from qtts.models.voice_check import check_name, check_voice
from qtts.voices import store
from qtts.voices.voice import Voice, contents_of, is_voice

log = logging.getLogger("qtts")


@dataclass(frozen=True)
class _Choice:
    """The models that suit a voice, in order of preference."""

    installed: list[str]  # any that is not, or cannot speak here, is passed over
    fetchable: list[catalogue.CatalogueEntry]
    wanted: str = "model"  # what an error calls them


def _usable(names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that are installed and can speak here, with what they hold. Each is opened only when it is reached."""
    for name in names:
        facts = installed.examine(name)
        if "problem" in facts:
            log.warning("Passing over %s. %s", name, facts["problem"])
        elif facts:
            yield name, facts


def _for_preset(voice: str) -> _Choice:
    name, usable = voice.lower(), dict(_usable(installed.names()))
    having = [each for each, facts in usable.items() if name in facts["voices"]]
    entries = [entry for entry in catalogue.entries().values() if name in entry.preset_names]
    if having or entries:
        return _Choice(having, entries, f"model with the voice {name}")
    if usable:  # it will say which voices it has
        return _Choice(list(usable), [])
    known = [preset for entry in catalogue.entries().values() for preset in entry.presets.split()]
    raise VoiceError(f"There is no voice or file {voice[:200]!r}. Use one of: {', '.join([*store.names(), *known])}.")


def _among(entries: list[catalogue.CatalogueEntry]) -> _Choice:
    """Any of these that is installed. Only the first is fetched."""
    present = installed.models()
    own = [name for name, found in present.items() if found.is_own and found.family == entries[0].family]
    return _Choice([entry.name for entry in entries if entry.name in present] or own, entries[:1], entries[0].name)


def _for_recording() -> _Choice:
    cloning = {name: entry for name, entry in catalogue.entries().items() if entry.clones}
    names = [name for name, found in installed.models().items() if found.clones]
    return _Choice(names, list(cloning.values()), "model that clones")


def _for_voice(voice: Voice) -> _Choice:
    contents, entries = contents_of(voice), catalogue.entries().values()
    if takers := [entry for entry in entries if entry.voice_tensor in contents.tensors]:
        return _among(takers)
    if contents.recording is not None or contents.family is None:
        return _for_recording()
    # It needs a model of its own family, but no encoder, so one that was installed without gated weights will do.
    relatives = {entry.name: entry for entry in entries if entry.clones and entry.family == contents.family}
    if not relatives:
        raise VoiceError(f"This voice is for {contents.family} models, and the catalogue has none. Give one with -m.")
    names = [
        name
        for name, found in installed.models().items()
        if name in relatives or (found.is_own and found.family == contents.family)
    ]
    return _Choice(names, list(relatives.values()), "model that clones")


def _choice(voice: str | list[str] | None) -> _Choice:
    entries = list(catalogue.entries().values())
    if isinstance(voice, list):
        return _among([entry for entry in entries if entry.dialogue])
    if voice is None:
        return _Choice(installed.names(), entries)
    if stored := store.find(voice):
        return _for_voice(stored)
    if os.path.isfile(path := os.path.expanduser(voice)):  # noqa: PTH111, PTH113
        return _for_voice(Voice.load(path)) if is_voice(Path(path)) else _for_recording()
    for family in families().values():
        if family.is_published_voice(voice):
            return _among([entry for entry in entries if entry.family == family.name])
    return _for_preset(voice)


def _check_voices(options: Mapping[str, Any], entry: catalogue.CatalogueEntry | None = None) -> None:
    voice = options.get("voice")
    for each in [*(voice if isinstance(voice, list) else [voice]), options.get("quote_voice")]:
        if each is not None:
            check_voice(each, entry)


def _best_installed(names: list[str], language: str) -> str | None:
    """The first that speaks the language. If none does, the first will say so."""
    wanted, first = language_name(language), None
    for name, facts in _usable(names):
        if wanted in (AUTO, *facts.get("languages", [])):
            return name
        first = first or name
    return first


def _free_to_fetch(entries: list[catalogue.CatalogueEntry]) -> list[catalogue.CatalogueEntry]:
    """Without those that are here and cannot speak. Their relatives go last, as after a refusal by the hub."""
    problems = {entry: problem for entry in entries if (problem := installed.examine(entry.name).get("problem"))}
    if len(problems) == len(entries):
        raise ModelError(problems[entries[0]])
    troubled = {entry.family for entry in problems}
    return sorted((entry for entry in entries if entry not in problems), key=lambda entry: entry.family in troubled)


def _chosen(voice: str | list[str] | None, options: dict[str, Any], *, fetch: bool) -> str:
    options = options if voice is None else {**options, "voice": voice}
    if isinstance(voice, str):
        check_name(voice)
    choice = _choice(voice)
    if name := _best_installed(choice.installed, options.get("language", AUTO)):
        return name
    _check_voices(options)
    entries = _free_to_fetch(suitable(choice.fetchable, options, choice.wanted))
    return fetch_best(entries, choice.wanted) if fetch else entries[0].name


def likely_model(voice: str | list[str] | None = None, **options: Any) -> str:
    """What `default_model` gives on a quick machine, unless the hub refuses it. Nothing is fetched or measured."""
    return _chosen(voice, options, fetch=False)


def default_model(voice: str | list[str] | None = None, **options: Any) -> str:
    """Of those that suit these speech options, the first installed, or else the best that this machine can run."""
    return _chosen(voice, options, fetch=True)


def check_before_download(model: str, options: Mapping[str, Any]) -> None:
    """So that a slip in a voice does not cost the download of a model that was named."""
    if (entry := catalogue.lookup(model)) and entry.name not in installed.models():
        _check_voices(options, entry)
