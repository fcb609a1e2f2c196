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
            spool.add_segment(Segment(text, 0, 1, [], "end", None), text)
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
            spool.add_segment(Segment("c", 0, 1, [], "end", None), "c")
            assert np.concatenate([spool.audio(clip) for clip in spool.clips]).tolist() == [1] * 3 * done + [0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("data", "message"), [(b"My career", "not a resume"), (b"qtts resume\n\4\0\0\0", "version")])
def test_a_strange_file_is_kept(tmp_path, data, message):
    (tmp_path / "a.wav.resume").write_bytes(data)
    with pytest.raises(OutputError, match=message), open_spool(tmp_path / "a.wav", 8):
        pass
    assert (tmp_path / "a.wav.resume").read_bytes() == data
