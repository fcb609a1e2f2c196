"""The voice files of other engines, as the families list them."""

import functools

from qtts.families import families
from qtts.families.base import VoiceFormat


@functools.cache
def voice_formats() -> list[VoiceFormat]:
    return [each for family in families().values() for each in family.voice_formats()]
