"""The server's volume, and a request's own."""

import asyncio

import numpy as np
import pytest
from wyoming.client import AsyncTcpClient
from wyoming.event import Event

from qtts.cli import main
from support.scripted_server import serving
from support.server_clients import client

TEXT = "Say9."


@pytest.fixture(scope="module")
def muted():
    with serving(volume=0) as started:
        yield started


def openai(server, **fields):
    return client.post(
        f"{server.url}/v1/audio/speech", json={"input": TEXT, "response_format": "pcm", **fields}
    ).content


def moshi(server, **fields):
    return client.post(f"{server.url}/api/tts", json={"text": [TEXT], **fields}).content.partition(b"data")[2][4:]


def wyoming(server, **fields):
    async def run():
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port, read_timeout=20) as connection:
            await connection.write_event(Event("synthesize", {"text": TEXT, **fields}))
            audio = b""
            while (event := await connection.read_event()).type != "audio-stop":
                audio += event.payload or b""
            return audio

    return asyncio.run(run())


@pytest.mark.parametrize("protocol", [openai, moshi, wyoming])
def test_the_servers_volume_holds_unless_a_request_has_its_own(muted, protocol):
    silent, own = (np.frombuffer(protocol(muted, **fields), "<i2") for fields in ({}, {"volume": 0.5}))
    assert len(silent) == len(own) and own.any() and not silent.any()


def test_a_volume_out_of_range_is_refused(muted, capsys):
    assert b"volume must be from 0 to 4" in openai(muted, volume=5)
    assert main(["serve", "--volume", "5"]) == 1
    assert "volume must be a number from 0 to 4" in capsys.readouterr().err
