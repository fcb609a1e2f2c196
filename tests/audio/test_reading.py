import io
import sys

import numpy as np
import pytest
import soundfile

from qtts.audio.reading import read_recording
from qtts.errors import MissingExtraError, VoiceError
from support.memos import ENCODINGS, RATE, talk, write_encoded

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")
SAMPLES = talk(0.3, 1.5, 0.3)


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_gives_the_same_sound(tmp_path, name):
    path = write_encoded(tmp_path, name, SAMPLES)
    samples = read_recording(path).at(RATE)
    delay = 512 if name == "me.aac" else 0  # a bare stream cannot state its encoder's delay
    error = samples[delay : delay + len(SAMPLES)] - SAMPLES
    assert samples.dtype == np.float32 and np.linalg.norm(error) < 0.1 * np.linalg.norm(SAMPLES)
    assert np.array_equal(read_recording(path.read_bytes()).at(RATE), samples)
    assert np.array_equal(read_recording(path.rename(tmp_path / "misnamed.raw")).at(RATE), samples)


@pytest.mark.parametrize(("name", "tag"), [("me.m4a", b"Lavf"), ("me.m4a", b"SoundHandler"), ("me.webm", b"Lavf")])
def test_a_tag_that_is_not_utf8_is_passed_over(tmp_path, name, tag):
    data = write_encoded(tmp_path, name, SAMPLES).read_bytes()
    assert tag in data
    spoilt = data.replace(tag, tag[:-2] + b"\xe9\xff")
    assert np.array_equal(read_recording(spoilt).samples, read_recording(data).samples)


@pytest.mark.parametrize(
    "array",
    [
        SAMPLES.tolist(),
        np.round(SAMPLES * 2**15).astype(np.int16),
        np.round(SAMPLES * 2**15).astype(int).tolist(),
        np.round(SAMPLES * 2**15 + 2**15).astype(np.uint16),
        np.round(SAMPLES * 2**31).astype(np.int32),
        np.stack([SAMPLES * 2, SAMPLES * 0]),
        np.stack([SAMPLES * 2, SAMPLES * 0], axis=1),
    ],
)
def test_arrays_of_any_type_and_layout(array):
    for recording in read_recording(array, RATE), read_recording((array, RATE)):
        np.testing.assert_allclose(recording.samples, SAMPLES, atol=2**-15)


def test_flac_keeps_24_bits_and_is_repeatable():
    data = read_recording(SAMPLES, RATE).to_flac()
    assert np.abs(read_recording(data).samples - SAMPLES).max() <= 2**-24
    assert read_recording(data).to_flac() == data


@pytest.mark.parametrize(
    ("source", "rate", "words"),
    [
        (np.full(RATE, 0.25), RATE, "is silent"),
        (SAMPLES[: RATE - 1], RATE, "under a second"),
        (np.zeros(0), RATE, "under a second"),
        (np.append(SAMPLES, np.nan), RATE, "NaN"),
        (np.append(SAMPLES, np.inf), RATE, "NaN or infinite"),
        (b"Dear diary," * 100, None, "not audio"),
        (b"", None, "not audio"),
        (SAMPLES, None, "Give its sample_rate"),
        (SAMPLES, 24, "24 Hz"),
        (SAMPLES, "fast", "whole number"),
        (b"RIFF", RATE, "states its own"),
        ({"audio": 1}, RATE, "not this dict"),
        (np.ones((100, 200)), RATE, "100 channels"),
        ("missing.wav", None, "Cannot read missing.wav"),
        ("a\0.wav", None, "Cannot read"),
        (".", None, "not a regular file"),
    ],
)
def test_each_fault_has_its_message(source, rate, words):
    with pytest.raises(VoiceError, match=words):
        read_recording(source, rate)


def test_a_small_file_that_unpacks_to_too_much_is_refused():
    file = io.BytesIO()
    soundfile.write(file, np.zeros(601 * 8000, np.int16), 8000, format="FLAC")
    with pytest.raises(VoiceError, match="longer than 600 s"):
        read_recording(file.getvalue())


@pytest.mark.parametrize("claimed", [0, RATE, 2**36 - 1])
def test_the_length_in_a_header_is_not_trusted(claimed):
    data = bytearray(read_recording(SAMPLES, RATE).to_flac())
    data[21:26] = ((data[21] & 0xF0) << 32 | claimed).to_bytes(5)
    assert len(read_recording(data).samples) == len(SAMPLES)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    write_encoded(tmp_path, "me.m4a", SAMPLES)
    monkeypatch.chdir(tmp_path)
    for text in "ffconcat version 1.0\nfile me.m4a\n", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nme.m4a\n":
        (tmp_path / "list.m4a").write_text(text)
        with pytest.raises(VoiceError, match="not audio"):
            read_recording("list.m4a")


def test_a_cut_m4a_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    path = write_encoded(tmp_path, "me.m4a", SAMPLES)
    with pytest.raises(VoiceError, match="damaged"):
        read_recording(path.read_bytes()[:2000])
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match="'media' extra"):
        read_recording(path)
