"""Hub ids, voice aliases and discovery, which are settled when a real server starts. The weights are generated."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from qtts.cli import main
from qtts.models import catalogue, installed
from support import hub, moshi_client
from support.outside import ROOT
from support.server import eventually, running
from support.server_clients import client, metric, refusal, speak, spoken

ALONE = ["unshare", "--map-root-user", "--net"]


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
    sources = {"qwen3-0.6b": qwen_model(), "pocket": pocket_model(), "pocket-french": pocket_model()}
    for name, source in sources.items():  # their files name no source, like those of older releases
        folder = shutil.copytree(source, catalogue.folder_for(name))
        entry = installed.find_entry(name)
        installed.write_record(folder, {"quant": entry.quant, "revision": entry.revision})
    models = {
        "pocket": "pocket",
        "french": catalogue.folder_for("pocket-french"),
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
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("needs Linux's network namespaces")
    command = [*ALONE, sys.executable, "-P", "-m", "support.announced", pocket_model()]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True, timeout=300)


@pytest.mark.parametrize(
    ("bound", "networks", "gateway", "announced"),
    [
        ("0.0.0.0", ["172.17.0.1/16", "192.0.2.7/24"], "192.0.2.1", "192.0.2.7"),
        ("::", ["fd00::1/64", "2001:db8:1::7/64"], "2001:db8:1::1", "2001:db8:1::7"),
        ("172.17.0.1", ["172.17.0.1/16", "192.0.2.7/24"], "192.0.2.1", "172.17.0.1"),
        ("0.0.0.0", ["169.254.0.9/16", "192.0.2.7/24"], None, "192.0.2.7"),
        ("0.0.0.0", ["172.17.0.1/16", "192.0.2.7/24"], None, "Choose one with --host"),
    ],
)
def test_one_address_is_announced_and_it_is_the_routed_one(bound, networks, gateway, announced):
    """In a private network that leads nowhere, with an interface for each address."""
    steps = ["ip link set lo up"]
    for number, network in enumerate(networks):
        steps += [f"ip link add a{number} type veth peer name b{number}", f"ip link set a{number} up"]
        steps += [f"ip link set b{number} up", f"ip address add {network} dev a{number} {'nodad' * (':' in network)}"]
    steps += [f"ip route add default via {gateway}"] if gateway else []
    setup = " && ".join(steps)
    if not shutil.which("unshare") or subprocess.run([*ALONE, "sh", "-c", setup]).returncode:
        pytest.skip("needs Linux's network namespaces, and `ip`")
    ask = f"from qtts.server.discovery import reachable_at; print(reachable_at({bound!r}))"
    command = [*ALONE, "sh", "-c", setup + ' && exec "$@"', "sh", sys.executable, "-P", "-c", ask]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout or done.stderr).strip().removesuffix(".").endswith(announced)
