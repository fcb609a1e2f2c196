"""What `.ci/windows` tests beside some usual tests: the command as a user runs it. It needs the real Piper voice."""

import os
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest
import soundfile

from support.server import running
from support.server_clients import FRAME, spoken

QTTS = [sys.executable, "-m", "qtts"]
HELLO = "This is a small computer speaking."  # the README's, which `.ci/run transcript` expects to hear
PATIENCE = 120


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With a space, and letters outside the code page."""
    (tmp_path / "My 书").mkdir()
    monkeypatch.chdir(tmp_path / "My 书")


def qtts(*arguments):
    done = subprocess.run([*QTTS, *arguments], capture_output=True, encoding="utf-8", timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done


def test_this_is_windows_python_with_a_code_page():
    assert sys.platform == "win32" and not sys.flags.utf8_mode


def test_a_dry_run_into_a_pipe_keeps_its_text():
    assert qtts("speak", "你好。", "--dry-run").stdout == "你好。\n"


def test_a_converted_model_is_served(qwen_checkpoint):
    qtts("convert", qwen_checkpoint(), "model")
    assert not list(Path("model").glob(".*"))
    with running("-m", "model") as server:
        samples = spoken(server, max_new_tokens=4, raw=True)
    assert len(samples) == 4 * FRAME * 2 and any(samples)


def test_a_real_voice_speaks(piper_model):
    output = os.environ.get("QTTS_HELLO", "hello.wav")
    qtts("speak", HELLO, "-m", piper_model, "-o", output)
    samples, rate = soundfile.read(output)
    assert 1 < len(samples) / rate < 4 and abs(samples).max() > 0.1


def test_a_killed_book_resumes_into_an_m4b(piper_model):
    titles = ["The Island", "The Storm", "The Café"]
    lines = "The boats were gone before it was light.\n\nNobody left the house for three days."
    Path("book.md").write_text("".join(f"## {title}\n\n{lines}\n\n" for title in titles), "utf-8")
    arguments, work = ["speak", "-f", "book.md", "-m", piper_model, "-o", "书.m4b"], Path("书.m4b.resume")
    deadline = time.monotonic() + PATIENCE
    with subprocess.Popen([*QTTS, *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            while not work.exists() or work.read_bytes().count(b'"finish"') < 2:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            process.kill()
    assert not Path("书.m4b").exists()
    assert "Resuming after segment" in qtts(*arguments, "--no-keep-work").stderr
    assert sorted(path.name for path in Path().iterdir()) == ["book.md", "书.m4b"]
    with av.open("书.m4b") as book:
        assert [chapter["metadata"]["title"] for chapter in book.chapters()] == titles
        assert sum(frame.samples / frame.sample_rate for frame in book.decode(audio=0)) > 12
