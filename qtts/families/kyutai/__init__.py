"""Kyutai's delayed-streams TTS: a backbone that says when each word starts, a depformer for the codes, and Mimi."""

from qtts.families.base import Family, deferred, resident_bytes
from qtts.families.kyutai import voice_formats
from qtts.families.kyutai.config import ARCHITECTURE, OPTIONS
from qtts.families.kyutai.convert import plan
from qtts.families.kyutai.files import ModelFile
from qtts.families.kyutai.layout import model_entries
from qtts.families.kyutai.voices import is_published_name
from qtts.text.plan import TextRules
from qtts.weights.conversion import EXACT, roles_of
from qtts.weights.gguf_file import GGUFFile, architecture_of

_load = deferred("qtts.families.kyutai.synthesizer:Kyutai")

FAMILY = Family(
    name="kyutai",
    options=OPTIONS,
    shared_options=("temperature", "top_k", "top_p", "max_frames"),
    text=TextRules(segment_chars=3000, word_by_word=True),
    recognises=lambda path: architecture_of(path) == ARCHITECTURE,
    describe=lambda path: ModelFile(path).describe(),
    weight_bytes=lambda path, codec: resident_bytes(GGUFFile(path).tensors.values()),
    load=_load,
    load_watched=_load,
    tensor_roles=lambda path: roles_of(model_entries(ModelFile(path).config)),
    vocoder_graph=deferred("qtts.families.kyutai.codec:vocoder_graph"),
    plan_conversion=plan,
    voice_formats=voice_formats.FORMATS,
    is_published_voice=is_published_name,
    reference_quant=EXACT,
)
