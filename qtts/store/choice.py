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


@dataclass(frozen=True)
class _Choice:
    """The models that suit a voice, in order of preference."""

    installed: list[str]
    fetchable: list[catalogue.CatalogueEntry]
    wanted: str = "model"  # what an error calls them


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


def _among(entries: list[catalogue.CatalogueEntry]) -> _Choice:
    """Any of these that is installed. Only the first is fetched."""
    installed = catalogue.installed()
    return _Choice([entry.name for entry in entries if entry.name in installed], entries[:1], entries[0].name)


def _for_recording() -> _Choice:
    cloning = {name: entry for name, entry in catalogue.entries().items() if entry.clones}
    installed = [name for name, found in catalogue.installed().items() if name in cloning and found.clones]
    return _Choice(installed, list(cloning.values()), "model that clones")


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
    installed = [name for name in catalogue.installed() if name in relatives]
    return _Choice(installed, list(relatives.values()), "model that clones")


def _choice(voice: str | list[str] | None) -> _Choice:
    entries = list(catalogue.entries().values())
    if isinstance(voice, list):
        return _among([entry for entry in entries if entry.dialogue])
    if voice is None:
        return _Choice(list(catalogue.installed()), entries)
    if stored := store.find(voice):
        return _for_voice(stored)
    if os.path.isfile(path := os.path.expanduser(voice)):  # noqa: PTH111, PTH113
        return _for_voice(Voice.load(path)) if is_voice(Path(path)) else _for_recording()
    for family in families().values():
        if family.is_published_voice(voice):
            return _among([entry for entry in entries if entry.family == family.name])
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
