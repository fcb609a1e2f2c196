"""Kyutai's Pocket TTS: a small backbone, a flow head that draws each frame's latent, and a Mimi decoder."""

from qtts.families.base import Family, deferred, resident_bytes
from qtts.families.pocket import voice_formats
from qtts.families.pocket.config import OPTIONS
from qtts.families.pocket.convert import plan
from qtts.families.pocket.files import ModelFile, explain, recognises
from qtts.text.plan import TextRules
from qtts.weights.gguf_file import GGUFFile

_load = deferred("qtts.families.pocket.synthesizer:Pocket")

FAMILY = Family(
    name="pocket",
    options=OPTIONS,
    shared_options=("temperature", "max_frames"),
    # It was trained on about 50 tokens at a time, of some 3 characters each, and on no digits.
    text=TextRules(segment_chars=150, spell_numbers=True),
    recognises=recognises,
    explain=explain,
    describe=lambda path: ModelFile(path).describe(),
    weight_bytes=lambda path, codec: resident_bytes(GGUFFile(path).tensors.values()),
    load=_load,
    load_watched=_load,
    tensor_roles=lambda path: ModelFile(path).tensor_roles(),
    vocoder_graph=deferred("qtts.families.pocket.codec:vocoder_graph"),
    plan_conversion=plan,
    voice_formats=voice_formats.FORMATS,
    reference_quant="f32",  # the only type that keeps the presets exact too
)
