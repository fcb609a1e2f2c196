import io
import signal
import subprocess
import sys

import pytest

QTTS = [sys.executable, "-m", "qtts", "speak"]


def test_a_dry_run_applies_replacements_and_downloads_nothing(command, hub, tmp_path):
    (tmp_path / "list").write_text("# servers\r\n\r\nnginx = engine x\r\nSQL=squeal", "utf-16")
    flags = "--replace", tmp_path / "list", "--replace", "SQL=sequel", "--encoding", "cp1252"
    done = command("speak", "--dry-run", *flags, stdin=b"# Caf\xe9\n\nUse nginx. [pause:1] Or **SQL**.")
    assert (done.out.splitlines(), hub.requests) == (["Café", "Use engine x.", "Or sequel."], 0)


def test_a_bad_line_of_a_list_is_named(command, tmp_path):
    (tmp_path / "list").write_text("a=b\nnginx\n")
    assert "Line 2 of" in command("speak", "Hi", "--dry-run", "--replace", tmp_path / "list").err


def test_a_dry_run_loads_no_kernels(qwen_model):
    command = [sys.executable, "-X", "importtime", *QTTS[1:], "Hello.", "--dry-run", "-m", qwen_model()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "Hello.\n"
    assert "numba" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("asked", ["", "gbk"])
def test_pipes_get_utf8_unless_python_is_told_otherwise(asked, command, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", asked)
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), asked or "cp1252", write_through=True))
    command("speak", "你好。", "--dry-run")
    command("speak", "-f", "你好.txt", "--dry-run")
    assert sys.stdout.buffer.getvalue().decode(asked or "utf-8").splitlines() == ["你好。"]
    assert "你好.txt" in sys.stderr.buffer.getvalue().decode(asked or "utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_open_pipe_is_spoken_and_ctrl_c_is_quiet(qwen_model):
    command = [*QTTS, "-m", qwen_model(), "-o", "-", "--max-frames", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"Here is the first sentence. And the second is still on its")
        process.stdin.flush()
        assert process.stdout.read(4) == b"RIFF"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert all(line.startswith(b"qtts: ") for line in process.stderr.read().splitlines())
