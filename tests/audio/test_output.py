import io
import sys
import types
import typing

import av
import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.encoding import FORMATS, FormatName
from qtts.audio.filters import Tempo
from qtts.audio.writing import audio_file, wav_stream
from qtts.cli import main
from support.faults import full_disk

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


SWEEP = (0.5 * np.sin(2 * np.pi * np.cumsum(np.linspace(200, 900, 2 * RATE)) / RATE)).astype(np.float32)
SPEECH = qtts.Speech(SWEEP, RATE, [], 0, qtts.Timings())
CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "mp3", "opus": "opus", "aac": "aac", "m4a": "aac", "m4b": "aac"}
AAC_FRAME = 1024


def decoded(data, kind):
    """The samples and their rate."""
    if kind == "ogg":  # FFmpeg's decoder drops a block of Vorbis that libvorbis gives
        assert soundfile.info(io.BytesIO(data)).subtype == "VORBIS"
        return soundfile.read(io.BytesIO(data))
    with av.open(io.BytesIO(data)) as media:
        assert media.streams.audio[0].codec_context.name.startswith(CODECS[kind])
        frames = list(media.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return samples / (32767 if samples.dtype == np.int16 else 1), frames[0].sample_rate


def assert_is_the_sweep(data, kind, rate):
    samples, found_rate = (np.frombuffer(data, "<i2") / 32767, rate) if kind == "pcm" else decoded(data, kind)
    if kind == "opus":  # always decoded at 48 kHz; its header keeps the rate that went in
        header = data[data.index(b"OpusHead") :]
        assert int.from_bytes(header[12:16], "little") == rate
    else:
        assert found_rate == rate
    if kind == "aac":  # with no container, nothing tells the decoder to drop the encoder's first frame
        samples = samples[AAC_FRAME:]
    padding = len(samples) - 2 * found_rate
    assert 0 <= padding < AAC_FRAME if CODECS.get(kind) == "aac" else padding == 0
    expected = np.interp(np.arange(2 * found_rate) / found_rate, np.arange(len(SWEEP)) / RATE, SWEEP)
    assert np.std(samples[: len(expected)] - expected) < 0.03


def test_the_type_names_every_format():
    assert typing.get_args(FormatName) == tuple(FORMATS)


@pytest.mark.parametrize("rate", [None, 16000, 48000])
@pytest.mark.parametrize("kind", FORMATS)
def test_files_and_bytes_decode_to_the_speech(tmp_path, kind, rate):
    SPEECH.save(tmp_path / f"a.{kind}", sample_rate=rate)
    assert_is_the_sweep((tmp_path / f"a.{kind}").read_bytes(), kind, rate or RATE)
    assert_is_the_sweep(SPEECH.to_bytes(kind, sample_rate=rate), kind, rate or RATE)


def test_opus_takes_speech_at_a_rate_that_it_cannot_hold():
    speech = qtts.Speech(SWEEP[:22050], 22050, [], 0, qtts.Timings())
    samples, rate = decoded(speech.to_bytes("opus"), "opus")
    assert len(samples) == rate


def test_a_file_object_gets_the_format_of_its_name_or_wav(tmp_path):
    with (tmp_path / "a.m4a").open("wb", buffering=0) as file:
        SPEECH.save(file)
    assert_is_the_sweep((tmp_path / "a.m4a").read_bytes(), "m4a", RATE)
    parts = []
    SPEECH.save(types.SimpleNamespace(write=parts.append))
    assert_is_the_sweep(b"".join(parts), "wav", RATE)
    memory = io.BytesIO()
    memory.write(b"before")
    SPEECH.save(memory, format="flac", sample_rate=8000)
    assert memory.getvalue() == b"before" + SPEECH.to_bytes("flac", sample_rate=8000)


def test_a_format_outranks_the_suffix(tmp_path):
    SPEECH.save(tmp_path / "a.bin", format="mp3")
    assert_is_the_sweep((tmp_path / "a.bin").read_bytes(), "mp3", RATE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "wma"}, "format must be mp3 or"),
        ({"format": ["wav"]}, "format must be"),
        ({"sample_rate": 0}, "from 8000 to 192000"),
        ({"sample_rate": "16000"}, "whole number"),
        ({"format": "opus", "sample_rate": 44100}, "opus cannot hold .* 48000"),
        ({"format": "mp3", "sample_rate": 96000}, "mp3 cannot hold"),
    ],
)
def test_a_bad_format_or_rate_writes_nothing(tmp_path, options, message):
    memory = io.BytesIO()
    for target in (tmp_path / "a.wav", memory):
        with pytest.raises(qtts.OptionError, match=message):
            SPEECH.save(target, **options)
    assert not list(tmp_path.iterdir()) and not memory.getvalue()


def test_a_bad_file_object():
    closed = io.BytesIO()
    closed.close()
    for target in (io.StringIO(), closed, io.BufferedReader(io.BytesIO()), None, 3):
        with pytest.raises(qtts.OutputError, match="file object"):
            SPEECH.save(target)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
@pytest.mark.parametrize("kind", ["opus", "aac", "m4a", "pcm"])
def test_a_full_disk_keeps_the_old_file(tmp_path, capsys, kind, share):
    path = tmp_path / f"a.{kind}"
    path.write_bytes(b"before")
    with pytest.raises(qtts.OutputError, match="room"), full_disk(int(share * len(SPEECH.to_bytes(kind)))):
        SPEECH.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"before")
    assert not capsys.readouterr().err


@pytest.mark.parametrize("buffering", [0, -1])
def test_a_full_disk_under_a_file_object(tmp_path, buffering):
    with (tmp_path / "a.wav").open("wb", buffering=buffering) as file:
        size = len(SPEECH.to_bytes())
        with pytest.raises(qtts.OutputError, match="room"), full_disk(size - 1):
            SPEECH.save(file)


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "av", None)
    for kind in ("opus", "aac", "m4a"):
        with pytest.raises(qtts.MissingExtraError, match="media"):
            SPEECH.to_bytes(kind)
        assert main(["speak", "Hello.", "-m", str(tmp_path / "absent"), "-o", str(tmp_path / f"a.{kind}")]) == 1
        assert "'media' extra" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
    assert all(SPEECH.to_bytes(kind) for kind in ("wav", "flac", "ogg", "mp3", "pcm"))


@pytest.mark.parametrize(
    ("kind", "text"),
    [("opus", "Hello."), pytest.param("m4a", "A long text is a book. " * 45, marks=pytest.mark.slow)],
    ids=["short", "book"],
)
def test_the_command_writes_what_the_library_does(qwen_model, tmp_path, kind, text):
    speak = ["speak", text, "-m", str(qwen_model()), "--max-frames=2", "--seed=1", "--chunk-frames=0", "-o"]
    assert main([*speak, str(tmp_path / "a.wav")]) == main([*speak, str(tmp_path / f"a.{kind}")]) == 0
    speech = qtts.Speech(*soundfile.read(tmp_path / "a.wav", dtype="float32"), [], 0, qtts.Timings())
    found, _ = decoded((tmp_path / f"a.{kind}").read_bytes(), kind)
    expected, _ = decoded(speech.to_bytes(kind), kind)
    assert len(found) == len(expected) and np.corrcoef(found, expected)[0, 1] > 0.9
