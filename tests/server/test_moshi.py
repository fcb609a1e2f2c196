"""moshi-server's routes, on a real process. The tiny models make noise, not speech."""

import base64
import io
import itertools
import json
import re
import socket

import httpx
import msgpack
import numpy as np
import pytest
import soundfile
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Opcode
from websockets.sync.client import connect
from websockets.uri import parse_uri

import qtts
from support.links import link_or_skip
from support.moshi_client import EOS, FORMATS, address, decoded, say, text, unpacked
from support.recordings import hum
from support.server import eventually, running

STOCK_VOICE = "expresso/ex03-ex01_happy_001_channel1_334s.wav"
SHORT = {"seed": 3, "max_seq_len": 6}


@pytest.fixture(scope="module")
def strict(qtts_home, qwen_model):
    """With a key, one slot and short texts."""
    with running("-m", qwen_model(), "--api-key", "public_token", "--max-queue", 1, "--max-text", 50) as started:
        yield started


@pytest.fixture(scope="module")
def outside(voice_dir, tmp_path_factory):
    """Fills the voice folder, and gives another whose files must stay shut."""
    other, folder = tmp_path_factory.mktemp("outside"), voice_dir / "people"
    folder.mkdir()
    first, second = hum(10, seed=1), hum(3, seed=2)
    for name, samples in {"first": first, "second": second, "both": np.concatenate([first, second])}.items():
        soundfile.write(folder / f"{name}.wav", samples, 24000)
    (folder / "notes.wav").write_text("Not audio.")
    soundfile.write(other / "private.wav", second, 24000)
    return other


def audio(server, *frames, **query):
    return decoded("PcmMessagePack", say(server, *frames or (text("Hi."), EOS), **SHORT | query))


def error(server, *frames, **query):
    *_, last = unpacked(say(server, *frames, **query))
    assert last["type"] == "Error"
    return last["message"]


def active(server, **headers):
    return float(
        re.search(r"^qtts_utterances_active (\S+)", httpx.get(f"{server.url}/metrics", **headers).text, re.M)[1]
    )


def post(server, path="/api/tts", **body):
    return httpx.post(server.url + path, json=body, timeout=60)


def test_the_official_scripts_request_gives_the_librarys_audio_and_words(server, qwen_model):
    messages = unpacked(say(server, text("Hi"), text("you."), EOS, voice=STOCK_VOICE, seed=3))
    with qtts.load(qwen_model()) as model:
        expected = np.concatenate([chunk.samples for chunk in model.stream("Hi you.", seed=3)])
    frames = [each["pcm"] for each in messages if each["type"] == "Audio"]
    assert messages[0] == {"type": "Ready"}
    assert {len(frame) for frame in frames} == {1920}
    np.testing.assert_allclose(np.concatenate(frames), expected, atol=1e-4)
    first, second = (each for each in messages if each["type"] == "Text")
    assert (first["text"], second["text"]) == ("Hi", "you.")
    assert 0 == first["start_s"] < first["stop_s"] == second["start_s"] < second["stop_s"] <= 0.08 * len(frames)


def test_unmute_gets_ready_before_any_text_and_audio_before_the_end_of_it(strict):
    url = address(strict, cfg_alpha=1.5, voice="unmute-prod-website/default_voice.wav", max_seq_len=3)
    with connect(url, additional_headers={"kyutai-api-key": "public_token"}) as client:
        dropped = client.response.headers["X-Qtts-Dropped"]
        assert msgpack.unpackb(client.recv(30)) == {"type": "Ready"}
        client.send(text("Hello."))
        client.send(text("More"))
        kinds = [each["type"] for each in unpacked(client)]
    assert dropped == "voice=unmute-prod-website/default_voice.wav, cfg_alpha"
    assert (kinds, client.close_code) == (["Text", "Audio", "Audio", "Audio"], 1000)
    eventually(lambda: dropped in strict.log())


def test_both_input_forms_say_the_same(server):
    packed = audio(server, text("Hi"), text("you."), EOS)
    assert len(packed) == 6 * 1920
    np.testing.assert_allclose(audio(server, "Hi", "you.", b"\0"), packed, atol=1e-4)
    np.testing.assert_allclose(audio(server, "Hi you.", b"\0"), packed, atol=1e-4)
    assert not np.allclose(audio(server, "Hiyou.", b"\0"), packed, atol=1e-4)


@pytest.mark.parametrize("model", ["qwen", "pocket"])
@pytest.mark.parametrize("kind", [*FORMATS, None])
def test_each_format_holds_the_same_length(server, model, kind):
    frames = say(server, "Hi.", b"\0", format=kind, model=model, **SHORT)
    samples = decoded(kind or "OggOpus", frames)
    assert len(samples) == 6 * 1920
    assert samples.any()
    if kind == "Pcm":
        assert {len(frame) for frame in frames} == {4 * 1920}
        np.testing.assert_allclose(samples, audio(server, model=model), atol=1e-4)


def test_the_ogg_header_comes_before_any_text(server):
    with connect(address(server, format="OggOpusMessagePack")) as client:
        ready, header = unpacked([client.recv(30), client.recv(30)])
    assert (ready["type"], header["type"]) == ("Ready", "OggOpus")
    assert re.match(b"OggS.*OpusHead.*OpusTags", bytes(header["data"]), re.S)


@pytest.mark.parametrize("frames", [[EOS], [b"\0"], [text(" "), EOS]])
def test_an_end_before_any_word_closes_with_no_audio(server, frames):
    assert unpacked(say(server, *frames)) == [{"type": "Ready"}]


def test_a_break_is_silence_in_whole_frames(server):
    samples = audio(server, text('<break time="0.25s"/> Hi.'), EOS)
    assert len(samples) == 6 * 1920
    assert not samples[:6000].any()
    assert samples[6000:].any()


def test_sampling_parameters_reach_the_model(server):
    def same(first, second):
        return np.allclose(audio(server, **first), audio(server, **second), atol=1e-4)

    assert not same({"seed": 1}, {"seed": 2})
    assert not same({"temperature": 0.1}, {"temperature": 5})
    assert not same({"top_k": 2}, {"top_k": 250})
    assert not same({"voice": "ryan"}, {"voice": "vivian"})
    assert same({"seed": 1, "temperature": -1}, {"seed": 2, "top_k": 1})
    assert same({}, {"unknown": "ignored"})


@pytest.mark.parametrize(
    ("query", "dropped"),
    [({"top_k": 9}, None), ({"top_k": 9, "model": "pocket"}, "top_k"), ({"voices": "ryan,vivian"}, "voices")],
)
def test_the_handshake_says_what_was_dropped(server, query, dropped):
    with connect(address(server, **query)) as client:
        assert msgpack.unpackb(client.recv(30)) == {"type": "Ready"}
        assert client.response.headers.get("X-Qtts-Dropped") == dropped


def test_an_unknown_voice_lists_the_known_ones(server, outside):
    assert re.search(r"no voice 'nobody'.*ryan.*people/first\.wav", error(server, voice="nobody"))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"seed": "1.5"}, "seed must be a whole number"),
        ({"temperature": "nan"}, "temperature must be a number"),
        ({"max_seq_len": 0}, "max_seq_len must be from 1"),
        ({"voice": "ryan", "voices": "vivian"}, "either voice"),
        ({"model": "other"}, "qwen, base"),
    ],
)
def test_a_bad_parameter_is_an_error_in_place_of_ready(server, query, cause):
    (message,) = unpacked(say(server, **query))
    assert message["type"] == "Error"
    assert cause in message["message"]


@pytest.mark.parametrize("query", [{"format": "Mp3"}, {"format": "Pcm", "voice": "nobody"}])
def test_a_format_without_errors_is_refused_at_the_handshake(server, query):
    with pytest.raises(InvalidStatus) as refused:
        say(server, **query)
    assert refused.value.response.status_code == 400
    assert re.search("one of: (OggOpus|default)", json.loads(refused.value.response.body)["error"]["message"])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (b"\xc1", "msgpack map"),
        (b"", "msgpack map"),
        (EOS + EOS, "msgpack map"),
        (msgpack.packb([1]), "named fields"),
        (msgpack.packb({"type": "Shout"}), "Text, Eos, Voice"),
        (text(7), "text must be a string"),
        (msgpack.packb({"type": "Voice", "embeddings": [1.0], "shape": [2, 2]}), "shape that fits"),
    ],
)
def test_a_bad_frame_is_an_error(server, frame, cause):
    assert cause in error(server, frame)


def test_a_raw_format_closes_with_the_reason(server):
    with pytest.raises(ConnectionClosed) as closed:
        say(server, b"\xc1", format="Pcm")
    assert closed.value.rcvd.code == 1008
    assert "msgpack map" in closed.value.rcvd.reason


def test_a_voice_message_sets_the_speaker(server, qwen_model):
    with qtts.load(qwen_model("0.6B-Base")) as model:
        embedding = model.clone(hum(), sample_rate=24000).embedding
        expected = model.speak("Hi.", voice=qtts.Voice(embedding), seed=3, max_frames=6).samples
    voice = msgpack.packb({"type": "Voice", "embeddings": embedding.tolist(), "shape": [len(embedding)]})
    np.testing.assert_allclose(audio(server, voice, text("Hi."), EOS, model="base")[:5760], expected[:5760], atol=1e-4)
    assert "cannot take a cloned voice" in error(server, voice, text("Hi."))


def test_the_key_comes_in_a_header_or_the_query_and_the_header_wins(strict):
    assert unpacked(say(strict, EOS, auth_id="public_token")) == [{"type": "Ready"}]
    for query, headers in ({}, {}), ({"auth_id": "public_token"}, {"kyutai-api-key": "wrong"}):
        with pytest.raises(InvalidStatus, match="401"), connect(address(strict, **query), additional_headers=headers):
            pass
    assert post(strict, text="Hi.").status_code == 401


def test_busy_is_an_early_error_until_the_other_client_leaves(strict):
    key = {"headers": {"kyutai-api-key": "public_token"}}
    with connect(address(strict, auth_id="public_token")) as first:
        first.send("Still")
        eventually(lambda: active(strict, **key) == 1)
        (message,) = unpacked(say(strict, auth_id="public_token"))
        assert "limit of 1 utterances" in message["message"]
    eventually(lambda: active(strict, **key) == 0)
    assert len(audio(strict, auth_id="public_token")) == 6 * 1920


def test_the_limit_on_text_counts_all_messages(strict):
    assert "limit of 50 characters" in error(strict, "word " * 6, "word " * 6, auth_id="public_token")


@pytest.mark.slow
def test_a_client_that_falls_silent_loses_its_slot(qwen_model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import qtts.server.protocols.moshi as moshi\nmoshi.MOSHI_IDLE_SECONDS = 1\n"
    )
    with running("-m", qwen_model(), env={"PYTHONPATH": tmp_path}) as impatient:
        assert "Nothing arrived for 1 s" in error(impatient, "Still")
        assert active(impatient) == 0


@pytest.mark.slow
def test_a_client_that_answers_no_ping_is_dropped(server):
    """It waits out the real 10 s to the ping, and 30 s more for the pong."""
    client, seen = ClientProtocol(parse_uri(address(server))), []
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as plain:
        client.send_request(client.connect())
        plain.sendall(b"".join(client.data_to_send()))
        while data := plain.recv(4096):
            client.receive_data(data)
            seen += client.events_received()
    assert [frame.opcode for frame in seen[1:]] == [Opcode.BINARY, Opcode.PING, Opcode.CLOSE]


def test_a_voice_file_goes_to_a_model_that_clones_and_seconds_skip_into_it(server, outside):
    first, second = (audio(server, voice=f"people/{name}.wav") for name in ("first", "second"))
    assert not np.allclose(first, second, atol=1e-4)
    np.testing.assert_allclose(audio(server, voice="people/both.wav"), first, atol=1e-4)
    np.testing.assert_allclose(audio(server, voice="people/both.wav+10"), second, atol=1e-4)
    np.testing.assert_allclose(audio(server, voice="people/both.wav 10.0"), second, atol=1e-4)  # a + left bare
    assert len(audio(server, voice="people/second.wav", model="pocket")) == 6 * 1920


@pytest.mark.parametrize(
    ("voice", "cause"), [("people/second.wav+3", "lasts 3.0 s"), ("people/notes.wav", "it is not audio")]
)
def test_an_unusable_voice_file_is_an_error_that_hides_the_folder(server, outside, voice_dir, voice, cause):
    message = error(server, "Hi.", voice=voice)
    assert cause in message
    assert voice_dir.name not in message


def test_nothing_outside_the_voice_folder_opens(server, outside, voice_dir):
    link_or_skip(voice_dir / "out.wav", outside / "private.wav")
    link_or_skip(voice_dir / "elsewhere", outside)
    link_or_skip(voice_dir / "in.wav", voice_dir / "people" / "second.wav")
    names = f"../{outside.name}/private.wav", str(outside / "private.wav"), "out.wav", "elsewhere/private.wav", "a\0"
    for name, offset in itertools.product(names, ("", "+1")):
        refusal, _, known = error(server, voice=name + offset).partition("Use one of")
        assert "There is no voice" in refusal
        assert "out.wav" not in known
    assert post(server, text="Hi.", voice=names[0]).status_code == 400
    assert len(audio(server, voice="in.wav")) == 6 * 1920


def test_nor_does_a_file_that_a_voice_keeps_beside_it(server, outside, voice_dir, qwen_model):
    with qtts.load(qwen_model("0.6B-Base")) as model:
        model.clone(hum(), "Some words.", sample_rate=24000).save(voice_dir / "trio.rvq")
    assert len(audio(server, voice="trio.rvq")) == 6 * 1920
    assert "not a recording" in error(server, "Hi.", voice="trio.rvq+1")
    link_or_skip(voice_dir / "trio.txt", (voice_dir / "trio.txt").rename(outside / "trio.txt"))
    assert "leads out of the voice folder" in error(server, "Hi.", voice="trio.rvq")


@pytest.mark.parametrize("path", ["/api/tts_streaming", "/api/tts"])
def test_posting_a_string_streams_a_wav(server, path):
    response = post(server, path, text="Hi.", voice=STOCK_VOICE, **SHORT)
    assert response.headers["content-type"] == "audio/wav"
    assert response.headers["x-qtts-dropped"] == f"voice={STOCK_VOICE}"
    assert response.content[4:8] == response.content[40:44] == b"\xff" * 4
    samples = np.frombuffer(response.content[44:], "<i2") / 32768
    np.testing.assert_allclose(samples, audio(server).clip(-1, 1), atol=2e-4)


def test_posting_turns_gives_a_whole_wav_and_a_transcript(server):
    body = {"text": ["Hi.", "Yes"], "seed": 1, "temperature": 0.8, "top_k": 250, "cfg_alpha": 2}
    plain, timed = post(server, **body), post(server, **body, return_timestamps=True)
    samples, rate = soundfile.read(io.BytesIO(plain.content))
    assert (rate, plain.headers["x-qtts-dropped"]) == (24000, "cfg_alpha")
    assert int.from_bytes(plain.content[40:44], "little") == 2 * len(samples)
    np.testing.assert_allclose(soundfile.read(io.BytesIO(base64.b64decode(timed.json()["wav"])))[0], samples, atol=2e-4)
    first, second = timed.json()["transcript"]
    assert (first["text"], second["text"]) == ("Hi.", "Yes")
    assert first["start_s"] < first["stop_s"] <= second["start_s"] < second["stop_s"] <= len(samples) / rate


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "text is missing"),
        ({"text": ""}, "nothing to speak"),
        ({"text": []}, "nothing to speak"),
        ({"text": [1]}, "text must be a string"),
        ({"text": "Hi.", "voice": "nobody"}, "ryan"),
        ({"text": "Hi.", "voices": [1]}, "list of names"),
    ],
)
def test_a_bad_post_is_a_400(server, body, cause):
    response = post(server, **body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_build_info_needs_no_key_and_has_every_field(strict):
    facts = httpx.get(f"{strict.url}/api/build_info").json()
    assert len(facts) == 10
    assert all(isinstance(value, str) for value in facts.values())
    assert facts["git_describe"].startswith("qtts ")
