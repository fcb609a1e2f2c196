"""A quiet voice is not silence, and a room's noise is."""

import numpy as np
import pytest

from qtts.audio.reading import read_recording
from qtts.engine.silence import SilenceGuard
from support.recordings import hum

RATE, FRAME = 24000, 1920
TIME = np.arange(100 * FRAME) / RATE
SYLLABLES = hum(8) * np.sin(2 * np.pi * 1.3 * TIME) ** 2
WHITE = np.random.default_rng(0).standard_normal(len(TIME))
NOISES = {
    "hiss": WHITE,
    "rumble": np.fft.irfft(np.fft.rfft(WHITE) / np.maximum(np.fft.rfftfreq(len(TIME), 1 / RATE), 10)),
    "mains": np.sin(2 * np.pi * 60 * TIME) + 0.3 * np.sin(2 * np.pi * 180 * TIME),
    "offset": np.ones(len(TIME)),
    "ticks": WHITE * np.where(np.arange(len(TIME)) // 240 % 100 == 51, 20, 1),
}


def speech(peak):
    return SYLLABLES / np.abs(SYLLABLES).max() * 10 ** (peak / 20)


def noise(kind, level):
    return NOISES[kind] / np.sqrt(np.mean(NOISES[kind] ** 2)) * 10 ** (level / 20)


def guarded(samples, chunk=7):
    guard, heard = SilenceGuard(FRAME, RATE), []
    for start in range(0, len(samples), chunk * FRAME):
        end = start + chunk * FRAME
        heard.append(guard.admit(samples[start:end].astype(np.float32), last=end >= len(samples)))
        if guard.tripped:
            break
    return guard, np.concatenate(heard)


@pytest.mark.parametrize("peak", [-45, -52, -59])
@pytest.mark.parametrize("after_a_loud_voice", [False, True])
def test_a_voice_that_is_accepted_as_a_recording_is_heard_whole(peak, after_a_loud_voice):
    quiet = read_recording(speech(peak) + noise("hiss", peak - 30), RATE).samples
    samples = np.concatenate([speech(-3), quiet]) if after_a_loud_voice else quiet
    guard, heard = guarded(samples)
    assert not guard.tripped and np.array_equal(heard, samples.astype(np.float32))


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("level", [-66, -80, -120])
def test_a_rooms_noise_is_silence(kind, level):
    guard, heard = guarded(noise(kind, level))
    assert guard.tripped and len(heard) == 6 * FRAME


@pytest.mark.parametrize(("peak", "level"), [(-3, -60), (-45, -75), (-59, -200)])
def test_silence_after_a_voice_is_cut_at_one_frame_whatever_the_chunks(peak, level):
    samples = np.concatenate([speech(peak), np.zeros(len(TIME))]) + np.tile(noise("hiss", level), 2)
    results = [guarded(samples, chunk) for chunk in (1, 7, 200)]
    assert all(guard.tripped and 96 <= guard.sounding <= 100 for guard, _ in results)
    assert all(np.array_equal(heard, results[0][1]) and len(heard) >= len(TIME) for _, heard in results)
