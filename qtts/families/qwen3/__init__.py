"""Qwen3-TTS 12Hz: a talker that picks each frame's first code, a predictor for the other 15, and a vocoder."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from qtts.families.base import Family, Synthesizer, Translation, VocoderGraph, Watch
from qtts.families.qwen3 import files
from qtts.families.qwen3.compat import dialects, voice_formats
from qtts.families.qwen3.config import OPTIONS
from qtts.families.qwen3.tokenizer import load_tokenizer
from qtts.files.hub import Source
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.weights.conversion import EXACT, Conversion


def _load(path: Path, options: LoadOptions, watch: Watch | None = None) -> Synthesizer[Any, Any]:
    """The vocoder and the tokenizer load without the GIL, so they start before the kernels are imported."""
    from qtts.families.qwen3.vocoder import open_vocoder

    model_files = files.open_model(path, options)
    with ThreadPoolExecutor(2) as pool:
        vocoder = pool.submit(open_vocoder, model_files, options)
        tokenizer = pool.submit(load_tokenizer, model_files.talker)
        from qtts.families.qwen3.synthesizer import Qwen3

        return Qwen3(model_files, vocoder, tokenizer, options, watch)


def _plan_conversion(source: Source, quant: str, entry: str | None) -> Conversion | None:
    from qtts.families.qwen3.convert import plan

    return None if entry else plan(source, quant)


def _translate(source: Source, backbone: Path, mmproj: Path, quant: str | None) -> Conversion:
    from qtts.families.qwen3.compat.llama_pair import plan

    return plan(source, backbone, mmproj, quant)


def _add_int8_vocoder(talker: Path, least_snr: float) -> None:
    from qtts.families.qwen3.calibration import add_int8_vocoder

    add_int8_vocoder(talker, least_snr)


def _vocoder_graph(path: Path) -> VocoderGraph:
    from qtts.families.qwen3.vocoder import vocoder_graph

    return vocoder_graph(path)


FAMILY = Family(
    name="qwen3",
    options=OPTIONS,
    shared_options=tuple(MODEL_OPTIONS),
    recognises=files.is_talker,
    describe=files.describe,
    weight_bytes=files.weight_bytes,
    load=_load,
    load_watched=_load,
    tensor_roles=files.tensor_roles,
    vocoder_graph=_vocoder_graph,
    plan_conversion=_plan_conversion,
    translation=Translation(lambda path: dialects.dialect_of(path) is dialects.Dialect.LLAMA, _translate),
    explain=dialects.explain,
    voice_formats=voice_formats.FORMATS,
    has_predictor=True,
    reference_quant=EXACT,
    add_int8_vocoder=_add_int8_vocoder,
)
