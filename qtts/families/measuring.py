"""Driving a synthesizer without a scheduler, and measuring a converted model against its source."""

import contextlib
import gc
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families import find_model
from qtts.families.base import Generation, StageClock, Synthesizer, Trace
from qtts.files.gguf_file import GGUFFile
from qtts.options import LoadOptions

log = logging.getLogger("qtts")
KV_TYPES = ("f32", "f16", "q8")
# Calibration has other sentences, so that verifying judges it on speech that it has not seen.
TEXTS = (
    "The ferry leaves at seven, so please bring a warm coat.",
    "Did you really think that nobody would notice the missing chair?",
    "What a splendid morning for a walk beside the river!",
)
FRAMES = 32  # of each text, at most
_CHUNK_FRAMES = 8
_LANGUAGE_MODEL = re.compile(r"(?!tok_|spk_enc).*(\.blk\.|head|latent_proj)")  # tensors that any conversion of it has


@contextlib.contextmanager
def loaded(path: Path, kv_cache: str) -> Iterator[Synthesizer[Any, Any]]:
    """A synthesizer that is emptied afterwards, so that only one holds memory and open files at a time."""
    synthesizer = find_model(path)[0].load(path, LoadOptions.parse({"kv_cache": kv_cache, "chunk_frames": 0}))
    try:
        yield synthesizer
    finally:
        synthesizer.close()
        vars(synthesizer).clear()
        gc.collect()


def begin(synthesizer: Synthesizer[Any, Any], text: str, preset: str | None) -> Generation:
    """The same arguments give the same random draws."""
    if preset and preset not in synthesizer.description.presets:
        raise not_its_source(f"it lacks the voice {preset}")
    voice, random = synthesizer.preset(preset) if preset else None, np.random.default_rng(list(text.encode()))
    return synthesizer.begin(text, voice, synthesizer.settings({}), random, StageClock())


def run_to(synthesizer: Synthesizer[Any, Any], generation: Generation, frames: int) -> NDArray[Any]:
    """Its frames, once there are this many or it has ended."""
    while len(generation.frames) < frames and not generation.ended:
        synthesizer.step([generation], StageClock())
        if generation.error:
            raise generation.error
    return np.array(generation.frames)


def not_its_source(reason: str) -> ModelError:
    return ModelError(f"The model was not converted from this source: {reason}. Name the right one with --source.")


def decibels(values: NDArray[Any], reference: NDArray[Any]) -> float:
    """Signal over noise, at most 200. A constant offset does not count as signal."""
    signal = max(float(np.var(reference, axis=0, dtype=float).mean()), 1e-30)
    noise = float(np.mean(np.square(values - reference, dtype=float)))
    return float(10 * np.log10(signal / max(noise, signal * 1e-20)))


def divergence(logits: NDArray[np.float32], reference: NDArray[np.float32]) -> tuple[float, float]:
    """The mean KL divergence from the reference in nats, and the share of rows with the same best choice."""

    def log_softmax(rows: NDArray[np.float32]) -> NDArray[np.float64]:
        shifted = rows.astype(float) - rows.max(axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))

    pairs = zip(map(log_softmax, logits), map(log_softmax, reference), strict=True)
    kl = np.mean([(np.exp(exact) * (exact - ours)).sum(axis=-1) for ours, exact in pairs])
    return max(0.0, float(kl)), float(np.mean(logits.argmax(axis=-1) == reference.argmax(axis=-1)))


@dataclass(frozen=True)
class Clip:
    frames: NDArray[Any]
    trace: Trace


def speak(synthesizer: Synthesizer[Any, Any], preset: str | None, following: Sequence[Clip] = ()) -> list[Clip]:
    """A clip of each text. With `following`, the model is made to choose what those clips chose."""
    clips = []
    for index, text in enumerate(TEXTS):
        generation = begin(synthesizer, text, preset)
        generation.trace = Trace(following[index].trace.choices if following else ())
        frames = run_to(synthesizer, generation, len(following[index].frames) if following else FRAMES)
        clips.append(Clip(frames, generation.trace))
    return clips


def _predictions(clips: Sequence[Clip], stage: str) -> NDArray[np.float32]:
    rows = np.concatenate([np.atleast_2d(each) for clip in clips for each in clip.trace.predictions[stage]])
    allowed = clips[0].trace.allowed.get(stage)
    return rows if allowed is None else rows[:, allowed]


def compare(clips: Sequence[Clip], exact: Sequence[Clip]) -> dict[str, float]:
    """For each stage: the SNR of a latent, or else the KL divergence and top-1 agreement of its logits."""
    figures = {}
    for stage in exact[0].trace.predictions:
        ours, theirs = _predictions(clips, stage), _predictions(exact, stage)
        if stage == "latent":
            figures["latent_snr_db"] = decibels(ours, theirs)
        else:
            figures[f"{stage}_kl"], figures[f"{stage}_top1"] = divergence(ours, theirs)
    return figures


def _samples(synthesizer: Synthesizer[Any, Any], clips: Sequence[Clip]) -> NDArray[np.float32]:
    parts = []
    for clip in clips:
        decoder, starts = synthesizer.decoder(None), range(0, len(clip.frames), _CHUNK_FRAMES)
        parts += [decoder.decode(clip.frames[start : start + _CHUNK_FRAMES]) for start in starts]
    return np.concatenate(parts)


def _language_model_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    tensors = GGUFFile(path).tensors.values()
    return {each.name: each.shape for each in tensors if len(each.shape) == 2 and _LANGUAGE_MODEL.match(each.name)}


def measure(path: Path, reference: Path) -> dict[str, Any]:
    """The figures of `qtts verify`. The reference speaks, and the model is made to follow it step by step."""
    ours, theirs = _language_model_shapes(path), _language_model_shapes(reference)
    if any(theirs.get(name) != shape for name, shape in ours.items()):
        raise not_its_source("their sizes differ")
    with loaded(reference, "f32") as source:
        described, exact = source.description, speak(source, source.description.default_preset)
        exact_samples = _samples(source, exact)
    result: dict[str, Any] = {"frames": sum(len(clip.frames) for clip in exact), "kv_cache": {}}
    for kv_type in KV_TYPES:
        with loaded(path, kv_type) as model:
            if model.description.frame_samples != described.frame_samples:
                raise not_its_source("their sizes differ")
            result["kv_cache"][kv_type] = compare(speak(model, described.default_preset, exact), exact)
            if kv_type == KV_TYPES[0]:
                if model.description.voice_model != described.voice_model:
                    log.warning("The model's unquantised weights differ from this source's, so it may be another's.")
                result["weight_type"] = model.description.info.weight_type
                result["vocoder_snr_db"] = decibels(_samples(model, exact), exact_samples)
    return result
