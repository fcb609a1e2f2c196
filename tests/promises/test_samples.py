"""Files that earlier versions wrote still give the sound that they gave then. See make_samples.py."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

import qtts
from qtts.cli import main
from qtts.models import installed
from support.hub import empty_home, serving
from support.qwen import decibels

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
SAME = 25  # dB. The int8 vocoder rounds differently on each CPU, and keeps 30 dB of the float32 one.


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    with tarfile.open(request.param) as archive:
        for entry in archive:
            (folder / entry.name).parent.mkdir(exist_ok=True)
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return folder


@pytest.fixture
def cases(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    return json.loads(Path("cases.json").read_text())


def sounds_like(samples, path):
    recorded = soundfile.read(path, dtype="float32")[0]
    assert np.abs(recorded).max() > 0.01
    return len(samples) == len(recorded) and decibels(np.clip(samples, -1, 1), recorded) > SAME


def test_the_first_archive_is_kept():
    assert "0.1.0.tar.xz" in [path.name for path in ARCHIVES]


def test_each_model_speaks_as_it_did_in_each_voice(cases):
    for name, voices in cases["voices"].items():
        with qtts.load(Path(name), **cases["load"]) as model:
            assert ("int8 vocoder" in model.info.weight_type) == (name == cases["installed"])
            for voice in voices:
                samples = model.speak(**cases["speech"], voice=voice).samples
                assert sounds_like(samples, f"{name}+{voice}.wav"), (name, voice)
                assert voice is None or not sounds_like(samples, f"{name}+None.wav"), (name, voice)


def test_an_installed_model_resumes_a_book(cases, qtts_home, tmp_path, monkeypatch, capsys):
    name, home = cases["installed"], empty_home(monkeypatch, tmp_path / "home", qtts_home)
    shutil.copytree(name, home / "models" / name)
    assert installed.models()[name].int8_snr == 30
    with serving(monkeypatch) as hub:
        assert main(cases["book"].split()) == 0
    assert hub.requests == 0
    assert "Resuming after segment 2 of 4" in capsys.readouterr().err
    assert Path("book.srt").read_text() == Path("whole-book.srt").read_text()
    assert sounds_like(soundfile.read("book.wav", dtype="float32")[0], "whole-book.wav")
