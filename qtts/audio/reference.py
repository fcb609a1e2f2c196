"""Shaping a recording into what a model should hear of it."""

import logging

import numpy as np

from qtts.audio.reading import Recording
from qtts.errors import VoiceError

log = logging.getLogger("qtts")
Span = tuple[int, int]  # in steps
_STEPS = 100  # in a second: levels are measured in steps of 10 ms
_RATE = 8_000  # every encoding keeps this band, so they all measure alike
_MARGIN = 15  # steps kept on each side of the speech
_PAUSE = 25  # steps of quiet that end a phrase
_FADE = 2  # steps
_PAD = 30  # steps of silence added at the end
_CLICK = 5  # steps; a sound this brief does not set the level
_RANGE = 70  # decibels under the loudest step; what is lower is padding, and not the room
_CLIPPED = 0.98
_CLIPPING_COST = 10  # steps of speech that one clipped step cancels
_GOOD_ENOUGH = 0.8  # of the best span's score. The first such span wins, so that a near tie does not decide


def prepare_reference(recording: Recording, *, has_transcript: bool, longest: float) -> Recording:
    """Trim a recording, cut it to about `longest` seconds, then fade and pad it."""
    levels = _levels(recording)
    sounding = levels > _threshold(levels)
    phrases = _phrases(sounding)
    if not phrases or phrases[-1][1] - phrases[0][0] + 2 * _MARGIN < _STEPS:
        raise _too_little(recording)
    start, end, room = phrases[0][0], phrases[-1][1], int(longest * _STEPS)
    if start <= 2 * _MARGIN and len(levels) <= room + 4 * _MARGIN + _PAD and _is_padded(recording):
        return recording
    if end - start > room + 2 * _MARGIN:  # a little over is not worth a refusal
        if has_transcript:
            raise VoiceError(
                f"Cannot use {recording.name} with a transcript: its speech lasts {(end - start) / _STEPS:.1f} s, and "
                f"the limit is {longest:g} s. Shorten both to the same few sentences, or leave the transcript out."
            )
        worth = sounding.astype(float) - _CLIPPING_COST * _clipped(recording, len(levels))
        start, end = _best_span(phrases, worth, levels, room)
        log.info(
            "Using %.1f s to %.1f s of %s, which lasts %.1f s.",
            start / _STEPS,
            end / _STEPS,
            recording.name,
            recording.seconds,
        )
    return _cut(recording, start - _MARGIN, end + _MARGIN)


def speech_seconds(recording: Recording) -> tuple[float, float]:
    """How long its speech lasts without the pauses, and with them. It must hold some, as `prepare_reference` checks."""
    levels = _levels(recording)
    threshold = _threshold(levels)
    phrases = _phrases(levels > threshold)
    # Trimming keeps loud noise in case it is speech. Here it must not count as words.
    noise = np.percentile(levels[levels > levels.max() - _RANGE], 5)
    sounding = np.count_nonzero(levels > max(threshold, noise + 6))
    return int(sounding) / _STEPS, (phrases[-1][1] - phrases[0][0]) / _STEPS


def _too_little(recording: Recording) -> VoiceError:
    return VoiceError(f"Cannot use {recording.name}: it has under a second of sound. Record 5 to 20 s of speech.")


def _is_padded(recording: Recording) -> bool:
    """Whether it ends as `_cut` leaves it. A stored voice's recording comes here a second time."""
    pad, fade = (steps * recording.sample_rate // _STEPS for steps in (_PAD, _FADE))
    return not recording.samples[-pad:].any() and bool(recording.samples[-pad - fade : -pad].any())


def _levels(recording: Recording) -> np.ndarray:
    """Decibels at each step, without any constant offset."""
    samples, size = recording.at(_RATE), _RATE // _STEPS
    return 10 * np.log10(samples[: len(samples) // size * size].reshape(-1, size).var(axis=1) + 1e-12)


def _threshold(levels: np.ndarray) -> float:
    """The level that counts as sound: above the room's noise, and well below the speech."""
    sustained = np.lib.stride_tricks.sliding_window_view(levels, _CLICK).min(axis=1).max()
    loud = np.percentile(levels[levels > sustained - 30], 90)
    return float(np.clip(np.percentile(levels, 5) + 10, loud - 40, loud - 20))


def _phrases(sounding: np.ndarray) -> list[Span]:
    """The stretches of sound between pauses."""
    steps = np.flatnonzero(sounding)
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > _PAUSE) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]


def _clipped(recording: Recording, steps: int) -> np.ndarray:
    starts = np.arange(steps) * recording.sample_rate // _STEPS
    return np.logical_or.reduceat(np.abs(recording.samples) >= _CLIPPED, starts)


def _best_span(phrases: list[Span], worth: np.ndarray, levels: np.ndarray, room: int) -> Span:
    """Choose whole phrases with much speech and little clipping. Speech with no pause ends at its quietest moment."""
    ends = np.array([end for _, end in phrases])
    spans = []
    for start, _ in phrases:
        fitting = ends[(ends > start) & (ends <= start + room)]
        end = int(fitting[-1]) if len(fitting) else start
        if end - start < room // 3 and start + room < ends[-1]:
            around = np.convolve(levels[start + room // 2 : start + room], np.ones(_CLICK), "valid")
            end = start + room // 2 + int(around.argmin()) + _CLICK // 2 - _MARGIN
        spans.append((start, end))
    spans = [(start, end) for start, end in spans if end - start >= _STEPS] or spans
    scores = np.array([worth[start:end].sum() for start, end in spans])
    good_enough = scores.max() - (1 - _GOOD_ENOUGH) * abs(scores.max())
    return next(span for span, score in zip(spans, scores, strict=True) if score >= good_enough)


def _cut(recording: Recording, start: int, end: int) -> Recording:
    """A reference that stops in mid-sound leaks into the first word, so it fades into silence."""
    rate = recording.sample_rate
    samples = recording.samples[max(0, start) * rate // _STEPS : end * rate // _STEPS]
    audible = np.flatnonzero(np.abs(samples) > 2.0**-24)
    if not len(audible) or audible[-1] + _PAD * rate // _STEPS < rate:
        raise _too_little(recording)
    samples, fade = samples[: audible[-1] + 1].copy(), _FADE * rate // _STEPS  # without an earlier padding
    samples[-fade:] *= np.cos(np.linspace(0, np.pi / 2, fade, endpoint=False, dtype=np.float32))
    return Recording(np.pad(samples, (0, _PAD * rate // _STEPS)), rate, recording.name)
