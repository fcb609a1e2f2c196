"""Driving a synthesizer without a scheduler, and measuring a converted model against its source."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families import find_model
from qtts.families.base import Generation, StageClock, Synthesizer, Trace, Watch
from qtts.files.voice_file import Contents
from qtts.options import LoadOptions
from qtts.weights.gguf_file import GGUFFile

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
_WINDOW, _STRETCH = 960, 6  # 40 ms at 24 kHz, and the windows in a stretch: about a syllable
_QUIET_SHARE = 0.05  # of the windows, which stand for the pauses
_SPEECH_RANGE = 100  # a stretch is speech if it has this part of the whole's power, or more
_LANGUAGE_MODEL = re.compile(r"(?!tok_|spk_enc).*(\.blk\.|head|latent_proj)")  # tensors that any conversion of it has


@contextlib.contextmanager
def loaded(path: Path, kv_cache: str, watch: Watch | None = None) -> Iterator[Synthesizer[Any, Any]]:
    """A synthesizer that is emptied afterwards, so that only one holds memory and open files at a time."""
    family, path = find_model(path)
    # The order of a graph's sums changes with its threads, and calibrating must give the same file with any number.
    options = LoadOptions.parse({"kv_cache": kv_cache, "chunk_frames": 0, "vocoder_threads": 1})
    if watch and family.load_watched:
        synthesizer = family.load_watched(path, options, watch)
    else:
        synthesizer = family.load(path, options)
    try:
        yield synthesizer
    finally:
        synthesizer.close()
        vars(synthesizer).clear()


@dataclass(frozen=True)
class Line:
    """Something to say, in a form that any conversion of a model can take."""

    text: str
    speakers: tuple[str | Contents, ...] = ()  # presets or clones. With none, the model invents a voice
    options: Mapping[str, Any] = field(default_factory=dict)
    take: int = 0  # tells the random draws of equal texts apart


@dataclass(frozen=True)
class Clip:
    frames: NDArray[Any]
    trace: Trace


def _voice(synthesizer: Synthesizer[Any, Any], speakers: Sequence[str | Contents]) -> Any:
    cloning, voices = synthesizer.cloning, []
    for speaker in speakers:
        if isinstance(speaker, str) and speaker in synthesizer.description.presets:
            voices.append(synthesizer.preset(speaker))
        elif isinstance(speaker, Contents) and cloning:
            voices.append(cloning.prepare(speaker))
        else:
            raise not_its_source(f"it lacks the voice {speaker}")
    return cloning.dialogue(voices) if cloning and len(voices) > 1 else next(iter(voices), None)


def speak(
    synthesizer: Synthesizer[Any, Any],
    lines: Sequence[Line],
    frames: int | Sequence[Clip],
    *,
    traced: bool = True,
    advance: Callable[[float], object] = lambda share: None,
) -> list[Clip]:
    """A clip of each line, of at most this many frames. Given clips instead, the model must choose what they chose.

    The same arguments give the same random draws. `advance` is told each share of the work as it is done.
    """
    clips, width = [], synthesizer.description.max_batch
    for first in range(0, len(lines), width):
        voices: dict[tuple[str | Contents, ...], Any] = {}
        batch = []
        for index, line in enumerate(lines[first : first + width], first):
            if line.speakers not in voices:
                voices[line.speakers] = _voice(synthesizer, line.speakers)
            random = np.random.default_rng([*line.text.encode(), *([line.take] if line.take else [])])
            settings = synthesizer.settings(line.options)
            generation = synthesizer.begin(line.text, voices[line.speakers], settings, random, StageClock())
            if traced:
                generation.trace = Trace(() if isinstance(frames, int) else frames[index].trace.choices)
            batch.append(generation)
        _run(synthesizer, batch, frames if isinstance(frames, int) else None, lambda done: advance(done / len(lines)))
        clips += [Clip(np.array(each.frames), each.trace or Trace()) for each in batch]
    return clips


def _share_done(generation: Generation, frames: int | None) -> float:
    """Say how much is done of this many frames, or else of the given choices, some of which may make no frame."""
    trace = generation.trace or Trace()
    done, wanted = (len(trace.choices), len(trace.given)) if frames is None else (len(generation.frames), frames)
    return 1 if generation.ended or done >= wanted else done / wanted


def _run(
    synthesizer: Synthesizer[Any, Any],
    batch: Sequence[Generation],
    frames: int | None,
    advance: Callable[[float], object],
) -> None:
    reported = 0.0
    while running := [each for each in batch if _share_done(each, frames) < 1]:
        synthesizer.step(running, StageClock())
        for each in running:
            if each.error:
                raise each.error
        done = sum(_share_done(each, frames) for each in batch)
        advance(done - reported)
        reported = done


def not_its_source(reason: str) -> ModelError:
    return ModelError(f"The model was not converted from this source: {reason}. Name the right one with --source.")


def _ratio_db(signal: float, noise: float) -> float:
    signal = max(signal, 1e-30)
    return float(10 * np.log10(signal / max(noise, signal * 1e-20)))


def decibels(values: NDArray[Any], reference: NDArray[Any]) -> float:
    """Signal over noise, at most 200. A constant offset does not count as signal."""
    signal = float(np.var(reference, axis=0, dtype=float).mean())
    return _ratio_db(signal, float(np.mean(np.square(values - reference, dtype=float))))


@dataclass(frozen=True)
class Fidelity:
    """How near some audio is to its reference, in decibels. One SNR hides a bad syllable, and hiss in the pauses."""

    snr: float
    worst: float  # the SNR of the worst stretch of speech
    hiss: float  # how far the noise that is added to the pauses lies under the speech
    floor: float  # how far the reference's own pauses do


def fidelity(samples: NDArray[np.float32], reference: NDArray[np.float32]) -> Fidelity:
    windows = max(1, len(reference) // _WINDOW)
    signal = np.array([np.var(each, dtype=float) for each in np.array_split(reference, windows)])
    noise = np.array([np.square(each, dtype=float).mean() for each in np.array_split(samples - reference, windows)])
    speech, stretch = signal.mean(), np.full(_STRETCH, 1 / _STRETCH)
    stretches = zip(np.convolve(signal, stretch, "valid"), np.convolve(noise, stretch, "valid"), strict=True)
    spoken = [_ratio_db(power, added) for power, added in stretches if power * _SPEECH_RANGE >= speech]
    snr, quiet = decibels(samples, reference), np.argsort(signal)[: max(1, round(_QUIET_SHARE * windows))]
    hiss, floor = _ratio_db(speech, noise[quiet].mean()), _ratio_db(speech, signal[quiet].mean())
    return Fidelity(snr, min([snr, *spoken]), hiss, floor)


def divergence(logits: NDArray[np.float32], reference: NDArray[np.float32]) -> tuple[float, float]:
    """The mean KL divergence from the reference in nats, and the share of rows with the same best choice."""

    def log_softmax(rows: NDArray[np.float32]) -> NDArray[np.float64]:
        shifted = rows.astype(float) - rows.max(axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))

    pairs = zip(map(log_softmax, logits), map(log_softmax, reference), strict=True)
    kl = np.mean([(np.exp(exact) * (exact - ours)).sum(axis=-1) for ours, exact in pairs])
    return max(0.0, float(kl)), float(np.mean(logits.argmax(axis=-1) == reference.argmax(axis=-1)))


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


def samples_of(synthesizer: Synthesizer[Any, Any], clips: Sequence[Clip]) -> NDArray[np.float32]:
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
        described = source.description
        lines = [Line(text, (described.default_preset,) if described.default_preset else ()) for text in TEXTS]
        exact = speak(source, lines, FRAMES)
        exact_samples = samples_of(source, exact)
    result: dict[str, Any] = {"frames": sum(len(clip.frames) for clip in exact), "kv_cache": {}}
    for kv_type in KV_TYPES:
        with loaded(path, kv_type) as model:
            if model.description.frame_samples != described.frame_samples:
                raise not_its_source("their sizes differ")
            result["kv_cache"][kv_type] = compare(speak(model, lines, exact), exact)
            if kv_type == KV_TYPES[0]:
                if model.description.voice_model != described.voice_model:
                    log.warning("The model's unquantised weights differ from this source's, so it may be another's.")
                result["weight_type"] = model.description.info.weight_type
                figures = asdict(fidelity(samples_of(model, exact), exact_samples))
                result |= {f"vocoder_{name}_db": value for name, value in figures.items()}
    return result
