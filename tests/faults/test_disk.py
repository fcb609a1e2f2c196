"""After a full disk or a kill, what was there is whole, and running again finishes the job."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.writing import audio_file
from qtts.cli import main
from qtts.models import catalogue, installed
from qtts.models.convert import convert
from qtts.models.install import install
from qtts.models.locate import locate
from qtts.voices import store
from support.faults import contents, full_disk, states_of
from support.hub import serving
from support.recordings import hum

NAME = "qwen3-0.6b"
ENTRY = catalogue.entries()[NAME]


@pytest.fixture
def hub(monkeypatch, qwen_checkpoint):
    with serving(monkeypatch) as hub:
        hub.publish(ENTRY.repository, ENTRY.revision, qwen_checkpoint())
        yield hub


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("share", [0.5, 0.999])
@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3"])
def test_audio_that_does_not_fit_keeps_the_old_file(out, suffix, share):
    path, samples = out / f"speech{suffix}", hum(4)

    def save():
        with audio_file(path, 24000) as write:
            write(samples)

    save()
    size = path.stat().st_size
    path.write_bytes(b"before")
    with pytest.raises(qtts.OutputError, match="room"), full_disk(int(share * size)):
        save()
    assert (list(out.iterdir()), path.read_bytes()) == ([path], b"before")
    save()
    assert len(soundfile.read(path)[0]) == len(samples)


def test_a_voice_survives_a_full_disk_and_a_kill(tmp_path):
    old, new = (qtts.Voice(np.full(4096, value, np.float32)) for value in (1, 2))
    store.add("me", old)
    before = contents(store.folder())
    with pytest.raises(qtts.OutputError, match="room"), full_disk(8000):
        store.add("me", new, replace=True)
    assert contents(store.folder()) == before
    with states_of(store.folder(), tmp_path / "states") as states:
        store.add("me", new, replace=True)
    assert {(state / "me.voice").read_bytes() for state in states} == {old.to_bytes()}
    assert store.deleted()["me"][0].path.read_bytes() == old.to_bytes()
    assert store.find("me").to_bytes() == new.to_bytes()


def test_a_book_resumes_after_a_full_disk(qwen_model, out, monkeypatch, capsys):
    monkeypatch.chdir(out)
    Path("book.txt").write_text("\n\n".join(["This is a line of a rather dull book about nothing at all."] * 20))
    speak = ["speak", "-f", "book.txt", "-m", str(qwen_model()), "--max-frames=1", "--seed=1", "--chunk-frames=0", "-o"]
    assert main([*speak, "whole.wav"]) == 0
    Path("a.wav").write_bytes(b"before")
    for share, message in (16, "free space"), (2, "has room"):  # in the work file, and then in the output
        with full_disk(Path("whole.wav").stat().st_size // share):
            assert main([*speak, "a.wav"]) == 1
        errors = capsys.readouterr().err
        assert message in errors and Path("a.wav").read_bytes() == b"before"
    assert "Resuming" in errors
    assert main([*speak, "a.wav"]) == 0
    assert "Speaking 0 of 20" in capsys.readouterr().err
    assert Path("a.wav").read_bytes() == Path("whole.wav").read_bytes()


@pytest.mark.slow
def test_a_conversion_survives_a_full_disk_and_kills(qwen_checkpoint, out, tmp_path):
    convert(qwen_checkpoint(), out)
    before = contents(out)
    with pytest.raises(qtts.OutputError, match="room"), full_disk(100_000):
        convert(qwen_checkpoint(), out)
    assert contents(out) == before and len(list(out.iterdir())) == len(before)

    dying = "import os, sys, qtts.cli; os.fsync = lambda file: os._exit(9); qtts.cli.main(sys.argv[1:])"
    assert subprocess.run([sys.executable, "-c", dying, "convert", qwen_checkpoint(), out]).returncode == 9
    assert contents(out) == before and len(list(out.iterdir())) > len(before)

    with states_of(out, tmp_path / "states") as states:
        convert(qwen_checkpoint(), out)
    assert contents(out) == before and len(list(out.iterdir())) == len(before)
    weights = {name: data for name, data in before.items() if name.endswith(".gguf")}
    assert states and all(weights.items() <= contents(state).items() for state in states)


def test_a_pull_resumes_after_a_full_disk(hub):
    with pytest.raises(qtts.OutputError, match="Make room"), full_disk(200_000):
        locate(NAME)
    assert not installed.models()
    locate(NAME)
    assert NAME in installed.models() and 200_000 in [start for _, start in hub.downloads]


def test_a_kill_while_a_model_is_replaced_keeps_the_old_one(hub, tmp_path):
    before, models = contents(locate(NAME)), ENTRY.folder.parent
    with states_of(models, tmp_path / "states") as states:
        install(NAME, "q4_0", calibration=False)
    hub.repositories.clear()
    assert not (states[-1] / NAME).exists()
    for state in states[-3:]:
        shutil.rmtree(models)
        state.rename(models)
        assert contents(locate(NAME)) == before
