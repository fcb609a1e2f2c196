"""The voice files of other engines, as the families list them."""

import functools
import importlib
import importlib.util

from qtts.families import families
from qtts.families.base import VoiceFormat


@functools.cache
def voice_formats() -> list[VoiceFormat]:
    modules = (f"qtts.families.{family}.voice_formats" for family in families())
    return [
        each for name in modules if importlib.util.find_spec(name) for each in importlib.import_module(name).FORMATS
    ]
