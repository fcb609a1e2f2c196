"""Qwen3-TTS 12Hz: a talker that picks each frame's first code, a predictor for the other 15, and a vocoder."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from qtts.families.base import Family, Synthesizer, Translation, Watch, deferred
from qtts.families.qwen3 import files
from qtts.families.qwen3.compat import dialects, voice_formats
from qtts.families.qwen3.config import OPTIONS
from qtts.families.qwen3.tokenizer import load_tokenizer
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.weights.conversion import EXACT


def _load(path: Path, options: LoadOptions, watch: Watch | None = None) -> Synthesizer[Any, Any]:
    """The vocoder and the tokenizer load without the GIL, so they start before the kernels are imported."""
    from qtts.families.qwen3.vocoder import open_vocoder

    model_files = files.open_model(path, options)
    with ThreadPoolExecutor(2) as pool:
        vocoder = pool.submit(open_vocoder, model_files, options)
        tokenizer = pool.submit(load_tokenizer, model_files.talker)
        from qtts.families.qwen3.synthesizer import Qwen3

        return Qwen3(model_files, vocoder, tokenizer, options, watch)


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
    vocoder_graph=deferred("qtts.families.qwen3.vocoder:vocoder_graph"),
    plan_conversion=deferred("qtts.families.qwen3.convert:plan"),
    translation=Translation(
        recognises=lambda path: dialects.dialect_of(path) is dialects.Dialect.LLAMA,
        plan=deferred("qtts.families.qwen3.compat.llama_pair:plan"),
    ),
    explain=dialects.explain,
    voice_formats=voice_formats.FORMATS,
    has_predictor=True,
    reference_quant=EXACT,
    add_int8_vocoder=deferred("qtts.families.qwen3.calibration:add_int8_vocoder"),
)
