"""A book's file, as FFmpeg's demuxers read it."""

import io
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.encoding import to_int16
from qtts.audio.loudness import measure
from qtts.books.document import Metadata
from qtts.books.write.destination import Destination
from support.audiobooks import (
    AWKWARD,
    CLEANED,
    MARKED,
    RATE,
    SOUND,
    cover_of,
    marks_of,
    names,
    picture,
    sound_of,
    tags_of,
    track,
)
from support.faults import contents, full_disk, states_of
from support.recordings import hum


@pytest.mark.parametrize("kind", MARKED)
def test_tags_marks_and_cover(tmp_path, capfd, kind):
    path, cover = tmp_path / f"a.{kind}", picture("mjpeg", "yuvj420p")
    tracks = [track(2, AWKWARD), track(3, "Mute", SOUND[:0]), track(5), track(9, "é" * 200)]
    Destination(path, Metadata(AWKWARD, "Zoë\udcff", cover)).write(tracks, RATE)
    assert tags_of(path).items() >= {"title": CLEANED, "album": CLEANED, "artist": "Zoë"}.items()
    assert marks_of(path) == [(CLEANED, 0), ("Chapter 5", 0.6), ("é" * (200 if kind == "opus" else 127), 1.2)]
    assert cover_of(path) == cover
    samples, rate = sound_of(path)
    assert 0 <= len(samples) - round(1.8 * rate) < 1024
    assert not capfd.readouterr().err


def test_an_m4b_is_an_audiobook_with_its_index_first(tmp_path):
    Destination(tmp_path / "book.m4b", Metadata()).write([track(1)], RATE)
    assert measure([sound_of(tmp_path / "book.m4b")[0]], RATE) == pytest.approx(-19, abs=0.5)
    qtts.Speech(SOUND, RATE, [], 0, qtts.Timings()).save(tmp_path / "speech.m4b")
    for path in (tmp_path / "book.m4b", tmp_path / "speech.m4b"):
        assert (tags_of(path)["media_type"], marks_of(path)) == ("2", [])
        assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("kind", ["m4a", "mp3", "opus"])
def test_more_chapters_than_a_byte_counts(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    Destination(path, Metadata()).write([track(n, f"T{n}", SOUND[:48]) for n in range(300)], RATE)
    assert marks_of(path) == [(f"T{n}", n / 500) for n in range(300)]
    data = path.read_bytes()
    assert b"chpl" not in data
    if kind == "mp3":  # each table has its name, its flags, its count and its entries
        assert data.count(b"CTOC") == 3
        assert b"toc\0\3\2part0\0part255\0" in data and b"part0\0\1\xffch0\0" in data
        assert b"part255\0\1" + bytes([45]) + b"ch255\0" in data


def test_too_many_marks_for_opus_are_refused_beforehand(tmp_path):
    with pytest.raises(qtts.OutputError, match="1000 chapter marks"):
        Destination(tmp_path / "a.opus", Metadata()).check(range(1001), {})


@pytest.mark.parametrize(("codec", "pixels"), [("png", "rgba"), ("bmp", "bgr24"), ("gif", "rgb8")])
def test_other_covers_are_png(tmp_path, codec, pixels):
    Destination(tmp_path / "a.m4a", Metadata(cover=picture(codec, pixels))).write([track(1)], RATE)
    with av.open(io.BytesIO(cover_of(tmp_path / "a.m4a")), format="png_pipe") as media:
        assert next(media.decode(video=0)).to_ndarray(format="rgb24").shape == (17, 33, 3)


@pytest.mark.parametrize("kind", ["flac", "ogg"])
def test_flac_and_vorbis_hold_titles(tmp_path, kind):
    destination = Destination(tmp_path / f"a.{kind}", Metadata(AWKWARD, "Zoë", b"not looked at"))
    assert (destination.holds_tags, destination.holds_cover) == (True, False)
    destination.write([track(1, "One")], RATE)
    assert tags_of(destination.path).items() >= {"title": CLEANED, "artist": "Zoë"}.items()


def test_a_wav_has_the_very_samples(tmp_path):
    Destination(tmp_path / "a.wav", Metadata("Title")).write([track(1, "One"), track(2, "Two")], RATE)
    assert np.array_equal(soundfile.read(tmp_path / "a.wav", dtype="int16")[0], to_int16(np.tile(SOUND, 2)))


def test_without_the_extra_an_mp3_is_plain_and_is_checked_quietly(tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "av", None)
    destination = Destination(tmp_path / "a.mp3", Metadata("Title", cover=b"not looked at"))
    assert not destination.holds_tags and not destination.holds_cover
    samples = hum(6, 22050) * (np.arange(6 * 22050) % 9000 < 5000)
    destination.write([track(1, "One", samples)], 22050)
    assert not capfd.readouterr().err
    assert soundfile.info(destination.path).frames == len(samples)
    for name, loudness in (("a.m4b", None), ("a.wav", -19)):
        with pytest.raises(qtts.MissingExtraError, match="media"):
            Destination(tmp_path / name, Metadata(), loudness)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.txt", {}, "audio format"),
        ("absent/a.mp3", {}, "folder exists"),
        ("absent/a/", {}, "folder exists"),
        ("x" * 300 + ".mp3", {}, "Cannot write"),
        ("folder.mp3", {}, "is a folder"),
        ("file/", {}, "not a folder"),
        ("a.mp3", {"chapter_format": "opus"}, "names one file"),
        ("a", {"chapter_format": "mp5"}, "chapter_format must be"),
        ("a.mp3", {"loudness": 19}, "from -40 to -12"),
        ("a.mp3", {"loudness": float("nan")}, "from -40 to -12"),
        ("a.mp3", {"metadata": Metadata(cover=b"<svg/>")}, "cover"),
        ("a.mp3", {"metadata": Metadata(cover=b"\x89PNG\r\n\x1a\n")}, "cover"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_found_at_once(tmp_path, name, options, message):
    (tmp_path / "folder.mp3").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(qtts.Error, match=message):
        Destination(f"{tmp_path}/{name}", **{"metadata": Metadata()} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder.mp3"]


def test_what_is_a_folder(tmp_path):
    assert Destination(tmp_path, Metadata()).is_folder
    assert Destination(f"{tmp_path}/new.mp3/", Metadata()).is_folder
    assert Destination(tmp_path / "Vol. 1", Metadata(), chapter_format="wav").is_folder
    assert not Destination(tmp_path / "a.MP3", Metadata()).is_folder
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("samples", [SOUND[:0], SOUND[:1], 0 * SOUND], ids=["none", "one", "silence"])
def test_next_to_no_sound(tmp_path, samples):
    Destination(tmp_path / "a.wav", Metadata(), -14).write([track(1, "One", samples)], RATE)
    found = soundfile.read(tmp_path / "a.wav")[0]
    assert len(found) == len(samples) and found.any() == samples.any()


@pytest.mark.parametrize("kind", ["mp3", "opus"])
def test_one_gain_serves_every_chapter(tmp_path, kind):
    tracks = [track(1, "", np.tile(SOUND, 2)), track(2, "", np.tile(SOUND, 2) / 2)]
    Destination(tmp_path, Metadata(), -18, kind).write(tracks, RATE)
    (loud, rate), (quiet, _) = (sound_of(tmp_path / name) for name in names(tmp_path))
    assert measure([loud, quiet], rate) == pytest.approx(-18, abs=0.5)
    assert measure([loud], rate) - measure([quiet], rate) == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("missing", [10**6, 4000, 1])
@pytest.mark.parametrize("kind", ["m4b", "mp3", "opus"])
def test_a_full_disk_keeps_the_old_book(tmp_path, capfd, kind, missing):
    destination = Destination(tmp_path / f"a.{kind}", Metadata("Title", cover=picture()))
    destination.loudness = None  # for speed
    tracks = [track(1, "One"), track(2, "Two")]
    destination.write(tracks, RATE)
    before = contents(tmp_path)
    with pytest.raises(qtts.OutputError, match="room"), full_disk(max(destination.path.stat().st_size - missing, 0)):
        destination.write(tracks, RATE)
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == 1
    assert not capfd.readouterr().err


def test_a_kill_or_an_interruption_keeps_the_old_book(tmp_path):
    def interrupted():
        yield SOUND
        raise KeyboardInterrupt

    (tmp_path / "out").mkdir()
    destination = Destination(tmp_path / "out" / "a.m4a", Metadata())
    destination.path.write_bytes(b"before")
    with pytest.raises(KeyboardInterrupt):
        destination.write([replace(track(1, "One"), audio=interrupted)], RATE)
    assert list(destination.path.parent.iterdir()) == [destination.path]
    with states_of(tmp_path / "out", tmp_path / "states") as states:
        destination.write([track(1, "One")], RATE)
    assert [contents(state) for state in states] == [{"a.m4a": b"before"}]
