import numpy as np
import pytest

from qtts.books.spool import open_spool, spool_path
from qtts.errors import OutputError
from qtts.speech import Segment


def test_a_file_cut_at_any_byte_keeps_its_finished_segments(tmp_path):
    output, ends = tmp_path / "a.wav", []
    with open_spool(output) as spool:
        spool.begin({"--seed": 1})
        for text in "ab":
            spool.add_audio(np.ones(3, np.float32))
            spool.add_segment(Segment(text, 0, 1, [], "end", None), 0)
            ends.append(spool.path.stat().st_size)
        data = spool.path.read_bytes()
    for size in range(len(data) + 1):
        spool_path(output).write_bytes(data[:size])
        done = sum(end <= size for end in ends)
        with open_spool(output) as spool:
            spool.begin({"--seed": 2})
            spool.add_audio(np.zeros(1, np.float32))
            assert (spool.done, spool.job) == (done, {"--seed": 1 if done else 2})
            audio = np.concatenate([part for part in spool.contents() if not isinstance(part, Segment)])
            assert audio.tolist() == [1] * 3 * done + [0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("data", "message"), [(b"My career", "not a resume"), (b"qtts resume\n\3\0\0\0", "version")])
def test_a_strange_file_is_kept(tmp_path, data, message):
    (tmp_path / "a.wav.resume").write_bytes(data)
    with pytest.raises(OutputError, match=message), open_spool(tmp_path / "a.wav"):
        pass
    assert (tmp_path / "a.wav.resume").read_bytes() == data
