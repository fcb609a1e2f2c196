"""Kyutai's delayed-streams TTS: a backbone that says when each word starts, a depformer for the codes, and Mimi."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.families.base import Family, Synthesizer
from qtts.options import FAMILY_OPTIONS, LoadOptions
from qtts.text.plan import TextRules

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source

ARCHITECTURE = "kyutai-dsm-tts"
OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("cfg_alpha", "codebooks", "padding_bonus"))


def _recognises(path: Path) -> bool:
    from qtts.files.gguf_file import architecture_of

    return architecture_of(path) == ARCHITECTURE


def _load(path: Path, options: LoadOptions) -> Synthesizer:
    from qtts.families.kyutai.synthesizer import Kyutai

    return Kyutai(path, options)


def _describe(path: Path) -> dict[str, Any]:
    from qtts.families.kyutai.files import ModelFile

    return ModelFile(path).describe()


def _plan_conversion(source: "Source", quant: str, entry: str | None) -> "Conversion | None":
    from qtts.families.kyutai.convert import plan

    return None if entry else plan(source, quant)


FAMILY = Family("kyutai", OPTIONS, _recognises, _load, _describe, _plan_conversion, TextRules(3000, word_by_word=True))
