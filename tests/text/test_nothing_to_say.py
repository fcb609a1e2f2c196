"""A reply that comes in pieces and turns out to hold no words."""

import asyncio
import io
import os
import sys

import pytest
import soundfile

import qtts
from qtts.cli import main
from support.scripted import scripted_model


@pytest.mark.parametrize(
    "pieces", [[], [" "], ["👋", " 🎉"], ["<!-- no", "te -->", qtts.FLUSH], ["<thi", "nk>Hm.</think>\n"]], ids=ascii
)
def test_a_stream_ends_with_no_chunk(pieces):
    async def arriving():
        for piece in pieces:
            yield piece

    async def listen():
        return [chunk async for chunk in tts.astream(arriving())]

    tts, _ = scripted_model()
    with tts:
        stream = tts.stream(iter(pieces))
        assert list(stream) == [] and stream.timings is not None
        assert asyncio.run(listen()) == []
        assert len(tts.speak(iter(pieces), speed=2).samples) == 0
        assert list(tts.stream(["👋", *pieces])) == []


def test_a_pipe_ends_well(qwen_model, tmp_path, monkeypatch, capsys):
    reading, writing = os.pipe()
    os.write(writing, "👋 🎉\n".encode())
    os.close(writing)
    with io.FileIO(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert main(["speak", "-m", str(qwen_model()), "-o", str(tmp_path / "a.wav")]) == 0
    assert soundfile.info(tmp_path / "a.wav").frames == 0
    assert "error" not in capsys.readouterr().err
