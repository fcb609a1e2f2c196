"""Real speech through moshi-server's routes and Wyoming, transcribed back."""

import asyncio
import base64
import io

import httpx
import numpy as np
import pytest
import soundfile
from wyoming.client import AsyncTcpClient
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop

from support.moshi_client import EOS, FORMATS, decoded, say, text, unpacked
from support.whisper import transcribe, words

pytestmark = pytest.mark.slow
SENTENCES = ["Good morning to everyone.", "Please close the door behind you."]
TEXT = " ".join(SENTENCES)


async def over_wyoming(server, last, *events):
    async with AsyncTcpClient("127.0.0.1", server.wyoming_port, read_timeout=60) as client:
        for event in events:
            await client.write_event(event.event())
        rate, data = (await client.read_event()).data["rate"], b""
        while (event := await client.read_event()).type != last:
            data += event.payload or b""
    return np.frombuffer(data, "<i2"), rate


def test_audio_from_22050_hz_comes_in_whole_frames_with_every_word(piper_server):
    messages = unpacked(say(piper_server, *map(text, TEXT.split()), EOS))
    frames = [each["pcm"] for each in messages if each["type"] == "Audio"]
    timed = [each for each in messages if each["type"] == "Text"]
    times = [time for each in timed for time in (each["start_s"], each["stop_s"])]
    assert {len(frame) for frame in frames} == {1920}
    assert [each["text"] for each in timed] == TEXT.split()
    assert times == sorted(times)
    loud = np.flatnonzero(np.abs(np.concatenate(frames)) > 0.05) / 24000
    assert loud[-1] - 0.08 <= times[-1] <= 0.08 * len(frames) + 0.001  # the closing silence is no part of a word


def test_whisper_hears_the_words_from_every_route(piper_server, tmp_path):
    def post(**body):
        return httpx.post(f"{piper_server.url}/api/tts", json={"seed": 1, **body}, timeout=60).raise_for_status()

    sounds = {
        kind: (decoded(kind, say(piper_server, *map(text, TEXT.split()), EOS, format=kind, seed=1)), 24000)
        for kind in FORMATS
    }
    turns = post(text=SENTENCES, return_timestamps=True).json()
    sounds["turns"] = soundfile.read(io.BytesIO(base64.b64decode(turns["wav"])))
    sounds["string"] = soundfile.read(io.BytesIO(post(text=TEXT).content))
    chunks = [SynthesizeChunk(TEXT[start : start + 7]) for start in range(0, len(TEXT), 7)]
    stream = SynthesizeStart(), *chunks, Synthesize(TEXT), SynthesizeStop()
    sounds["whole"] = asyncio.run(over_wyoming(piper_server, "audio-stop", Synthesize(TEXT)))
    sounds["streamed"] = asyncio.run(over_wyoming(piper_server, "synthesize-stopped", *stream))
    for name, (samples, rate) in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, rate)
    heard = transcribe([tmp_path / f"{name}.wav" for name in sounds])
    assert dict(zip(sounds, map(words, heard), strict=True)) == dict.fromkeys(sounds, words(TEXT))
    assert [each["text"] for each in turns["transcript"]] == TEXT.split()
    whole, streamed = (len(sounds[name][0]) for name in ("whole", "streamed"))
    assert streamed < 1.5 * whole  # Whisper would pass over a repeat
