"""One recording gives one voice, however it was saved. The encoder's weights are generated."""

import numpy as np
import pytest

import qtts
from support.memos import talk, write_encoded

RATE = 48_000  # as a phone records. Each file is made from this, so each is resampled down once
PAUSES_AND_PHRASES = 0.5, 1.2, 0.4, 1.2, 0.5
MEMO = talk(*PAUSES_AND_PHRASES, rate=RATE)
SPEAKERS = [(100, 500), (135, 800), (180, 1200), (240, 600), (300, 1800)]  # pitch and formant; the memo's are 120, 700
BOUND = 0.99


@pytest.fixture(scope="module")
def likeness(qwen_model):
    """The cosine with the memo's embedding, less the large part that a generated encoder gives to every sound."""
    with qtts.load(qwen_model("0.6B-Base")) as model:
        others = [talk(*PAUSES_AND_PHRASES, rate=RATE, pitch=pitch, formant=formant) for pitch, formant in SPEAKERS]
        centre = np.mean([model.clone((other, RATE)).embedding for other in others], axis=0, dtype=np.float64)

        def direction(recording):
            vector = model.clone(recording).embedding - centre
            return vector / np.linalg.norm(vector)

        memo = direction((MEMO, RATE))
        yield lambda recording: float(direction(recording) @ memo)


@pytest.mark.parametrize("name", ["16.wav", "24.wav", "float.wav", "stereo48.wav", "me.flac", "me.m4a"])
def test_each_encoding_gives_the_same_voice(likeness, tmp_path, name):
    assert likeness(write_encoded(tmp_path, name, MEMO, RATE)) > BOUND


@pytest.mark.parametrize(("pitch", "formant"), SPEAKERS)
def test_another_speaker_falls_outside_the_bound(likeness, pitch, formant):
    assert likeness((talk(*PAUSES_AND_PHRASES, rate=RATE, pitch=pitch, formant=formant), RATE)) < BOUND
