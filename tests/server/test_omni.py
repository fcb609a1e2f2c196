"""What vLLM-Omni adds: tasks, cloning, uploaded voices and batches."""

import base64
import json

import numpy as np
import pytest

import qtts
from qtts.cli import main
from qtts.voices import store
from support.server_clients import FRAME, SHORT, client, data_uri, decode, recording, refusal, speak, spoken

REFERENCE = data_uri(recording())


def alike(first, second):
    """But for rounding, which depends on how the audio was cut into chunks."""
    first, second = (np.frombuffer(each, "<i2").astype(int) for each in (first, second))
    return len(first) == len(second) and np.abs(first - second).max() <= 1


@pytest.fixture(scope="module")
def embedding(qwen_model):
    with qtts.load(qwen_model("0.6B-Base")) as model:
        return model.clone(recording()).embedding.tolist()


@pytest.fixture
def upload(server):
    before = set(store.names())

    def send(name, audio=None, **fields):
        parts = {key: (None, value) for key, value in {"name": name, "consent": "mine", **fields}.items()}
        sample = {"audio_sample": ("sample.wav", audio, "audio/wav")} if audio else {}
        return client.post(f"{server.url}/v1/audio/voices", files=parts | sample)

    yield send
    for name in set(store.names()) - before:
        store.remove(name)


def test_the_fields_reach_the_model(server, qwen_model):
    with qtts.load(qwen_model()) as model:
        wanted = model.speak("Hi.", voice="ryan", language="german", seed=7, max_frames=5).samples
    data = spoken(server, speaker="RYAN", language="German", seed=7, max_new_tokens=5, task_type="CustomVoice")
    np.testing.assert_allclose(np.frombuffer(data, "<i2") / 32768, wanted, atol=2 / 32768)
    assert not alike(data, spoken(server, voice={"id": "ryan"}, language="Auto", seed=7, max_new_tokens=5))


def test_a_task_finds_its_model(server):
    design = {"instructions": "A deep voice."}
    assert alike(spoken(server, task_type="VoiceDesign", **design), spoken(server, model="design", **design))
    cloning = {"ref_audio": REFERENCE, "ref_text": "La la."}
    assert alike(spoken(server, **cloning), spoken(server, model="base", task_type="Base", **cloning))


def test_ways_to_clone(server, embedding):
    bare = spoken(server, ref_audio=REFERENCE, x_vector_only_mode=True)
    assert alike(bare, spoken(server, speaker_embedding=embedding))
    assert not alike(bare, spoken(server, ref_audio=REFERENCE, ref_text="La la."))
    response = speak(server, model="pocket", ref_audio=REFERENCE, ref_text="La la.")
    assert response.headers["x-qtts-dropped"] == "ref_text"
    assert not alike(response.content, spoken(server, model="pocket"))


def test_stream_alone_means_events(server):
    assert speak(server, stream=True).text.startswith("event: speech.audio.delta\ndata: ")


def test_word_times(server):
    response = speak(server, input="Hi there.", word_timestamps=True, response_format="wav")
    words = json.loads(response.headers["x-word-timestamps"])
    assert [each["word"] for each in words] == ["Hi", "there."]
    assert 0 <= words[0]["start_ms"] <= words[1]["end_ms"] <= len(decode(response.content)[0]) / 24


REFUSALS = {
    "blank": ({"input": " \n"}, "text"),
    "task": ({"model": "qwen", "task_type": "VoiceDesign", "instructions": "Deep."}, "cannot do the task"),
    "no such task": ({"task_type": "Sing"}, "CustomVoice, VoiceDesign, Base"),
    "voice": ({"voice": "nobody"}, "ryan"),
    "language": ({"language": "Klingon"}, "german"),
    "design": ({"task_type": "VoiceDesign"}, "needs instructions"),
    "no source": ({"task_type": "Base"}, "needs ref_audio"),
    "no transcript": ({"ref_audio": REFERENCE}, "ref_text"),
    "text outside": ({"task_type": "CustomVoice", "ref_text": "La."}, "for the task Base"),
    "mode outside": ({"task_type": "CustomVoice", "x_vector_only_mode": True}, "for the task Base"),
    "embedding outside": ({"task_type": "VoiceDesign", "speaker_embedding": [1]}, "for the task Base"),
    "both": ({"ref_audio": REFERENCE, "speaker_embedding": [1, 2]}, "not both"),
    "length": ({"speaker_embedding": [1, 2, 3]}, "has 3"),
    "not numbers": ({"speaker_embedding": [{}, "a"]}, "numbers"),
    "scheme": ({"ref_audio": "sample.wav", "ref_text": "La."}, "data:"),
    "base64": ({"ref_audio": "data:audio/wav;base64,!!", "ref_text": "La."}, "ref_audio"),
    "not audio": ({"ref_audio": data_uri(b"words" * 99), "ref_text": "La."}, "not audio"),
    "short": ({"ref_audio": data_uri(recording(0.5)), "ref_text": "La."}, "under a second"),
    "long": ({"ref_audio": data_uri(recording(31, rate=8000)), "ref_text": "La."}, "30 s"),
    "streamed times": ({"word_timestamps": True, "stream": True}, "streaming"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(server, case):
    fields, cause = REFUSALS[case]
    assert cause in refusal(speak(server, **fields))


def test_the_command_and_the_server_share_their_voices(server, upload, tmp_path, capsys):
    voices = f"{server.url}/v1/audio/voices"
    assert upload("Sent", recording(), ref_text="La la.", speaker_description="Calm").json()["success"]
    (tmp_path / "a.wav").write_bytes(recording(seed=1))
    assert main(["voice", "add", "typed", str(tmp_path / "a.wav")]) == main(["voice", "list"]) == 0
    assert "Sent" in capsys.readouterr().out
    listed = client.get(voices).json()
    assert {"default", "ryan", "sent", "typed"} <= set(listed["voices"])
    sent = next(each for each in listed["uploaded_voices"] if each["name"] == "sent")
    facts = {"consent": "mine", "file_size": len(recording()), "ref_text": "La la.", "speaker_description": "Calm"}
    assert sent.items() >= (facts | {"mime_type": "audio/wav", "embedding_source": "audio"}).items()
    assert client.delete(f"{voices}/Typed").json()["success"]
    assert "typed" not in store.names()
    assert "typed" in refusal(client.delete(f"{voices}/typed"), 404)
    assert "sent" in refusal(speak(server, voice="typed"))


@pytest.mark.parametrize("model", ["base", "pocket"])
def test_an_uploaded_voice_speaks_until_it_is_replaced(server, upload, model):
    upload("mine", recording(), ref_text="La la.")
    first = spoken(server, model=model, voice="Mine")
    assert alike(first, spoken(server, model=model, voice="mine"))
    upload("mine", recording(seed=5), ref_text="La la.")
    assert not alike(first, spoken(server, model=model, voice="mine"))
    assert "base" in refusal(speak(server, model="qwen", voice="mine"))


def test_a_voice_without_a_recording_is_for_its_own_model(server, upload, embedding, qwen_model):
    sent = upload("bare", speaker_embedding=json.dumps(embedding)).json()["voice"]
    assert (sent["embedding_source"], sent["embedding_dim"]) == ("direct", len(embedding))
    assert alike(spoken(server, voice="bare"), spoken(server, speaker_embedding=embedding))
    assert "recording" in refusal(speak(server, model="pocket", voice="bare"))
    with qtts.load(qwen_model("0.6B-Base")) as model:
        store.add("gone", model.clone(recording()))
    assert "kept no recording" in refusal(speak(server, model="pocket", voice="gone"))


def test_a_damaged_voice_does_not_show_where_it_lies(server, upload, qtts_home):
    upload("cut", recording())
    path = store.folder() / "cut.voice"
    path.write_bytes(path.read_bytes()[:200])
    message = refusal(speak(server, voice="cut"))
    assert "cut.voice" in message and str(qtts_home) not in message
    assert "cut" not in client.get(f"{server.url}/v1/audio/voices").json()["voices"]


def test_bad_uploads_store_nothing(upload):
    before, audio = store.names(), recording()
    for name in ("", ".", "..", "../up", "a/b", "a\0b", "Ryan", "default"):
        assert "name" in refusal(upload(name, audio))
    assert "either" in refusal(upload("x"))
    assert "either" in refusal(upload("x", audio, speaker_embedding="[1, 2]"))
    assert "consent" in refusal(upload("x", audio, consent=" "))
    assert "JSON list" in refusal(upload("x", speaker_embedding="one"))
    assert "finite" in refusal(upload("x", speaker_embedding="[1, NaN]"))
    assert "not audio" in refusal(upload("x", b"words" * 99))
    assert "10 MiB" in refusal(upload("x", bytes(11 << 20)), 413)
    assert store.names() == before


def test_no_temporary_file_is_left(server, server_temp, upload):
    before, large = set(server_temp.rglob("*")), recording(12, rate=48000)  # too large to be held in memory
    assert upload("large", large).is_success
    assert refusal(upload("large", large[:3] * len(large)))
    assert spoken(server, model="pocket", ref_audio=REFERENCE, response_format="mp3")
    assert set(server_temp.rglob("*")) == before
    assert {path.suffix for path in store.folder().rglob("*") if path.is_file() and path.name != ".lock"} == {".voice"}


def test_a_bad_item_fails_alone(server):
    items = [{"input": "Hi."}, {"input": "Hi.", "voice": "nobody"}, 5, {"input": "Hi.", "response_format": "flac"}]
    shared = SHORT | {"input": None, "stream": True}
    response = client.post(f"{server.url}/v1/audio/speech/batch", json=shared | {"items": items})
    answer, results = response.json(), response.json()["results"]
    assert (answer["total"], answer["succeeded"], answer["failed"]) == (4, 2, 2)
    assert [(each["index"], each["status"]) for each in results] == [
        *enumerate(["success", "error", "error", "success"])
    ]
    assert "nobody" in results[1]["error"]
    assert alike(base64.b64decode(results[0]["audio_data"]), spoken(server))
    assert len(decode(base64.b64decode(results[3]["audio_data"]))[0]) == 4 * FRAME
    assert response.headers["x-qtts-dropped"] == "stream"


def test_a_batch_takes_1_to_32_items(server):
    def batch(count):
        return client.post(f"{server.url}/v1/audio/speech/batch", json=SHORT | {"items": [{"input": "Hi."}] * count})

    assert batch(32).json()["succeeded"] == 32
    assert "1 to 32" in refusal(batch(33)) and "1 to 32" in refusal(batch(0))
