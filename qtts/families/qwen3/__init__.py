"""Qwen3-TTS 12Hz: a talker that picks each frame's first code, a predictor for the other 15, and a vocoder."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.families.base import Family, Synthesizer
from qtts.options import FAMILY_OPTIONS, LoadOptions

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source

OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("predictor_temperature", "predictor_top_k", "predictor_top_p"))


def _recognises(path: Path) -> bool:
    from qtts.families.qwen3.files import is_talker

    return is_talker(path)


def _load(path: Path, options: LoadOptions) -> Synthesizer:
    from qtts.families.qwen3.synthesizer import Qwen3

    model = Qwen3(path, options)
    if getattr(model.vocoder, "is_int8", False):
        model.info = dataclasses.replace(model.info, weight_type=f"{model.info.weight_type}, int8 vocoder")
    return model


def _describe(path: Path) -> dict[str, Any]:
    from qtts.families.qwen3.files import describe

    return describe(path)


def _plan_conversion(source: "Source", quant: str, entry: str | None) -> "Conversion | None":
    from qtts.families.qwen3.convert import plan

    return None if entry else plan(source, quant)


FAMILY = Family("qwen3", OPTIONS, _recognises, _load, _describe, _plan_conversion, has_predictor=True)
