import numpy as np
import pytest

import qtts

pytestmark = pytest.mark.slow
TEXT = "The ferry leaves at noon."


@pytest.fixture(scope="module")
def tts(piper_model):
    with qtts.load(piper_model) as model:
        yield model


def test_a_seed_repeats_the_speech(tts):
    speech = tts.speak(TEXT, seed=1, language="en-US", voice=tts.voices[0])
    (segment,) = speech.segments
    assert (speech.sample_rate, segment.finish, segment.codes) == (22050, "end", None)
    assert 1 < segment.end < 3 and np.abs(speech.samples).max() > 0.1
    assert np.array_equal(np.concatenate([chunk.samples for chunk in tts.stream(TEXT, seed=1)]), speech.samples)
    assert not np.array_equal(tts.speak(TEXT, seed=2).samples, speech.samples)


@pytest.mark.parametrize("options", [{"top_k": 3}, {"max_frames": 3}, {"language": "de"}, {"voice": "ryan"}])
def test_what_it_cannot_honour_is_refused(tts, options):
    with pytest.raises(qtts.OptionError):
        tts.speak(TEXT, **options)


def test_load_options_that_do_not_apply_are_refused(piper_model):
    with pytest.raises(qtts.OptionError, match="kv_cache"):
        qtts.load(piper_model, kv_cache="q8")
