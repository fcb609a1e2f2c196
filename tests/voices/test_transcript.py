"""A transcript must be something that could be said in the time."""

import unicodedata

import numpy as np
import pytest

import qtts
from qtts.cli.voice import SAMPLES
from qtts.voices.transcript import require_fit
from support.memos import RATE, talk

TEN_SECONDS = [
    *SAMPLES.values(),
    SAMPLES["english"].upper(),
    unicodedata.normalize("NFD", SAMPLES["korean"]),
    "בוקר טוב. הלכתי היום מוקדם אל הנמל, בדיוק כשהסירות חזרו. רוצה לבוא איתי מחר, אם מזג האוויר יהיה נעים?",
    "नमस्ते। आज सुबह मैं बंदरगाह तक गया, जब नावें लौट रही थीं। अगर मौसम अच्छा रहा, तो क्या आप कल मेरे साथ चलेंगे?",
    "สวัสดีตอนเช้า วันนี้ฉันเดินไปที่ท่าเรือแต่เช้า ตอนที่เรือกำลังกลับเข้ามา พรุ่งนี้คุณอยากไปกับฉันไหม ถ้าอากาศดี",
    "In 1977, $7,777 was 27% of 28,803.",
]


@pytest.mark.parametrize("text", TEN_SECONDS, ids=range(len(TEN_SECONDS)))
def test_slow_and_quick_speakers_pass_in_any_script_and_a_misfit_does_not(text):
    for seconds in (4.5, 10, 25):
        require_fit(text, "it", seconds, seconds)
    with pytest.raises(qtts.VoiceError, match="too long"):
        require_fit(text * 8, "it", 4, 4)
    with pytest.raises(qtts.VoiceError, match="too short"):
        require_fit(text[:4], "it", 12, 12)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_pauses_and_noise_need_no_words(noise):
    samples = talk(4, 0.7, 6, 0.7, 4)
    samples += np.random.default_rng(1).normal(0, noise, len(samples))
    assert qtts.Voice.from_recording(np.pad(samples, (0, 2 * RATE)), "Yes. No.", RATE).transcript == "Yes. No."
