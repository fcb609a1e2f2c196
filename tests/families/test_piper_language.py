"""A Piper voice's language decides its number words, and which accents it is given."""

import json

import pytest

from qtts.cli import main
from qtts.families.piper.config import VoiceConfig
from qtts.families.piper.phonemisers import Phonemiser
from support.piper import write_voice


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"language": {"code": "en_GB", "family": "en"}, "espeak": {"voice": "en-gb-x-rp"}}, "twelve"),
        ({"language": {"code": "pt_BR", "family": "pt"}, "espeak": {"voice": "pt-br"}}, "doze"),
        ({"language": {"code": "nl_BE"}}, "twaalf"),
        ({"espeak": {"voice": "de"}}, "zwölf"),
        ({"espeak": {"voice": "es-419"}}, "doce"),
        ({"espeak": {"voice": "roa/fr+f3"}}, "douze"),
        ({"language": {"family": "en"}, "espeak": {"voice": "it"}}, "dodici"),
        ({"language": {"family": "en"}, "espeak": {"voice": "pl"}}, "12"),
        ({"language": {"code": "ru_RU", "family": "ru"}, "espeak": {"voice": "ru"}}, "12"),
        ({"espeak": {"voice": "cmn"}}, "12"),
        ({"phoneme_type": "text", "espeak": {"voice": "en-us"}}, "12"),
        ({"espeak": {"voice": ""}}, "12"),
        ({}, "12"),
    ],
)
def test_numbers_are_spelt_in_the_voices_language_or_left_alone(config, said, tmp_path, capsys):
    (tmp_path / "voice.onnx").touch()
    (tmp_path / "voice.onnx.json").write_text(json.dumps({"audio": {"sample_rate": 22050}, **config}))
    assert main(["speak", "12", "--dry-run", "-m", str(tmp_path)]) == 0
    assert capsys.readouterr().out.strip() == said


@pytest.mark.parametrize(
    ("voice", "espeak", "is_plain"), [("en_US-a-low", "en-us", True), ("vi_VN-a-low", "vi", False)]
)
def test_a_rare_accent_is_dropped_unless_the_language_has_it(voice, espeak, is_plain, tmp_path):
    pytest.importorskip("piper")
    path = write_voice(tmp_path, voice, language="", phoneme_type="espeak", espeak={"voice": espeak})
    phonemiser = Phonemiser(VoiceConfig.read(path))
    assert (phonemiser.word("Nguyễn") == phonemiser.word("Nguyen")) == is_plain
