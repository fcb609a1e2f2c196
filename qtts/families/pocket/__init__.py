"""Kyutai's Pocket TTS: a small backbone, a flow head that draws each frame's latent, and a Mimi decoder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.families.base import Family, Synthesizer
from qtts.options import LoadOptions, Option
from qtts.text.plan import TextRules

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source

ARCHITECTURE = "pocket-tts"
OPTIONS = (
    Option("noise_clamp", float, "Pocket TTS: draw noise only within this bound", 0, 100),
    Option("eos_threshold", float, "Pocket TTS: the end logit at which speech ends"),
    Option("frames_after_eos", int, "Pocket TTS: frames from the one that ends speech on", 0, 1000),
    Option("flow_steps", int, "Pocket TTS: steps of the flow head for each frame", 1, 256),
)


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
