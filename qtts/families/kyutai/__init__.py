"""Kyutai's delayed-streams TTS: a backbone that says when each word starts, a depformer for the codes, and Mimi."""

from pathlib import Path
from typing import Any

from qtts.families.base import Family, Synthesizer, VocoderGraph, Watch, resident_bytes
from qtts.families.kyutai import voice_formats
from qtts.families.kyutai.config import ARCHITECTURE, OPTIONS
from qtts.families.kyutai.convert import plan
from qtts.families.kyutai.files import ModelFile
from qtts.families.kyutai.layout import model_entries
from qtts.families.kyutai.voices import is_published_name
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from qtts.weights.conversion import EXACT, roles_of
from qtts.weights.gguf_file import GGUFFile, architecture_of


def _load(path: Path, options: LoadOptions, watch: Watch | None = None) -> Synthesizer[Any, Any]:
    from qtts.families.kyutai.synthesizer import Kyutai

    return Kyutai(path, options, watch)


def _vocoder_graph(path: Path) -> VocoderGraph:
    from qtts.families.kyutai.codec import vocoder_graph

    return vocoder_graph(path)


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
    vocoder_graph=_vocoder_graph,
    plan_conversion=lambda source, quant, entry: None if entry else plan(source, quant),
    voice_formats=voice_formats.FORMATS,
    is_published_voice=is_published_name,
    reference_quant=EXACT,
)
