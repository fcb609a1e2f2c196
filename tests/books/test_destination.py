"""A book's files, as FFmpeg's demuxers read them."""

import io
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.encoding import Encoder, to_int16
from qtts.audio.loudness import measure
from qtts.books.document import Block, Chapter, Metadata
from qtts.books.write.destination import Destination
from qtts.books.write.source import Source
from qtts.books.write.tracks import Track
from support.faults import contents, full_disk, states_of
from support.recordings import hum

RATE = 24000
SOUND = hum(0.6) / 4
AWKWARD = 'a/b\\c "d"\n=;#\0 🙂'
CLEANED = 'a/b\\c "d" =;# 🙂'
MARKED = ["m4b", "m4a", "mp3", "opus"]


def track(number, title="", samples=SOUND):
    return Track(number, title, len(samples), lambda: iter(np.array_split(samples, 2)))


def picture(codec="png", pixels="rgb24"):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 33, 17, pixels, 1
    frame = av.VideoFrame.from_ndarray(np.full((17, 33, 3), 99, np.uint8), format="rgb24")
    return bytes([*encoder.encode(frame), *encoder.encode(None)][0])


def tags_of(path):
    with av.open(path) as media:
        return {key.lower(): value for key, value in (media.streams.audio[0].metadata | media.metadata).items()}


def marks_of(path):
    with av.open(path) as media:
        return [(each["metadata"]["title"], float(each["start"] * each["time_base"])) for each in media.chapters()]


def cover_of(path):
    with av.open(path) as media:
        assert media.streams.video[0].disposition & av.stream.Disposition.attached_pic
        return bytes(next(media.demux(video=0)))


def sound_of(path):
    with av.open(path) as media:
        frames = list(media.decode(audio=0))
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def names(folder):
    return sorted(contents(folder))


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


def test_a_folder_holds_the_same_audio_as_one_file(tmp_path):
    tracks = [track(1), track(2, samples=SOUND[:0]), track(3, samples=SOUND[:7]), track(4)]
    Destination(tmp_path / "whole.wav", Metadata(), -14).write(tracks, RATE)
    Destination(tmp_path / "parts", Metadata(), -14, "wav").write(tracks, RATE)
    parts = [soundfile.read(tmp_path / "parts" / name)[0] for name in names(tmp_path / "parts")]
    assert [len(part) for part in parts] == [each.samples for each in tracks]
    assert np.array_equal(np.concatenate(parts), soundfile.read(tmp_path / "whole.wav")[0])


def test_a_folders_files_are_named_safely_and_tagged(tmp_path):
    titles = [AWKWARD, "../../up", "CON", "", "Why? ...", "🙂" * 99]
    tracks = [track(number, title, SOUND[:2400]) for number, title in enumerate(titles, 1)]
    Destination(f"{tmp_path}/book/", Metadata("Book", "Zoë", picture())).write(tracks, RATE)
    expected = ["001 a b c 'd' =;# 🙂", "002 .. .. up", "003 CON", "004", "005 Why", "006 " + "🙂" * 30]
    assert names(tmp_path / "book") == [f"{name}.mp3" for name in expected]
    first = tmp_path / "book" / f"{expected[0]}.mp3"
    assert tags_of(first).items() >= {"title": CLEANED, "album": "Book", "artist": "Zoë", "track": "1"}.items()
    assert cover_of(first) == picture()


def write_folder(folder, titles, chosen=None, kind="wav", book="Book", samples=SOUND, source=None):
    whole = dict(enumerate(titles, 1))
    tracks = [track(number, whole[number], samples) for number in chosen or whole]
    Destination(folder, Metadata(book), chapter_format=kind, source=source).write(tracks, RATE, whole)
    return names(folder)


def test_a_rerun_removes_only_our_outdated_files(tmp_path):
    (tmp_path / "009 Mine.wav").write_bytes(b"mine")
    write_folder(tmp_path, "ABCD", [1, 2])
    assert write_folder(tmp_path, "ABCD", [3, 4])[:4] == ["001 A.wav", "002 B.wav", "003 C.wav", "004 D.wav"]
    (tmp_path / "004 D.wav").write_bytes(b"edited")
    assert write_folder(tmp_path, "AC", [2]) == ["001 A.wav", "002 C.wav", "004 D.wav", "009 Mine.wav"]
    assert write_folder(tmp_path, "AC", kind="flac", book="Renamed")[:3] == ["001 A.flac", "002 C.flac", "004 D.wav"]
    another = Source([Chapter("Z", [Block("paragraph", "Other words.")])])
    assert write_folder(tmp_path, "Z", book="Renamed", source=another)[:3] == ["001 A.flac", "001 Z.wav", "002 C.flac"]


def test_without_the_contents_other_chapters_stay(tmp_path):
    write_folder(tmp_path, "ABC")
    Destination(tmp_path, Metadata("Book"), chapter_format="wav").write([track(2, "X")], RATE)
    assert names(tmp_path) == ["001 A.wav", "002 X.wav", "003 C.wav"]


def test_a_users_file_is_not_replaced(tmp_path):
    (tmp_path / "002 B.wav").write_bytes(b"mine")
    with pytest.raises(qtts.OutputError, match="another file has that name"):
        write_folder(tmp_path, "AB")
    assert contents(tmp_path) == {"002 B.wav": b"mine"}


def test_a_folder_survives_a_full_disk_and_kills(tmp_path):
    folder = tmp_path / "book"
    write_folder(folder, "ABC")
    before = contents(folder)
    with pytest.raises(qtts.OutputError, match="room"), full_disk(20_000):
        Destination(folder, Metadata("Book"), None, "wav").write([track(1, "A", SOUND[:9]), track(2, "X")], RATE)
    assert contents(folder) == before and len(list(folder.iterdir())) == 4

    with states_of(folder, tmp_path / "states") as states:
        write_folder(folder, "AX", samples=SOUND / 2)
    after = contents(folder)
    assert len(states) == 4
    for state in states:
        assert before.keys() <= contents(state).keys() or contents(state) == after
        assert contents(state).items() <= before.items() | after.items()
        assert write_folder(state, "Y") == ["001 Y.wav"]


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


def paused(number, frames=6, level=1):
    """It starts with sound, and ends with a pause and a whole AAC frame."""
    samples = np.pad(SOUND[100 * number :][: 1024 * frames] * np.float32(level), (0, 4096))
    return replace(track(number, f"T{number}", samples), pause=4096)


@pytest.fixture
def encoded(monkeypatch):
    """The length of each block that reaches an encoder."""
    lengths, encode = [], Encoder.encode

    def counting(self, samples, **options):
        lengths.append(len(samples))
        return encode(self, samples, **options)

    monkeypatch.setattr(Encoder, "encode", counting)
    return lengths


def test_chapters_that_are_encoded_apart_join_without_a_click_or_drift(tmp_path):
    tracks = [paused(1), paused(2, 3), track(3, "Uneven"), paused(4), track(5, "Mute", SOUND[:0])]
    Destination(tmp_path / "joined.m4a", Metadata()).write(tracks, RATE, threads=2)
    Destination(tmp_path / "whole.m4a", Metadata()).write([replace(each, pause=0) for each in tracks], RATE)
    wanted = np.concatenate([block for each in tracks for block in each.audio()])
    joined, whole = (sound_of(tmp_path / name)[0] for name in names(tmp_path))
    assert len(joined) == len(whole) and not np.array_equal(joined, whole)
    assert np.abs(joined[: len(wanted)] - wanted).max() < 1.5 * np.abs(whole[: len(wanted)] - wanted).max()
    assert marks_of(tmp_path / "joined.m4a") == marks_of(tmp_path / "whole.m4a")


@pytest.mark.parametrize("name", ["a.m4a", "a/"])
def test_only_changed_chapters_are_encoded_and_the_bytes_are_a_fresh_runs(tmp_path, encoded, name):
    def write(folder, tracks, threads=1, author=""):
        (tmp_path / folder).mkdir(exist_ok=True)
        encoded.clear()
        Destination(f"{tmp_path}/{folder}/{name}", Metadata("Book", author)).write(tracks, RATE, threads=threads)
        return {path.name: path.read_bytes() for path in (tmp_path / folder).rglob("*.m[4p][a3]")}

    tracks = [paused(number) for number in range(1, 7)]
    write("kept", tracks)
    for at, changed in enumerate([paused(1, 3), paused(2, level=0.5), paused(3, 8)]):
        tracks[at] = changed
        again = write("kept", tracks, threads=2)
        assert sum(encoded) == changed.samples
        assert again == write(f"fresh{at}", tracks)
    tracks = [replace(each, number=number) for number, each in enumerate(tracks[2:] + tracks[:2], 1)]
    assert write("kept", tracks, author="Zoë") == write("reordered", tracks, author="Zoë")


def test_nothing_is_copied_from_a_changed_file_or_at_another_loudness(tmp_path):
    path, tracks = tmp_path / "a.m4a", [paused(1), paused(2)]
    Destination(path, Metadata()).write(tracks, RATE)
    first = path.read_bytes()
    path.write_bytes(first[:-2000] + bytes(2000))
    Destination(path, Metadata()).write(tracks, RATE)
    assert path.read_bytes() == first
    for level in (-30, -20):
        Destination(path, Metadata(), level).write(tracks, RATE)
        assert measure([sound_of(path)[0]], RATE) == pytest.approx(level, abs=0.5)


def test_a_full_disk_while_pieces_are_encoded_keeps_the_old_book(tmp_path, capfd):
    (tmp_path / "a.m4a").write_bytes(b"before")
    with pytest.raises(qtts.OutputError, match="room"), full_disk(1000):
        Destination(tmp_path / "a.m4a", Metadata()).write([paused(1), paused(2), paused(3)], RATE, threads=2)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"before"]
    assert not capfd.readouterr().err
