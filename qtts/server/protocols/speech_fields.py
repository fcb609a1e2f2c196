"""The fields of OpenAI's speech request, with those that vLLM-Omni adds."""

import asyncio
from collections.abc import Callable, Sequence

import qtts
from qtts.audio.encoding import MEDIA_TYPES, RATES
from qtts.models.catalogue import entries, first_name
from qtts.server.limits import LONGEST_INSTRUCTION
from qtts.server.messages import Message, RequestError
from qtts.server.references import read_reference
from qtts.server.request import SpeechRequest
from qtts.server.service import Service
from qtts.server.voice_names import DEFAULT
from qtts.voices.voice import without_transcript

_STOCK_MODELS = ("tts-1", "gpt-4o-mini-tts")  # and their dated and -hd forms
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
_SAMPLING_FIELDS = {"temperature": float, "top_k": int, "top_p": float, "repetition_penalty": float}
_FIELDS = (
    *("model", "voice", "speaker", "task_type", "instructions", "language", "speed", "seed", "max_new_tokens"),
    *("response_format", "sample_rate", "word_timestamps", *_CLONING_FIELDS, *_SAMPLING_FIELDS),
)
_ROUTE_FIELDS = {  # what each route reads for itself
    "openai": ("input", "stream", "stream_format"),
    "batch": ("input", "stream", "stream_format", "items"),
    "page": ("input", "saved"),
    "websocket": ("type", "stream_audio", "split_granularity"),
}
_PCM_RATE = 24000


def audio_format(fields: Message, default: str = "mp3") -> tuple[str, int | None]:
    """The format, and the sample rate if it is not the model's."""
    kind, rate = fields.choice("response_format", MEDIA_TYPES, default), fields.get("sample_rate", int)
    if rate is not None and rate not in RATES:
        raise RequestError(f"sample_rate must be one of: {', '.join(map(str, RATES))}.", param="sample_rate")
    return kind, rate or (_PCM_RATE if kind == "pcm" else None)


def _voice_name(fields: Message) -> str | None:
    key = "voice" if fields.values.get("voice") is not None else "speaker"
    given = fields.values.get(key)
    return Message(given).need("id", str) if isinstance(given, dict) else fields.get(key, str)


def _task(fields: Message) -> str | None:
    cloning = [name for name in _CLONING_FIELDS if fields.values.get(name) not in (None, False, "")]
    task = fields.choice("task_type", _TASKS, "Base" if cloning else None)
    if cloning and task != "Base":
        raise RequestError(f"{cloning[0]} is for the task Base, not {task}. Leave one of them out.", param=cloning[0])
    return task


def _stand_ins(model: qtts.Model, name: str) -> Sequence[str] | None:
    """vLLM-Omni's clients name a preset even to a model of the same family that has none."""
    kin = (entry for entry in entries().values() if entry.family == model.info.family)
    if not model.voices and any(name in entry.preset_names for entry in kin):
        return ()
    return _STOCK_VOICES.get(name)


async def _add_voice(request: SpeechRequest, fields: Message, service: Service, task: str | None) -> None:
    address, embedding = fields.get("ref_audio", str), fields.get("speaker_embedding", list)
    transcript, bare = fields.get("ref_text", str) or None, fields.get("x_vector_only_mode", bool, False)
    if address and embedding is not None:
        raise RequestError("Give ref_audio or speaker_embedding, not both.", param="speaker_embedding")
    if embedding is not None:
        request.options["voice"], bare = qtts.Voice(embedding), True
    elif address:
        if not (transcript or bare) and "transcript" in request.model.options:
            raise RequestError("ref_audio needs its words as ref_text, or x_vector_only_mode: true.", param="ref_text")
        request.options["voice"] = await read_reference(address, service)
    elif task == "VoiceDesign":  # the instructions are the voice
        if (name := _voice_name(fields)) and name.lower() != DEFAULT:
            request.drop_voice(name)
    else:
        await asyncio.to_thread(request.choose_voice, _voice_name(fields), lambda name: _stand_ins(request.model, name))
        voice = request.options.get("voice")
        if task == "Base" and not isinstance(voice, qtts.Voice):
            raise RequestError(
                "The task Base needs ref_audio, speaker_embedding or an uploaded voice.", param="ref_audio"
            )
        if bare and isinstance(voice, qtts.Voice):
            request.options["voice"] = without_transcript(voice)
    if (address or embedding is not None) and _voice_name(fields) not in (None, "", "default"):
        request.dropped.append("voice")
    if bare and transcript:
        request.dropped.append("ref_text")
    else:
        request.set_or_drop("ref_text", "transcript", transcript)


def named_model(service: Service, name: str | None) -> str | None:
    """Return None if the client leaves the choice to the server, as it does with one of OpenAI's own names."""
    is_stock = name is not None and name not in service.models and name.startswith(_STOCK_MODELS)
    return None if is_stock or not name else name


async def read_speech_request(service: Service, protocol: str, fields: Message) -> SpeechRequest:
    name, task = named_model(service, fields.get("model", str)), _task(fields)
    can_do, example = _TASKS[task] if task else (None, None)
    request = await asyncio.to_thread(service.new_request, protocol, name, _voice_name(fields), can_do)
    if can_do and not can_do(request.model):
        message = f"{request.model_name} cannot do the task {task}. Serve a model such as {example}."
        raise RequestError(message, param="task_type")
    instructions = fields.get("instructions", str, "").strip() or None
    if instructions and len(instructions) > LONGEST_INSTRUCTION:
        raise RequestError(
            f"instructions are over the limit of {LONGEST_INSTRUCTION} characters.", param="instructions"
        )
    if task == "VoiceDesign" and not instructions:
        raise RequestError("The task VoiceDesign needs instructions that describe the voice.", param="instructions")
    seed = fields.get("seed", int)
    request.options |= {
        "language": fields.get("language", str),
        "speed": fields.within("speed", float, 0.25, 4),
        "seed": seed and seed % 2**64,
    }
    await asyncio.to_thread(request.read_common, fields, _STOCK_VOICES.get)
    request.set_or_drop("instructions", "instruct", instructions)
    request.set_or_drop("max_new_tokens", "max_frames", fields.within("max_new_tokens", int, 1, 4096))
    for option, kind in _SAMPLING_FIELDS.items():
        request.set_or_drop(option, option, fields.get(option, kind))
    request.drop_unknown(fields, (*_FIELDS, *_ROUTE_FIELDS[protocol]))
    if fields.values.get("voice") is not None and fields.values.get("speaker") not in (None, _voice_name(fields)):
        request.dropped.append("speaker")
    await _add_voice(request, fields, service, task)
    return request
