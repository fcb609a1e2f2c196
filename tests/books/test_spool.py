import os
import stat
import sys

import numpy as np
import pytest

from qtts.books.work.spool import Mark, open_spool, spool_path
from qtts.errors import OutputError
from qtts.speech import Segment


def test_a_file_cut_at_any_byte_keeps_its_finished_segments(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    output, ends = tmp_path / "a.wav", []
    with open_spool(output, 8) as spool:
        spool.begin({"--seed": 1})
        for text in "ab":
            spool.add_audio(np.ones(3, np.float32))
            spool.add_segment(Segment(text, 0, 1, [], "end", None, text), text)
            ends.append(spool.path.stat().st_size)
        spool.add_timeline("a.wav", [Mark(0, 1, 0.0, 1.0)])
        data = spool.path.read_bytes()
    for size in range(len(data) + 1):
        spool_path(output).write_bytes(data[:size])
        done = sum(end <= size for end in ends)
        with open_spool(output, 8) as spool:
            assert (spool.done, spool.job) == (done, {"--seed": 1} if done else {})
            assert spool.timelines == ({"a.wav": [(0, 1, 0.0, 1.0)]} if size == len(data) else {})
            spool.begin({"--seed": 2})
            spool.add_audio(np.zeros(1, np.float32))
            spool.add_segment(Segment("c", 0, 1, [], "end", None, "c"), "c")
            assert np.concatenate([spool.audio(clip) for clip in spool.clips]).tolist() == [1] * 3 * done + [0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("data", "message"), [(b"My career", "not a resume"), (b"qtts resume\n\4\0\0\0", "version")])
def test_a_strange_file_is_kept(tmp_path, data, message):
    (tmp_path / "a.wav.resume").write_bytes(data)
    with pytest.raises(OutputError, match=message), open_spool(tmp_path / "a.wav", 8):
        pass
    assert (tmp_path / "a.wav.resume").read_bytes() == data


def filled(output):
    with open_spool(output, 8) as spool:
        spool.is_kept = True
        spool.begin({"--seed": 71, "keep": True})
        for level, text in enumerate("abc"):
            for _ in range(2):
                spool.add_audio(np.full(4, level % 2, np.float32))
            spool.add_segment(Segment(text, 0, 1, [], "end", None, text), text)
        spool.add_timeline("a.wav", [Mark(at, 1, at, at + 1) for at in range(3)])
    return spool.path.read_bytes(), spool.clips


def test_one_wrong_byte_anywhere_costs_at_most_its_segment(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    output = tmp_path / "a.wav"
    data, clips = filled(output)
    for at in range(len(data)):
        wrong = data[at] ^ (1, 0x80, 0xFF)[at % 3]
        spool_path(output).write_bytes(data[:at] + bytes([wrong]) + data[at + 1 :])
        with open_spool(output, 8) as spool:
            assert spool.job == {"--seed": 71, "keep": True}
            assert spool.timelines == {"a.wav": [(n, 1, n, n + 1) for n in range(3)]}
            spool.begin(spool.job)
            for clip, before in zip(spool.clips, clips, strict=True):
                assert clip.is_whole == (not before.offset <= at < before.offset + 2 * (9 + 8))
                assert not clip.is_whole or spool.audio(clip).tolist() == [clip.number % 2] * 8


def test_times_lead_to_the_right_clips_after_one_is_wiped_out(tmp_path):
    data, (_, second, third) = filled(tmp_path / "a.wav")
    wiped = data[: second.offset].ljust(third.offset, b"\0") + data[third.offset :]
    spool_path(tmp_path / "a.wav").write_bytes(wiped)
    with open_spool(tmp_path / "a.wav", 8) as spool:
        assert [(clip.key, clip.is_whole) for clip in spool.clips] == [("a", True), ("c", True)]
        assert [mark.clip for mark in spool.timelines["a.wav"]] == [0, -1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_work_file_is_private_and_an_older_one_becomes_so(tmp_path):
    for _ in range(2):
        filled(tmp_path / "a.wav")
        assert stat.S_IMODE((tmp_path / "a.wav.resume").stat().st_mode) == 0o600
        (tmp_path / "a.wav.resume").chmod(0o644)


def test_neither_a_restart_nor_the_clean_up_destroys_another_file(tmp_path):
    path = tmp_path / "a.wav.resume"
    with open_spool(tmp_path / "a.wav", 8) as spool:
        spool.begin({})
        path.write_bytes(b"My career")
    with pytest.raises(OutputError, match="not a resume"), open_spool(tmp_path / "a.wav", 8, restart=True):
        pass
    assert path.read_bytes() == b"My career"


def test_a_folder_in_a_read_only_one_holds_its_work_and_takes_over_what_lies_beside_it(tmp_path, monkeypatch):
    (folder := tmp_path / "usb").mkdir()
    data, _ = filled(folder)
    access = os.access
    monkeypatch.setattr("os.access", lambda path, mode: path != tmp_path and access(path, mode))
    with open_spool(folder, 8) as spool:
        assert (spool.done, spool.path.parent) == (3, folder)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["usb", "usb.resume"]
        with pytest.raises(OutputError, match="Another qtts"), open_spool(folder, 8):
            pass
    assert not list(folder.iterdir()) and (tmp_path / "usb.resume").read_bytes() == data
