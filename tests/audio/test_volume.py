"""The speech option `volume`."""

import sys

import numpy as np
import pytest
import soxr

import qtts
from qtts.audio.loudness import Volume
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from support.recordings import hum
from support.scripted import Scripted

RATE = 24000
TEXT = "Say9 say9. [pause:0.1] Say9."


@pytest.fixture(scope="module")
def tts():
    with qtts.Model(Scripted(sample_rate=8000), LoadOptions.parse({"threads": 2}), TextRules()) as model:
        yield model


def test_a_quiet_sound_is_multiplied_and_comes_within_10_ms():
    samples, volume = soxr.resample(hum(1, 16000), 16000, RATE) / 8, Volume(2.5, RATE)
    found = volume(samples)
    assert len(samples) - len(found) < 0.01 * RATE
    np.testing.assert_allclose(found[50:], 2.5 * samples[50 : len(found)], atol=2e-3)


@pytest.mark.parametrize("size", [7, 1920])
def test_a_loud_tone_is_neither_clipped_nor_distorted_whatever_the_chunks(size):
    tone, volume = (0.9 * np.sin(2 * np.pi * 200 * np.arange(RATE // 2) / RATE)).astype(np.float32), Volume(4, RATE)
    parts = [volume(tone[at : at + size]) for at in range(0, len(tone), size)]
    found = np.concatenate([*parts, volume(tone[:0], last=True)])
    np.testing.assert_array_equal(found, Volume(4, RATE)(tone, last=True))
    assert 0.7 < np.abs(found).max() < 0.9
    power = np.abs(np.fft.rfft(found[RATE // 10 : 2 * RATE // 10])) ** 2
    assert power[20] > 0.9999 * power.sum()  # distortion under 1%


@pytest.mark.parametrize("volume", [0, 0.5, 1])
def test_up_to_1_it_is_a_plain_factor_that_needs_no_extra(tts, monkeypatch, volume):
    monkeypatch.setitem(sys.modules, "av", None)
    expected = tts.speak(TEXT, seed=1).samples * np.float32(volume)
    np.testing.assert_array_equal(tts.speak(TEXT, seed=1, volume=volume).samples, expected)
    with pytest.raises(qtts.MissingExtraError, match="A volume above 1"):
        tts.stream(TEXT, volume=2)


@pytest.mark.parametrize("speed", [1, 1.5])
def test_louder_speech_keeps_its_times_and_streams_the_same(tts, speed):
    plain, loud = (tts.speak(TEXT, seed=1, speed=speed, volume=volume) for volume in (None, 4))
    assert [(each.start, each.end) for each in loud.segments] == [(each.start, each.end) for each in plain.segments]
    for each in plain.segments:
        span = slice(round(each.start * 8000), round(each.end * 8000))
        np.testing.assert_array_equal(loud.samples[span], Volume(4, 8000)(plain.samples[span], last=True))
    chunks = tts.stream(TEXT, seed=1, speed=speed, volume=4, latency="lowest")
    np.testing.assert_array_equal(np.concatenate([chunk.samples for chunk in chunks]), loud.samples)
