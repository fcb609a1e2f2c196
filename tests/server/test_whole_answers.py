"""What every reply says of a segment that was cut, and the limit on audio that is held whole."""

import json

import pytest
from websockets.sync.client import connect

from qtts.models.convert import convert
from qtts.text.planner import Planner
from support.qwen import edited
from support.scripted_server import serving
from support.server import running
from support.server_clients import SHORT, client, metric, refusal, speak

TWO = "This is the first of two sentences. And here is the second one of them."
PAUSES = "Hello. " + "[pause:600]" * 10
LIMIT = "limit of 30 minutes"


def batch(server, items, **fields):
    return client.post(f"{server.url}/v1/audio/speech/batch", json={"items": items, "max_new_tokens": 2, **fields})


def last_event(server, **fields):
    lines = speak(server, stream_format="sse", **fields).text.splitlines()
    return json.loads([line for line in lines if line.startswith("data: ")][-1][6:])


def conversation(server, text, **config):
    with connect(f"{server.ws_url}/v1/audio/speech/stream", max_size=None) as socket:
        socket.send(json.dumps({"type": "session.config", **config}))
        for message in {"type": "input.text", "text": text}, {"type": "input.done"}, {"type": "session.close"}:
            socket.send(json.dumps(message))
        return [json.loads(frame) for frame in socket if isinstance(frame, str)]


def reasons(server, **fields):
    """From each form that has room for one."""
    fields = {name: SHORT[name] for name in ("seed", "max_new_tokens")} | fields
    timed = speak(server, word_timestamps=True, **fields)
    (result,) = batch(server, [{"input": "Hi."}], **fields).json()["results"]
    done = [each for each in conversation(server, "Hi.", **fields) if each["type"] == "audio.done"]
    replies = [last_event(server, **fields), result, *done]
    return [timed.headers["X-Qtts-Finish-Reason"], *(each["finish_reason"] for each in replies)]


def test_a_cut_is_told_in_every_form_and_counted(server):
    before = metric(server, "qtts_segments_total", model="qwen", finish_reason="limit")
    assert reasons(server) == ["limit"] * 4
    speak(server)
    assert metric(server, "qtts_segments_total", model="qwen", finish_reason="limit") == before + 5


def test_each_cut_has_its_text_and_time(server):
    cuts = [
        {"finish_reason": "limit", "text": "This is the first of two sentences.", "start_ms": 0, "end_ms": 160},
        {"finish_reason": "limit", "text": "And here is the second one of them.", "start_ms": 310, "end_ms": 470},
    ]
    assert last_event(server, input=TWO, max_new_tokens=2)["cuts"] == cuts
    assert batch(server, [{"input": TWO}]).json()["results"][0]["cuts"] == cuts


@pytest.mark.slow
def test_silence_and_a_proper_end_are_told_apart(qwen_checkpoint, piper_model, tmp_path):
    def mute(tensors):
        for part in ("weight", "bias"):
            tensors[f"decoder.decoder.6.conv.{part}"] *= 0

    checkpoint = edited(qwen_checkpoint(), tmp_path / "mute", mute, "speech_tokenizer/model.safetensors")
    with running("-m", f"mute={convert(checkpoint, tmp_path / 'model')}", "-m", f"piper={piper_model}") as server:
        assert reasons(server, model="mute", max_new_tokens=100) == ["silence"] * 4
        assert reasons(server, model="piper") == ["end"] * 4
        assert last_event(server, model="piper")["cuts"] == []
        assert metric(server, "qtts_segments_total", model="mute", finish_reason="silence") == 4


@pytest.mark.parametrize(
    "fields",
    [
        {"input": PAUSES},
        {"input": "Hello. " + '<break time="500s"/>' * 4},
        {"input": "It goes on and on. " * 500, "speed": 0.25, "max_new_tokens": None},
    ],
    ids=["pauses", "breaks", "slow"],
)
def test_too_much_audio_for_one_piece_is_refused_before_any_is_made(server, fields):
    before = metric(server, "qtts_audio_seconds_total")
    assert LIMIT in refusal(speak(server, word_timestamps=True, **fields))
    assert LIMIT in refusal(batch(server, [fields], max_new_tokens=None))
    config = {name: value for name, value in fields.items() if name != "input"}
    assert LIMIT in conversation(server, fields["input"], **config)[0]["message"]
    assert metric(server, "qtts_audio_seconds_total") == before


def test_moshis_list_of_turns_has_the_limit(server):
    response = client.post(f"{server.url}/api/tts", json={"text": ["Hi.", PAUSES]})
    assert response.status_code == 400 and LIMIT in response.text


def test_the_items_of_a_batch_share_the_limit(server):
    assert LIMIT in refusal(batch(server, [{"input": "Hi. [pause:500]"}] * 4))


@pytest.mark.parametrize("stream_audio", [False, True])
def test_pauses_that_wait_for_their_sentence_have_the_limit(server, stream_audio):
    config = {"split_granularity": "sentence", "stream_audio": stream_audio, "max_new_tokens": 1}
    messages = conversation(server, f"{PAUSES} Goodbye.", **config)
    assert [LIMIT in each["message"] for each in messages if each["type"] == "error"] == [True]


def test_a_request_under_both_limits_is_planned_once(qtts_home, monkeypatch):
    plans, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, text: plans.append(self) or plan(self, text))
    with serving() as server:
        answer = batch(server, [{"input": "word.", "replace": {"word": "say3"}}], max_new_tokens=None)
    assert (answer.json()["succeeded"], len(plans)) == (1, 1)


def test_a_batch_that_waits_for_its_turns_shares_the_limit_too(qtts_home):
    with serving(max_queue=1) as server:
        items = [{"input": "say3."}, {"input": PAUSES}, {"input": "say3."}]
        assert LIMIT in refusal(batch(server, items, max_new_tokens=None))
        assert server.service.busy == 0


def test_a_streamed_answer_has_no_limit(server):
    with client.stream("POST", f"{server.url}/v1/audio/speech", json=SHORT | {"input": PAUSES}) as response:
        assert response.status_code == 200


def test_audio_that_outlasts_its_estimate_is_stopped(server):
    response = speak(server, word_timestamps=True, input="[pause:600]" * 2 + "[pause:599] Hi.", max_new_tokens=20)
    assert LIMIT in refusal(response)


def test_a_batch_names_unknown_fields_in_a_header_that_a_proxy_passes(server):
    items = [{"input": "Hi.", **{f"field {item} {at} {'x' * 25}": 1 for at in range(16)}} for item in range(8)]
    header = batch(server, items, max_new_tokens=1).headers["X-Qtts-Dropped"]
    assert header.startswith("field 0 0 x") and header.endswith(", ...") and len(header) < 2100
