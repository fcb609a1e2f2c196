"""OpenAI's speech and model routes, with the fields that vLLM-Omni adds to a speech request."""

import base64
import json
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

import qtts
from qtts.audio.encoding import MEDIA_TYPES, RATES, Encoder
from qtts.server.messages import Message, Refusal
from qtts.server.references import read_reference
from qtts.server.service import Order, Service, Utterance
from qtts.server.settings import LONGEST_INSTRUCTION
from qtts.server.transport import Body, SpeechResponse, encoded, kept_alive, whole_file
from qtts.store.catalogue import first_name
from qtts.voices.voice import without_transcript

STOCK_MODELS = ("tts-1", "gpt-4o-mini-tts")  # and their dated and -hd forms
# The presets that stand in for each, the first that the model has. Otherwise it is the model's default voice.
_STOCK_VOICES = {
    "alloy": (),
    "ash": ("aiden", "charles"),
    "ballad": ("ryan", "george"),
    "cedar": ("aiden", "michael"),
    "coral": ("vivian", "eve"),
    "echo": ("ryan", "paul"),
    "fable": ("aiden", "george"),
    "marin": ("serena", "jane"),
    "nova": ("vivian", "anna"),
    "onyx": ("uncle_fu", "javert"),
    "sage": ("serena", "vera"),
    "shimmer": ("sohee", "mary"),
    "verse": ("ryan", "marius"),
}
# For each task, whether a loaded model can do it, and a model of the catalogue that can.
_TASKS: dict[str, tuple[Callable[[qtts.Model], bool], str]] = {
    "CustomVoice": (lambda model: bool(model.voices), first_name(lambda entry: entry.presets)),
    "VoiceDesign": (lambda model: model.info.mode == "voice_design", first_name(lambda entry: entry.designs)),
    "Base": (lambda model: model.can_clone or model.info.mode == "base", first_name(lambda entry: entry.clones)),
}
_CLONING_FIELDS = ("ref_audio", "ref_text", "x_vector_only_mode", "speaker_embedding")
_PCM_RATE = 24000
_LARGEST_HEADER = 4096


def audio_format(fields: Message, default: str = "mp3") -> tuple[str, int | None]:
    """The format, and the sample rate if it is not the model's."""
    kind, rate = fields.choice("response_format", MEDIA_TYPES, default), fields.get("sample_rate", int)
    if rate is not None and rate not in RATES:
        raise Refusal(f"sample_rate must be one of: {', '.join(map(str, RATES))}.", param="sample_rate")
    return kind, rate or (_PCM_RATE if kind == "pcm" else None)


def _voice_name(fields: Message) -> str | None:
    key = "voice" if fields.values.get("voice") is not None else "speaker"
    given = fields.values.get(key)
    return Message(given).need("id", str) if isinstance(given, dict) else fields.get(key, str)


def _task(fields: Message) -> str | None:
    cloning = [name for name in _CLONING_FIELDS if fields.values.get(name) not in (None, False, "")]
    task = fields.choice("task_type", _TASKS, "Base" if cloning else None)
    if cloning and task != "Base":
        raise Refusal(f"{cloning[0]} is for the task Base, not {task}. Leave one of them out.", param=cloning[0])
    return task


async def _add_voice(order: Order, fields: Message, service: Service, task: str | None) -> None:
    address, embedding = fields.get("ref_audio", str), fields.get("speaker_embedding", list)
    transcript, bare = fields.get("ref_text", str) or None, fields.get("x_vector_only_mode", bool, False)
    if address and embedding is not None:
        raise Refusal("Give ref_audio or speaker_embedding, not both.", param="speaker_embedding")
    if embedding is not None:
        order.options["voice"], bare = qtts.Voice(embedding), True
    elif address:
        if not (transcript or bare) and "transcript" in order.model.options:
            raise Refusal("ref_audio needs its words as ref_text, or x_vector_only_mode: true.", param="ref_text")
        order.options["voice"] = await read_reference(address, service)
    else:
        order.choose_voice(_voice_name(fields), _STOCK_VOICES)
        voice = order.options.get("voice")
        if task == "Base" and not isinstance(voice, qtts.Voice):
            raise Refusal("The task Base needs ref_audio, speaker_embedding or an uploaded voice.", param="ref_audio")
        if bare and isinstance(voice, qtts.Voice):
            order.options["voice"] = without_transcript(voice)
    if (address or embedding is not None) and _voice_name(fields) not in (None, "", "default"):
        order.dropped.append("voice")
    if bare and transcript:
        order.dropped.append("ref_text")
    else:
        order.set_or_drop("ref_text", "transcript", transcript)


async def speech_order(service: Service, protocol: str, fields: Message) -> Order:
    name, task = fields.get("model", str), _task(fields)
    if not name or (name not in service.models and name.startswith(STOCK_MODELS)):
        name = None
    can_do, example = _TASKS[task] if task else (None, None)
    order = service.order(protocol, name, _voice_name(fields), can_do)
    if can_do and not can_do(order.model):
        message = f"{order.model_name} cannot do the task {task}. Serve a model such as {example}."
        raise Refusal(message, param="task_type")
    instructions = fields.get("instructions", str, "").strip() or None
    if instructions and len(instructions) > LONGEST_INSTRUCTION:
        raise Refusal(f"instructions are over the limit of {LONGEST_INSTRUCTION} characters.", param="instructions")
    if task == "VoiceDesign" and not instructions:
        raise Refusal("The task VoiceDesign needs instructions that describe the voice.", param="instructions")
    seed = fields.get("seed", int)
    order.options |= {
        "language": fields.get("language", str),
        "speed": fields.within("speed", float, 0.25, 4),
        "seed": seed and seed % 2**64,
    }
    order.read_common(fields, _STOCK_VOICES)
    order.set_or_drop("instructions", "instruct", instructions)
    order.set_or_drop("max_new_tokens", "max_frames", fields.within("max_new_tokens", int, 1, 4096))
    for option, kind in {"temperature": float, "top_k": int, "top_p": float, "repetition_penalty": float}.items():
        order.set_or_drop(option, option, fields.get(option, kind))
    unused = ("initial_codec_chunk_frames", "non_streaming_mode", "extra_params")
    order.dropped += [each for each in unused if fields.values.get(each) is not None]
    await _add_voice(order, fields, service, task)
    return order


def word_times(words: list[qtts.Word], start: float = 0) -> list[dict[str, Any]]:
    return [
        {
            "word": word.text,
            "written": word.written,
            "start_ms": round(1000 * (word.start - start)),
            "end_ms": round(1000 * (word.end - start)),
        }
        for word in words
    ]


def _event(kind: str, **fields: Any) -> bytes:
    return f"event: speech.audio.{kind}\ndata: {json.dumps({'type': f'speech.audio.{kind}', **fields})}\n\n".encode()


async def _events(utterance: Utterance, audio: Body, kind: str) -> Body:
    started = False
    try:
        async for data in audio:
            started = True
            yield _event("delta", audio=base64.b64encode(data).decode(), response_format=kind)
    except qtts.Error as error:
        utterance.failure = error
        partial = {"partial_audio": True, "action": "discard"} if started else {}
        yield _event("error", **Refusal.of(error).body(), **partial)
    else:
        yield _event("done", usage=utterance.usage())


async def _with_word_times(utterance: Utterance, kind: str, rate: int | None) -> Response:
    data = await whole_file(utterance, kind, rate)
    words = word_times([word for segment in utterance.segments for word in segment.words])
    if len(times := json.dumps(words)) > _LARGEST_HEADER:  # the times matter more than the written forms
        times = json.dumps([{key: value for key, value in word.items() if key != "written"} for word in words])
        utterance.order.dropped.append("written" if len(times) <= _LARGEST_HEADER else "word_timestamps")
    headers = {"X-Word-Timestamps": times} if len(times) <= _LARGEST_HEADER else {}
    return Response(data, media_type=MEDIA_TYPES[kind], headers=headers | utterance.order.headers())


async def _speech(request: Request) -> Response:
    service: Service = request.app.state.service
    service.require_room()
    fields = Message.parse(await request.body())
    text, (kind, rate) = fields.need("input", str), audio_format(fields)
    framing = fields.choice("stream_format", ("audio", "sse"), "sse" if fields.get("stream", bool) else None)
    order = await speech_order(service, "openai", fields)
    if fields.get("word_timestamps", bool):
        if framing:
            raise Refusal(
                "word_timestamps come in a header, so they cannot go with streaming.", param="word_timestamps"
            )
        return await _with_word_times(service.speak(order, text, live=False), kind, rate)
    utterance, encoder = service.speak(order, text), Encoder(kind, order.model.sample_rate, rate)
    if framing == "sse":
        return SpeechResponse(
            utterance, lambda: kept_alive(_events(utterance, encoded(utterance, encoder), kind)), "text/event-stream"
        )
    return SpeechResponse(utterance, lambda: encoded(utterance, encoder), MEDIA_TYPES[kind])


def _describe(name: str, model: qtts.Model) -> dict[str, Any]:
    ours = {"voices": model.voices, "voice_licences": model.voice_licences, "languages": model.languages}
    facts = {"sample_rate": model.sample_rate, "can_clone": model.can_clone, "options": model.options}
    return {"id": name, "object": "model", "created": 0, "owned_by": "qtts", **ours, **facts}


async def _models(request: Request) -> Response:
    models = request.app.state.service.models
    return JSONResponse({"object": "list", "data": [_describe(name, model) for name, model in models.items()]})


async def _model(request: Request) -> Response:
    order = request.app.state.service.order("openai", request.path_params["name"], None)
    return JSONResponse(_describe(order.model_name, order.model))


ROUTES = [
    Route("/v1/audio/speech", _speech, methods=["POST"]),
    Route("/v1/models", _models),
    Route("/v1/models/{name}", _model),
]
