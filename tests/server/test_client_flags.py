"""Hub ids, voice aliases and discovery, which are settled when a real server starts. The weights are generated."""

import functools
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from qtts.cli import main
from qtts.store import catalogue, folders
from support import hub, moshi_client
from support.outside import ROOT
from support.server import eventually, running
from support.server_clients import client, metric, refusal, speak, spoken


def speaker_of(server, names, **fields):
    def counts():
        return {name: metric(server, "qtts_utterances_total", model=name, outcome="spoken") for name in names}

    before = counts()
    spoken(server, **fields)
    return eventually(lambda: [name for name, count in counts().items() if count > before[name]])


@pytest.mark.slow
def test_a_model_answers_to_its_hub_id(qtts_home, qwen_checkpoint, qwen_model, pocket_model, tmp_path, monkeypatch):
    hub.empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with hub.serving(monkeypatch) as served:
        served.publish("Someone/Tuned-TTS", "a" * 40, qwen_checkpoint())
        assert main(["convert", f"Someone/Tuned-TTS@{'a' * 40}", str(tmp_path / "tuned")]) == 0
    installed = {"qwen3-0.6b": qwen_model(), "pocket": pocket_model(), "pocket-french": pocket_model()}
    for name, source in installed.items():  # their files name no source, like those of older releases
        folder = shutil.copytree(source, folders.folder_for(name))
        entry = catalogue.find_entry(name)
        folders.write_record(folder, {"quant": entry.quant, "revision": entry.revision})
    models = {
        "pocket": "pocket",
        "french": folders.folder_for("pocket-french"),
        "renamed": "qwen3-0.6b",
        "tuned": tmp_path / "tuned",
        "Local-Copy": qwen_model(),
    }
    with running(*(f"--model={name}={model}" for name, model in models.items())) as server:
        assert speaker_of(server, models, model="Qwen/Qwen3-TTS-12Hz-0.6B-CustomVoice", voice="vivian") == ["renamed"]
        assert speaker_of(server, models, model="someone/tuned-tts") == ["tuned"]
        assert speaker_of(server, models, model="Someone/Local-Copy") == ["Local-Copy"]
        assert speaker_of(server, models, model="kyutai/pocket-tts") == ["pocket"]
        assert speaker_of(server, models, model="kyutai/pocket-tts", voice="french/jean") == ["french"]
        assert "renamed" in refusal(speak(server, model="Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice"), 404)
        assert client.get(f"{server.url}/v1/models/Someone/Tuned-TTS").status_code == 200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--voice-alias", "alloy"], "NAME=VOICE"),
        (["--voice-alias", "alloy=ryan", "--voice-alias", "Alloy=eric"], "two voices"),
        (["--zeroconf"], "--wyoming-port"),
        (["--wyoming-port", "0", "--zeroconf", "a.b"], "no dots"),
    ],
)
def test_a_wrong_flag_is_refused_before_any_model_is_loaded(flags, cause, capsys):
    assert main(["serve", "-m", "no-such-model", *flags]) != 0
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_an_alias_of_no_voice_stops_the_start(qtts_home, pocket_model):
    command = [sys.executable, "-m", "qtts", "serve", "--port=0", "-m", pocket_model(), "--voice-alias=alloy=ryan"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode != 0
    assert "no served model speaks 'ryan'. Use one of: default; alba" in done.stderr


@pytest.mark.slow
def test_the_alias_default_is_for_clients_that_name_no_voice_or_a_stock_one(qtts_home, qwen_model, pocket_model):
    with running("-m", pocket_model(), "-m", qwen_model(), "--voice-alias", "default=eric") as server:
        eric = spoken(server, voice="eric")
        assert spoken(server) == spoken(server, voice="alloy") == eric != spoken(server, voice="ryan")
        say = functools.partial(moshi_client.say, server, "Hi.", moshi_client.EOS, seed=1, max_seq_len=3)
        assert say(voice="unmute-prod-website/developer-1.mp3") == say(voice="eric")


@pytest.mark.slow
def test_zeroconf_announces_the_wyoming_port_and_withdraws_it(pocket_model):
    """In a network that has only loopback, since the library listens on every address that there is."""
    pytest.importorskip("zeroconf")
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs Linux's network namespaces")
    command = [*alone, sys.executable, "-P", "-m", "support.announced", pocket_model()]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True, timeout=300)


def test_a_server_on_every_interface_announces_the_addresses_that_others_can_reach(monkeypatch):
    discovery = pytest.importorskip("qtts.server.discovery")
    ips = ["127.0.0.1", "192.0.2.7", "169.254.0.9", ("fe80::1", 0, 2), ("2001:db8::7", 0, 0)]
    adapter = SimpleNamespace(ips=[SimpleNamespace(ip=each) for each in ips])
    monkeypatch.setattr(discovery.ifaddr, "get_adapters", lambda: [adapter])
    assert discovery.reachable_at("0.0.0.0") == ["192.0.2.7"]
    assert discovery.reachable_at("::") == ["2001:db8::7"]
    assert discovery.reachable_at("127.0.0.1") == ["127.0.0.1"]
