import logging
import re

import numpy as np
import pytest

from qtts.audio.reading import read_recording
from qtts.audio.reference import prepare_reference
from qtts.errors import VoiceError
from support.memos import RATE, talk, write_encoded

LONG = talk(1, 2, 0.5, 2, 0.5, 2, 0.5, 2, 1)
MARGIN, PAD = 0.15, 0.3


def prepared(samples, has_transcript=False, longest=5):
    return prepare_reference(read_recording(samples, RATE), has_transcript=has_transcript, longest=longest)


@pytest.fixture
def span(caplog):
    caplog.set_level(logging.INFO, "qtts")
    return lambda: tuple(map(float, re.match(r"Using (\S+) s to (\S+) s", caplog.messages[-1]).groups()))


@pytest.mark.parametrize("gain", [1, 0.05])
def test_silence_is_trimmed_and_speech_is_untouched(gain):
    samples = talk(2, 1, 0.5, 1, 3) * gain
    result = prepared(samples, has_transcript=True)
    assert result.seconds == pytest.approx(2.5 + 2 * MARGIN + PAD, abs=0.03)
    assert samples[2 * RATE : round(4.5 * RATE)].tobytes() in result.samples.tobytes()


def test_an_abrupt_end_fades_into_silence():
    samples = np.cos(np.arange(2 * RATE) * 2 * np.pi / 100) / 2
    result = prepared(samples).samples
    assert abs(result[2 * RATE - 1]) < 0.01 < abs(samples[-1])
    assert len(result) == round((2 + PAD) * RATE) and not result[2 * RATE :].any()


@pytest.mark.parametrize("name", ["16.wav", "8.wav", "stereo48.wav", "me.mp3", "me.m4a"])
def test_a_long_recording_ends_at_the_same_pause_in_any_encoding(tmp_path, span, name):
    result = prepare_reference(read_recording(write_encoded(tmp_path, name, LONG)), has_transcript=False, longest=6)
    assert span() == (1, 5.5) and result.seconds == pytest.approx(4.5 + 2 * MARGIN + PAD, abs=0.05)


def test_clipped_speech_is_passed_over(span):
    samples = LONG.copy()
    samples[RATE : 3 * RATE] = np.clip(samples[RATE : 3 * RATE] * 5, -1, 1)
    prepared(samples)
    assert span() == (3.5, 8)


def test_speech_with_no_pause_is_cut_to_fit():
    assert 2.5 < prepared(talk(0, 12)).seconds <= 5 + 2 * MARGIN + PAD


def test_with_a_transcript_too_much_is_refused():
    with pytest.raises(VoiceError, match=r"lasts 9.5 s, and the limit is 5 s.*leave the transcript out"):
        prepared(LONG, has_transcript=True)


def test_a_blip_in_a_long_silence_is_refused():
    with pytest.raises(VoiceError, match="under a second of sound"):
        prepared(talk(2, 0.3, 2))


@pytest.mark.parametrize("samples", [LONG, talk(0, 12), talk(0, 2), talk(1, 5.25, 1), talk(1, 0.8, 1)])
def test_preparing_again_changes_nothing(samples):
    once = prepared(samples)
    twice = prepare_reference(read_recording(once.to_flac()), has_transcript=True, longest=5)
    np.testing.assert_allclose(twice.samples, once.samples, rtol=0, atol=2**-24)
