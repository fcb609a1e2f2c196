"""A folder with a file for each chapter, and what a later run may replace in it."""

import numpy as np
import pytest
import soundfile

import qtts
from qtts.books.document import Block, Chapter, Metadata
from qtts.books.write.destination import Destination
from qtts.books.write.source import Source
from support.audiobooks import AWKWARD, CLEANED, RATE, SOUND, cover_of, names, picture, tags_of, track
from support.faults import contents, full_disk, states_of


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
