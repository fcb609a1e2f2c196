"""A recording as the official package gives it to the encoder."""

import math

import numpy as np

from qtts.speech import Samples

_ZERO_CROSSINGS, _KAISER_BETA = 10, 5.0
_BLOCK_SECONDS, _PAUSE_SECONDS, _QUIET = 0.02, 0.08, 10 ** (-35 / 20)


def resampled(samples: Samples, rate: int, target: int) -> Samples:
    """With the filter of SciPy's `resample_poly`. The encoder hears the difference from soxr's, which is steeper."""
    if rate == target:
        return samples
    up, down = (each // math.gcd(rate, target) for each in (target, rate))
    reach = _ZERO_CROSSINGS * max(up, down)
    taps = np.sinc(np.arange(-reach, reach + 1) / max(up, down)) * np.kaiser(2 * reach + 1, _KAISER_BETA)
    by_age = np.pad(taps * up / taps.sum(), (0, -len(taps) % up)).reshape(-1, up)
    newest, phases = np.divmod(np.arange(0, len(samples) * up, down) + reach, up)
    padded, total = np.pad(samples, len(by_age)), np.zeros(len(newest))
    for age, weights in enumerate(by_age):
        total += weights[phases] * padded[len(by_age) - age :][newest]
    return total.astype(np.float32)


def ending_in_a_pause(samples: Samples, rate: int) -> Samples:
    """The model carries on from the recording, so that must end as a sentence does."""
    block = int(_BLOCK_SECONDS * rate)
    levels = np.sqrt(np.square(samples[: len(samples) // block * block].reshape(-1, block)).mean(axis=1))
    kept = samples[: (np.flatnonzero(levels >= _QUIET * levels.max())[-1] + 1) * block].copy()
    kept[-block:] *= np.linspace(1, 0, block, dtype=np.float32)
    return np.pad(kept, (0, int(_PAUSE_SECONDS * rate)))
