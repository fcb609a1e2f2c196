"""Damaged messages of each protocol, taken as far as a first chunk with no socket."""

import asyncio
import contextlib
import json
from urllib.parse import urlencode

import msgpack
import pytest
from starlette.datastructures import QueryParams

import qtts
from qtts.server.messages import Message, RequestError
from qtts.server.protocols import moshi, wyoming
from qtts.server.protocols.moshi import MoshiRequest, query_fields
from qtts.server.protocols.speech_fields import audio_format, read_speech_request
from qtts.server.service import Service
from qtts.server.settings import Settings
from support.damage import changed_bytes, changed_values, survives

# The server answers any other error with status 500.
CLIENT_FAULTS = RequestError, qtts.OptionError, qtts.TextError
SAMPLING = {"seed": 1, "temperature": 0.5, "top_k": 5}


@pytest.fixture(scope="module")
def service(qwen_model, kyutai_model):
    with qtts.load(qwen_model("0.6B-Base"), threads=1) as base, qtts.load(kyutai_model(), threads=1) as kyutai:
        yield Service({"base": base, "kyutai": kyutai}, Settings())


def begin(request, text="Hi."):
    request.model.stream(text, **request.options).cancel()


def damage_message(values, take, count=60, pack=lambda values: json.dumps(values).encode()):
    def attempt(random):
        data = changed_bytes(pack(values), random)
        with contextlib.suppress(OverflowError, UnicodeError):  # msgpack cannot hold every value
            data = data if random.random() < 0.2 else pack(changed_values(values, random))
        asyncio.run(take(data))

    asyncio.run(take(pack(values)))
    survives(count, attempt, CLIENT_FAULTS)


def test_a_speech_request(service):
    async def take(data):
        fields = Message.parse(data)
        audio_format(fields)
        begin(await read_speech_request(service, "openai", fields), fields.need("input", str))

    width = service.models["base"]._runtime.synthesizer.config.talker.width
    request = {"input": "Hi.", "model": "tts-1", "voice": {"id": "default"}, "speed": 1, "language": "en", **SAMPLING}
    request |= {"response_format": "wav", "sample_rate": 24000, "instructions": "", "max_new_tokens": 1, "top_p": 0.9}
    request |= {"task_type": "Base", "ref_text": "", "x_vector_only_mode": True, "speaker_embedding": [0.5] * width}
    damage_message(request | {"ref_audio": None}, take)


def test_a_moshi_query(service):
    async def take(data):
        begin(await MoshiRequest(service, query_fields(QueryParams(data))).complete())

    query = {"model": "kyutai", "voices": "alba,marius", "cfg_alpha": 2.0, "max_seq_len": 9, **SAMPLING}
    damage_message(query, take, 30, lambda values: urlencode(values).encode())


def test_a_moshi_voice_message(service):
    async def take(data):
        request = MoshiRequest(service, Message({}))
        request.use_embedding(moshi._unpacked(data))
        begin(await request.complete())

    width = service.models["kyutai"]._runtime.synthesizer.config.voice_width
    damage_message({"embeddings": [0.5] * 2 * width, "shape": [1, width, 2]}, take, pack=msgpack.packb)


def test_a_wyoming_event(service):
    async def take(data):
        reader = asyncio.StreamReader()
        reader.feed_data(data + b"\n{}")
        reader.feed_eof()
        with contextlib.suppress(asyncio.IncompleteReadError):  # the client has gone
            _, fields = await wyoming._read_event(reader)
            begin(wyoming._read_request(service, fields), fields.need("text", str))

    data = {"text": "Hi.", "text_format": "text", "voice": {"name": "alba", "speaker": None, "language": "en"}}
    damage_message({"type": "synthesize", "data": data, "data_length": 2, "payload_length": 0}, take)
