"""The voice files of other engines, as the families list them."""

import functools

from qtts.families import families
from qtts.families.base import VoiceFormat


@functools.cache
def voice_formats() -> list[VoiceFormat]:
    modules = (family.part("voice_formats") for family in families().values())
    return [each for module in modules if module for each in module.FORMATS]
