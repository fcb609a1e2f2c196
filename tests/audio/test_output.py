import io
import sys
import types

import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.playback import speaker
from qtts.audio.tempo import Tempo
from qtts.audio.writing import audio_file, wav_stream

RATE = 24000
TONE = (0.5 * np.sin(2 * np.pi * 300 * np.arange(3 * RATE) / RATE)).astype(np.float32)


def pitch(samples, rate=RATE):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize(("suffix", "container"), [("wav", "WAV"), ("FLAC", "FLAC"), ("ogg", "OGG"), ("mp3", "MP3")])
def test_the_suffix_chooses_the_format(tmp_path, suffix, container):
    path = tmp_path / f"tone.{suffix}"
    qtts.Speech(TONE, RATE, [], 0, qtts.Timings()).save(path)
    samples, rate = soundfile.read(path)
    assert (soundfile.info(path).format, rate, len(samples)) == (container, RATE, len(TONE))
    assert np.std(samples - TONE) < 0.02


def test_a_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept.wav"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), audio_file(path, RATE) as write:
        write(TONE)
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "message"), [("a.txt", r"\.wav"), ("absent/a.wav", "folder exists")])
def test_a_bad_path(tmp_path, name, message):
    with pytest.raises(qtts.OutputError, match=message):
        qtts.Speech(TONE, RATE, [], 0, qtts.Timings()).save(tmp_path / name)


def test_a_streamed_wav_has_one_header():
    target = io.BytesIO()
    with wav_stream(target, RATE) as write:
        write(TONE[:100]), write(3 * TONE[100:])
    samples, rate = soundfile.read(io.BytesIO(target.getvalue()))
    assert rate == RATE
    np.testing.assert_allclose(samples, np.concatenate([TONE[:100], np.clip(3 * TONE[100:], -1, 1)]), atol=1e-4)


@pytest.mark.parametrize("speed", [0.25, 0.7, 1.3, 4])
@pytest.mark.parametrize("size", [1920, len(TONE)])
def test_speed_keeps_the_pitch_and_the_end(speed, size):
    tempo, starts = Tempo(speed, RATE), range(0, len(TONE), size)
    parts = [tempo.stretch(TONE[start : start + size], last=start == starts[-1]) for start in starts]
    stretched = np.concatenate(parts)
    assert len(stretched) == round(len(TONE) / speed)
    assert pitch(stretched) == pytest.approx(300, abs=3)
    assert np.std(stretched[-int(0.2 * RATE / speed) :]) > 0.25
    assert len(parts) == 1 or len(parts[-1]) < len(stretched) / 4


class Device:
    active = False

    def __init__(self, rate, **options):
        self.heard, self.calls = [], []
        Device.opened = self

    def write(self, samples):
        self.heard.append(samples)

    def __getattr__(self, name):
        return lambda: self.calls.append(name)


def test_playback_resamples_for_the_device_and_drains(monkeypatch):
    def no_device(kind):
        raise LookupError("Error querying device -1")

    mock = types.SimpleNamespace(OutputStream=Device, PortAudioError=LookupError)
    mock.query_devices = lambda kind: {"default_samplerate": 48000.0}
    monkeypatch.setitem(sys.modules, "sounddevice", mock)
    with speaker(RATE) as write:
        write(TONE)
    heard = np.concatenate(Device.opened.heard)
    assert len(heard) == 2 * len(TONE) and pitch(heard, 48000) == pytest.approx(300)
    assert Device.opened.calls[-2:] == ["stop", "close"]
    mock.query_devices = no_device
    with pytest.raises(qtts.OutputError, match=r"-o speech\.wav"), speaker(RATE):
        pass
