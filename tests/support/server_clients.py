"""Asking a running server for speech, and reading what it gives."""

import base64
import contextlib
import http.client
import io
import json
import socket
from urllib.parse import unquote

import av
import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from wyoming.event import Event, read_event, write_event

from qtts.audio.encoding import encode_whole
from support.recordings import hum

FRAME = 1920
SHORT = {"input": "Hi.", "max_new_tokens": 4, "seed": 1, "response_format": "pcm"}
ENDLESS = {"input": "It goes on and on. " * 500, "max_new_tokens": 4096, "response_format": "pcm"}
client = httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def speak(server, headers=None, **fields):
    return client.post(f"{server.url}/v1/audio/speech", json=SHORT | fields, headers=headers)


def spoken(server, **fields):
    response = speak(server, **fields)
    assert response.status_code == 200, response.text
    return response.content


def refusal(response, status=400):
    """The message, from a body of OpenAI's shape."""
    assert response.status_code == status, response.content[:300]
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}
    return response.json()["error"]["message"]


@contextlib.contextmanager
def unread_stream(server, headers=None):
    """An answer that has begun, would last for hours, and is not read."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", "/v1/audio/speech", json.dumps(ENDLESS), headers or {})
        with connection.getresponse() as response:
            assert response.status == 200
            yield response


def recording(seconds=2.0, seed=0, rate=24000):
    return encode_whole("wav", hum(seconds, rate, seed), rate)


def data_uri(data):
    return f"data:audio/wav;base64,{base64.b64encode(data).decode()}"


def decode(data):
    """The samples, their rate and the codec's name."""
    with av.open(io.BytesIO(data)) as media:
        frames = list(media.decode(audio=0))
        codec = media.streams.audio[0].codec_context.codec.canonical_name
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return samples / 32768 if samples.dtype == np.int16 else samples, frames[0].sample_rate, codec


def metric(server, name, headers=None, **labels):
    """The sum of the samples with these labels."""
    families = text_string_to_metric_families(client.get(f"{server.url}/metrics", headers=headers).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wyoming(server, kind, last="audio-stop", **data):
    """The last event of each type."""
    events = {}
    with socket.create_connection(("127.0.0.1", server.wyoming_port), 60) as link, link.makefile("rwb") as file:
        write_event(Event(kind, data), file)
        while last not in events:
            event = read_event(file)
            events[event.type] = event.data
    return events


def dropped(response):
    assert response.status_code == 200, response.text
    return unquote(response.headers.get("x-qtts-dropped", ""))


def moshi_post(server, **fields):
    return client.post(f"{server.url}/api/tts", json={"text": ["Hi."], "seed": 1, "max_seq_len": 3} | fields)
