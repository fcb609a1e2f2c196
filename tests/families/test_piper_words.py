"""Word times from a real Piper voice."""

import numpy as np
import pytest
import soxr

import qtts
from support.outside import run_oracle

pytestmark = pytest.mark.slow
# Each text, and its words as they sound where that differs. espeak joins "of the", "in the" and "for a".
TEXTS = {
    "Most of the crew slept in the hold, but the cook stayed up for a while. Nobody saw him leave.": {},
    "Dr. Lee sold 342 boats in 1984, and then he moved to the coast.": {
        "Dr.": "doctor",
        "342": "three hundred forty two",
        "1984,": "nineteen hundred eighty four",
    },
}


@pytest.fixture(scope="module")
def tts(piper_model):
    with qtts.load(piper_model) as model:
        yield model


def words_of(speech):
    return [word for segment in speech.segments for word in segment.words]


def test_times_are_those_of_a_ctc_alignment(tts, tmp_path):
    cases, ours, errors = {}, {}, []
    for name, (text, sounds) in zip("ab", TEXTS.items(), strict=True):
        speech = tts.speak(text, seed=1, raw=True)
        ours[name] = words = words_of(speech)
        assert [word.text for word in words] == text.split() and not any(word.estimated for word in words)
        np.save(path := tmp_path / f"{name}.npy", soxr.resample(speech.samples, speech.sample_rate, 16000))
        cases[name] = {"samples": str(path), "words": [sounds.get(word.text, word.text) for word in words]}
    for name, times in run_oracle("ctc", cases, tmp_path).items():
        errors += list(np.array([(word.start, word.end) for word in ours[name]]) - times)
    medians, worst = np.median(np.abs(errors), axis=0), np.abs(errors).max(axis=0)
    print(f"{len(errors)} starts and ends: median {medians}, bias {np.median(errors, axis=0)}, worst {worst}")
    # CTC marks where a letter begins, so a word's last sound lies after its "end", which can only be roughly checked.
    assert medians[0] < 0.06 and worst.max() < 0.3


def test_times_follow_speed_and_streaming_and_keep_what_was_written(tts):
    text = "It costs $5, sadly."
    usual = words_of(tts.speak(text, seed=1))
    fast = [word for chunk in tts.stream(text, seed=1, speed=2) for word in chunk.words]
    assert [word.written for word in fast] == ["It", "costs", "$5,", "", "sadly."]
    assert np.allclose([(2 * w.start, 2 * w.end) for w in fast], [(w.start, w.end) for w in usual], atol=1e-3)
    assert usual[3].end < usual[4].start  # the comma's pause belongs to neither
