"""How long a segment may go on. A frame is 80 ms."""

import numpy as np
import pytest

from qtts.families.base import StageClock
from qtts.families.measuring import loaded
from qtts.families.qwen3.synthesizer import frame_budget


@pytest.mark.parametrize("text", ["Hi", "ok", "OK", "No.", "你好", "네", "Да"])
def test_a_short_word_gets_80_frames_and_still_ends_soon(text):
    assert 80 <= frame_budget(text, tokens=1) <= frame_budget(text, tokens=4) < 150


@pytest.mark.parametrize(("text", "tokens", "seconds"), [("あー、", 2, 6.2), ("ABCDEFG", 1, 7.6)])
def test_the_slowest_speech_known_fits_with_room(text, tokens, seconds):
    assert 0.08 * frame_budget(text, tokens) > 1.3 * seconds
    assert 0.08 * frame_budget(text, tokens, instructed=True) > 2 * seconds


@pytest.mark.parametrize(
    ("text", "tokens", "syllables"),
    [
        ("Unfortunately, no.", 4, 6),
        ("I do not think so.", 6, 5),
        ("777", 3, 10),
        ("$77", 3, 7),
        ("7%", 2, 4),
        ("BMW", 1, 5),
        ("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 1, 28),
        ("東京駅", 2, 6),
        ("我不知道。", 3, 4),
        ("안녕하세요", 3, 5),
    ],
)
def test_two_syllables_a_second_and_some_silence_fit(text, tokens, syllables):
    assert 0.08 * frame_budget(text, tokens) >= syllables / 2 + 0.5


def test_a_long_sentence_gets_three_to_five_times_its_usual_frames():
    assert 3 < frame_budget("When the morning came at last, we walked down to the harbour. " * 4, 56) / (4 * 56) < 5


def test_an_instruction_reaches_the_budget(qwen_model):
    with loaded(qwen_model("1.7B-VoiceDesign"), "f16") as model:
        plain, instructed = (
            model.begin("Hi", None, model.settings({"instruct": words}), np.random.default_rng(0), StageClock())
            for words in ("", "Slowly.")
        )
    assert 80 <= plain.frame_budget < instructed.frame_budget
