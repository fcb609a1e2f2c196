"""The names of voices that real clients send, on real processes. The tiny models make noise, not speech."""

import json
import shutil
import subprocess

import pytest
from websockets.sync.client import connect

import qtts
from qtts.tools.generated import convert_checkpoint
from qtts.voices import store
from support import moshi_client
from support.outside import ROOT, pipecat_python
from support.recordings import hum
from support.server import eventually, running
from support.server_clients import (
    SHORT,
    client,
    data_uri,
    dropped,
    metric,
    moshi_post,
    recording,
    refusal,
    speak,
    spoken,
    wyoming,
)

UNMUTE = "unmute-prod-website/p329_022.wav"


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def mapped(qtts_home, qwen_model, pocket_checkpoint, logs, tmp_path_factory):
    def pocket(language):
        """Converting takes the language from the config's name."""
        source, folder = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("model")
        shutil.copytree(pocket_checkpoint().parent, source, dirs_exist_ok=True)
        (source / pocket_checkpoint().name).rename(source / f"{language}.yaml")
        convert_checkpoint("pocket", source, folder, "f32", f"{language}.yaml")
        return folder

    models = {"pocket": pocket("english"), "pocket-french": pocket("french"), "qwen": qwen_model()}
    aliases = {"Alloy": "serena", "nova": "qwen/ryan/de", "onyx": "pocket-french/jean", UNMUTE: "vivian"}
    flags = [f"--model={name}={folder}" for name, folder in models.items()]
    flags += [f"--voice-alias={name}={voice}" for name, voice in aliases.items()]
    with running(*flags, "--wyoming-port", 0, "--request-logs", logs) as started:
        yield started


@pytest.fixture
def stored_voice():
    store.add("Mum's voice", qtts.Voice.from_recording(hum(), sample_rate=24000))
    yield
    store.remove("Mum's voice")


def advertised(server, language):
    """Names by label, as Home Assistant offers them."""
    voices = wyoming(server, "describe", "info")["info"]["tts"][0]["voices"]
    return {voice["description"]: voice["name"] for voice in voices if language in voice["languages"]}


def logged(logs, text):
    def find():
        return [each for path in logs.glob("[!.]*.json") if (each := json.loads(path.read_bytes()))["text"] == text]

    (facts,) = eventually(find)
    return facts["model"], facts["options"].get("voice"), facts["options"].get("language")


@pytest.mark.slow
def test_home_assistants_choice_carries_the_model_and_the_language(mapped, logs):
    french = advertised(mapped, "fr")
    assert "jean (pocket)" not in french
    cases = {
        "A.": ({"name": french["jean (pocket-french)"]}, ("pocket-french", "jean", "fr")),
        "B.": ({"name": advertised(mapped, "de")["ryan (qwen)"]}, ("qwen", "ryan", "de")),
        "C.": ({"name": "qwen/ryan/de", "speaker": "serena"}, ("qwen", "serena", "de")),
        "D.": ({"name": "jean"}, ("pocket", "jean", None)),
        "E.": ({"name": "jean", "language": "fr"}, ("pocket-french", "jean", "fr")),
    }
    for text, (voice, expected) in cases.items():
        assert "error" not in wyoming(mapped, "synthesize", text=text, voice=voice)
        assert logged(logs, text) == expected


def test_lists_show_a_stored_voice_as_it_was_typed(server, stored_voice):
    voices = client.get(f"{server.url}/open-webui/v1/audio/voices").json()["voices"]
    (listed,) = [each["id"] for each in voices if each["name"] == "Mum's voice (base)"]
    for name in listed, advertised(server, "en")["Mum's voice (base)"], "base/Mum's voice":
        before = metric(server, "qtts_utterances_total", model="base", outcome="spoken")
        spoken(server, voice=name)
        eventually(lambda: metric(server, "qtts_utterances_total", model="base", outcome="spoken") > before)  # noqa: B023


@pytest.mark.slow
def test_open_webui_gets_objects_and_other_clients_strings(mapped, logs):
    base = f"{mapped.url}/open-webui/v1"
    voices = {each["name"]: each["id"] for each in client.get(f"{base}/audio/voices").json()["voices"]}
    assert (voices["ryan (qwen)"], voices["alloy (serena)"]) == ("ryan", "alloy")
    model = client.get(f"{base}/audio/models").json()["models"][0]["id"]
    asked = SHORT | {"input": "F.", "model": model, "voice": voices["jean (pocket-french)"]}
    assert dropped(client.post(f"{base}/audio/speech", json=asked)) == ""
    assert logged(logs, "F.") == ("pocket-french", "jean", None)
    assert "ryan" in client.get(f"{mapped.url}/v1/audio/voices").json()["voices"]


@pytest.mark.slow
def test_an_alias_stands_for_a_voice_in_every_protocol(mapped, logs):
    assert dropped(speak(mapped, input="G.", model="gpt-4o-mini-tts", voice="alloy")) == ""
    assert logged(logs, "G.") == ("qwen", "serena", None)
    spoken(mapped, input="H.", voice="NOVA")
    assert logged(logs, "H.") == ("qwen", "ryan", "de")
    spoken(mapped, input="I.", voice="nova", language="en")
    assert logged(logs, "I.") == ("qwen", "ryan", "en")
    wyoming(mapped, "synthesize", text="J.", voice={"name": "onyx"})
    assert logged(logs, "J.") == ("pocket-french", "jean", None)
    assert dropped(moshi_post(mapped, text=["K."], voice=UNMUTE)) == ""
    assert logged(logs, "K.") == ("qwen", "vivian", None)
    assert dropped(speak(mapped, model="pocket", voice="alloy")) == "voice=alloy"  # it lacks serena


@pytest.mark.slow
def test_pipecat_speaks_in_the_voice_that_an_alias_names(mapped, logs):
    script = ROOT / "tests" / "support" / "pipecat_client.py"
    done = subprocess.run(
        [pipecat_python(), "-P", script, f"{mapped.url}/v1", "nova", "L."], capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    assert any(done.stdout)
    assert logged(logs, "L.") == ("qwen", "ryan", "de")


@pytest.mark.parametrize("voice", ["vivian", "Vivian", "ryan"])
def test_a_preset_sent_to_a_model_without_presets_is_dropped(server, voice):
    design = {"instructions": "Deep.", "task_type": "VoiceDesign"}
    for fields in design | {"voice": voice}, design | {"speaker": voice, "model": "design", "task_type": None}:
        response = speak(server, **fields)
        assert dropped(response) == f"voice={voice}"
        assert response.content == spoken(server, **design)
    assert dropped(speak(server, model="base", voice=voice)) == f"voice={voice}"
    assert "needs ref_audio" in refusal(speak(server, task_type="Base", voice=voice))


def test_a_preset_beside_a_recording_is_dropped(server):
    response = speak(server, task_type="Base", speaker="vivian", ref_audio=data_uri(recording()), ref_text="Hm.")
    assert dropped(response) == "voice"


@pytest.mark.parametrize("voice", [UNMUTE, "unmute-prod-website/freesound/1_a.mp3", "vctk/p225_023.wav"])
def test_unmutes_voices_get_the_default_one(server, voice):
    with connect(moshi_client.address(server, voice=voice, seed=1, max_seq_len=3)) as link:
        assert link.response.headers["X-Qtts-Dropped"] == f"voice={voice}"
        link.send("Hi.")
        link.send(moshi_client.EOS)
        frames = list(link)
    assert moshi_client.unpacked(frames)[0] == {"type": "Ready"}
    assert frames == moshi_client.say(server, "Hi.", moshi_client.EOS, seed=1, max_seq_len=3)


@pytest.mark.slow
def test_an_unknown_voices_error_lists_every_models(mapped):
    told = [
        refusal(speak(mapped, voice="nobody")),
        refusal(speak(mapped, voice="qwen/jean/fr")),
        refusal(speak(mapped, voice="pocket/jean", model="qwen")),
        refusal(moshi_post(mapped, voice="nobody")),
        wyoming(mapped, "synthesize", text="Hi.", voice={"name": "nobody"})["error"]["text"],
    ]
    for message in told:
        assert all(word in message for word in ("ryan", "jean", "(model qwen)", "(model pocket-french)", "alloy"))
