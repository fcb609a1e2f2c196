"""A converted model against its source: with the same noise and the source's past latents, how near is the next?"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families import measuring
from qtts.families.measuring import FRAMES, KV_TYPES, TEXTS, begin, loaded, run_to
from qtts.families.pocket.synthesizer import Pocket
from qtts.kernels.memory import allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program

REFERENCE_QUANT = "f32"  # the only type that keeps the presets exact too
Frames = NDArray[np.float32]  # a latent, then 1 if it starts a chunk


def _forced_latents(model: Pocket, voice: str | None, clips: list[Frames]) -> NDArray[np.float32]:
    matrix, projection = model.weights.latent_projection, Program(1)
    latent, row = allocate((1, matrix.columns)), allocate((1, matrix.rows))
    product(projection, row, latent, matrix)
    made = []
    for text, frames in zip(TEXTS, clips, strict=True):
        generation = begin(model, text, voice, eos_threshold=np.inf, max_frames=FRAMES)
        for count, frame in enumerate(frames, 1):
            made.append(run_to(model, generation, count)[-1, :-1])
            latent[0] = frame[:-1]
            model.team.run(projection, 1)
            generation.unread = row.copy()
    return np.array(made)


def _first_chunk(frames: Frames) -> Frames:
    return frames[np.cumsum(frames[:, -1]) == 1]


def _samples(model: Pocket, clips: list[Frames]) -> NDArray[np.float32]:
    settings = model.prepare({"voice": None})
    return np.concatenate([model.decoder(settings).decode(frames) for frames in clips])


def _shapes(model: Pocket) -> tuple[int, ...]:
    config = model.config
    return config.backbone.layers, config.backbone.width, config.latent_width, config.frame_samples


def measure(path: Path, reference: Path) -> dict[str, Any]:
    with loaded(reference, "f32") as source:
        voice, shapes, key = source.default_voice, _shapes(source), source.voice_model.key
        clips = [_first_chunk(run_to(source, begin(source, text, voice), FRAMES)) for text in TEXTS]
        exact_samples = _samples(source, clips)
    exact = np.concatenate(clips)[:, :-1]
    result: dict[str, Any] = {"frames": len(exact), "kv_cache": {}}
    for kv_type in KV_TYPES:
        with loaded(path, kv_type) as model:
            if _shapes(model) != shapes:
                raise measuring.not_its_source("their sizes differ")
            snr = measuring.decibels(_forced_latents(model, voice, clips), exact)
            result["kv_cache"][kv_type] = {"latent_snr_db": snr}
            if kv_type == KV_TYPES[0]:
                measuring.compare_identity(model, key)
                result["weight_type"] = model.info.weight_type
                result["vocoder_snr_db"] = measuring.decibels(_samples(model, clips), exact_samples)
    return result
