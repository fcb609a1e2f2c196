"""vLLM-Omni's routes for uploaded voices, which are in the same store as those of `qtts voice`."""

import asyncio
import json
import time
from typing import Any

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import qtts
from qtts.server.limits import LONGEST_EMBEDDING, LONGEST_NOTE, MOST_VOICES
from qtts.server.messages import TRUTHS, Message, RequestError
from qtts.server.references import checked_recording
from qtts.server.request import dropped_header, unknown_fields
from qtts.voices import store
from qtts.voices.names import RULE
from qtts.voices.voice import changed, contents_of

_FIELDS = ("name", "consent", "replace", "audio_sample", "ref_text", "speaker_embedding", "speaker_description")


def _presets(request: Request) -> set[str]:
    return {"default", *(name for model in request.app.state.service.models.values() for name in model.voices)}


def _describe(name: str, voice: qtts.Voice) -> dict[str, Any]:
    notes, embedding = contents_of(voice).notes, voice.embedding
    numbers = {key: int(notes[key]) if notes.get(key, "").isdecimal() else 0 for key in (store.CREATED, "file_size")}
    optional = {"ref_text": voice.transcript, "speaker_description": voice.description}
    return {
        "name": name,
        "display_name": store.display_name(name, voice),
        "consent": notes.get("consent", ""),
        **numbers,
        "mime_type": notes.get("mime_type", "application/octet-stream"),
        "embedding_source": "audio" if voice.recording else "direct",
        "embedding_dim": None if embedding is None else len(embedding),
        **{key: value for key, value in optional.items() if value},
    }


async def _list(request: Request) -> Response:
    stored = await asyncio.to_thread(lambda: [_describe(name, voice) for name, voice in store.readable()])
    return JSONResponse(
        {"voices": sorted(_presets(request) | {each["name"] for each in stored}), "uploaded_voices": stored}
    )


def _from_embedding(text: str) -> qtts.Voice:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, list) or len(values) > LONGEST_EMBEDDING:
        message = f"speaker_embedding must be a JSON list of at most {LONGEST_EMBEDDING} numbers."
        raise RequestError(message, param="speaker_embedding")
    return qtts.Voice(values)


def _uploaded(fields: Message, audio: bytes | None, mime_type: str) -> qtts.Voice:
    embedding, transcript = fields.get("speaker_embedding", str), fields.get("ref_text", str, "").strip() or None
    if (audio is None) == (embedding is None):
        raise RequestError("Send either the file audio_sample or speaker_embedding.", param="audio_sample")
    consent, description = fields.need("consent", str), fields.get("speaker_description", str) or None
    if not consent.strip() or max(len(consent), len(description or "")) > LONGEST_NOTE:
        message = f"consent must say who agreed. It and speaker_description take up to {LONGEST_NOTE} characters."
        raise RequestError(message, param="consent")
    if audio is not None:
        voice = qtts.Voice.from_recording(checked_recording(audio, "audio_sample"), transcript)
    elif transcript:
        raise RequestError(
            "ref_text gives the words of audio_sample. Leave it out with an embedding.", param="ref_text"
        )
    else:
        voice = _from_embedding(embedding)
    notes = {
        "consent": consent,
        store.CREATED: int(time.time()),
        "file_size": len(audio or embedding),
        "mime_type": mime_type,
    }
    return changed(voice, description=description, notes={key: str(value) for key, value in notes.items()})


def _may_replace(fields: Message) -> bool:
    if (replace := TRUTHS.get(fields.get("replace", str, "true").strip().lower())) is None:
        raise RequestError("replace must be true or false.", param="replace")
    return replace


def _add(name: str, voice: qtts.Voice, replace: bool) -> bool:
    names = store.names()
    if len(names) >= MOST_VOICES and store.stored_name(name) not in names:
        raise RequestError(f"The store is at its limit of {MOST_VOICES} voices. Delete some.", param="name")
    try:
        return store.add(name, voice, replace)
    except store.NameTaken as error:
        message = f"There is already a voice named {name}. Choose another name, or send replace=true."
        raise RequestError(message, 409, "name", "voice_exists") from error


async def _upload(request: Request) -> Response:
    async with request.form(max_files=1, max_fields=16) as form:
        fields, file = Message(dict(form)), form.get("audio_sample")
        audio = await file.read() if isinstance(file, UploadFile) else None
        mime_type = (file.content_type or "")[:100] if isinstance(file, UploadFile) else "application/json"
    name, replace = fields.need("name", str), _may_replace(fields)
    if (key := store.stored_name(name)) is None:
        raise RequestError(f"{name[:100]!r} cannot name a voice. {RULE}", param="name")
    if {key, name.lower()} & _presets(request):
        raise RequestError(f"{name!r} is the name of a built-in voice. Choose another.", param="name")
    uploaded = await request.app.state.service.readers.run(_uploaded, fields, audio, mime_type)
    replaced = await asyncio.to_thread(_add, name, uploaded, replace)
    voice = _describe(key, uploaded) | {"display_name": name}
    answer = {"success": True, "voice": voice, "id": key, "name": key, "display_name": name}
    if replaced:
        answer["message"] = f"It replaced another voice, which the server keeps. {store.how_to_restore(name)}"
    return JSONResponse(answer, headers=dropped_header(unknown_fields(fields, _FIELDS)))


def _remove(name: str) -> None:
    if not store.holds(name):
        raise RequestError(f"There is no uploaded voice {name[:200]!r}. GET /v1/audio/voices lists them.", 404, "name")
    store.remove(name)


async def _delete(request: Request) -> Response:
    name = request.path_params["name"]
    await asyncio.to_thread(_remove, name)
    return JSONResponse({"success": True, "message": f"The voice {name!r} was deleted. {store.how_to_restore(name)}"})


ROUTES = [
    Route("/v1/audio/voices", _list),
    Route("/v1/audio/voices", _upload, methods=["POST"]),
    Route("/v1/audio/voices/{name}", _delete, methods=["DELETE"]),
]
