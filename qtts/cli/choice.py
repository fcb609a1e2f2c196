"""Which model the command uses when none is named. The library never substitutes."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from qtts.errors import DownloadError, MissingExtraError, VoiceError
from qtts.families import families
from qtts.files.hub import HubRefusal
from qtts.store import catalogue
from qtts.voices import store
from qtts.voices.voice import Voice, contents_of, is_voice

log = logging.getLogger("qtts")
_EMBEDDING_MODEL = "kyutai-1.6b"


@dataclass(frozen=True)
class _Choice:
    installed: list[str]
    fetchable: list[catalogue.Entry]
    wanted: str = "model"


def _for_preset(voice: str) -> _Choice:
    name, installed = voice.lower(), catalogue.installed()
    having = [each for each, found in installed.items() if name in catalogue.describe(found.folder)["voices"]]
    entries = [entry for entry in catalogue.entries().values() if name in entry.presets.split()]
    if having or entries:
        return _Choice(having, entries, f"model with the voice {name}")
    if installed:  # it will say which voices it has
        return _Choice(list(installed), [])
    known = [preset for entry in catalogue.entries().values() for preset in entry.presets.split()]
    raise VoiceError(f"There is no voice or file {voice[:200]!r}. Use one of: {', '.join([*store.names(), *known])}.")


def _among(*names: str) -> _Choice:
    return _Choice([name for name in names if name in catalogue.installed()], [catalogue.entries()[names[0]]], names[0])


def _for_own(voice: Voice | None) -> _Choice:
    """None is a recording. A voice that kept none needs its own family, but no encoder."""
    if voice is not None and "speaker_wavs" in contents_of(voice).tensors:
        return _among(_EMBEDDING_MODEL)
    family = contents_of(voice).family if voice is not None and voice.recording is None else None
    entries = {
        name: each for name, each in catalogue.entries().items() if each.clones and family in (None, each.family)
    }
    installed = [name for name, found in catalogue.installed().items() if name in entries and (found.clones or family)]
    if not entries:
        raise VoiceError(f"This voice is for {family} models, and the catalogue has none. Give one with -m.")
    return _Choice(installed, list(entries.values()), "model that clones")


def _choice(voice: str | list[str] | None) -> _Choice:
    if isinstance(voice, list):
        return _among(_EMBEDDING_MODEL)
    if voice is None:
        return _Choice(list(catalogue.installed()), list(catalogue.entries().values()))
    if store.stored_name(voice) in store.names():
        return _for_own(store.find(voice))
    if os.path.isfile(path := os.path.expanduser(voice)):  # noqa: PTH111, PTH113
        return _for_own(Voice.load(path) if is_voice(Path(path)) else None)
    for family in families().values():
        if family.is_published_voice(voice):
            return _among(*(name for name, entry in catalogue.entries().items() if entry.family == family.name))
    if Path(voice).suffix or Path(voice).name != voice:  # told now, so that a slip does not cost a download
        raise VoiceError(f"There is no file {voice}. Check the path.")
    return _for_preset(voice)


def likely_model(voice: str | list[str] | None = None) -> str:
    """What `default_model` gives unless the hub refuses it. Nothing is fetched."""
    choice = _choice(voice)
    return choice.installed[0] if choice.installed else choice.fetchable[0].name


def default_model(voice: str | list[str] | None = None) -> str:
    """Of those that suit the voice, the first installed, or else the first of the first family that the hub gives."""
    choice = _choice(voice)
    if choice.installed:
        return choice.installed[0]
    firsts: dict[str, str] = {}
    for entry in choice.fetchable:
        firsts.setdefault(entry.family, entry.name)
    default = choice.fetchable[0].name
    for name in firsts.values():
        try:
            catalogue.locate(name)
        except (HubRefusal, MissingExtraError) as error:  # not a lost connection: that download should resume
            log.warning("Cannot get %s. %s", name, error)
            continue
        if name != default:
            log.warning("Using %s instead of %s. `qtts pull %s` tries that again.", name, default, default)
        return name
    raise DownloadError(
        f"No {choice.wanted} is installed, and none could be fetched. Fix a cause above, or give one with -m."
    )
