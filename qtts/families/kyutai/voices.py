"""Kyutai's repository of voices, whose folders have different licences."""

import logging
import re
from pathlib import Path

from qtts.errors import VoiceError
from qtts.families.base import NON_COMMERCIAL
from qtts.families.kyutai.config import Config
from qtts.files import atomic
from qtts.files.hub import HubSource
from qtts.machine import data_folder

log = logging.getLogger("qtts")
REPOSITORY = "kyutai/tts-voices"
PREFIX_SECONDS = 10.0
# These come with a model from the hub. The first is the default, so it must allow commercial use.
PRESETS = {
    "alba": "alba-mackenna/casual.wav",
    "marius": "voice-donations/Selfie.wav",
    "javert": "voice-donations/Butter.wav",
    "mary": "vctk/p333_023_enhanced.wav",
    "michael": "vctk/p360_023_enhanced.wav",
}
_LICENCES = {
    **dict.fromkeys(("voice-donations", "voice-zero"), "CC0"),
    **dict.fromkeys(("vctk", "cml-tts", "alba-mackenna"), "CC-BY-4.0"),
    **dict.fromkeys(("expresso", "ears"), NON_COMMERCIAL),
    "unmute-prod-website": f"CC0 with exceptions (see https://huggingface.co/{REPOSITORY})",
}


def licence_of(name: str) -> str:
    return _LICENCES.get(name.partition("/")[0], "unknown")


def file_for(name: str, config: Config) -> str:
    """A voice is named after its recording. Beside that lies its embedding for each model that takes them."""
    return f"{name}.{config.signature}.safetensors" if config.voice_width else name


def is_published_name(name: str) -> bool:
    """Whether this has the form of a voice of the repository."""
    return name.partition("/")[0] in _LICENCES and bool(re.fullmatch(r"[\w-]+(/\w[\w .,+-]*)+", name))


def fetch(name: str, config: Config) -> Path | None:
    """The file of a voice of the repository, downloaded once. None if this is not the name of one."""
    if not is_published_name(name):
        return None
    path = data_folder() / "hub-voices" / file_for(name, config)
    if not path.is_file():
        source = HubSource(REPOSITORY, None)
        with source.in_use(keep=False):
            found = source.find(file_for(name, config))
            if found is None:
                raise VoiceError(f"There is no voice {name} for this model. See https://huggingface.co/{REPOSITORY}.")
            atomic.make_folder(path.parent)
            atomic.write_bytes(path, found.read_bytes())
    level = logging.WARNING if licence_of(name) == NON_COMMERCIAL else logging.INFO
    log.log(level, "The voice %s is under %s.", name, licence_of(name))
    return path
