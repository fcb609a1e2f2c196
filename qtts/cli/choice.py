"""Which model the command uses when none is named. The library never substitutes."""

import logging
import os
from pathlib import Path

from qtts import catalogue
from qtts.errors import DownloadError, MissingExtraError, VoiceError
from qtts.files.hub import HubRefusal
from qtts.voices import store

log = logging.getLogger("qtts")


def _needs_cloning(voice: str | None) -> bool:
    """Whether this is a stored voice or a file, and not a preset."""
    if voice is None:
        return False
    if store.stored_name(voice) in store.names() or os.path.isfile(os.path.expanduser(voice)):  # noqa: PTH111, PTH113
        return True
    if Path(voice).suffix or Path(voice).name != voice:  # told now, so that a slip does not cost a download
        raise VoiceError(f"There is no file {voice}. Check the path.")
    return False


def _suitable(cloning: bool) -> dict[str, catalogue.Entry]:
    return {name: entry for name, entry in catalogue.entries().items() if entry.clones or not cloning}


def likely_model(voice: str | None = None) -> str:
    """What `default_model` gives unless the hub refuses it. Nothing is fetched."""
    suitable = _suitable(_needs_cloning(voice))
    return next(name for name in [*catalogue.installed(), *suitable] if name in suitable)


def default_model(voice: str | None = None) -> str:
    """Of those that suit the voice, the first installed, or else the first of the first family that the hub gives."""
    cloning = _needs_cloning(voice)
    suitable = _suitable(cloning)
    for name in catalogue.installed():
        if name in suitable:
            return name
    firsts: dict[str, str] = {}
    for entry in suitable.values():
        firsts.setdefault(entry.family, entry.name)
    default = next(iter(suitable))
    for name in firsts.values():
        try:
            catalogue.locate(name)
        except (HubRefusal, MissingExtraError) as error:  # not a lost connection: that download should resume
            log.warning("Cannot get %s. %s", name, error)
            continue
        if name != default:
            log.warning("Using %s instead of %s. `qtts pull %s` tries that again.", name, default, default)
        return name
    wanted = "model that clones" if cloning else "model"
    raise DownloadError(f"No {wanted} is installed, and none could be fetched. Fix a cause above, or give one with -m.")
