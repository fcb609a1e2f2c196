"""Run by a Python that has Pipecat: speaks through its OpenAI service, and writes the samples to stdout.

Usage: pipecat_client.py BASE_URL VOICE TEXT
"""

import asyncio
import sys

from pipecat.frames.frames import ErrorFrame, TTSAudioRawFrame, TTSSpeakFrame
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.tests.utils import run_test


async def main(base_url, voice, text):
    service = OpenAITTSService(api_key="unused", base_url=base_url, settings=OpenAITTSService.Settings(voice=voice))
    down, up = await run_test(service, frames_to_send=[TTSSpeakFrame(text)])
    if errors := [frame.error for frame in up if isinstance(frame, ErrorFrame)]:
        sys.exit("\n".join(errors))
    sys.stdout.buffer.write(b"".join(frame.audio for frame in down if isinstance(frame, TTSAudioRawFrame)))


asyncio.run(main(*sys.argv[1:]))
