"""What calibrating and verifying share: driving a synthesizer without a scheduler, and comparing its results."""

import contextlib
import gc
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families import find_model
from qtts.families.base import Generation, StageClock, Synthesizer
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


@contextlib.contextmanager
def loaded(path: Path, kv_cache: str) -> Iterator[Any]:
    """A synthesizer that is emptied afterwards, so that only one holds memory and open files at a time."""
    synthesizer = find_model(path)[0].load(path, LoadOptions.parse({"kv_cache": kv_cache, "chunk_frames": 0}))
    try:
        yield synthesizer
    finally:
        synthesizer.close()
        vars(synthesizer).clear()
        gc.collect()


def begin(synthesizer: Synthesizer, text: str, voice: str | None, **options: Any) -> Any:
    """The same arguments give the same random draws."""
    if voice and voice not in synthesizer.voices:
        raise not_its_source(f"it lacks the voice {voice}")
    settings = synthesizer.prepare({"voice": synthesizer.prepare_preset(voice) if voice else None, **options})
    return synthesizer.begin(text, settings, np.random.default_rng(list(text.encode())), StageClock())


def run_to(synthesizer: Synthesizer, generation: Generation, frames: int) -> NDArray[Any]:
    """Its frames, once there are this many or it has ended."""
    while len(generation.frames) < frames and not generation.ended:
        synthesizer.step([generation], StageClock())
        if generation.error:
            raise generation.error
    return np.array(generation.frames)


def not_its_source(reason: str) -> ModelError:
    return ModelError(f"The model was not converted from this source: {reason}. Name the right one with --source.")


def compare_identity(model: Synthesizer, source_key: str) -> None:
    if model.voice_model.key != source_key:
        log.warning("The model's unquantised weights differ from this source's, so it may come from another one.")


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
