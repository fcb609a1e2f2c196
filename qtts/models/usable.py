"""The voices that can speak here now. No model is loaded, and nothing is fetched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qtts.models import catalogue, installed
from qtts.voices import store
from qtts.voices.voice import Voice, contents_of


@dataclass(frozen=True)
class UsableVoice:
    name: str  # as it was typed, which the voice option takes
    model: str
    languages: tuple[str, ...]
    is_stored: bool


def takes(family: str, facts: Mapping[str, Any], voice: Voice) -> bool:
    """Whether a model's header suits a voice. Only loading shows that it is for other weights of the same name."""
    contents, clones = contents_of(voice), bool(facts["clones"])
    if voice.recording is not None and clones:
        return True
    if voice.embedding is not None:
        return clones and "talker" in facts and facts["talker"].values["width"] == voice.embedding.size
    if contents.family != family:
        return False
    if any(entry.voice_tensor in contents.tensors for entry in catalogue.entries().values()) and clones:
        return False  # it is for the relative that has no encoder
    return voice.model is None or f" {facts.get('name')} " in f"{voice.model} "


def usable_voices(stored: Mapping[str, Voice] | None = None) -> list[UsableVoice]:
    """Each installed model's presets and then the stored voices that it takes, with the preferred model first."""
    stored = dict(store.readable()) if stored is None else stored
    typed = {name: store.display_name(name, voice) for name, voice in stored.items()}
    rows, present = [], installed.models()
    for model, facts in installed.usable(installed.names()):
        languages = tuple(facts.get("languages", ()))
        taken = [name for name, voice in stored.items() if takes(present[model].family, facts, voice)]
        presets = [name for name in facts["voices"] if name not in taken]  # a stored voice outranks its namesake
        rows += [UsableVoice(name, model, languages, is_stored=False) for name in presets]
        rows += [UsableVoice(typed[name], model, languages, is_stored=True) for name in taken]
    return rows
