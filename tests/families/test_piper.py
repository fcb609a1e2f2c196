import re

import numpy as np
import pytest

import qtts
from support.whisper import transcribe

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


# Each announcement as written, and what must be in its transcript. Whisper writes numbers as digits again.
ANNOUNCEMENTS = {
    "The wash cost $3.50 and ends at 2:45 pm.": r"\$3\.50 .* \$?2[:.]45 ?p\.?m",  # Whisper may repeat the sign
    "Recycling goes out on Fri, Dec 25th.": r"friday,? december 25",
    "You used 12.4 kWh today, and 3 mm of rain fell.": r"12\.4 kilowatt.hours .* (3|three) ?(mm|millimeters)",
    "The timer has 1h 30m left.": r"(1|one) hour and (30|thirty) minutes",
    "It is -5 °C outside, with wind at 20 km/h.": r"(minus |-)(5|five) degrees celsius .* 20 (km|kilometers)",
    "Your parcel is due 2031-04-09.": r"april (9|ninth)\w*,? 2031",
    "The battery is at 15%, and the flat has 64 m² of floor.": r"15 ?(%|percent).* 64 square meters",
    "The club paid $4m for him.": r"\$4 million|four million dollars",
    "Call the desk on 555-0173.": r"5\W*5\W*5\W*0\W*1\W*7\W*3",
    "Chapter XIV is about Edward III.": r"chapter (14|fourteen) is about edward (iii|the (3rd|third))",
}


def test_whisper_recovers_a_page_of_announcements(tts, tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(len(ANNOUNCEMENTS))]
    for text, path in zip(ANNOUNCEMENTS, paths, strict=True):
        tts.speak(text, seed=1).save(path)
    pairs = zip(ANNOUNCEMENTS.values(), transcribe(paths), strict=True)
    assert not [heard for wanted, heard in pairs if not re.search(wanted, heard.lower())]
