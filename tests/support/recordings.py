"""Made-up sound with the pitch, formants and rhythm of a voice. It is not speech."""

import functools

import numpy as np


def hum(seconds=2.0, rate=24000, seed=0):
    return _hum(seconds, rate, seed).copy()


@functools.lru_cache(64)
def _hum(seconds, rate, seed):
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    pitch, formant = random.uniform(90, 240), random.uniform(500, 2500)
    phase = 2 * np.pi * pitch * (time + 0.02 * np.sin(5 * time))
    tone = sum(np.sin(k * phase) / (1 + ((k * pitch - formant) / 400) ** 2) for k in range(1, 30))
    tone = tone * (0.6 + 0.4 * np.sin(19 * time)) + 0.02 * random.standard_normal(len(time))
    return (0.5 * tone / np.abs(tone).max()).astype(np.float32)
