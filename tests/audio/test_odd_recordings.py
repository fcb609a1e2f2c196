import functools
import io
import sys

import av
import numpy as np
import pytest
import soundfile

from qtts.audio.reading import read_recording
from qtts.errors import MissingExtraError, VoiceError
from support.memos import RATE
from support.odd_recordings import (
    CASES,
    ID3V1,
    KINDS,
    ONCE,
    SPEECH,
    TWICE_WITH_MEDIA,
    ape,
    encoded,
    free_format,
    id3,
    likeness,
    mp3,
    saved,
)

PICTURE = np.random.default_rng(0).bytes(9000)
TAGS = [ID3V1, id3(PICTURE), ape(PICTURE), ape(PICTURE, has_header=False) + ID3V1]


@pytest.mark.parametrize("case", CASES)
def test_all_the_speech_is_read_and_nothing_is_printed(case, tmp_path, capfd, monkeypatch):
    (path := tmp_path / "memo").write_bytes(CASES[case]())
    if case not in TWICE_WITH_MEDIA:
        monkeypatch.setitem(sys.modules, "av", None)
    capfd.readouterr()
    samples = read_recording(path).at(RATE)
    assert not capfd.readouterr().err
    for each in [samples] if case in ONCE else np.split(samples, [len(samples) // 2 - RATE // 5]):
        assert likeness(each) > 0.97 and each.std() > 0.4 * SPEECH.std()
    times = 1 if case in ONCE else 2
    is_lossless = "mp" not in case.lower() and case not in TWICE_WITH_MEDIA
    assert abs(len(samples) / times - len(SPEECH)) <= (0 if is_lossless else 0.1 * RATE)


@pytest.mark.parametrize(
    "after", [b"", b"note\3\0\0\0abc\0", id3(bytes(500)), b"TAG" + bytes(125), b"LIST\xff\0\0\0cut"]
)
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16"])
def test_what_follows_the_samples_of_a_sound_wav_is_not_sound(after, subtype):
    wav = saved(SPEECH[:-1], subtype=subtype)
    assert np.array_equal(read_recording(wav + after).samples, soundfile.read(io.BytesIO(wav), dtype="float32")[0])


@pytest.mark.parametrize(
    "right", [SPEECH, 0.3 * SPEECH, np.roll(SPEECH, 12), SPEECH[::-1], -0.05 * SPEECH, 0 * SPEECH + 0.3]
)
def test_ordinary_stereo_is_averaged(right):
    stereo = np.stack([SPEECH, right], axis=1)
    assert np.array_equal(read_recording(stereo, RATE).samples, stereo.mean(axis=1, dtype=float).astype(np.float32))


def test_an_inverted_array_gives_its_louder_channel():
    assert np.array_equal(read_recording([-0.8 * SPEECH, SPEECH], RATE).samples, SPEECH)


def test_a_sound_mp3_is_read_as_the_decoder_reads_it():
    wanted = soundfile.read(io.BytesIO(mp3()), dtype="float32")[0]
    np.testing.assert_allclose(read_recording(mp3()).samples, wanted, atol=1e-6)


def test_an_mp3_with_a_gap_is_read_on_and_prints_nothing(capfd):
    data = saved(kind="MP3", bitrate_mode="CONSTANT", compression_level=0.8)
    for gap in range(1000, 4000, 500):
        assert read_recording(data[:gap] + data[gap + 200 :]).seconds > len(SPEECH) / RATE - 0.15
    assert not capfd.readouterr().err


@pytest.mark.parametrize("rate", [RATE, 44100])
def test_an_mp3_that_was_cut_from_a_longer_one_prints_nothing(rate, capfd):
    with av.open(io.BytesIO(mp3(rate))) as media:
        frames = [bytes(packet) for packet in media.demux()]
    for skipped in range(1, 25):
        assert read_recording(b"".join(frames[skipped:])).seconds > 1.5
    assert not capfd.readouterr().err


def test_an_mp3_with_the_delay_that_a_cutter_states_prints_nothing(capfd):
    data = bytearray(mp3())
    at = data.index(b"Xing") + 141
    for delay in range(1000, 4096, 300):
        data[at : at + 2] = (delay << 4).to_bytes(2)
        assert read_recording(data).seconds > 2.1
    assert not capfd.readouterr().err


@functools.cache
def alone(kind):
    data = KINDS[kind]()
    recording = read_recording(data)
    assert likeness(recording.at(RATE)) > 0.97
    return data, recording.seconds


@pytest.mark.parametrize("first", KINDS)
def test_any_two_files_that_were_joined_are_read_whole(first, capfd):
    data, seconds = alone(first)
    for number, (second, more) in enumerate(map(alone, KINDS)):
        tag = TAGS[number % len(TAGS)]
        # With nothing between them, two MP3s are one stream, which keeps the encoder's padding.
        is_one_stream = first.endswith("mp3") and second == alone("bare mp3")[0]
        assert read_recording(data + second).seconds == pytest.approx(
            seconds + more, abs=0.06 if is_one_stream else 1e-3
        )
        assert read_recording(data + tag + second + tag).seconds == pytest.approx(seconds + more, abs=1e-3)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", KINDS)
def test_tags_change_nothing_and_need_no_extra(kind, monkeypatch):
    data = alone(kind)[0]
    if kind not in ("aac", "m4a", "webm"):
        monkeypatch.setitem(sys.modules, "av", None)
    wanted = read_recording(data).samples
    for tag in TAGS:
        assert np.array_equal(read_recording(id3(PICTURE) + data + tag).samples, wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_what_follows_a_truncated_file_is_read_or_all_is_refused(kind):
    data, seconds = alone(kind)
    for following in "wav", "ogg", "mp3":
        try:
            samples = read_recording(data[: len(data) * 9 // 10] + alone(following)[0]).at(RATE)
        except VoiceError as error:
            assert kind in ("flac", "m4a", "ogg") and "damaged" in str(error)
        else:
            assert likeness(samples[-len(SPEECH) :]) > 0.97
            assert len(samples) - len(SPEECH) > 0.4 * seconds * RATE


@pytest.mark.parametrize("kind", ["mp3", "aac", "ogg", "m4a", "flac", "webm"])
def test_a_file_that_goes_on_in_an_unknown_format_is_refused(kind):
    with pytest.raises(VoiceError, match=r"of another kind.*Save it again"):
        read_recording(alone(kind)[0] + b"#!AMR\n" + PICTURE)


@pytest.mark.parametrize(
    ("container", "codec"), [("matroska", "flac"), ("matroska", "libmp3lame"), ("mp4", "libmp3lame")]
)
def test_a_format_inside_another_is_no_join(container, codec):
    assert likeness(read_recording(encoded(container, codec)).at(RATE)) > 0.97


def retimed(data, container, shift):
    """The same packets, each moved by what `shift` gives for its time."""
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", container) as target:
        stream = target.add_stream_from_template(source.streams[0])
        for packet in source.demux():
            if packet.size:
                late = shift(packet.pts)
                packet.stream, packet.pts, packet.dts = stream, packet.pts + late, packet.dts + late
                target.mux(packet)
    return file.getvalue()


def test_an_opus_that_was_cut_without_encoding_is_read(capfd):
    whole = encoded("ogg", "libopus")
    cut = retimed(whole, "ogg", lambda _: -4800)  # as `ffmpeg -ss -c copy` does, it puts the start before zero
    with pytest.raises(soundfile.LibsndfileError):
        soundfile.read(io.BytesIO(cut))
    assert read_recording(cut).seconds == pytest.approx(read_recording(whole).seconds, abs=0.11)
    assert read_recording(mp3() + cut).seconds == pytest.approx(2 * len(SPEECH) / RATE, abs=0.11)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("container", "codec"), [("ogg", "libopus"), ("ogg", "flac"), ("webm", "libopus")])
def test_a_damaged_stretch_is_not_skipped_in_silence(container, codec):
    half_seconds = {"page_duration": "500000"} if container == "ogg" else {"cluster_time_limit": "500"}
    data = bytearray(encoded(container, codec, **half_seconds))
    assert likeness(read_recording(data).at(RATE)) > 0.97
    at = len(data) // 3
    data[at : at + 1000] = bytes(1000)
    with pytest.raises(VoiceError, match="some of its sound is missing"):
        read_recording(data)


@pytest.mark.parametrize("filling", [bytes(len(PICTURE)), PICTURE], ids=["zeros", "noise"])
@pytest.mark.parametrize("kind", ["mp3", "bare mp3", "aac", "ogg", "webm"])
def test_damage_anywhere_is_refused_or_costs_a_moment(kind, filling):
    data, seconds = alone(kind)
    # Nothing tells a bare stream whose last frames are gone from a shorter one.
    last = len(data) * 9 // 10 if kind in ("bare mp3", "aac") else len(data)
    refused = 0
    for size in 16, len(data) // 20, len(data) // 5:
        for at in np.linspace(len(data) // 10, last - size, 12, dtype=int):
            try:
                assert read_recording(data[:at] + filling[:size] + data[at + size :]).seconds > seconds - 0.3
            except VoiceError as error:
                assert "damaged" in str(error)
                refused += 1
    assert refused


def test_a_webm_whose_times_jump_is_read_whole():
    whole = alone("webm")[0]
    jumping = retimed(whole, "webm", lambda milliseconds: 2000 if milliseconds > 1000 else 0)
    assert np.array_equal(read_recording(jumping).samples, read_recording(whole).samples)


def test_a_webm_with_a_block_of_no_track_is_refused():
    data = bytearray(alone("webm")[0])
    with av.open(io.BytesIO(data)) as media:
        data[list(media.demux())[70].pos] = 0
    with pytest.raises(VoiceError, match="some of its sound is missing"):
        read_recording(data)


def test_many_short_gaps_count_as_a_long_one():
    data = bytearray(saved(kind="MP3", bitrate_mode="CONSTANT", compression_level=0.8))
    size = len(data) // 25
    for at in range(3 * size, 20 * size, 5 * size):
        data[at : at + size] = bytes(size)
    with pytest.raises(VoiceError, match="some of its sound is missing"):
        read_recording(data)


@pytest.mark.parametrize("kind", ["mp3", "bare mp3", "aac", "ogg", "webm"])
def test_padding_after_a_file_is_no_damage(kind):
    data, seconds = alone(kind)
    assert read_recording(data + bytes(20_000)).seconds == seconds


def test_of_two_tracks_the_one_that_a_player_chooses_is_read():
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as media:
        streams = [media.add_stream("aac", rate=RATE, layout="mono") for _ in range(2)]
        streams[1].disposition = av.stream.Disposition.default.value
        for stream, samples in zip(streams, [SPEECH[::-1].copy(), SPEECH], strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            media.mux([*stream.encode(frame), *stream.encode(None)])
    assert likeness(read_recording(file.getvalue()).at(RATE)) > 0.97


def test_an_mp3_of_the_free_format_is_refused():
    with pytest.raises(VoiceError, match="free format"):
        read_recording(free_format() * 2)


def test_a_cut_mp3_names_the_extra_that_reads_it(monkeypatch):
    data = saved(kind="MP3", bitrate_mode="CONSTANT", compression_level=0.8)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match="cut or damaged, needs the 'media' extra"):
        read_recording(data[1000:])


def test_the_limit_is_for_all_parts_together_at_the_highest_rate():
    slow, fast = (saved(np.zeros(40 * RATE), "FLAC", rate=8000), saved(kind="FLAC", rate=384_000))
    assert read_recording(slow * 2 + saved(kind="FLAC")).seconds == pytest.approx(82.2)
    with pytest.raises(VoiceError, match="longer than 75 s"):
        read_recording(slow + fast + slow)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.mp3").open("wb") as file:
        file.write(mp3())
        file.truncate(513 << 20)
    with pytest.raises(VoiceError, match="over 512 MiB"):
        read_recording(path)
