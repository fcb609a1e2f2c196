"""How long a segment may go on. A frame is 80 ms."""

import pytest

from qtts.families.qwen3.budget import frame_budget


@pytest.mark.parametrize("text", ["Hi", "ok", "OK", "No.", "你好", "네", "Да"])
def test_a_short_word_gets_under_four_seconds(text):
    assert 2 < 0.08 * frame_budget(text, tokens=4) < 4


@pytest.mark.parametrize(
    ("text", "tokens", "syllables"),
    [
        ("Unfortunately, no.", 4, 6),
        ("I do not think so.", 6, 5),
        ("777", 3, 10),
        ("$77", 3, 7),
        ("7%", 2, 4),
        ("BMW", 1, 5),
        ("東京駅", 2, 6),
        ("我不知道。", 3, 4),
        ("안녕하세요", 3, 5),
    ],
)
def test_two_syllables_a_second_and_some_silence_fit(text, tokens, syllables):
    assert 0.08 * frame_budget(text, tokens) >= syllables / 2 + 0.5


def test_a_long_sentence_is_measured_in_tokens():
    assert frame_budget("When the morning came at last, we walked down to the harbour. " * 4, 56) == 75 + 12 * 56
