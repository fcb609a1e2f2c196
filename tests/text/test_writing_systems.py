"""The warning for text in a script that the model cannot speak."""

import shutil

import pytest

import qtts
from qtts.text.writing_systems import ScriptWatch
from qtts.tools.generated import convert_checkpoint

QWEN = ["chinese", "english", "german", "japanese", "korean", "russian"]
RUSSIAN = "Сегодня на улице очень хорошая погода."


def warnings(caplog):
    return [message for message in caplog.messages if " script" in message]


def read(languages, *segments):
    watch = ScriptWatch(languages)
    for segment in segments:
        watch.read(segment)


@pytest.mark.parametrize(
    ("languages", "text", "script", "named"),
    [
        (["english"], RUSSIAN, "Cyrillic", "English"),
        (["english"], "Да.", "Cyrillic", "English"),
        (["english"], "好", "Han", "English"),
        (["english"], "Открой YouTube и включи музыку.", "Cyrillic", "English"),
        (["french"], "สวัสดีครับ", "Thai", "French"),
        (["pl"], "Καλημέρα σας", "Greek", "Polish"),
        (["uk"], "안녕하세요", "Hangul", "Ukrainian"),
        (QWEN, "مرحبا بكم في بيتنا", "Arabic", "Chinese, English, German"),
        (QWEN, "आज मौसम बहुत अच्छा है।", "Devanagari", "Korean, Russian"),
    ],
)
def test_it_is_told_once_with_the_script_the_languages_and_a_remedy(caplog, languages, text, script, named):
    read(languages, text, text)
    (message,) = warnings(caplog)
    assert f"the {script} script" in message and named in message and "Use a model" in message


def test_a_passage_is_noticed_after_much_that_was_fine(caplog):
    read(["english"], *["All of this is plain English."] * 50, RUSSIAN)
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize(
    ("languages", "segments"),
    [
        (["english"], ["π", "α, β, γ and δ", "5 µm or 5 μm at 3 kΩ"]),
        (["english"], ["The word λόγος means reason.", "Σωκράτης", "Ask Пётр Ильич Чайковский."]),
        (["english"], ["Bruce Lee (李小龙) was born in 1940.", "Naïve façades in Łódź and Hà Nội, 1ª."]),
        (QWEN, [RUSSIAN, "今天天气很好。", "コーヒーを飲みます。", "안녕하세요"]),
        (["uk"], ["Сьогодні дуже гарна погода.", "Wi-Fi is on."]),
        (["ar"], ["مرحبا بكم في بيتنا"]),
        (["english", "hindi"], ["आज मौसम बहुत अच्छा है।"]),
        (["und"], [RUSSIAN]),
        ([], [RUSSIAN]),
    ],
)
def test_stray_words_and_a_models_own_scripts_pass(caplog, languages, segments):
    read(languages, *segments)
    assert warnings(caplog) == []


@pytest.fixture
def english_pocket_model(pocket_checkpoint, tmp_path):
    """A checkpoint's name is what tells its language."""
    config = pocket_checkpoint()
    source = shutil.copytree(config.parent, tmp_path / "source")
    (source / config.name).rename(source / "english.yaml")
    convert_checkpoint("pocket", source, tmp_path / "model", "f32", "english.yaml")
    return lambda: tmp_path / "model"


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("qwen", "مرحبا بكم في بيتنا."),
        ("english_pocket", RUSSIAN),
        ("kyutai", "Да."),
        pytest.param("piper", RUSSIAN, marks=pytest.mark.slow),
    ],
)
def test_each_call_warns_once_however_its_text_comes(caplog, request, family, text):
    folder = request.getfixturevalue(f"{family}_model")
    with qtts.load(folder() if callable(folder) else folder) as tts:
        short = {"max_frames": 1} if "max_frames" in tts.options else {}
        tts.speak("Hello there.", **short)
        assert warnings(caplog) == []
        tts.speak(f"{text}\n\n{text}", **short)
        assert len(warnings(caplog)) == 1
        list(tts.stream(iter(text), **short))
        assert len(warnings(caplog)) == 2
