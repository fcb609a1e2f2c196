"""Forks, models that come and go, too little memory, and missing extras."""

import gc
import os
import subprocess
import sys
import threading
import time
import types

import psutil
import pytest

import qtts
from qtts import machine
from qtts.cli import main
from qtts.families import find_model
from qtts.models.convert import convert
from qtts.weights.gguf_file import GGUFFile

FORKING = """
import os, signal, sys
import pytest, qtts

def say(model):
    return model.speak("Hello.", seed=1, raw=True, max_frames=2).samples.tobytes()

parents = qtts.load(sys.argv[1], threads=2, chunk_frames=0)
expected, stream = say(parents), parents.stream("Hello.", raw=True, max_frames=2)
if child := os.fork():
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(status or say(parents) != expected)
signal.alarm(120)
for use in (lambda: say(parents), lambda: list(stream)):
    with pytest.raises(qtts.ModelError, match="fork"):
        use()
parents.close()
del parents, stream
print(say(qtts.load(sys.argv[1], threads=2, chunk_frames=0)) == expected)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_refused_its_parents_model_and_loads_its_own(qwen_model):
    done = subprocess.run([sys.executable, "-c", FORKING, qwen_model()], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def held(folder):
    """Open files and mappings."""
    process = psutil.Process()
    return [each.path for each in (*process.open_files(), *process.memory_maps()) if str(folder) in each.path]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings")
@pytest.mark.parametrize("family", ["qwen", "pocket", "kyutai"])
@pytest.mark.slow
def test_closed_and_dropped_models_hold_nothing(family, request, home):
    folder, threads, closed = request.getfixturevalue(f"{family}_model")(), set(threading.enumerate()), []
    for _ in range(2):
        with qtts.load(folder, threads=2) as tts:
            tts.warm_up()
            facts = tts.info, tts.voices, tts.options, tts.can_clone, tts.sample_rate
            assert held(home)
        closed.append(tts)
        assert not held(home) and set(threading.enumerate()) - threads <= text_readers()
        assert (tts.info, tts.voices, tts.options, tts.can_clone, tts.sample_rate) == facts
    qtts.load(folder, threads=2).warm_up()
    deadline = time.monotonic() + 60
    while held(home) or set(threading.enumerate()) - threads:
        assert time.monotonic() < deadline
        gc.collect()


@pytest.mark.parametrize("family", ["qwen", "pocket", "kyutai"])
def test_files_are_closed_without_the_garbage_collector(family, request, home, tmp_path):
    """Windows cannot move or delete an open file."""

    def open_files():
        return [each for each in gc.get_objects() if type(each) is GGUFFile and tmp_path in each.path.parents]

    checkpoint = request.getfixturevalue(f"{family}_checkpoint")()
    gc.disable()
    try:
        model = convert(checkpoint, tmp_path / "model", "f32")
        assert not open_files()
        with qtts.load(model, chunk_frames=0):
            assert open_files()
        assert not open_files()
    finally:
        gc.enable()


def text_readers():
    """They end by themselves, and nothing waits for them."""
    return {thread for thread in threading.enumerate() if thread.name == "qtts-text"}


def test_too_little_memory_is_said_before_loading(qwen_model, monkeypatch, home, caplog):
    family, talker = find_model(qwen_model())
    weights = family.weight_bytes(talker, None)
    unread = GGUFFile(talker).info("talker.text_embd.weight").nbytes
    assert 0 < weights < sum(file.stat().st_size for file in qwen_model().glob("*.gguf")) - unread

    def load(total, available):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=total, available=available))
        qtts.load(qwen_model()).close()

    with pytest.raises(qtts.ModelError, match=r"needs about .* GB of memory.*smaller model"):
        load(weights - 1, weights - 1)
    assert not list(home.glob("cache/models/*"))
    load(10**10, 10**9)
    assert "memory" not in caplog.text
    load(10**10, weights)
    assert "Close other programs" in caplog.text


@pytest.mark.parametrize(
    "group, file", [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")]
)
def test_a_container_limits_the_memory(tmp_path, group, file):
    files = {"proc/self/cgroup": group, f"sys/fs/cgroup/{file}": "1000", "sys/fs/cgroup/a/b/memory.max": "max"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.memory_capacity(tmp_path) == 1000


@pytest.mark.parametrize(
    "module, extra, arguments",
    [
        ("sounddevice", "play", ["speak", "Hi."]),
        ("av", "media", ["speak", "Hi.", "--speed", "1.5", "-o", "a.wav"]),
        ("uvicorn", "server", ["serve"]),
        ("piper", "piper", ["pull", "piper-ljspeech"]),
    ],
)
def test_a_missing_extra_names_its_command(module, extra, arguments, qwen_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("qtts.models.install.convert_source", lambda *_, **__: pytest.fail("It began to download."))
    assert main([*arguments, *([] if extra == "piper" else ["-m", str(qwen_model())])]) == 1
    assert f'pip install ".[{extra}]"' in capsys.readouterr().err.splitlines()[-1]
