"""Synthetic stand-ins for a person talking, and the files that they might arrive in."""

import functools

import numpy as np
import pytest
import soundfile
import soxr

RATE = 24_000


@functools.lru_cache(64)
def _phrase(seconds, rate, pitch=120, formant=700):
    """A buzz with a wandering pitch, in syllables, that is loud from its first sample to its last."""
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.1 * np.sin(5 * time))) / rate
    buzz = sum(np.sin(k * phase) / (1 + ((k * pitch - formant) / 400) ** 2) for k in range(1, 30))
    return 0.4 * buzz / np.abs(buzz).max() * (0.7 + 0.3 * np.cos(25 * time))


def talk(*lengths, rate=RATE, **speaker):
    """Seconds of pause, phrase, pause and so on, over a room's noise."""
    parts = [
        _phrase(each, rate, **speaker) if index % 2 else np.zeros(round(each * rate))
        for index, each in enumerate(lengths)
    ]
    samples = np.concatenate(parts)
    return (samples + np.random.default_rng(0).normal(0, 5e-4, len(samples))).astype(np.float32)


def _write_media(path, samples, codec):
    av = pytest.importorskip("av")
    with av.open(str(path), "w") as media:
        stream = media.add_stream(codec, rate=48_000, layout="mono")
        stream.codec_context.bit_rate = 128_000
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        media.mux([*stream.encode(frame), *stream.encode(None)])


_SUBTYPES = {"8.wav": "PCM_U8", "16.wav": "PCM_16", "24.wav": "PCM_24", "32.wav": "PCM_32", "float.wav": "FLOAT"}
_CODECS = {"me.m4a": "aac", "me.aac": "aac", "me.webm": "libopus"}
ENCODINGS = [*_SUBTYPES, "stereo48.wav", "me.flac", "me.ogg", "me.mp3", *_CODECS]


def write_encoded(folder, name, samples, rate=RATE):
    path = folder / name
    samples = soxr.resample(samples, rate, 48_000 if name in (*_CODECS, "stereo48.wav") else RATE)
    if name in _CODECS:
        _write_media(path, samples, _CODECS[name])
    elif name == "stereo48.wav":
        soundfile.write(path, samples[:, None] * [1.5, 0.5], 48_000, "PCM_16")
    else:
        with soundfile.SoundFile(path, "w", RATE, 1, _SUBTYPES.get(name)) as file:
            for start in range(0, len(samples), RATE):
                file.write(samples[start : start + RATE])
    return path
