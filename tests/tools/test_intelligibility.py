import sys

import pytest
import soundfile

from qtts.terminal import run
from qtts.tools import intelligibility
from qtts.tools.intelligibility import SENTENCES, word_errors
from support.recordings import hum


@pytest.mark.parametrize(
    ("heard", "errors"),
    [("its a FINE day", 0), ("It's a fine", 1), ("It's a very fine day", 1), ("It's the fine way", 2), ("", 4)],
)
def test_words_changed_dropped_or_added_are_counted(heard, errors):
    assert word_errors("It's a fine day!", heard) == errors


def test_the_report_shows_only_what_was_misheard(monkeypatch, capsys):
    monkeypatch.setattr(intelligibility, "_speak", lambda arguments, folder: [])
    monkeypatch.setattr(intelligibility, "transcribe", lambda paths: ["", *SENTENCES[1:]])
    assert run(intelligibility._parser, []) == 0
    report = capsys.readouterr().out
    assert SENTENCES[0] in report and SENTENCES[1] not in report and "8.7% (12 in 138 words)" in report


def test_a_python_without_torch_is_named(monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no torch here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("QTTS_ORACLE_PYTHON", sys.executable)
    soundfile.write(tmp_path / "a.wav", hum(), 24000)
    with pytest.raises(intelligibility.Error, match=r"no torch here.*has torch and transformers"):
        intelligibility.transcribe([tmp_path / "a.wav"])
