"""Every segment ends, and says how."""

import numpy as np
import pytest

import qtts
from support.scripted import BUDGET, FRAME, scripted_model


def outcome(speech):
    (segment,) = speech.segments
    return segment.finish, len(segment.codes)


def test_max_frames_is_a_plain_cut():
    tts, family = scripted_model()
    assert outcome(tts.speak("forever", max_frames=BUDGET + 7)) == ("limit", BUDGET + 7)
    assert len(family.begun) == 1
    assert outcome(tts.speak("say5", max_frames=9)) == ("end", 5)


def test_a_runaway_is_redone_with_other_seeds_and_then_cut():
    tts, family = scripted_model()
    assert outcome(tts.speak("forever")) == ("limit", BUDGET)
    assert len(family.begun) == 3
    seed = next(seed for seed in range(50) if outcome(tts.speak("flaky", seed=seed, retries=0))[0] == "limit")
    redone = tts.speak("flaky", seed=seed, retries=20)
    assert outcome(redone) == ("end", 1) and len(redone.samples) == FRAME
    streamed = list(tts.stream("flaky", seed=seed, retries=20))
    assert np.array_equal(np.concatenate([chunk.samples for chunk in streamed]), redone.samples)
    assert list(tts.stream("flaky", seed=seed))[-1].segment.finish == "limit"


@pytest.mark.parametrize("chunk_frames", [0, 1, 7, 64])
def test_silence_ends_a_segment_where_it_began(chunk_frames):
    tts, family = scripted_model(chunk_frames=chunk_frames)
    text = "say9 hush30 say4 hush200 say5"
    speech = tts.speak(text, seed=1, retries=0)
    assert outcome(speech) == ("silence", 43)
    assert speech.segments[0].end == pytest.approx(43 * 0.08)
    assert len(speech.samples) == (43 + 6) * FRAME  # half a second stays, as the pause after it
    assert np.array_equal(np.concatenate([chunk.samples for chunk in tts.stream(text, seed=1)]), speech.samples)
    assert outcome(tts.speak(text, raw=True)) == ("end", 248)
    family.begun.clear()
    assert outcome(tts.speak("hush99", retries=1)) == ("silence", 0)
    assert len(family.begun) == 2


def test_a_short_silence_at_the_end_is_kept():
    speech = scripted_model()[0].speak("say3 hush20")
    assert outcome(speech) == ("end", 23) and len(speech.samples) == 23 * FRAME


def test_raw_has_no_retries():
    with pytest.raises(qtts.OptionError, match="raw"):
        scripted_model()[0].speak("say1", raw=True, retries=1)


@pytest.mark.parametrize("live", [True, False])
def test_estimated_words_lie_in_order_within_their_segment(live):
    chunks = list(scripted_model()[0].stream("say20 a considerable 早上好 b", live=live))
    segment = chunks[-1].segment
    assert [word.text for word in segment.words] == ["say20", "a", "considerable", "早", "上", "好", "b"]
    assert [word.text for chunk in chunks for word in chunk.words] == [word.text for word in segment.words]
    times = [time for word in segment.words for time in (word.start, word.end)]
    assert times == sorted(times) and times[0] == 0 and times[-1] <= segment.end
    assert all(word.estimated for word in segment.words)
