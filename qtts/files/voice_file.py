"""Our voice file: safetensors, with the facts as JSON in a tensor of bytes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import VoiceError, one_line

FORMAT_VERSION = 1
_FACTS, _RECORDING = "qtts.voice", "qtts.recording"
_TEXTS = ("family", "model_key", "model_name", "transcript", "description")


@dataclass(frozen=True, eq=False)
class Contents:
    tensors: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # what they mean is the family's business
    family: str | None = None
    model_key: str | None = None  # of the weights that made the tensors, if that is known
    model_name: str | None = None
    transcript: str | None = None
    description: str | None = None
    recording: bytes | None = None
    notes: Mapping[str, str] = field(default_factory=dict)


def is_ours(data: bytes) -> bool:
    return data[8:9] == b"{" and f'"{_FACTS}"'.encode() in data[8 : 8 + int.from_bytes(data[:8], "little")]


def pack(contents: Contents) -> bytes:
    from safetensors.numpy import save

    facts = {"format_version": FORMAT_VERSION, "notes": dict(contents.notes)}
    facts |= {name: getattr(contents, name) for name in _TEXTS}
    tensors = {**contents.tensors, _FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}
    if contents.recording:
        tensors[_RECORDING] = np.frombuffer(contents.recording, np.uint8)
    return save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})


def unpack(data: bytes, name: str) -> Contents:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        tensors = load(data)
        facts = json.loads(tensors.pop(_FACTS).tobytes())
        if facts["format_version"] > FORMAT_VERSION:
            raise VoiceError(f"{name} was saved by a newer qtts. Upgrade qtts.")
        texts, notes = {key: facts.get(key) for key in _TEXTS}, dict(facts.get("notes", {}))
        if not all(isinstance(text, str | None) for text in [*texts.values(), *notes.values()]):
            raise ValueError("a field that should be text is not")
        json.dumps([texts, notes], ensure_ascii=False).encode()  # half of a surrogate pair would break a listing
    except VoiceError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise VoiceError(f"{name} is a damaged voice file ({one_line(error)}). Make the voice again.") from error
    recording = tensors.pop(_RECORDING).tobytes() if _RECORDING in tensors else None
    return Contents(tensors, recording=recording, notes=notes, **texts)
