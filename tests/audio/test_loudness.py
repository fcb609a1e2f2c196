import numpy as np
import pytest
import soxr

from qtts.audio.loudness import amplified, gain_for, measure
from support.recordings import hum

RATE = 24000


def tone(seconds, level, rate=RATE):
    """BS.1770 reads a 997 Hz tone at full scale as -3.01 LUFS."""
    time = np.arange(round(seconds * rate)) / rate
    return (10 ** ((level + 3.01) / 20) * np.sin(2 * np.pi * 997 * time)).astype(np.float32)


@pytest.mark.parametrize(("seconds", "rate"), [(1.03, 22050), (1, 24000), (0.4, 24000), (0.05, 48000)])
def test_a_tone_reads_as_the_standard_says(seconds, rate):
    assert measure(np.array_split(tone(seconds, -23, rate), 7), rate) == pytest.approx(-23, abs=0.15)


@pytest.mark.parametrize("blocks", [[], [np.zeros(0, np.float32)], [np.zeros(9, np.float32)], [tone(1, -80)]])
def test_silence_has_no_loudness(blocks):
    assert measure(blocks, RATE) is None
    assert gain_for(-19, blocks, RATE, "wav") is None


@pytest.mark.parametrize("length", [0, 1, 100, 40_001])
def test_gain_moves_no_sample(length):
    samples = soxr.resample(hum(2, 16000), 16000, RATE)[:length] / 4
    found = np.concatenate([samples[:0], *amplified(np.array_split(samples, 3), RATE, 20 * np.log10(2))])
    assert len(found) == length
    assert np.allclose(found[50:-50], 2 * samples[50:-50], atol=2e-3)


def test_peaks_between_samples_are_limited():
    samples = np.sin(np.pi / 2 * np.arange(RATE) + np.pi / 4) * np.hanning(RATE)  # every sample misses the peak by 3 dB
    found = np.concatenate(list(amplified([samples.astype(np.float32)], RATE, 6)))
    assert -2.5 < 20 * np.log10(np.abs(soxr.resample(found, RATE, 8 * RATE)).max()) < -1.5


def test_what_the_limiter_takes_is_made_up():
    samples = hum(2) / 20
    samples[::2400] = 0.5
    plain = -16 - measure([samples], RATE)
    assert measure(amplified([samples], RATE, plain), RATE) < -17
    gain = gain_for(-16, [samples], RATE, "wav")
    assert measure(amplified([samples], RATE, gain), RATE) == pytest.approx(-16, abs=0.3)


def test_a_sample_that_is_not_a_number_spoils_no_other():
    samples = tone(1, -23)
    samples[5] = np.nan
    assert measure(amplified([samples], RATE, 3), RATE) == pytest.approx(-20, abs=0.15)


def test_a_small_change_moves_no_other_second_into_or_out_of_the_excerpt(monkeypatch):
    excerpts = []
    monkeypatch.setattr("qtts.audio.loudness._EXCERPT_SECONDS", 4)
    monkeypatch.setattr("qtts.audio.loudness._made_up", lambda gain, excerpt, *_: excerpts.append(excerpt) or gain)
    blocks = list(np.random.default_rng(0).normal(0, 0.05, (12, 8000)).astype(np.float32))
    gains = [gain_for(-19, each, 8000, "wav") for each in (blocks, [np.zeros(333, np.float32), *blocks])]
    assert gains[0] == gains[1]
    assert len(excerpts[0]) == 4 and np.array_equal(*excerpts)
