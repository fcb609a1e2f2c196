"""An M4B's chapters are encoded apart, and again only if they have changed."""

from dataclasses import replace

import numpy as np
import pytest

import qtts
from qtts.audio.encoding import Encoder
from qtts.audio.loudness import measure
from qtts.books.document import Metadata
from qtts.books.write.destination import Destination
from support.audiobooks import RATE, SOUND, marks_of, names, sound_of, track
from support.faults import full_disk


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
