"""Kyutai's Pocket TTS: a small backbone, a flow head that draws each frame's latent, and a Mimi decoder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.families.base import Family, Synthesizer
from qtts.options import FAMILY_OPTIONS, LoadOptions
from qtts.text.plan import TextRules

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source

ARCHITECTURE = "pocket-tts"
OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("noise_clamp", "eos_threshold", "frames_after_eos", "flow_steps"))


def _recognises(path: Path) -> bool:
    from qtts.files.gguf_file import architecture_of

    return architecture_of(path) == ARCHITECTURE


def _load(path: Path, options: LoadOptions) -> Synthesizer:
    from qtts.families.pocket.synthesizer import Pocket

    return Pocket(path, options)


def _describe(path: Path) -> dict[str, Any]:
    from qtts.families.pocket.files import ModelFile

    return ModelFile(path).describe()


def _plan_conversion(source: "Source", quant: str, entry: str | None) -> "Conversion | None":
    from qtts.families.pocket.convert import plan

    return plan(source, quant, entry)


# It was trained on about 50 tokens at a time, of some 3 characters each, and on no digits.
_TEXT = TextRules(segment_chars=150, spell_numbers=True)
FAMILY = Family("pocket", OPTIONS, _recognises, _load, _describe, _plan_conversion, _TEXT)
