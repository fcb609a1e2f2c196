import errno
import os
import subprocess
import sys

import pytest

from qtts.errors import OutputError
from qtts.files import atomic

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out.wav").write_bytes(b"old")
    return tmp_path / "out.wav"


def test_the_target_changes_only_at_the_end(target):
    with atomic.replacing(target) as partial:
        partial.write_bytes(b"new")
        assert target.read_bytes() == b"old"
    assert target.read_bytes() == b"new"
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    "fault, raised", [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), OutputError)]
)
def test_a_failure_keeps_the_old_file_and_leaves_nothing(target, fault, raised):
    with pytest.raises(raised), atomic.replacing(target) as partial:
        partial.write_bytes(b"half")
        raise fault
    assert target.read_bytes() == b"old"
    assert list(target.parent.iterdir()) == [target]


def test_a_dead_writer_is_cleaned_up_after_and_a_live_one_is_not(target):
    die = "import os, pathlib, sys; from qtts.files.atomic import replacing\n"
    die += "with replacing(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", die, target], check=True)
    assert len(list(target.parent.iterdir())) == 2
    with atomic.replacing(target) as partial:
        atomic.write_bytes(target, b"first")
        assert set(target.parent.iterdir()) == {target, partial}


def test_a_save_does_not_list_its_folder(target, monkeypatch):
    listed = []

    def counting(listing):
        def counted(folder):
            listed.append(os.path.realpath(folder))
            return listing(folder)

        return counted

    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, counting(getattr(os, name)))
    atomic.write_bytes(target, b"new")
    assert listed.count(os.path.realpath(target.parent)) == 0
    assert list(target.parent.iterdir()) == [target]
    assert listed.count(os.path.realpath(target.parent)) == 1


def test_saves_leave_no_notes_and_need_none(target, home, monkeypatch):
    atomic.write_bytes(target, b"first")
    assert not list((home / "cache" / "writing").iterdir())
    monkeypatch.setenv("QTTS_HOME", str(target / "not a folder"))
    atomic.write_bytes(target, b"second")
    assert target.read_bytes() == b"second"


def test_a_name_as_long_as_the_file_system_allows_can_be_written(tmp_path):
    target = tmp_path / ("声" * 83 + ".wav")
    atomic.write_bytes(target, b"new")
    assert target.read_bytes() == b"new"


@posix
def test_links_and_modes_survive(target):
    target.chmod(0o640)
    link = target.with_name("link.wav")
    link.symlink_to(target)
    atomic.write_bytes(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o640)


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="not a regular file"):
        atomic.write_bytes(tmp_path / "pipe", b"")


@pytest.mark.parametrize("name", [".", "absent/out.wav", "out.wav/inside.wav", "x" * 300])
def test_an_impossible_place_is_our_error(target, name):
    with pytest.raises(OutputError, match="Cannot write"):
        atomic.write_bytes(target.parent / name, b"")


def test_room_is_measured_for_a_folder_that_is_yet_to_be_made(tmp_path):
    atomic.require_room(tmp_path / "a" / "b", 1, "This")
    with pytest.raises(OutputError, match=r"This needs 1000000000\.00 GB"):
        atomic.require_room(tmp_path / "a" / "b", 10**18, "This")
