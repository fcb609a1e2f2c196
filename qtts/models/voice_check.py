"""What can be known of a voice before a model is downloaded for it."""

import os
from pathlib import Path

from qtts.audio.reading import read_recording
from qtts.errors import VoiceError
from qtts.families import families
from qtts.models import catalogue
from qtts.models.catalogue import CatalogueEntry
from qtts.voices import store
from qtts.voices.voice import Voice, is_voice

_MODEL_SUFFIXES = (".onnx", ".gguf")


def _check_file(path: Path, entry: CatalogueEntry | None) -> None:
    if is_voice(path):
        Voice.load(path)
        return
    read_recording(path)
    if entry and not entry.clones and not entry.voice_tensor:
        raise VoiceError(f"{entry.name} cannot speak in the voice of a recording. Use {_first_cloning(entry)}.")


def _first_cloning(entry: CatalogueEntry) -> str:
    cloning = [each for each in catalogue.entries().values() if each.clones]
    return next((each for each in cloning if each.family == entry.family), cloning[0]).name


def _path(voice: str) -> Path | None:
    path = os.path.expanduser(voice)  # noqa: PTH111  (Path's methods raise for odd names)
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113


def _is_published(voice: str) -> bool:
    return any(family.is_published_voice(voice) for family in families().values())


def check_name(voice: str) -> None:
    """Refuse what is plainly a model, or a file that is not there."""
    if store.find(voice):
        return
    path, suffix = _path(voice), Path(voice).suffix.lower()
    is_model_file = suffix in _MODEL_SUFFIXES and not (path and is_voice(path))
    if is_model_file or (catalogue.lookup(voice) and not path):
        raise VoiceError(f"{voice} is a model, and not a voice for another. Give it as: -m {voice}")
    if not path and (suffix or Path(voice).name != voice) and not _is_published(voice):
        raise VoiceError(f"There is no file {voice}. Check the path.")


def check_voice(voice: str, entry: CatalogueEntry | None) -> None:
    """It reads a file whole. `entry` is the model that was named, if one was."""
    check_name(voice)
    if store.find(voice) or (not _path(voice) and _is_published(voice)):
        return
    if path := _path(voice):
        _check_file(path, entry)
    elif entry and entry.preset_names and voice.lower() not in entry.preset_names:
        known = ", ".join([*entry.preset_names, *store.names()])
        raise VoiceError(f"{entry.name} has no voice {voice[:200]!r}. Use one of: {known}.")
