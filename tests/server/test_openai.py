"""OpenAI's routes, through its own SDK."""

import base64
import json

import numpy as np
import openai
import pytest

from support.server import eventually
from support.server_clients import FRAME, client, decode, refusal, speak, spoken

FRAMES = 12
FORMATS = {
    "mp3": ("audio/mpeg", "mp3"),
    "opus": ("audio/ogg", "opus"),
    "aac": ("audio/aac", "aac"),
    "flac": ("audio/flac", "flac"),
    "wav": ("audio/wav", "pcm_s16le"),
}


@pytest.fixture(scope="module")
def sdk(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as made:
        yield made


@pytest.fixture(scope="module")
def create(sdk):
    def ask(**fields):
        extra = {"max_new_tokens": FRAMES, "seed": 1}
        given = {"model": "tts-1", "voice": "alloy", "input": "Hi.", "extra_body": extra} | fields
        return sdk.audio.speech.create(**given).response

    return ask


def from_events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    *deltas, done = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]
    assert {each["type"] for each in deltas} == {"speech.audio.delta"}
    assert done["type"] == "speech.audio.done"
    assert done["usage"] == {"input_tokens": 1, "output_tokens": FRAMES, "total_tokens": FRAMES + 1}
    return b"".join(base64.b64decode(each["audio"]) for each in deltas)


@pytest.mark.parametrize("model", ["qwen", "pocket"])
@pytest.mark.parametrize("framing", ["audio", "sse"])
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_holds_all_the_audio(create, model, framing, kind):
    response = create(model=model, response_format=kind, stream_format=framing)
    samples, rate, codec = decode(from_events(response) if framing == "sse" else response.content)
    assert codec == FORMATS[kind][1]
    assert framing == "sse" or response.headers["content-type"] == FORMATS[kind][0]
    plain = np.frombuffer(create(model=model, response_format="pcm").content, "<i2") / 32768
    assert len(plain) == FRAMES * FRAME
    if kind in ("wav", "flac"):
        np.testing.assert_allclose(samples, plain, atol=1.5 / 32768)  # chunks differ in size from run to run
    else:  # a lossy codec adds its delay, and fills its last block
        assert 0 <= len(samples) / rate - len(plain) / 24000 < 0.1


def test_pcm_as_events(create):
    assert len(from_events(create(response_format="pcm", stream_format="sse"))) == 2 * FRAMES * FRAME


def test_the_default_is_mp3(create):
    assert decode(create().content)[2] == "mp3"


def test_a_wav_of_several_segments_has_one_header(create):
    data = create(input="One.\n\nTwo.\n\nThree.", response_format="wav").content
    assert len(data) > 3 * 2 * FRAMES * FRAME
    assert data.startswith(b"RIFF") and data.count(b"RIFF") == data.count(b"WAVEfmt") == 1


def test_audio_arrives_before_the_text_is_spoken(sdk):
    fields = {
        "model": "tts-1",
        "voice": "alloy",
        "input": "It goes on. " * 1000,
        "extra_body": {"max_new_tokens": 4096},
    }
    with sdk.audio.speech.with_streaming_response.create(**fields) as response:
        assert len(next(response.iter_bytes(2000))) == 2000


@pytest.mark.parametrize("speed", [0.5, 2])
def test_speed(create, speed):
    samples = len(create(response_format="pcm", speed=speed).content) / 2
    assert samples == pytest.approx(FRAMES * FRAME / speed, rel=0.05)


@pytest.mark.parametrize("kind", ["wav", "mp3", "flac", "aac"])
def test_sample_rate(server, kind):
    assert decode(spoken(server, response_format=kind, sample_rate=8000))[1] == 8000


def test_what_a_model_cannot_honour_is_named(server, create):
    response = create(model="gpt-4o-mini-tts", voice="nova", instructions="Be cheerful.")
    assert response.headers["x-qtts-dropped"] == "instructions, voice=nova"
    eventually(lambda: "qwen spoke without: instructions, voice=nova" in server.log())
    assert "x-qtts-dropped" not in create(model="design", voice="default", instructions="Deep.").headers


@pytest.mark.parametrize("model", ["gpt-4o-mini-tts", "design"])
def test_instructions_may_be_as_long_as_openai_allows(create, model):
    assert create(model=model, voice="default", instructions=("Be very calm. " * 300)[:4096]).content


@pytest.mark.parametrize("name", ["tts-1", "tts-1-hd", "gpt-4o-mini-tts-2025-12-15"])
def test_a_stock_name_describes_the_model_that_would_speak(sdk, name):
    assert sdk.models.retrieve(name).id == "qwen"


def test_models(sdk):
    assert [model.id for model in sdk.models.list()] == ["qwen", "base", "design", "pocket"]
    assert sdk.models.retrieve("pocket").can_clone
    with pytest.raises(openai.NotFoundError, match="qwen, base, design, pocket"):
        sdk.models.retrieve("other")


def test_errors_become_the_sdks_own(create):
    with pytest.raises(openai.BadRequestError, match=r"nobody.*ryan") as caught:
        create(voice="nobody")
    assert (caught.value.param, caught.value.type) == ("voice", "invalid_request_error")
    with pytest.raises(openai.NotFoundError) as caught:
        create(model="other")
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError):
        create(input=" ", stream_format="sse")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("input", None),
        ("input", 5),
        ("speed", 4.5),
        ("speed", "fast"),
        ("response_format", "wma"),
        ("stream_format", "morse"),
        ("voice", ["ryan"]),
        ("seed", 1.5),
        ("max_new_tokens", 0),
        ("sample_rate", 7),
        ("instructions", "x" * 4097),
    ],
)
def test_a_bad_field_is_named(server, field, value):
    response = speak(server, **{field: value})
    assert field in refusal(response)
    assert response.json()["error"]["param"] == field


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff\xfe\xfd", b'{"input": "\\ud800"}', b'{"input":"a","speed":NaN}']
)
def test_a_bad_body(server, body):
    assert refusal(client.post(f"{server.url}/v1/audio/speech", content=body))


def test_a_wrong_route_or_method(server):
    assert "/v2" in refusal(client.get(f"{server.url}/v2"), 404)
    response = client.get(f"{server.url}/v1/audio/speech")
    assert refusal(response, 405) and response.headers["allow"] == "POST"
