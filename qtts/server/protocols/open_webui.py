"""OpenAI's routes under a base URL of their own, with the lists that Open WebUI reads.

It wants `voices` to hold objects where vLLM-Omni's clients want strings, and nothing in its request says who asks.
"""

import asyncio
from collections import Counter

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from qtts.server.protocols import openai
from qtts.server.voice_names import DEFAULT, VoiceName, VoiceNames

_BASE = "/open-webui"


async def _voices(request: Request) -> Response:
    names: VoiceNames = request.app.state.service.voice_names
    by_model = await asyncio.to_thread(names.offered)
    owners = Counter([DEFAULT, *names.aliases, *(voice for voices in by_model.values() for voice in voices)])
    labels = {DEFAULT: DEFAULT} | {alias: f"{alias} ({target})" for alias, target in names.aliases.items()}
    for model, voices in by_model.items():
        for voice, typed in voices.items():
            name = voice if owners[voice] == 1 else str(VoiceName(voice, model))
            labels[name] = f"{typed} ({model})"
    return JSONResponse({"voices": [{"id": name, "name": label} for name, label in labels.items()]})


async def _models(request: Request) -> Response:
    """Open WebUI sends one model with every voice. With tts-1, the voice chooses the model."""
    names = dict.fromkeys(["tts-1", *request.app.state.service.models])
    return JSONResponse({"models": [{"id": name, "name": name} for name in names]})


ROUTES = [
    Route(f"{_BASE}/v1/audio/voices", _voices),
    Route(f"{_BASE}/v1/audio/models", _models),
    *(Route(_BASE + route.path, route.endpoint, methods=route.methods) for route in openai.ROUTES),
]
