"""Whatever becomes of the cache, the speech is the same."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import qtts
from qtts.files import cache
from qtts.kernels import interpreter, team
from support.faults import full_disk


def spoken(model):
    with qtts.load(model, chunk_frames=0) as tts:
        return tts.speak("Hello.", seed=1, raw=True, max_frames=2).samples


@pytest.fixture
def model(qwen_model, tmp_path):
    """Without its graphs, so that they too are cached."""
    (tmp_path / "model").mkdir()
    for file in qwen_model().glob("*.gguf"):
        shutil.copy(file, tmp_path / "model")
    return tmp_path / "model"


def zero_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.mark.parametrize("damage", [zero_the_middle, lambda data: data[: len(data) // 2]], ids=["zeroed", "cut"])
def test_damaged_files_are_made_again(model, home, damage):
    expected = spoken(model)
    files = {kind: next(home.glob(f"cache/models/*/{kind}*")) for kind in ("tiles", "tokenizer", "graph", "weights")}
    whole = {path: path.read_bytes() for path in files.values()}
    for path, data in whole.items():
        path.unlink()
        path.write_bytes(damage(data))
    np.testing.assert_array_equal(spoken(model), expected)
    assert all(path.read_bytes() == data for path, data in whole.items())


def test_a_large_file_is_checked_by_samples(tmp_path, monkeypatch):
    monkeypatch.setattr("qtts.files.hashes._CHECKED_WHOLE", 0)
    (tmp_path / "model").touch()
    data = np.random.default_rng(0).bytes(1 << 21)

    def derive():
        return cache.derived(tmp_path / "model", "copy", 1, lambda path: path.write_bytes(data), lambda path: True)

    derive().write_bytes(data[:1_000_000] + bytes(10_000) + data[1_010_000:])
    assert derive().read_bytes() == data


def test_a_cache_that_cannot_be_written_is_only_a_warning(model, qwen_model, tmp_path, monkeypatch, caplog):
    expected = spoken(qwen_model())
    with full_disk(10_000):
        np.testing.assert_array_equal(spoken(model), expected)
    assert "without a cache" in caplog.text
    (tmp_path / "file").touch()
    monkeypatch.setenv("QTTS_HOME", str(tmp_path / "file" / "home"))
    np.testing.assert_array_equal(spoken(model), expected)
    with pytest.raises(qtts.OutputError, match="QTTS_HOME"):
        qtts.load("qwen3-0.6b")


def speak_at_once(model, *homes):
    """The audio and the notices of a process for each home."""
    command = [sys.executable, "-m", "qtts", "speak", "Hi.", "-m", model, "--seed=1", "--max-frames=2", "-o", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    started = [
        subprocess.Popen([*command, "--chunk-frames=0"], env=os.environ | {"QTTS_HOME": str(home)}, **pipes)
        for home in homes
    ]
    results = [process.communicate(timeout=600) for process in started]
    assert not any(process.returncode for process in started), results
    return results


@pytest.mark.slow
def test_two_processes_start_cold_at_once(model, tmp_path):
    cold = speak_at_once(model, tmp_path / "cold", tmp_path / "cold")
    ((audio, notices),) = speak_at_once(model, tmp_path / "cold")
    assert b"Compiling" not in notices
    assert len(audio) > 1000 and [each for each, _ in cold] == [audio, audio]


def doubled(number):
    return 2 * number


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"], ids=["code", "index"])
def test_cut_off_kernels_are_compiled_again(tmp_path, monkeypatch, pattern):
    """With a small function in their place, since the real ones take long."""
    monkeypatch.setattr(interpreter, "work", doubled)
    monkeypatch.setattr(interpreter, "SIGNATURE", "int64(int64)")

    def compiles():
        notices = []
        monkeypatch.setattr(team, "_compiled", [])
        assert team.compile_kernels(tmp_path / "kernels", lambda: notices.append(1))(21) == 42
        return len(notices)

    assert (compiles(), compiles()) == (1, 0)
    (file,) = (tmp_path / "kernels").rglob(pattern)
    file.write_bytes(file.read_bytes()[:50])
    assert (compiles(), compiles()) == (1, 0)
