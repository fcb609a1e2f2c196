"""A converted model against its source: the source speaks, and the model is made to follow the same codes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families import measuring
from qtts.families.compiled import not_finite
from qtts.families.measuring import FRAMES, KV_TYPES, TEXTS, begin, loaded, run_to
from qtts.families.qwen3.frame import FirstCode, Predictor
from qtts.families.qwen3.synthesizer import Qwen3
from qtts.files.conversion import EXACT

REFERENCE_QUANT = EXACT
Codes = NDArray[np.int32]
_CHUNK = 8


def _forced_logits(model: Qwen3, voice: str | None, clips: list[Codes]) -> list[NDArray[np.float32]]:
    """The talker's [frame, id], over the ids that it may draw, and the predictor's [frame, group, code]."""
    first, predictor = FirstCode(model.weights, 1), Predictor(model.weights, 1, forced=True)
    allowed = [*range(model.config.predictor.vocabulary), model.config.codec_ids["eos"]]
    talker_logits, predictor_logits = [], []
    for text, codes in zip(TEXTS, clips, strict=True):
        generation = begin(model, text, voice)
        rows = generation.unread
        for index, frame in enumerate(codes):
            hidden = model.talker.runner.run(rows, [generation.cache] * len(rows))[-1]
            first.hidden[0], predictor.hidden[0], predictor.codes[0] = hidden, hidden, frame
            model.team.run(first.program, 1)
            model.team.run(predictor.program, 1)
            talker_logits.append(first.logits[0, allowed])
            predictor_logits.append(predictor.logits[0].copy())
            rows = predictor.summed + generation.trailing[min(index, len(generation.trailing) - 1)]
    return [np.array(talker_logits), np.array(predictor_logits)]


def _samples(model: Qwen3, clips: list[Codes]) -> NDArray[np.float32]:
    parts = []
    for codes in clips:
        decoder = model.vocoder.decoder()
        parts += [decoder.decode(codes[start : start + _CHUNK]) for start in range(0, len(codes), _CHUNK)]
    return np.concatenate(parts)


def _shapes(model: Qwen3) -> tuple[int, ...]:
    talker, predictor = model.config.talker, model.config.predictor
    return (
        talker.layers,
        talker.width,
        talker.vocabulary,
        predictor.vocabulary,
        model.codebooks,
        model.frame_samples or 0,
    )


def measure(path: Path, reference: Path) -> dict[str, Any]:
    with loaded(reference, "f32") as source:
        voice, shapes, key = source.default_voice, _shapes(source), source.voice_model.key
        clips = [run_to(source, begin(source, text, voice), FRAMES) for text in TEXTS]
        exact_logits, exact_samples = _forced_logits(source, voice, clips), _samples(source, clips)
    result: dict[str, Any] = {"frames": sum(map(len, clips)), "kv_cache": {}}
    for kv_type in KV_TYPES:
        with loaded(path, kv_type) as model:
            if _shapes(model) != shapes:
                raise measuring.not_its_source("their sizes differ")
            logits = _forced_logits(model, voice, clips)
            if kv_type == KV_TYPES[0]:
                measuring.compare_identity(model, key)
                result["weight_type"] = model.info.weight_type
                result["vocoder_snr_db"] = measuring.decibels(_samples(model, clips), exact_samples)
        if not np.isfinite(result["vocoder_snr_db"]) or not all(np.isfinite(each).all() for each in logits):
            raise not_finite(path)
        figures = result["kv_cache"][kv_type] = {}
        for stage, ours, exact in zip(("talker", "predictor"), logits, exact_logits, strict=True):
            figures[f"{stage}_kl"], figures[f"{stage}_top1"] = measuring.divergence(ours, exact)
    return result
