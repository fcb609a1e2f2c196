"""The command with tiny generated models, which make noise."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

import qtts
from qtts.books.work.spool import Spool
from qtts.cli import main
from qtts.models.choose import likely_model
from support.hub import empty_home, serving
from support.kyutai import LARGE, SMALL
from support.recordings import hum

BOTH = "--voice", "alba", "--voice", "marius"


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path, qtts_home):
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    monkeypatch.chdir(tmp_path)
    with serving(monkeypatch):
        yield


def run(*arguments):
    return main([str(each) for each in arguments])


def is_same(one, other):
    first, second = (soundfile.read(name, dtype="int16")[0].astype(int) for name in (one, other))
    return first.shape == second.shape and abs(first - second).max() <= 1


def test_a_dialogue_has_the_library_s_sound_and_true_times(kyutai_model):
    text = "Who is there?\n\nOnly me."
    assert run("speak", text, "-m", kyutai_model(), *BOTH, "--seed", 1, "-o", "a.wav", "--subtitles", "a.vtt") == 0
    with qtts.load(kyutai_model()) as model:
        model.speak(text, voice=["alba", "marius"], seed=1).save("b.wav")
    assert is_same("a.wav", "b.wav")
    assert "Only me." in Path("a.vtt").read_text() and "estimated" not in Path("a.vtt").read_text()


def test_a_resumed_dialogue_is_the_uninterrupted_one(kyutai_model, monkeypatch, capsys):
    monkeypatch.setattr("qtts.cli.speak._SHORT_TEXT", 10)
    text, add_segment = (
        'Go on, do. <break time="0.2s"/> Yes.\n\nNo, I will not go on so.\n\nOh.\n\nWell, then.',
        Spool.add_segment,
    )
    book = "speak", text, "-m", kyutai_model(), "--seed", 1, "--segment-chars", 20

    def add_two(spool, *arguments):
        if spool.done == 2:
            raise KeyboardInterrupt
        return add_segment(spool, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Spool, "add_segment", add_two)
        assert run(*book, *BOTH, "-o", "a.wav") == 130
    assert run(*book, *BOTH[2:], *BOTH[:2], "-o", "a.wav") == 0
    assert re.search(r"Speaking (\d) of \1 segments", capsys.readouterr().err)  # the speakers have changed places
    for name in "ab":
        assert run(*book, *BOTH, "-o", f"{name}.wav", "--subtitles", f"{name}.srt") == 0
    assert "Resuming after segment 2" in capsys.readouterr().err
    assert is_same("a.wav", "b.wav") and Path("a.srt").read_text() == Path("b.srt").read_text()


def test_a_start_skips_that_much_of_a_recording(kyutai_model, capsys):
    soundfile.write("whole.wav", np.concatenate([hum(2, seed=1), hum(2, seed=2)]), 24000)
    soundfile.write("end.wav", hum(2, seed=2), 24000)
    say = "speak", "Hi.", "-m", kyutai_model(SMALL), "--seed", 1, "--max-frames", 3, "--voice"
    assert run(*say, "whole.wav", "--voice-start", 2, "-o", "a.wav") == run(*say, "end.wav", "-o", "b.wav") == 0
    assert is_same("a.wav", "b.wav")
    assert run("voice", "add", "late", "whole.wav", "--start", 2) == run("voice", "add", "end", "end.wav") == 0
    late, end = (qtts.voices.store.find(name).recording for name in ("late", "end"))
    assert late == end
    assert run("voice", "add", "none", "whole.wav", "--start", 9) != 0 and "lasts 4.0 s" in capsys.readouterr().err


def test_a_dry_run_prints_paragraphs_and_needs_no_model(capsys):
    assert run("speak", "One. Two.\n\nThree.", "-m", LARGE, "--dry-run") == 0
    assert run("speak", "One.\n\nTwo.", *BOTH, "--dry-run") == 0
    assert capsys.readouterr().out == "One. Two.\nThree.\nOne. Two.\n"


def test_the_voice_chooses_the_model(kyutai_checkpoint):
    embedding = str(next(kyutai_checkpoint().glob("voices/alba*")))
    assert {likely_model(voice) for voice in (["a", "b"], "vctk/a.wav", embedding)} == {LARGE}
