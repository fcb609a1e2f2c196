"""`spell_numbers`, `replace`, written forms and replies with no words, in each protocol of a real process."""

import asyncio
import contextlib
import json

import openai
import pytest
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect
from wyoming.client import AsyncTcpClient
from wyoming.event import Event

from qtts.cli import main
from support import moshi_client as moshi
from support.server import eventually, running
from support.server_clients import SHORT, client, recording, refusal, speak, spoken

TEXT, SAID = "nginx has 2", "engine x has two"
OPTIONS = {"spell_numbers": True, "replace": {"nginx": "engine x"}}
GROWING = {"replace": {"a": "word " * 39}}


def timed_words(response):
    assert response.status_code == 200, response.text
    return json.loads(response.headers["x-word-timestamps"])


def said(server, text, **fields):
    return " ".join(each["word"] for each in timed_words(speak(server, input=text, word_timestamps=True, **fields)))


def converse(server, text, **config):
    with connect(f"{server.ws_url}/v1/audio/speech/stream") as socket:
        socket.send(json.dumps({"type": "session.config", "max_new_tokens": 1, **config}))
        with contextlib.suppress(ConnectionClosedOK):  # a refused config may have ended it by now
            socket.send(json.dumps({"type": "input.text", "text": text}))
            socket.send(json.dumps({"type": "session.close"}))
        return [json.loads(frame) for frame in socket if isinstance(frame, str)]


def assistant(server, *pieces, **start):
    async def run():
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port, read_timeout=60) as connection:
            chunks = [Event("synthesize-chunk", {"text": piece}) for piece in pieces]
            for event in (Event("synthesize-start", start), *chunks, Event("synthesize-stop")):
                await connection.write_event(event)
            events = [await connection.read_event()]
            while events[-1].type != "synthesize-stopped":
                events.append(await connection.read_event())
            return events

    return asyncio.run(run())


def test_the_sdk_and_a_batch_take_both(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as sdk:
        extra = {"max_new_tokens": 4, "seed": 1, **OPTIONS}
        answer = sdk.audio.speech.create(
            model="qwen", voice="ryan", input=TEXT, response_format="pcm", extra_body=extra
        )
    assert answer.content == spoken(server, input=SAID, voice="ryan") != spoken(server, input=TEXT, voice="ryan")
    items = [{"input": TEXT}, {"input": SAID}, {"input": TEXT, "replace": []}]
    batch = client.post(f"{server.url}/v1/audio/speech/batch", json={**SHORT, **OPTIONS, "items": items})
    first, second, bad = batch.json()["results"]
    assert first["usage"]["input_tokens"] == second["usage"]["input_tokens"] == 4
    assert "replace must map" in bad["error"]


def test_a_request_turns_a_models_spelling_off(server):
    assert said(server, "Take 2", model="pocket") == "Take two"
    assert said(server, "Take 2", model="pocket", spell_numbers=False) == "Take 2"


def test_timed_words_have_both_forms_while_there_is_room(server):
    words = timed_words(speak(server, input=TEXT, word_timestamps=True, **OPTIONS))
    assert [each["word"] for each in words] == SAID.split()
    assert [each["written"] for each in words] == ["nginx", "", "has", "2"]
    crowded = speak(server, input="go " * 75, word_timestamps=True)
    assert (len(timed_words(crowded)), crowded.headers["x-qtts-dropped"]) == (75, "written")


def test_the_text_socket_takes_both(server):
    start, done, _ = converse(server, TEXT, split_granularity="sentence", **OPTIONS)
    assert (start["sentence_text"], done["written"]) == (SAID, TEXT)


def test_moshis_query_and_body_take_both(server):
    frames = moshi.say(server, TEXT, moshi.EOS, model="pocket", spell_numbers=False, replace="nginx=engine x")
    words = [(each["text"], each["written"]) for each in moshi.unpacked(frames) if each["type"] == "Text"]
    assert words == [("engine", "nginx"), ("x", ""), ("has", "has"), ("2", "2")]
    body = {"text": ["a"], "model": "pocket", "replace": {"a": "b"}, "return_timestamps": True}
    (word,) = client.post(f"{server.url}/api/tts", json=body).json()["transcript"]
    assert (word["text"], word["written"]) == ("b", "a")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"spell_numbers": "yes"}, "spell_numbers must be true or false"),
        ({"spell_numbers": True, "language": "ru"}, "not russian"),
        ({"replace": "a=b"}, "replace must map"),
        ({"replace": {"a": 1}}, "replace must map"),
        ({"replace": {" ": "a"}}, "replace must map"),
        ({"replace": {"a": "b" * 201}}, "limit of 200 characters"),
        ({"replace": dict.fromkeys(map(str, range(1001)), "a")}, "limit of 1000 entries"),
        ({"input": "a " * 300, **GROWING}, "longer than 40000 characters"),
        ({"input": "&#97; " * 300, **GROWING}, "longer than 40000 characters"),
    ],
)
def test_bad_values_are_refused(server, fields, message):
    assert message in refusal(speak(server, **fields))


def test_each_protocol_tells_bad_values_in_its_own_way(server):
    assert "replace must map" in converse(server, "Hi.", replace=["a"])[0]["message"]
    assert "true or false" in moshi.unpacked(moshi.say(server, spell_numbers="maybe"))[0]["message"]
    assert "WORD=SPOKEN" in moshi.unpacked(moshi.say(server, replace="nginx"))[0]["message"]
    error, *closing = assistant(server, "Hi.", spell_numbers=1)
    assert "true or false" in error.data["text"]
    assert [each.type for each in closing] == ["audio-stop", "synthesize-stopped"]


def test_raw_is_named_as_dropped(server):
    assert speak(server, raw=True).headers["x-qtts-dropped"] == "raw"


@pytest.mark.parametrize("text", ["👋 🎉", "<!-- a note -->", "<think>No answer is needed.</think>"], ids=ascii)
def test_a_streamed_reply_with_no_words_ends_quietly(server, text):
    assert [each.type for each in assistant(server, *text)] == ["audio-start", "audio-stop", "synthesize-stopped"]
    for config in ({}, {"stream_audio": True}, {"split_granularity": "sentence"}):
        assert converse(server, text, **config) == [
            {"type": "session.done", "utterance_index": 0, "total_sentences": 0}
        ]
    assert moshi.unpacked(moshi.say(server, text, moshi.EOS)) == [{"type": "Ready"}]
    assert moshi.say(server, text, moshi.EOS, format="OggOpus")[0].startswith(b"OggS")
    assert "nothing to speak" in refusal(speak(server, input=text))


def test_a_bad_list_stops_the_server_before_a_model_is_loaded(tmp_path, capsys):
    (tmp_path / "list").write_text("a=b\nnginx\n")
    assert main(["serve", "-m", str(tmp_path / "missing"), "--replace", str(tmp_path / "list")]) == 1
    assert "Line 2 of" in capsys.readouterr().err


@pytest.mark.slow
def test_the_operators_options_reach_every_client(qwen_model, tmp_path):
    (tmp_path / "list").write_text("# servers\nnginx = engine x\n")
    flags = "--spell-numbers", "--replace", tmp_path / "list", "--replace", "SQL=squeal", "--max-text", 100
    with running("-m", qwen_model(), "--wyoming-port", 0, "--request-logs", tmp_path, *flags) as server:
        assistant(server, "ngi", "nx has ", "2")
        (log,) = eventually(lambda: list(tmp_path.glob("tts-*.json")))
        (segment,) = json.loads(log.read_bytes())["segments"]
        assert (segment["text"], segment["written"]) == (SAID, TEXT)
        assert said(server, "nginx, SQL, db", replace={"SQL": "sequel", "db": "base"}) == "engine x, sequel, base"
        assert said(server, "SQL 2", spell_numbers=False) == "squeal 2"
        assert said(server, "Seite 2", language="de") == "Seite zwei"
        assert said(server, "Глава 2", language="ru") == said(server, "Глава 2") == "Глава 2"
        assert said(server, TEXT, raw=True) == SAID
        assert converse(server, "我有2个", split_granularity="sentence")[0]["sentence_text"] == "我有2个"
        told = [each["message"] for each in converse(server, "a " * 40, **GROWING) if each["type"] == "error"]
        assert told == ["replace makes the text longer than 200 characters. Send it in parts."]


def test_tags_and_quote_voice_choose_a_voice(server):
    text = '"Hi."'
    expected = spoken(server, input=text, voice="serena")
    assert expected != spoken(server, input=text, voice="ryan")
    assert spoken(server, input=f"[voice:Serena] {text}", voice="ryan") == expected
    assert spoken(server, input=text, voice="ryan", quote_voice="Serena") == expected
    assert spoken(server, input=text, voice="serena", quote_voice="default") == spoken(server, input=text)


def test_in_each_protocol_tags_and_quote_voice_name_no_file(server, tmp_path):
    (path := tmp_path / "memo.wav").write_bytes(recording())
    for text, fields in ((f"[voice:{path}] Hi.", {}), ('"Hi."', {"quote_voice": str(path)})):
        frames = [] if fields else [f"{text} And so"]  # a refusal closes the socket, so nothing may follow its cause
        told = [
            refusal(speak(server, model="base", input=text, **fields)),
            client.post(f"{server.url}/api/tts", json={"text": [text], "model": "base", **fields}).text,
            str(converse(server, text, model="base", **fields)),
            str(moshi.unpacked(moshi.say(server, *frames, model="base", **fields))),
            str(assistant(server, text, **fields)),
        ]
        assert [each for each in told if "There is no voice" not in each] == []
