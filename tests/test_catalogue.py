import re
import shutil
import socket
import subprocess
import sys
import time
import types

import pytest

import qtts
from qtts.cli.models import pull
from qtts.families import families
from qtts.files.hub import HubRefusal
from qtts.models import catalogue, installed
from qtts.models.install import remove
from qtts.models.locate import locate
from support.hub import empty_home, serving

NAME, WEIGHTS = "qwen3-0.6b", "model.safetensors"
ENTRY = catalogue.entries()[NAME]
INSTALL = [sys.executable, "-c", f"from qtts.models.locate import locate; locate({NAME!r})"]


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path, qtts_home):
    return empty_home(monkeypatch, tmp_path / "home", qtts_home)


@pytest.fixture(autouse=True)
def hub(monkeypatch, qwen_checkpoint):
    with serving(monkeypatch) as hub:
        hub.publish(ENTRY.repository, ENTRY.revision, qwen_checkpoint())
        yield hub


def test_entries_are_pinned_and_in_order():
    entries = catalogue.entries()
    assert list(entries)[:5] == [NAME, "qwen3-0.6b-base", "qwen3-1.7b", "qwen3-1.7b-base", "qwen3-1.7b-design"]
    for entry in entries.values():
        assert re.fullmatch("[0-9a-f]{40}", entry.revision)
        assert entry.family in families()


def test_pull_installs_warms_and_drops_the_download(home):
    folder = pull(NAME)
    assert installed.models() == {NAME: installed.Installed(folder, "q8_0", ENTRY.revision)}
    assert not ENTRY.source().folder.exists()
    assert list(home.glob("cache/models/*/*"))
    remove(NAME)
    assert not installed.models() and not folder.exists()
    assert not list(home.glob("cache/models/*/*"))
    with pytest.raises(qtts.ModelError, match="not installed"):
        remove(NAME)


def test_a_kept_download_serves_another_weight_type(hub):
    pull(NAME, keep=True)
    folder = pull(NAME, "F32")
    assert hub.starts_of(WEIGHTS) == [0]
    assert [path.name[-8:] for path in folder.glob("*talker*.gguf")] == ["F32.gguf"]
    pull(NAME)
    assert installed.models()[NAME].quant == "f32"


def test_load_pulls_once_and_then_opens_no_socket(monkeypatch):
    qtts.load(NAME).close()
    opened = []
    monkeypatch.setattr(socket.socket, "__init__", lambda *arguments, **options: opened.append(arguments))
    with qtts.load(NAME) as model:
        assert len(model.speak("Hello.", max_frames=2).samples)
    assert not opened


def test_a_cut_download_resumes(hub, monkeypatch):
    hub.cut[WEIGHTS] = 8192
    with pytest.raises(qtts.DownloadError, match="resumes") as failure:
        locate(NAME)
    assert not isinstance(failure.value, HubRefusal) and not installed.models()
    hub.cut.clear()
    hub.downloads.clear()
    locate(NAME)
    assert hub.starts_of(WEIGHTS) == [8192]
    assert NAME in installed.models()


def test_a_damaged_download_is_thrown_away(hub):
    hub.damaged.add(WEIGHTS)
    with pytest.raises(qtts.DownloadError, match="arrived damaged"):
        locate(NAME)
    assert not installed.models()
    hub.damaged.clear()
    locate(NAME)
    assert hub.starts_of(WEIGHTS) == [0, 0]


@pytest.mark.parametrize(("status", "message"), [(401, "hf auth login"), (403, "refused"), (404, "has no")])
def test_a_refusal_is_explained(hub, status, message):
    hub.refusal = status
    with pytest.raises(HubRefusal, match=message):
        qtts.load("qwen3-1.7b")
    assert not installed.models()


def test_the_disk_is_checked_before_any_request(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=3e9))
    with pytest.raises(qtts.OutputError, match=r"needs 4\.\d\d GB .* 3.00 GB is free"):
        pull(NAME)
    assert hub.requests == 0


def test_a_failed_change_keeps_the_installed_model(hub):
    locate(NAME)
    hub.repositories.clear()
    with pytest.raises(qtts.DownloadError):
        pull(NAME, "q4_0")
    assert installed.models()[NAME].quant == "q8_0"


def test_a_model_with_a_cut_file_is_installed_again():
    talker = next(locate(NAME).glob("*talker*.gguf"))
    whole = talker.read_bytes()
    talker.write_bytes(whole[:100])
    assert not installed.models()
    locate(NAME)
    assert talker.read_bytes() == whole


@pytest.mark.slow
def test_a_kill_just_before_the_end_leaves_nothing_installed(hub):
    dying = "import os; from qtts.models import swap; swap.put = lambda *_, **__: os._exit(9); " + INSTALL[-1]
    assert subprocess.run([sys.executable, "-c", dying], check=False).returncode == 9
    assert not installed.models() and not ENTRY.folder.exists()
    locate(NAME)
    assert hub.starts_of(WEIGHTS) == [0]
    assert [path.name for path in ENTRY.folder.parent.iterdir() if path.is_dir()] == [NAME]


@pytest.mark.slow
def test_two_processes_download_once(hub):
    other = subprocess.Popen(INSTALL)
    while not hub.requests and other.poll() is None:
        time.sleep(0.005)
    locate(NAME)
    assert other.wait() == 0
    assert hub.starts_of(WEIGHTS) == [0]


@pytest.mark.parametrize(
    ("model", "message"),
    [("qwen3-0.6B", "Did you mean qwen3-0.6b"), ("Qwen/Other", "qtts convert"), ("", "name or a path"), (3, "not 3")],
)
def test_an_unknown_model_is_explained(hub, model, message):
    with pytest.raises(qtts.ModelError, match=message):
        locate(model)
    assert hub.requests == 0
