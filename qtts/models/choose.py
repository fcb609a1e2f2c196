"""Which model the command uses when none is named. The library never substitutes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qtts.errors import ModelError, VoiceError
from qtts.families import families
from qtts.languages import AUTO, language_name
from qtts.models import catalogue, installed
from qtts.models.first_run import fetch_best, suitable
from qtts.models.preview import check_name, check_voice, file_of, voices_in
from qtts.voices import store
from qtts.voices.voice import Voice, contents_of, is_voice


@dataclass(frozen=True)
class _Choice:
    """The models that suit a voice, in order of preference."""

    installed: list[str]  # any that is not, or cannot speak here, is passed over
    fetchable: list[catalogue.CatalogueEntry]
    wanted: str = "model"  # what an error calls them


def _for_preset(voice: str) -> _Choice:
    name, usable = voice.lower(), dict(installed.usable(installed.names()))
    having = [each for each, facts in usable.items() if name in facts["voices"]]
    entries = [entry for entry in catalogue.entries().values() if name in entry.preset_names]
    if having or entries:
        return _Choice(having, entries, f"model with the voice {name}")
    if usable:  # it will say which voices it has
        return _Choice(list(usable), [])
    known = [preset for entry in catalogue.entries().values() for preset in entry.presets.split()]
    raise VoiceError(f"There is no voice or file {voice[:200]!r}. Use one of: {', '.join([*store.names(), *known])}.")


def _among(entries: list[catalogue.CatalogueEntry]) -> _Choice:
    """Choose any of these models that is installed. Only the first may be fetched."""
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
    if file := file_of(voice):
        return _for_voice(Voice.load(file)) if is_voice(file) else _for_recording()
    for family in families().values():
        if family.is_published_voice(voice):
            return _among([entry for entry in entries if entry.family == family.name])
    return _for_preset(voice)


def _best_installed(names: list[str], language: str) -> str | None:
    """The first usable model that speaks the language, or else the first of all, which will refuse it."""
    wanted, first = language_name(language), None
    for name, facts in installed.usable(names):
        if wanted in (AUTO, *facts.get("languages", [])):
            return name
        first = first or name
    return first


def _free_to_fetch(entries: list[catalogue.CatalogueEntry]) -> list[catalogue.CatalogueEntry]:
    """Leave out the models that are here and cannot speak. Their relatives go last, as after a refusal."""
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
    for each in voices_in(options):
        check_voice(each, None)
    entries = _free_to_fetch(suitable(choice.fetchable, options, choice.wanted))
    return fetch_best(entries, choice.wanted) if fetch else entries[0].name


def likely_model(voice: str | list[str] | None = None, **options: Any) -> str:
    """What `default_model` gives on a quick machine, unless the hub refuses it. Nothing is fetched or measured."""
    return _chosen(voice, options, fetch=False)


def default_model(voice: str | list[str] | None = None, **options: Any) -> str:
    """The first installed model that suits these speech options, or else the best for this machine, fetched now."""
    return _chosen(voice, options, fetch=True)


def check_before_download(model: str, options: Mapping[str, Any]) -> None:
    """Check the voices now, so that a slip in one does not cost the download of a model that was named."""
    if (entry := catalogue.lookup(model)) and entry.name not in installed.models():
        for voice in voices_in(options):
            check_voice(voice, entry)
